//! Byte-range locks and `flock`, through the arbiter.
//!
//! As on NFS, a `flock` is a lock on all of the file's bytes. A request that must wait is only an
//! entry in a table, until the arbiter says to try again or the kernel to give up.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use fuser::{Errno, FileHandle, LockOwner, ReplyEmpty, ReplyLock, RequestId};
use locks::{Conflict, LockError, Open, Waiter};
use parking_lot::Mutex;
use vfs::extent::MAX_OFFSET;
use vfs::{ByteRange, LockMode, Rights};

use crate::handles::Handle;
use crate::refusal::{Outcome, Refusal};
use crate::replies::Reply;
use crate::tree::Tree;

/// `close` returns before the kernel reports that the last descriptor has gone. For this long, a
/// `flock` that is in the way may be one that its owner has given up already.
const RELEASE_LAG: Duration = Duration::from_millis(50);

/// A lock that someone asks for.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub handle: FileHandle,
    pub owner: LockOwner,
    pub pid: u32,
    pub range: ByteRange,
    pub mode: LockMode,
    pub is_flock: bool,
}

/// A lock that is in the way, and the process that holds it, or 0.
pub(crate) struct Obstacle(Conflict, u32);

pub(crate) struct Waits {
    table: Mutex<HashMap<RequestId, Wait>>,
    due: Sender<RequestId>,
}

struct Wait {
    wish: Wish,
    handle: Arc<Handle>,
    reply: ReplyEmpty,
    _waiter: Waiter,
}

pub(crate) fn range(first: u64, last: u64) -> ByteRange {
    ByteRange { first, last: if last >= MAX_OFFSET { u64::MAX } else { last } }
}

/// `None` unlocks.
pub(crate) fn mode(kind: i32) -> Option<LockMode> {
    match kind {
        libc::F_RDLCK => Some(LockMode::Shared),
        libc::F_WRLCK => Some(LockMode::Exclusive),
        _ => None,
    }
}

impl Tree {
    pub(crate) fn test_lock(&self, wish: Wish) -> Outcome<Option<Obstacle>> {
        self.through(wish.handle, |cx, _, file| {
            let opened = self.fs.open(cx, file, Rights::empty())?;
            let owner = Some((self.handles.holder, wish.owner.0));
            let conflict = self.handles.arbiter.test(&*opened, owner, wish.range, wish.mode)?;
            Ok(conflict.map(|conflict| {
                let pid = conflict.owner.and_then(|(_, owner)| {
                    let handles = self.handles.of_file(&file.id);
                    handles.iter().find_map(|handle| handle.lockers.lock().get(&owner).copied())
                });
                Obstacle(conflict, pid.unwrap_or_default())
            }))
        })
    }

    /// Returns whether it got the lock.
    pub(crate) fn try_lock(&self, wish: Wish) -> Outcome<bool> {
        self.through(wish.handle, |_, handle, _| {
            if handle.try_lock(wish)? {
                return Ok(true);
            }
            if !wish.is_flock {
                return Ok(false);
            }
            // Otherwise two who share the file and both want it alone would wait for ever.
            handle.unlock(wish.owner, ByteRange::WHOLE_FILE)?;
            let just_closed =
                handle.file.closed.lock().is_some_and(|at| at.elapsed() < RELEASE_LAG);
            if just_closed { Err(Refusal::NotYet) } else { Ok(false) }
        })
    }
}

impl Handle {
    /// Takes no permission, so a lock can be released even on a file that has become hidden.
    pub(crate) fn unlock(
        &self,
        LockOwner(owner): LockOwner,
        range: ByteRange,
    ) -> Result<(), Errno> {
        self.claim()?.unlock(owner, range).map_err(|_| Errno::ENOLCK)
    }

    /// Closing any descriptor for a file releases all of that process's byte ranges in it.
    pub(crate) fn note_close(&self, owner: LockOwner) -> Result<(), Errno> {
        *self.file.closed.lock() = Some(Instant::now());
        self.lockers.lock().remove(&owner.0);
        self.unlock(owner, ByteRange::WHOLE_FILE)
    }

    fn try_lock(&self, wish: Wish) -> Result<bool, Errno> {
        match self.claim()?.lock(wish.owner.0, wish.range, wish.mode) {
            Ok(()) => {
                self.lockers.lock().insert(wish.owner.0, wish.pid);
                Ok(true)
            }
            Err(LockError::Conflict(_) | LockError::Recalling) => Ok(false),
            Err(LockError::TooMany | LockError::Failed(_)) => Err(Errno::ENOLCK),
        }
    }

    fn claim(&self) -> Result<&Open, Errno> {
        self.opening.claim.as_ref().ok_or(Errno::EBADF)
    }
}

impl Waits {
    /// Starts the one thread that tries again for all.
    pub(crate) fn start() -> io::Result<Arc<Self>> {
        let (due, woken) = channel();
        let waits = Arc::new(Self { table: Mutex::default(), due });
        let weak: Weak<Self> = Arc::downgrade(&waits);
        std::thread::Builder::new().name("lock-waits".into()).spawn(move || {
            for request in woken {
                weak.upgrade().inspect(|waits| waits.try_again(request));
            }
        })?;
        Ok(waits)
    }

    pub(crate) fn add(
        &self,
        request: RequestId,
        wish: Wish,
        handle: Arc<Handle>,
        reply: ReplyEmpty,
    ) {
        let due = self.due.clone();
        let wake = Box::new(move || _ = due.send(request));
        // Taken first, so that a wake-up cannot come before its entry.
        let mut table = self.table.lock();
        match handle.claim().ok().and_then(|it| it.wait(wish.owner.0, wish.range, wish.mode, wake))
        {
            Some(_waiter) => drop(table.insert(request, Wait { wish, handle, reply, _waiter })),
            None => reply.error(Errno::ENOLCK),
        }
    }

    /// Returns whether that request was waiting.
    pub(crate) fn interrupt(&self, request: RequestId) -> bool {
        let wait = self.table.lock().remove(&request);
        wait.map(|wait| wait.reply.error(Errno::EINTR)).is_some()
    }

    fn try_again(&self, request: RequestId) {
        let mut table = self.table.lock();
        let Some(wait) = table.remove(&request) else { return };
        match wait.handle.try_lock(wait.wish) {
            Ok(false) => drop(table.insert(request, wait)),
            settled => wait.reply.send(settled.map(drop)),
        }
    }
}

impl Reply<Option<Obstacle>> for ReplyLock {
    fn send(self, result: Result<Option<Obstacle>, Errno>) {
        match result {
            Ok(Some(Obstacle(Conflict { range, mode, .. }, pid))) => {
                let kind = if mode == LockMode::Shared { libc::F_RDLCK } else { libc::F_WRLCK };
                self.locked(range.first, range.last.min(MAX_OFFSET), kind, pid);
            }
            Ok(None) => self.locked(0, 0, libc::F_UNLCK, 0),
            Err(errno) => self.error(errno),
        }
    }
}
