//! Files held open. No other program can reach them, so no lock is in the way and no lease breaks.

use std::sync::Arc;

use parking_lot::RwLock;
use vfs::{FileKey, Lease, LockMirror, Opened, Result, Uncontested};

use super::tree::{Number, Tree};

/// It is counted in its inode's `opens`.
pub(super) struct Open {
    pub(super) tree: Arc<RwLock<Tree>>,
    pub(super) number: Number,
    pub(super) key: FileKey,
}

impl Opened for Open {
    fn key(&self) -> FileKey {
        self.key
    }

    fn mirror(&self) -> Result<Box<dyn LockMirror>> {
        Ok(Box::new(Uncontested))
    }

    fn lease(&self, _: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>> {
        Some(Box::new(Uncontested))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut tree = self.tree.write();
        if let Ok(inode) = tree.get_mut(self.number) {
            inode.opens -= 1;
            tree.free_if_unused(self.number);
        }
    }
}
