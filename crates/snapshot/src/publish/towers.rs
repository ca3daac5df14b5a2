//! Builds a directory's pages and a file's indexes from the bottom up, as their parts arrive.
//!
//! Where a page ends depends on its last part alone, within bounds. So adding or removing a part
//! changes the pages around it, and leaves the others as they were.

use super::Result;
use super::store::Store;
use crate::{Branch, Content, Directory, Entry, Index, Kind, Node, Page};

/// Three levels of the smallest pages hold two million names.
const FEWEST_PARTS: usize = 128;
const MOST_PARTS: usize = 1024;
/// Between those bounds, one part in so many ends its page.
const ODDS: u8 = 128;

/// More than a record takes beside its name and its link's target.
const RECORD: usize = 80;
/// A page of this size has no room for the largest entry.
const FULL: usize = Kind::Page.limit() - (RECORD + vfs::Name::MAX_LEN + Entry::MAX_TARGET);

pub(super) trait Part: Sized {
    /// What refers to a page of these.
    type Above: Part<Above = Self::Above>;

    fn hash(&self) -> u8;
    fn most_bytes(&self) -> usize;
    fn seal(parts: Vec<Self>, store: &Store) -> Result<Self::Above>;
}

/// The page that is being filled at one level.
struct Run<P> {
    parts: Vec<P>,
    bytes: usize,
}

impl<P> Default for Run<P> {
    fn default() -> Self {
        Self { parts: Vec::new(), bytes: 0 }
    }
}

impl<P: Part> Run<P> {
    /// Gives the reference to the page, if `part` ends it.
    fn push(&mut self, part: P, store: &Store) -> Result<Option<P::Above>> {
        self.bytes += part.most_bytes();
        let count = self.parts.len() + 1;
        let ends = count == MOST_PARTS
            || self.bytes > FULL
            || (count >= FEWEST_PARTS && part.hash().is_multiple_of(ODDS));
        self.parts.push(part);
        ends.then(|| P::seal(std::mem::take(self).parts, store)).transpose()
    }
}

/// The open pages of every level, lowest first.
pub(super) struct Tower<P>(Vec<Run<P>>);

impl<P> Default for Tower<P> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<P: Part<Above = P>> Tower<P> {
    pub(super) fn push(&mut self, mut part: P, store: &Store) -> Result<()> {
        for run in &mut self.0 {
            let Some(above) = run.push(part, store)? else { return Ok(()) };
            part = above;
        }
        self.0.push(Run { bytes: part.most_bytes(), parts: vec![part] });
        Ok(())
    }

    /// Gives the one reference to all that was pushed, if anything was.
    pub(super) fn finish(self, store: &Store) -> Result<Option<P>> {
        let (mut carried, mut runs) = (None, self.0.into_iter());
        while let Some(Run { mut parts, .. }) = runs.next() {
            // A page that has not ended has room for one more.
            parts.extend(carried);
            carried = match parts.len() {
                0 => None,
                1 if runs.len() == 0 => parts.pop(),
                _ => Some(P::seal(parts, store)?),
            };
        }
        Ok(carried)
    }
}

/// Takes a directory's entries in the order of their names.
#[derive(Default)]
pub(super) struct Pages {
    leaf: Run<Entry>,
    above: Tower<Branch>,
}

impl Pages {
    pub(super) fn push(&mut self, entry: Entry, store: &Store) -> Result<()> {
        self.leaf.push(entry, store)?.map_or(Ok(()), |branch| self.above.push(branch, store))
    }

    pub(super) fn finish(mut self, store: &Store) -> Result<Directory> {
        if !self.leaf.parts.is_empty() {
            self.above.push(Entry::seal(self.leaf.parts, store)?, store)?;
        }
        match self.above.finish(store)? {
            Some(top) => Ok(top.page),
            None => Ok(Entry::seal(Vec::new(), store)?.page),
        }
    }
}

impl Part for Entry {
    type Above = Branch;

    fn hash(&self) -> u8 {
        blake3::hash(&self.name).as_bytes()[0]
    }

    fn most_bytes(&self) -> usize {
        let target = if let Node::Symlink { target } = &self.node { target.len() } else { 0 };
        RECORD + self.name.len() + target
    }

    fn seal(parts: Vec<Self>, store: &Store) -> Result<Branch> {
        put_page(&Page::Leaf(parts), store)
    }
}

impl Part for Branch {
    type Above = Self;

    fn hash(&self) -> u8 {
        blake3::hash(&self.first).as_bytes()[0]
    }

    fn most_bytes(&self) -> usize {
        RECORD + self.first.len()
    }

    fn seal(parts: Vec<Self>, store: &Store) -> Result<Self> {
        put_page(&Page::Branches(parts), store)
    }
}

fn put_page(page: &Page, store: &Store) -> Result<Branch> {
    let reference = page.reference(store.put(Kind::Page, &page.encode())?);
    reference.totals.check()?;
    Ok(Branch { first: page.names().unwrap_or_default().0.into(), page: reference })
}

impl Part for Content {
    type Above = Self;

    fn hash(&self) -> u8 {
        self.id.0[0]
    }

    fn most_bytes(&self) -> usize {
        RECORD
    }

    fn seal(parts: Vec<Self>, store: &Store) -> Result<Self> {
        let (level, size) = (parts[0].level + 1, parts.iter().map(|part| part.size).sum());
        Ok(Self { id: store.put(Kind::Index, &Index(parts).encode())?, level, size })
    }
}
