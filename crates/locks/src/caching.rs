//! What SMB clients cache, as far as other protocols must respect it.
//!
//! SMB settles leases among its own opens, and keeps their sum here. Everyone else is a stranger to
//! them. A stranger waits for writes that a client has kept back, and for handles that only a cache
//! holds open. Clients that cache reads are told, and nobody waits for them, as on Windows.

use std::sync::Arc;

use bitflags::bitflags;
use vfs::{ByteRange, FileKey, Rights, Time};

use crate::Arbiter;
use crate::file::{Callback, File};
use crate::shares::{Share, Shares};

bitflags! {
    /// The numbers are those of SMB's lease states.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Caching: u32 {
        const READS = 1;
        /// A file may be kept open after its programs have closed it.
        const HANDLES = 2;
        /// Writes and locks may be kept from the server.
        const WRITES = 4;
    }
}

impl Caching {
    /// What may still be cached while someone else has `access`.
    pub(crate) fn beside(access: Rights) -> Self {
        if access.contains(Rights::WRITE) {
            Self::empty()
        } else if access.contains(Rights::READ) {
            Self::READS | Self::HANDLES
        } else {
            Self::all()
        }
    }
}

type Recall = Arc<dyn Fn(Caching) + Send + Sync>;

/// The sum of the leases on one file. Dropping it ends them.
pub struct Cache {
    file: Arc<File>,
}

#[derive(Default)]
pub(crate) struct Cached {
    pub held: Caching,
    recall: Option<Recall>,
    pub strangers_shares: Shares,
    pub strangers_locks: usize,
    /// When the server last finished a change.
    pub last_change: Option<Time>,
}

impl Cached {
    pub(crate) fn holds_writes(&self) -> bool {
        self.held.contains(Caching::WRITES)
    }

    /// The call that asks for all but `keep`, if there is any more than that.
    pub(crate) fn recall(&self, keep: Caching) -> Vec<Callback> {
        let recall = self.recall.clone().filter(|_| !keep.contains(self.held));
        recall.map(|recall| Arc::new(move || recall(keep)) as Callback).into_iter().collect()
    }
}

impl Arbiter {
    /// Starts with nothing held. A file has one cache at a time. `recall` is told what may be
    /// kept, as often as a stranger asks.
    pub fn cache(
        self: &Arc<Self>,
        key: FileKey,
        recall: Box<dyn Fn(Caching) + Send + Sync>,
    ) -> Cache {
        let file = self.find_or_add(key);
        file.claims.lock().cached.recall = Some(recall.into());
        Cache { file }
    }
}

impl Cache {
    /// Adds as much of `wanted` as strangers leave room for, and returns that much.
    pub fn raise(&self, wanted: Caching) -> Caching {
        let mut claims = self.file.claims.lock();
        let Share { access, .. } = claims.cached.strangers_shares.union();
        let mut room = Caching::beside(access);
        if !claims.delegates.is_empty() {
            room -= Caching::WRITES;
        }
        if claims.cached.strangers_locks > 0 || self.file.arbiter.may_be_changing(self.file.key) {
            room = Caching::empty();
        }
        claims.cached.held |= wanted & room;
        wanted & room
    }

    /// Gives up all but `keep`.
    pub fn lower(&self, keep: Caching) {
        let mut claims = self.file.claims.lock();
        claims.cached.held &= keep;
        File::wake_waiters(claims, ByteRange::WHOLE_FILE);
    }

    /// Whether a change that left the file with this `ctime` can have been made by a client.
    pub fn accounts_for(&self, ctime: Time) -> bool {
        // In this order: a change notes its end before it stops being counted.
        self.file.arbiter.may_be_changing(self.file.key)
            || self.file.claims.lock().cached.last_change.is_some_and(|ended| ctime <= ended)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let _dropped_last = self.file.claims.lock().cached.recall.take();
        self.lower(Caching::empty());
    }
}
