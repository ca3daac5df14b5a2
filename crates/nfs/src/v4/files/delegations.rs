//! The read delegations of one client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use exports::Handle;
use foldhash::{HashMap, HashSet};
use locks::Delegation;
use vfs::FileKey;

use super::stateid::{Presented, Serial, Stamp};
use crate::v4::status::{Outcome, Status};

/// How long a client has to free a revoked delegation. One that is still alive by then has been
/// told. It cannot free one that it has forgotten, and would start a recovery at every reply.
const LEASES_TO_FREE: u32 = 2;

pub(super) type Recall = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(super) struct Delegations {
    held: HashMap<Serial, Held>,
    files: HashSet<FileKey>,
    /// Each with the time of its revocation. The client gets no others meanwhile, so the arbiter's
    /// limit on delegations bounds these too.
    revoked: HashMap<Serial, (Stamp, Instant)>,
}

pub(super) struct Held {
    pub stamp: Stamp,
    pub key: FileKey,
    /// Whose open it came with.
    pub user: Box<str>,
    pub recall: Recall,
    pub recalled_at: Option<Instant>,
    /// The client has FREE_STATEID, with which to acknowledge a revocation.
    pub can_be_freed: bool,
    pub _grant: Delegation,
}

impl Delegations {
    pub(super) fn covers(&self, key: FileKey) -> bool {
        self.files.contains(&key)
    }

    pub(super) fn knows(&self, serial: Serial) -> bool {
        self.held.contains_key(&serial) || self.revoked.contains_key(&serial)
    }

    pub(super) fn handle(&self, serial: Serial) -> Option<Handle> {
        self.held.get(&serial).map(|held| held.stamp.handle)
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &Held> {
        self.held.values()
    }

    pub(super) fn any_held(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn any_revoked(&self) -> bool {
        !self.revoked.is_empty()
    }

    pub(super) fn insert(&mut self, held: Held) {
        self.files.insert(held.key);
        self.held.insert(held.stamp.id.serial, held);
    }

    pub(super) fn check(&self, given: &Presented) -> Outcome {
        if let Some((stamp, _)) = self.revoked.get(&given.id.serial) {
            return stamp.check(given).and(Err(Status::DelegRevoked));
        }
        self.held.get(&given.id.serial).ok_or(Status::BadStateId)?.stamp.check(given)
    }

    pub(super) fn remove(&mut self, serial: Serial) -> Option<Held> {
        self.revoked.remove(&serial);
        let held = self.held.remove(&serial)?;
        self.files.remove(&held.key);
        Some(held)
    }

    pub(super) fn is_being_recalled(&self, serial: Serial) -> bool {
        self.held.get(&serial).is_some_and(|held| held.recalled_at.is_some())
    }

    pub(super) fn note_recalled(&mut self, serial: Serial, now: Instant) {
        if let Some(held) = self.held.get_mut(&serial) {
            held.recalled_at.get_or_insert(now);
        }
    }

    pub(super) fn recall_all(&self) {
        let unrecalled = self.held.values().filter(|held| held.recalled_at.is_none());
        unrecalled.for_each(|held| (held.recall)());
    }

    /// Revokes those that were recalled more than a lease ago (RFC 7530, 10.4.6).
    pub(super) fn tick(&mut self, now: Instant, lease: Duration) {
        self.revoked.retain(|_, (_, at)| now < *at + lease * LEASES_TO_FREE);
        let is_overdue = |held: &Held| held.recalled_at.is_some_and(|at| now > at + lease);
        for (serial, held) in self.held.extract_if(|_, held| is_overdue(held)) {
            self.files.remove(&held.key);
            if held.can_be_freed {
                self.revoked.insert(serial, (held.stamp, now));
            }
        }
    }
}
