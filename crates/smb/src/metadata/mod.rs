//! What Windows keeps with a file and POSIX has no place for. It all lives in extended attributes.

mod attributes;
pub(crate) mod ea;
mod facts;
mod record;
pub(crate) mod streams;

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parking_lot::{Mutex, MutexGuard};
use vfs::{Cx, Error, Fs, Node};

pub(crate) use attributes::Attributes;
pub(crate) use facts::{CLUSTER, Extras, Facts};
pub(crate) use record::{ChosenChange, Record};

use crate::status::Result;

/// A file, and the way to it.
#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub fs: &'a dyn Fs,
    pub cx: &'a Cx<'a>,
    pub node: &'a Node,
}

impl File<'_> {
    /// Gives a file that has just been made or overwritten the attributes that CREATE asked for.
    /// Whether it is sparse is not for CREATE to say.
    pub(crate) fn initialize(self, asked: Attributes) -> Result<()> {
        let attributes = (asked & Attributes::SETTABLE) | Attributes::usual(&self.node.attrs);
        Record::update(self, |record| record.attributes = attributes)
    }

    fn xattr_names(self) -> vfs::Result<Vec<Vec<u8>>> {
        match self.fs.xattr_names(self.cx, self.node) {
            Err(Error::Unsupported) => Ok(Vec::new()),
            names => names,
        }
    }

    /// An extended attribute can only be replaced whole, so those who edit one take turns.
    fn lock_xattrs(self) -> MutexGuard<'static, ()> {
        static LOCKS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
        let [stripe, ..] = FixedState::default().hash_one(self.node.key).to_le_bytes();
        LOCKS[usize::from(stripe)].lock()
    }
}

#[cfg(test)]
mod tests;
