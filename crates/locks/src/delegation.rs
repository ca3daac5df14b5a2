//! Read delegations: the promise to tell a client before a file changes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use vfs::{ByteRange, FileKey, Lease, LockMode, Opened, Recent};

use crate::file::{Callback, Claims, File};
use crate::holder::serial;
use crate::shares::Share;
use crate::{Holder, Open};

/// How long after a recall a file is not delegated, so that whoever caused it gets a turn.
const QUIET_TIME: Duration = Duration::from_secs(30);
/// How many recalled files are remembered for that.
const RECALLS_KEPT: usize = 16_384;

/// Dropping it ends it.
pub struct Delegation {
    file: Arc<File>,
    holder: Holder,
    serial: u64,
    _lease: Arc<dyn Lease>,
    _opened: Arc<dyn Opened>,
}

#[derive(Default)]
pub(crate) struct Delegates {
    /// How to recall each delegation that has not been recalled yet, by serial.
    standing: HashMap<u64, Callback>,
    /// How many have been recalled and not yet returned.
    recalled: usize,
    /// Whose they all are, by serial.
    holders: HashMap<u64, Holder>,
    /// The lease that the standing delegations share.
    lease: Option<Weak<dyn Lease>>,
}

impl Delegates {
    pub(crate) fn is_empty(&self) -> bool {
        self.standing.is_empty() && self.recalled == 0
    }

    /// A delegate knows of its own opens, so only what it does through them recalls.
    pub(crate) fn any_but(&self, holder: Holder) -> bool {
        self.holders.values().any(|other| *other != holder)
    }

    /// A delegate grants its programs shared locks without asking.
    pub(crate) fn stand_against(&self, mode: LockMode) -> bool {
        mode == LockMode::Exclusive && !self.is_empty()
    }
}

impl Open {
    /// `None` if the file is being written, was recalled lately, or cannot be watched for changes
    /// on the server, or if there are too many delegations. `recall` is called at most once, even
    /// for a change by the holder itself.
    pub fn delegate(&self, recall: Box<dyn Fn() + Send + Sync>) -> Option<Delegation> {
        let file = &self.file;
        let claims = file.claims.lock();
        if !file.can_be_delegated(&claims) {
            return None;
        }
        let shared = claims.delegates.lease.as_ref().and_then(Weak::upgrade);
        drop(claims);
        let lease = shared.or_else(|| self.new_lease())?;

        // A lease that has broken in the meantime counts as a recent recall.
        let mut claims = file.claims.lock();
        if !file.can_be_delegated(&claims) || !file.arbiter.delegations.take(self.holder, 1) {
            return None;
        }
        let serial = serial();
        claims.delegates.standing.insert(serial, recall.into());
        claims.delegates.holders.insert(serial, self.holder);
        claims.delegates.lease = Some(Arc::downgrade(&lease));
        Some(Delegation {
            file: Arc::clone(file),
            holder: self.holder,
            serial,
            _lease: lease,
            _opened: Arc::clone(&self.opened),
        })
    }

    fn new_lease(&self) -> Option<Arc<dyn Lease>> {
        let file = Arc::downgrade(&self.file);
        let on_change = move || {
            if let Some(file) = file.upgrade() {
                file.recall(file.claims.lock());
            }
        };
        self.opened.lease(Box::new(on_change)).map(Arc::from)
    }
}

impl File {
    pub(crate) fn recall(&self, mut claims: MutexGuard<Claims>) {
        self.arbiter.recalls.0.lock().insert(self.key, Instant::now());
        let delegates = &mut claims.delegates;
        delegates.lease = None;
        delegates.recalled += delegates.standing.len();
        let recalls = delegates.standing.drain().map(|(_, recall)| recall).collect();
        Self::leave(claims, recalls);
    }

    fn can_be_delegated(&self, claims: &Claims) -> bool {
        let is_recent = |recalled: &Instant| recalled.elapsed() < QUIET_TIME;
        claims.delegates.recalled == 0
            && !claims.shares.union().conflicts_with(Share::OF_DELEGATE)
            && !claims.ranges.has_exclusive()
            && !self.arbiter.may_be_changing(self.key)
            && !self.arbiter.recalls.0.lock().peek(&self.key).is_some_and(is_recent)
    }
}

impl Drop for Delegation {
    fn drop(&mut self) {
        self.file.arbiter.delegations.give_back(self.holder, 1);
        let mut claims = self.file.claims.lock();
        claims.delegates.holders.remove(&self.serial);
        let unused = claims.delegates.standing.remove(&self.serial);
        if unused.is_none() {
            claims.delegates.recalled -= 1;
        }
        File::wake_waiters(claims, ByteRange::WHOLE_FILE);
        drop(unused);
    }
}

/// When files were last recalled. It outlasts their claims.
pub(crate) struct RecentRecalls(Mutex<Recent<FileKey, Instant>>);

impl RecentRecalls {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Recent::new(RECALLS_KEPT)))
    }
}
