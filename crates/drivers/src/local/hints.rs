//! Lends the index to drivers that have no files on this machine.

use vfs::{Name, NodeId};

use super::Host;
use super::index::Hint;

impl Host {
    /// `key` is the driver's name for its tree, and the two halves of the file's id.
    pub(crate) fn note_place(&self, key: (u64, u64, u64), parent: &NodeId, name: Name) {
        self.index.note(key, parent, name, None);
    }

    /// The parent and the name that were last noted, unless they have been lost.
    pub(crate) fn noted_place(&self, key: (u64, u64, u64)) -> Option<(NodeId, Box<[u8]>)> {
        match self.index.get(&key)? {
            Hint::At(place) => Some((place.parent, place.name.clone())),
            Hint::Deleted => None,
        }
    }
}
