//! The objects of one repository: from memory, else from the disk cache, else from a mirror.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use web::Bytes;

use super::mirrors::Mirrors;
use super::read_ahead::Streams;
use super::{Library, Result};
use crate::{Branch, Content, Directory, Entry, History, Index, Object, Page, Root, Salt};

pub(super) struct Store {
    pub(super) mirrors: Arc<Mirrors>,
    pub(super) salt: Salt,
    pub(super) streams: Streams,
    number: u64,
}

/// The names that a page below a branch may have.
#[derive(Clone, Debug, Hash)]
pub(super) struct NameRange {
    pub first: Box<[u8]>,
    before: Option<Box<[u8]>>,
}

/// A page, and where it stands. The top page of a directory has no range.
#[derive(Clone, Debug, Hash)]
pub(super) struct Place {
    pub page: Directory,
    pub range: Option<NameRange>,
}

impl Place {
    pub(super) fn top(directory: &Directory) -> Self {
        Self { page: *directory, range: None }
    }

    /// Where one of the branches of this place's page leads.
    pub(super) fn below(&self, branches: &[Branch], index: usize) -> Self {
        let next = branches.get(index + 1).map(|next| &next.first);
        let before = next.or(self.range.as_ref().and_then(|range| range.before.as_ref())).cloned();
        let Branch { first, page } = &branches[index];
        Self { page: *page, range: Some(NameRange { first: first.clone(), before }) }
    }

    /// The branch that would lead to `name`.
    pub(super) fn towards(&self, branches: &[Branch], name: &[u8]) -> Option<Self> {
        let index = branches.partition_point(|branch| *branch.first <= *name).checked_sub(1)?;
        Some(self.below(branches, index))
    }

    pub(super) fn check(&self, page: &Page) -> Result<()> {
        let Some(NameRange { first, before }) = &self.range else { return Ok(()) };
        Ok(page.check_range(first, before.as_deref())?)
    }
}

impl Store {
    pub(super) fn new(mirrors: Arc<Mirrors>, salt: Salt) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { mirrors, salt, streams: Streams::default(), number })
    }

    pub(super) fn library(&self) -> &Library {
        &self.mirrors.library
    }

    pub(super) fn page(&self, place: &Place, will_block: &dyn Fn()) -> Result<Arc<Page>> {
        let load = || Ok(Page::decode(&self.plain(&place.page.object())?, &place.page)?);
        let page = self.library().pages.get((self.number, place.page), will_block, load)?;
        place.check(&page).map(|()| page)
    }

    pub(super) fn index(&self, content: &Content, will_block: &dyn Fn()) -> Result<Arc<Index>> {
        let load = || Ok(Index::decode(&self.plain(&content.object())?, content)?);
        self.library().indexes.get((self.number, *content), will_block, load)
    }

    pub(super) fn chunk(&self, content: &Content, will_block: &dyn Fn()) -> Result<Arc<Bytes>> {
        let load = || self.plain(&content.object());
        self.library().chunks.get((self.number, *content), will_block, load)
    }

    /// For a job that fetches by itself, and still gains when chunks repeat.
    pub(super) fn chunk_from(
        &self,
        content: &Content,
        load: impl FnOnce() -> Result<Bytes>,
    ) -> Result<Arc<Bytes>> {
        self.library().chunks.get((self.number, *content), &|| {}, load)
    }

    pub(super) fn history(&self, root: &Root, will_block: &dyn Fn()) -> Result<Arc<History>> {
        let load = || Ok(History::decode(&self.plain(&root.history_object())?, root)?);
        self.library().histories.get((self.number, (root.serial, root.history)), will_block, load)
    }

    pub(super) fn lookup(
        &self,
        directory: &Directory,
        name: &[u8],
        will_block: &dyn Fn(),
    ) -> Result<Option<Entry>> {
        let mut next = Some(Place::top(directory));
        while let Some(place) = next {
            next = match &*self.page(&place, will_block)? {
                Page::Branches(branches) => place.towards(branches, name),
                Page::Leaf(entries) => {
                    let found = entries.binary_search_by(|entry| (*entry.name).cmp(name));
                    return Ok(found.ok().map(|index| entries[index].clone()));
                }
            };
        }
        Ok(None)
    }

    /// Visits the chunks that hold the bytes from `start` up to `end`, each with its own offset.
    pub(super) fn for_chunks(
        &self,
        (offset, content): (u64, &Content),
        (start, end): (u64, u64),
        will_block: &dyn Fn(),
        visit: &mut dyn FnMut(u64, &Content) -> Result<()>,
    ) -> Result<()> {
        if content.level == 0 {
            return visit(offset, content);
        }
        let mut offset = offset;
        for part in &self.index(content, will_block)?.0 {
            if offset >= end {
                break;
            }
            if offset + part.size > start {
                self.for_chunks((offset, part), (start, end), will_block, visit)?;
            }
            offset += part.size;
        }
        Ok(())
    }

    /// A failure here is met again, and reported, by whoever needs the chunk.
    pub(super) fn prefetch_chunk(self: &Arc<Self>, content: Content) {
        if !self.library().chunks.expects(&(self.number, content)) {
            self.in_background(move |store| {
                if !store.library().chunks.expects(&(store.number, content)) {
                    store.chunk(&content, &|| {}).ok();
                }
            });
        }
    }

    pub(super) fn prefetch_page(self: &Arc<Self>, place: Place) {
        if !self.library().pages.expects(&(self.number, place.page)) {
            self.in_background(move |store| _ = store.page(&place, &|| {}));
        }
    }

    pub(super) fn in_background(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let store = Arc::downgrade(self);
        self.library().prefetchers.offer(move || _ = store.upgrade().map(|store| job(&store)));
    }

    fn plain(&self, object: &Object) -> Result<Bytes> {
        let disk = &self.library().disk;
        let open = |stored: Vec<u8>| object.open_shared(&self.salt, &stored.into());
        if let Some(Ok(plain)) = disk.get(object).map(open) {
            return Ok(plain);
        }
        let fetched = self.mirrors.fetch(&self.salt, object)?;
        if fetched.is_remote {
            disk.put(object.id, fetched.stored);
        }
        Ok(fetched.plain)
    }
}
