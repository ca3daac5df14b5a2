//! The table of files that are claimed, and the changes that are under way.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use vfs::{ByteRange, FileKey, LockMode, Opened, Rights, Time};

use crate::delegation::RecentRecalls;
use crate::file::File;
use crate::holder::Address;
use crate::quota::Counts;
use crate::shares::Scope;
use crate::waiter::Poller;
use crate::{Caching, Conflict, FileTally, Holder, Limit, Open, OpenError, Quota};

/// Enough that a change to one file seldom costs another its delegation.
const BUCKETS: usize = 1024;

pub struct Arbiter {
    buckets: Box<[Bucket]>,
    hasher: RandomState,
    pub(crate) locks: Quota,
    pub(crate) waiters: Quota,
    pub(crate) delegations: Quota,
    /// On how many files each address has locks or waiters.
    pub(crate) locked_files: Mutex<Counts<Address>>,
    pub(crate) locked_files_per_address: usize,
    pub(crate) recalls: RecentRecalls,
    pub(crate) poller: Poller,
}

/// A change counts itself and then looks for the file. A delegation is granted on a file that is
/// already here, if no change is counted. So at least one of the two sees the other.
#[derive(Default)]
struct Bucket {
    files: Mutex<HashMap<FileKey, Weak<File>>>,
    /// The size of `files`, to be read without the mutex.
    file_count: AtomicUsize,
    changes: AtomicUsize,
}

impl Arbiter {
    /// For storage that can lock any number of files.
    pub fn new() -> Arc<Self> {
        Self::with_room_for(Limit::LOCKS.total)
    }

    /// For storage that can lock only so many files. Each address gets a share of them.
    pub fn with_room_for(locked_files: usize) -> Arc<Self> {
        let files = Limit { total: locked_files, ..Limit::LOCKS };
        Arc::new(Self {
            buckets: (0..BUCKETS).map(|_| Bucket::default()).collect(),
            hasher: RandomState::default(),
            locks: Quota::new(Limit::LOCKS),
            waiters: Quota::new(Limit::WAITERS),
            delegations: Quota::new(Limit::DELEGATIONS),
            locked_files: Mutex::default(),
            locked_files_per_address: files.per_address(),
            recalls: RecentRecalls::new(),
            poller: Poller::default(),
        })
    }

    /// Reserves `access` to the file, and refuses `deny` to every other open, the holder's own
    /// included. How many opens a holder may have is for its
    /// protocol to limit.
    pub fn open(
        self: &Arc<Self>,
        opened: Box<dyn Opened>,
        holder: Holder,
        access: Rights,
        deny: Rights,
    ) -> Result<Open, OpenError> {
        let file = self.find_or_add(opened.key());
        let open = Open::new(file, opened.into(), holder, Scope::OpensAndIo, None);
        open.change(access, deny).map(|()| open)
    }

    /// Like [`Self::open`], for the protocol that keeps the file's [`crate::Cache`]. Neither this
    /// open nor its locks recall that.
    pub fn open_caching(
        self: &Arc<Self>,
        opened: Box<dyn Opened>,
        holder: Holder,
        access: Rights,
        deny: Rights,
    ) -> Result<Open, OpenError> {
        let file = self.find_or_add(opened.key());
        let open = Open::new(file, opened.into(), holder, Scope::Caching, None);
        open.change(access, deny).map(|()| open)
    }

    /// An open that has reserved nothing yet, and whose denials will bind only other opens. It is
    /// for protocols whose I/O does not say who is behind it, and would be denied to the holder too.
    pub fn open_advisory(
        self: &Arc<Self>,
        opened: Box<dyn Opened>,
        holder: Holder,
        tally: FileTally,
    ) -> Open {
        Open::new(self.find_or_add(opened.key()), opened.into(), holder, Scope::Opens, Some(tally))
    }

    /// A lock that would keep `owner` from taking this one, if there is any.
    pub fn test(
        &self,
        opened: &dyn Opened,
        owner: Option<(Holder, u64)>,
        range: ByteRange,
        mode: LockMode,
    ) -> vfs::Result<Option<Conflict>> {
        if range.first > range.last {
            return Err(vfs::Error::Invalid);
        }
        if let Some(file) = self.find(opened.key()) {
            let claims = file.claims.lock();
            if let Some(conflict) = claims.ranges.conflict(owner, range, mode) {
                return Ok(Some(conflict));
            }
            if let Some(mirror) = &claims.mirror {
                return Ok(mirror.test(range, mode)?.map(Conflict::local));
            }
        }
        Ok(opened.mirror()?.test(range, mode)?.map(Conflict::local))
    }

    /// Whether a share reservation forbids any of `access` to those who have not opened the file.
    pub fn denies(&self, key: FileKey, access: Rights) -> bool {
        self.find(key)
            .is_some_and(|file| file.claims.lock().shares_over_io.union().deny.intersects(access))
    }

    /// Weighs a use of the file that goes through no open against reservations and leases.
    /// `access` is empty for a change to attributes or names. `permitted` is asked before any
    /// lease is recalled.
    pub fn pass(
        &self,
        key: FileKey,
        access: Rights,
        permitted: impl Fn() -> vfs::Result<()>,
    ) -> vfs::Result<()> {
        let Some(file) = self.find(key) else { return Ok(()) };
        let claims = file.claims.lock();
        let is_denied = claims.shares_over_io.union().deny.intersects(access);
        let (keep, awaited) = match access {
            _ if is_denied => (!Caching::HANDLES, Caching::HANDLES),
            Rights::READ => (!Caching::WRITES, Caching::WRITES),
            _ => (Caching::empty(), Caching::WRITES),
        };
        let (must_wait, recall) =
            (claims.cached.held.contains(awaited), claims.cached.recall(keep));
        drop(claims);
        for recall in recall {
            permitted()?;
            recall();
        }
        match (must_wait, is_denied) {
            (true, _) => Err(vfs::Error::Delay),
            (false, true) => Err(vfs::Error::Locked),
            (false, false) => Ok(()),
        }
    }

    /// Announces a change to a file's data, attributes or names.
    pub fn begin_change(&self, key: FileKey) -> Change<'_> {
        let changes = &self.bucket(key).changes;
        changes.fetch_add(1, SeqCst);
        let file = self.find(key);
        let is_delegated = file.as_ref().is_some_and(|it| !it.claims.lock().delegates.is_empty());
        Change { changes, file, is_delegated }
    }

    /// May also say so because of a change to another file.
    pub(crate) fn may_be_changing(&self, key: FileKey) -> bool {
        self.bucket(key).changes.load(SeqCst) > 0
    }

    pub(crate) fn find(&self, key: FileKey) -> Option<Arc<File>> {
        let bucket = self.bucket(key);
        if bucket.file_count.load(SeqCst) == 0 {
            return None;
        }
        bucket.files.lock().get(&key)?.upgrade()
    }

    pub(crate) fn find_or_add(self: &Arc<Self>, key: FileKey) -> Arc<File> {
        let bucket = self.bucket(key);
        let mut files = bucket.files.lock();
        files.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let file = Arc::new(File { key, arbiter: Arc::clone(self), claims: Mutex::default() });
            files.insert(key, Arc::downgrade(&file));
            bucket.file_count.store(files.len(), SeqCst);
            file
        })
    }

    /// Drops the entry of a file that has no claims, unless it has just been opened anew.
    pub(crate) fn forget(&self, key: FileKey) {
        let bucket = self.bucket(key);
        let mut files = bucket.files.lock();
        if files.get(&key).is_some_and(|file| file.strong_count() == 0) {
            files.remove(&key);
            bucket.file_count.store(files.len(), SeqCst);
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
    fn bucket(&self, key: FileKey) -> &Bucket {
        &self.buckets[self.hasher.hash_one(key) as usize % BUCKETS]
    }
}

/// While this lives, the file gets no new delegation or lease.
#[must_use]
pub struct Change<'a> {
    changes: &'a AtomicUsize,
    file: Option<Arc<File>>,
    is_delegated: bool,
}

impl Change<'_> {
    /// If so, the change must not be made yet.
    pub fn meets_delegation(&self) -> bool {
        self.is_delegated
    }

    /// Asks for the delegations back, so that a later attempt can succeed.
    pub fn recall(&self) {
        if let Some(file) = self.file.as_ref().filter(|_| self.is_delegated) {
            file.recall(file.claims.lock());
        }
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            file.claims.lock().cached.last_change = Some(Time::now());
        }
        self.changes.fetch_sub(1, SeqCst);
    }
}
