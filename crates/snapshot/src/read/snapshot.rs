//! One signed tree.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::Result;
use super::store::{Place, Store};
use crate::{Content, Directory, Entry, History, Page, Root, RootFile, Tree};

/// How many pages are fetched ahead of a listing.
const PAGES_AHEAD: usize = 4;

/// It stays readable after its root has expired or been replaced, so hold it for one task only.
///
/// The calls also take references from the trees in its [`Self::history`].
pub struct Snapshot {
    pub(super) file: RootFile,
    pub(super) store: Arc<Store>,
    pub(super) serial: u64,
    pub(super) tree: Tree,
}

impl Snapshot {
    /// The root that vouches for it: its own, or a later one if a serial was asked for.
    pub fn root(&self) -> &Root {
        &self.file.root
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// In seconds since 1970.
    pub fn expires(&self) -> u64 {
        self.root().expires()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn top(&self) -> Entry {
        self.tree.entry()
    }

    /// The snapshots before [`Self::root`] that are still kept.
    pub fn history(&self, will_block: &dyn Fn()) -> Result<Arc<History>> {
        self.store.history(self.root(), will_block)
    }

    /// `None` is proof that the name is absent.
    pub fn lookup(
        &self,
        directory: &Directory,
        name: &[u8],
        will_block: &dyn Fn(),
    ) -> Result<Option<Entry>> {
        self.store.lookup(directory, name, will_block)
    }

    /// Gives `sink` the entries from the one with index `from`, each with its index, until it
    /// breaks. Returns whether the end was reached. Opaque directories are listed like any other.
    pub fn list(
        &self,
        directory: &Directory,
        from: u64,
        sink: &mut dyn FnMut(u64, &Entry) -> ControlFlow<()>,
        will_block: &dyn Fn(),
    ) -> Result<bool> {
        Ok(self.list_page((0, &Place::top(directory)), from, sink, will_block)?.is_continue())
    }

    /// Appends `count` bytes to `out`, or fewer at the end of the file. After an error, `out` is as
    /// it was.
    pub fn read(
        &self,
        file: &Content,
        offset: u64,
        count: usize,
        out: &mut Vec<u8>,
        will_block: &dyn Fn(),
    ) -> Result<()> {
        let end = offset.saturating_add(count as u64).min(file.size);
        if offset >= end {
            return Ok(());
        }
        self.read_ahead(*file, offset, end);
        let length = out.len();
        let mut copy = |start: u64, chunk: &Content| {
            let bytes = self.store.chunk(chunk, will_block)?;
            let within = |offset: u64| {
                usize::try_from(offset.saturating_sub(start)).unwrap_or(usize::MAX).min(bytes.len())
            };
            out.extend_from_slice(&bytes[within(offset)..within(end)]);
            Ok(())
        };
        let outcome = self.store.for_chunks((0, file), (offset, end), will_block, &mut copy);
        outcome.inspect_err(|_| out.truncate(length))
    }

    fn read_ahead(&self, file: Content, offset: u64, end: u64) {
        let ahead = (file.level > 0).then(|| self.store.streams.follow(file.id, offset..end));
        let Some(ahead) = ahead.flatten().filter(|ahead| ahead.start < file.size) else { return };
        self.store.in_background(move |store| {
            let mut prefetch = |_, chunk: &Content| {
                store.prefetch_chunk(*chunk);
                Ok(())
            };
            store.for_chunks((0, &file), (ahead.start, ahead.end), &|| {}, &mut prefetch).ok();
        });
    }

    /// `first` is the index of the first entry below `place`.
    fn list_page(
        &self,
        (mut first, place): (u64, &Place),
        from: u64,
        sink: &mut dyn FnMut(u64, &Entry) -> ControlFlow<()>,
        will_block: &dyn Fn(),
    ) -> Result<ControlFlow<()>> {
        let page = self.store.page(place, will_block)?;
        let branches = match &*page {
            Page::Branches(branches) => branches,
            Page::Leaf(entries) => {
                let mut wanted = (first..).zip(entries).skip_while(|&(index, _)| index < from);
                return Ok(wanted.try_for_each(|(index, entry)| sink(index, entry)));
            }
        };
        for (index, branch) in branches.iter().enumerate() {
            if first + branch.page.entries > from {
                for next in (index + 1..branches.len()).take(PAGES_AHEAD) {
                    self.store.prefetch_page(place.below(branches, next));
                }
                let below = place.below(branches, index);
                if self.list_page((first, &below), from, sink, will_block)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            first += branch.page.entries;
        }
        Ok(ControlFlow::Continue(()))
    }
}
