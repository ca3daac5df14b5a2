//! The nodes, their names and their pages.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use plugin::{Attrs, Error, Id, Kind, Node, Result, Time};

pub(crate) const ROOT: u64 = 1;
const PAGE_LEN: usize = 4096;
pub(crate) const PAGE: u64 = PAGE_LEN as u64;
pub(crate) const MAX_PAGES: u64 = (256 << 20) / PAGE;
pub(crate) const MAX_NODES: u64 = 100_000;

pub(crate) struct Tree {
    /// Makes the ids from before a restart stale.
    pub stamp: u64,
    pub inodes: HashMap<u64, Inode>,
    pub page_count: u64,
    /// The last number that a node or an entry was given.
    serial: u64,
}

#[derive(Default)]
pub(crate) struct Inode {
    pub attrs: Attrs,
    pub opens: usize,
    pub pages: BTreeMap<u64, Box<[u8; PAGE_LEN]>>,
    pub target: Vec<u8>,
    pub xattrs: BTreeMap<Vec<u8>, Vec<u8>>,
    pub parent: u64,
    /// Names and numbers, by cookie.
    pub entries: BTreeMap<u64, (Vec<u8>, u64)>,
    pub cookies: HashMap<Vec<u8>, u64>,
}

impl Tree {
    pub(crate) fn new() -> Self {
        let attrs = Attrs {
            kind: Kind::DIRECTORY,
            mode: 0o1777,
            links: 2,
            file_id: ROOT,
            ..Attrs::default()
        };
        let inodes = [(ROOT, Inode { attrs, parent: ROOT, ..Inode::default() })].into();
        Self { stamp: RandomState::new().hash_one(()), inodes, page_count: 0, serial: ROOT }
    }

    pub(crate) fn node(&self, number: u64) -> Result<Node> {
        let inode = self.inodes.get(&number).ok_or(Error::STALE)?;
        let attrs = Attrs { used: inode.pages.len() as u64 * PAGE, ..inode.attrs };
        Ok(Node { id: Id::from_pair(number, self.stamp), attrs })
    }

    pub(crate) fn get(&mut self, id: &Id) -> Result<&mut Inode> {
        self.inodes.get_mut(&id.number(self.stamp)?).ok_or(Error::STALE)
    }

    /// For a change to its attributes.
    pub(crate) fn touch(&mut self, id: &Id) -> Result<&mut Inode> {
        let inode = self.get(id)?;
        inode.attrs.ctime = Time::now();
        Ok(inode)
    }

    /// For a change to its contents.
    fn modify(&mut self, id: &Id) -> Result<&mut Inode> {
        let inode = self.touch(id)?;
        inode.attrs.mtime = inode.attrs.ctime;
        Ok(inode)
    }

    /// It has no name yet, but a directory has its `.`.
    pub(crate) fn add(&mut self, attrs: Attrs, target: Vec<u8>) -> Result<Id> {
        if self.inodes.len() as u64 == MAX_NODES {
            return Err(Error::NO_SPACE);
        }
        self.serial += 1;
        let links = u32::from(attrs.kind == Kind::DIRECTORY);
        let attrs = Attrs { file_id: self.serial, links, ..attrs };
        self.inodes.insert(self.serial, Inode { attrs, target, ..Inode::default() });
        Ok(Id::from_pair(self.serial, self.stamp))
    }

    pub(crate) fn attach(&mut self, id: &Id, dir: &Id, name: &[u8]) -> Result<()> {
        self.serial += 1;
        let (cookie, parent) = (self.serial, dir.number(self.stamp)?);
        let inode = self.touch(id)?;
        (inode.attrs.links, inode.parent) = (inode.attrs.links + 1, parent);
        let Attrs { file_id, kind, .. } = inode.attrs;
        let dir = self.modify(dir)?;
        dir.attrs.links += u32::from(kind == Kind::DIRECTORY);
        dir.entries.insert(cookie, (name.into(), file_id));
        dir.cookies.insert(name.into(), cookie);
        Ok(())
    }

    pub(crate) fn detach(&mut self, id: &Id, dir: &Id, name: &[u8]) -> Result<()> {
        let attrs = &mut self.touch(id)?.attrs;
        attrs.links -= 1;
        let is_dir = attrs.kind == Kind::DIRECTORY;
        let dir = self.modify(dir)?;
        dir.attrs.links -= u32::from(is_dir);
        dir.entries.remove(&dir.cookies.remove(name).ok_or(Error::NOT_FOUND)?);
        self.free_if_unused(id)
    }

    pub(crate) fn free_if_unused(&mut self, id: &Id) -> Result<()> {
        let &mut Inode { attrs, opens, ref pages, .. } = self.get(id)?;
        if opens == 0 && attrs.links == u32::from(attrs.kind == Kind::DIRECTORY) {
            self.page_count -= pages.len() as u64;
            self.inodes.remove(&attrs.file_id);
        }
        Ok(())
    }

    pub(crate) fn reserve(&mut self, id: &Id, range: Range<u64>) -> Result<()> {
        let (free, indexes) =
            (MAX_PAGES - self.page_count, range.start / PAGE..range.end.div_ceil(PAGE));
        let had = self.get(id)?.pages.range(indexes.clone()).count() as u64;
        let needed = indexes.end - indexes.start - had;
        if needed > free {
            return Err(Error::NO_SPACE);
        }
        self.page_count += needed;
        let file = self.modify(id)?;
        indexes.for_each(|index| _ = file.pages.entry(index).or_insert_with(|| Box::new([0; _])));
        file.attrs.size = file.attrs.size.max(range.end);
        Ok(())
    }

    pub(crate) fn punch(&mut self, id: &Id, range: Range<u64>) -> Result<()> {
        let pages = &mut self.modify(id)?.pages;
        let emptied = pages.extract_if(range.start / PAGE..=range.end / PAGE, |index, page| {
            let part = within(*index, &range);
            page[part.clone()].fill(0);
            part.len() == PAGE_LEN
        });
        self.page_count -= emptied.count() as u64;
        Ok(())
    }
}

/// The pages that `range` touches, each with its part of it.
pub(crate) fn parts(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    (range.start / PAGE..range.end.div_ceil(PAGE)).map(move |index| (index, within(index, &range)))
}

fn within(index: u64, range: &Range<u64>) -> Range<usize> {
    let place =
        |offset: u64| usize::try_from(offset.saturating_sub(index * PAGE)).unwrap_or(PAGE_LEN);
    place(range.start).min(PAGE_LEN)..place(range.end).min(PAGE_LEN)
}
