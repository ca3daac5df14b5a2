//! The descriptor through which a file is read, written and synced, shared by all callers.
//!
//! Having it grants nothing: each call checks its caller's permission first.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use rustix::io::Errno;
use vfs::{Result, Stability};

use super::host::Host;

/// While it is open for writing, a file cannot be run or leased on the server.
const KEEP_WRITER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct OpenFile {
    current: Mutex<Option<Descriptor>>,
    /// It has writes whose failure only this descriptor is sure to hear of.
    dirty: AtomicBool,
    /// Held for reading by each sync under way.
    syncs: RwLock<()>,
    /// The last long read found all its data in memory.
    pub is_warm: AtomicBool,
}

struct Descriptor {
    fd: Arc<OwnedFd>,
    /// `None` if it is not open for writing.
    last_write: Option<Instant>,
}

impl OpenFile {
    pub(super) fn get(&self, usage: Use) -> Option<Arc<OwnedFd>> {
        let mut current = self.current.lock();
        let current = current.as_mut()?;
        if usage == Use::Write {
            *current.last_write.as_mut()? = Instant::now();
        }
        Some(Arc::clone(&current.fd))
    }

    /// Returns the descriptor to use, which is an earlier one if that serves.
    pub(super) fn keep(&self, fd: OwnedFd, usage: Use) -> Arc<OwnedFd> {
        let mut current = self.current.lock();
        let serves = |earlier: &Descriptor| usage == Use::Read || earlier.last_write.is_some();
        let kept = current.take().filter(serves).unwrap_or_else(|| Descriptor {
            fd: Arc::new(fd),
            last_write: (usage == Use::Write).then(Instant::now),
        });
        Arc::clone(&current.insert(kept).fd)
    }

    /// To be called after a write, while its descriptor is still held.
    pub(super) fn mark_dirty(&self) {
        self.dirty.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.dirty.load(Ordering::SeqCst)
    }

    pub(super) fn is_idle_writer(&self) -> bool {
        let last_write = self.current.lock().as_ref().and_then(|current| current.last_write);
        last_write.is_some_and(|at| at.elapsed() > KEEP_WRITER)
    }

    pub(super) fn close_if_clean(&self) {
        let unused = |current: &mut Descriptor| Arc::strong_count(&current.fd) == 1;
        let _closed_last =
            self.current.lock().take_if(|current| unused(current) && !self.is_dirty());
    }

    /// Syncs on nobody's behalf. Clients hear of a failure through the verifier.
    pub(super) fn write_back(&self, host: &Host) {
        if self.is_dirty()
            && let Some(fd) = self.get(Use::Read)
        {
            self.sync(host, &fd, Stability::Data).ok();
        }
    }

    /// When this returns, the verifier reflects every failure of earlier writes.
    pub(super) fn sync(
        &self,
        host: &Host,
        fd: &OwnedFd,
        stability: Stability,
    ) -> Result<(), Errno> {
        let under_way = self.syncs.read();
        // If a writer has replaced `fd` by now, that is the one that must hear of errors.
        let was_dirty = self.dirty.swap(false, Ordering::SeqCst);
        let writer = was_dirty.then(|| self.get(Use::Read)).flatten();
        let fd = writer.as_deref().unwrap_or(fd);
        let result = match stability {
            Stability::File => rustix::fs::fsync(fd),
            Stability::Data | Stability::Unstable => rustix::fs::fdatasync(fd),
        };
        // A file system that has nothing to sync answers EINVAL.
        let result =
            result.or_else(|errno| if errno == Errno::INVAL { Ok(()) } else { Err(errno) });
        if let Err(errno) = result {
            host.change_verifier();
            tracing::error!("a sync failed: {errno}; clients will send their writes again");
        }
        drop(under_way);
        // The kernel reports an error once per descriptor, and a concurrent sync may have got it.
        drop(self.syncs.write());
        result
    }
}
