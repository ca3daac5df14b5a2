//! Entries that have been reached, and the bounded memory of them.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use snapshot::{Directory, Entry, Node};
use vfs::{Cx, Error, NodeId, Result};

use super::id::{Id, Path};
use super::root::Root;

/// For the entries kept in memory: some 40,000 with paths of usual length.
const KEPT_BYTES: u64 = 16 << 20;
const BYTES_EACH: usize = 320;

/// A search reads a directory of up to this many names in a fetch or two.
const SMALL_DIRECTORY: u64 = 1024;

pub(super) struct Found {
    pub id: Id,
    pub path: Path,
    pub entry: Entry,
    /// The root that it was found in.
    pub serial: u64,
    /// The way to it leads through a directory that a search should not have to read.
    pub is_remote: bool,
}

impl Found {
    pub(super) fn top(seed: u64, serial: u64, entry: Entry) -> Self {
        let path = Path::default();
        Self { id: path.directory_id(seed), path, entry, serial, is_remote: false }
    }

    pub(super) fn child(&self, seed: u64, entry: Entry) -> Self {
        let path = self.path.join(&entry.name);
        let is_large = self.directory().is_ok_and(|it| it.entries > SMALL_DIRECTORY);
        let is_remote = self.is_remote || is_large || self.is_opaque();
        Self { id: path.id(seed, &entry), path, entry, serial: self.serial, is_remote }
    }

    /// Whether it is still what its id stands for.
    pub(super) fn stands_under(&self, cx: &Cx, root: &Root) -> bool {
        self.serial == root.serial() || (!self.id.is_dir() && root.keeps(cx, self.serial))
    }

    pub(super) fn directory(&self) -> Result<&Directory> {
        match &self.entry.node {
            Node::Directory { directory, .. } => Ok(directory),
            Node::File { .. } | Node::Symlink { .. } => Err(Error::NotDirectory),
        }
    }

    pub(super) fn is_opaque(&self) -> bool {
        matches!(self.entry.node, Node::Directory { opaque: true, .. })
    }
}

/// Snapshots whose ids differ can share one.
pub(crate) struct Kept(Cache<NodeId, Arc<Found>, BySize>);

impl Kept {
    pub(crate) fn new() -> Arc<Self> {
        let most = usize::try_from(KEPT_BYTES).unwrap_or_default() / BYTES_EACH;
        Arc::new(Self(Cache::with_weighter(most, KEPT_BYTES, BySize)))
    }

    pub(super) fn get(&self, id: &NodeId) -> Option<Arc<Found>> {
        self.0.get(id)
    }

    pub(super) fn insert(&self, id: NodeId, found: &Arc<Found>) {
        self.0.insert(id, Arc::clone(found));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<NodeId, Arc<Found>> for BySize {
    fn weight(&self, _: &NodeId, found: &Arc<Found>) -> u64 {
        let target = match &found.entry.node {
            Node::Symlink { target } => target.len(),
            Node::File { .. } | Node::Directory { .. } => 0,
        };
        (BYTES_EACH + found.path.as_bytes().len() + found.entry.name.len() + target) as u64
    }
}
