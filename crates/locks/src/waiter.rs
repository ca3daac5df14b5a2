//! Owners that want to hear when a lock may have become free.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::{Mutex, MutexGuard};
use vfs::{ByteRange, FileKey, LockMode};

use crate::file::{Callback, Claims, File};
use crate::holder::serial;
use crate::ranges::{Owner, overlap};
use crate::{Arbiter, Holder, Open};

/// Nothing tells when a program on the server unlocks, short of blocking a thread on the lock.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it ends the wait, though a call that was already on its way may still arrive.
pub struct Waiter {
    file: Arc<File>,
    holder: Holder,
    serial: u64,
}

/// By serial, which is the order of arrival.
#[derive(Default)]
pub(crate) struct Waiters(BTreeMap<u64, Wish>);

struct Wish {
    owner: Owner,
    range: ByteRange,
    mode: LockMode,
    wake: Callback,
    woken: bool,
    is_strangers: bool,
}

impl Open {
    /// Calls `wake` when nothing is in the way of this lock: once, and once more after each time
    /// that `owner` is refused again. Nothing is set aside for it meanwhile. `None` if there are
    /// too many waiters or locked files, or if locks on the server cannot be watched.
    pub fn wait(
        &self,
        owner: u64,
        range: ByteRange,
        mode: LockMode,
        wake: Box<dyn Fn() + Send + Sync>,
    ) -> Option<Waiter> {
        let arbiter = &self.file.arbiter;
        if range.first > range.last || !arbiter.waiters.take(self.holder, 1) {
            return None;
        }
        let waiter = Waiter { file: Arc::clone(&self.file), holder: self.holder, serial: serial() };
        let (owner, is_strangers) = ((self.holder, owner), self.is_stranger());
        let wish = Wish { owner, range, mode, wake: wake.into(), woken: false, is_strangers };
        let mut claims = self.file.claims.lock();
        File::need_mirror(&mut claims, &*self.opened).ok()?;
        if !self.file.count_in(&mut claims, self.holder, 1) {
            return None;
        }
        claims.waiters.0.insert(waiter.serial, wish);
        // The poller also catches a release that came between the refusal and this call.
        let is_watched = Poller::watch(arbiter, self.file.key);
        drop(claims);
        is_watched.then_some(waiter)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let arbiter = &self.file.arbiter;
        arbiter.waiters.give_back(self.holder, 1);
        let mut claims = self.file.claims.lock();
        let wish = claims.waiters.0.remove(&self.serial);
        self.file.count_out(&mut claims, self.holder, usize::from(wish.is_some()));
        if claims.waiters.is_empty() {
            arbiter.poller.0.lock().files.remove(&self.file.key);
        }
        File::leave(claims, Vec::new());
        drop(wish);
    }
}

impl Waiters {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn refused(&mut self, owner: Owner) {
        self.0.values_mut().filter(|wish| wish.owner == owner).for_each(|wish| wish.woken = false);
    }
}

impl File {
    /// Wakes those whose way is clear now that something has changed in `range`.
    pub(crate) fn wake_waiters(mut claims: MutexGuard<Claims>, range: ByteRange) {
        let Claims { waiters, ranges, mirror, delegates, cached, .. } = &mut *claims;
        let mut due = Vec::new();
        for wish in waiters.0.values_mut().filter(|wish| !wish.woken) {
            // If the mirror fails, the retry will say why.
            wish.woken = overlap(wish.range, range).is_some()
                && !delegates.stand_against(wish.mode)
                && !(wish.is_strangers && cached.holds_writes())
                && ranges.conflict(Some(wish.owner), wish.range, wish.mode).is_none()
                && mirror.as_ref().is_none_or(|mirror| {
                    !matches!(mirror.test(wish.range, wish.mode), Ok(Some(_)))
                });
            due.extend(wish.woken.then(|| Arc::clone(&wish.wake)));
        }
        Self::leave(claims, due);
    }
}

/// One thread that looks at the files that have waiters, and exists only while there are any.
#[derive(Default)]
pub(crate) struct Poller(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    files: HashSet<FileKey>,
    has_thread: bool,
}

impl Poller {
    fn watch(arbiter: &Arc<Arbiter>, key: FileKey) -> bool {
        let mut watched = arbiter.poller.0.lock();
        watched.files.insert(key);
        if !watched.has_thread {
            let arbiter = Arc::clone(arbiter);
            let thread = thread::Builder::new().name("lock-poller".into());
            watched.has_thread = thread.spawn(move || Self::run(&arbiter)).is_ok();
        }
        watched.has_thread
    }

    fn run(arbiter: &Arbiter) {
        loop {
            thread::sleep(POLL_INTERVAL);
            let mut watched = arbiter.poller.0.lock();
            if watched.files.is_empty() {
                watched.has_thread = false;
                return;
            }
            let keys: Vec<FileKey> = watched.files.iter().copied().collect();
            drop(watched);
            for file in keys.into_iter().filter_map(|key| arbiter.find(key)) {
                File::wake_waiters(file.claims.lock(), ByteRange::WHOLE_FILE);
            }
        }
    }
}
