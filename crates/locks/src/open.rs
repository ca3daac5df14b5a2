//! One holder's use of one file: a share reservation, and the locks taken through it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use vfs::{ByteRange, FileKey, LockMode, Opened, Rights};

use crate::file::{Claims, File};
use crate::holder::serial;
use crate::ranges::{Edit, Lock, overlap};
use crate::shares::{Scope, Share};
use crate::{Caching, Conflict, FileTally, Hold, Holder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("another open's share reservation is in the way")]
    ShareDenied,
    #[error("delegations or leases are being recalled; try again")]
    Recalling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LockError {
    #[error("another owner's lock is in the way")]
    Conflict(Conflict),
    /// See [`crate::Limit::LOCKS`] and [`crate::Arbiter::with_room_for`].
    #[error("too many locks")]
    TooMany,
    #[error("delegations or leases are being recalled; try again")]
    Recalling,
    #[error(transparent)]
    Failed(#[from] vfs::Error),
}

/// Dropping it releases its reservation and its locks.
///
/// A lock's owner is the holder and a number of the holder's choosing, and is the same owner
/// through every open.
pub struct Open {
    pub(crate) file: Arc<File>,
    pub(crate) opened: Arc<dyn Opened>,
    pub(crate) holder: Holder,
    serial: u64,
    scope: Scope,
    tally: Option<FileTally>,
    /// Changed only under the file's mutex.
    share: Mutex<Share>,
}

impl Open {
    pub(crate) fn new(
        file: Arc<File>,
        opened: Arc<dyn Opened>,
        holder: Holder,
        scope: Scope,
        tally: Option<FileTally>,
    ) -> Self {
        Self {
            file,
            opened,
            holder,
            scope,
            tally,
            serial: serial(),
            share: Mutex::new(Share::NONE),
        }
    }

    pub fn key(&self) -> FileKey {
        self.file.key
    }

    pub(crate) fn is_stranger(&self) -> bool {
        self.scope != Scope::Caching
    }

    /// Replaces the reservation. Giving rights up never fails.
    pub fn change(&self, access: Rights, deny: Rights) -> Result<(), OpenError> {
        let wanted = Share { access, deny };
        let mut claims = self.file.claims.lock();
        let others = claims.shares.without(*self.share.lock());
        let cached = if self.is_stranger() { claims.cached.held } else { Caching::empty() };
        if wanted.conflicts_with(others.union()) {
            if !cached.contains(Caching::HANDLES) {
                return Err(OpenError::ShareDenied);
            }
            let recall = claims.cached.recall(!Caching::HANDLES);
            File::leave(claims, recall);
            return Err(OpenError::Recalling);
        }
        if wanted.conflicts_with(Share::OF_DELEGATE) && claims.delegates.any_but(self.holder) {
            self.file.recall(claims);
            return Err(OpenError::Recalling);
        }
        let keep = Caching::beside(access);
        let recall = if keep.contains(cached) { Vec::new() } else { claims.cached.recall(keep) };
        let must_wait = (cached - keep).contains(Caching::WRITES);
        if !must_wait {
            self.set_share(&mut claims, wanted);
        }
        File::leave(claims, recall);
        if must_wait { Err(OpenError::Recalling) } else { Ok(()) }
    }

    /// Whether its reservation is exactly this.
    pub fn reserves(&self, access: Rights, deny: Rights) -> bool {
        let share = self.share.lock();
        (share.access, share.deny) == (access, deny)
    }

    /// Replaces whatever `owner` holds in `range`, or changes nothing. Whether the open's access
    /// allows `mode` is for the protocol to say.
    pub fn lock(&self, owner: u64, range: ByteRange, mode: LockMode) -> Result<(), LockError> {
        require_ordered(range)?;
        let lock = Lock { owner: (self.holder, owner), range, mode, open: self.serial };
        let mut claims = self.file.claims.lock();
        let outcome = self.try_lock(&mut claims, lock);
        if outcome.is_err() {
            claims.waiters.refused(lock.owner);
        }
        let ends_caching =
            self.is_stranger() && matches!(outcome, Ok(()) | Err(LockError::Recalling));
        let recall = if ends_caching { claims.cached.recall(Caching::empty()) } else { Vec::new() };
        match outcome {
            Err(LockError::Recalling) => self.file.recall(claims),
            // It may have replaced an exclusive lock.
            Ok(()) if mode == LockMode::Shared => File::wake_waiters(claims, range),
            _ => File::leave(claims, Vec::new()),
        }
        recall.into_iter().for_each(|recall| recall());
        outcome
    }

    /// Whether a client other than `owner` has a lock that would keep it from taking this one.
    pub fn is_barred(&self, owner: u64, range: ByteRange, mode: LockMode) -> bool {
        self.file.claims.lock().ranges.conflict(Some((self.holder, owner)), range, mode).is_some()
    }

    /// Fails with `TooMany` only if it would split a lock in two.
    pub fn unlock(&self, owner: u64, range: ByteRange) -> Result<(), LockError> {
        require_ordered(range)?;
        let mut claims = self.file.claims.lock();
        let edit = claims.ranges.plan_unlock((self.holder, owner), range);
        self.reserve(&mut claims, &edit)?;
        self.release(&mut claims, &edit, range);
        File::wake_waiters(claims, range);
        Ok(())
    }

    /// Whether `owner` has any lock that was taken through this open.
    pub fn holds_locks(&self, owner: u64) -> bool {
        let owner = (self.holder, owner);
        let first = self.file.claims.lock().ranges.through(self.serial, owner).next();
        first.is_some_and(|lock| lock.owner == owner)
    }

    /// Whether any owner has.
    pub fn holds_any_locks(&self) -> bool {
        self.file.claims.lock().ranges.through(self.serial, (self.holder, 0)).next().is_some()
    }

    /// Each lock that was taken through this open, with its owner.
    pub fn locks(&self) -> Vec<(u64, ByteRange, LockMode)> {
        let claims = self.file.claims.lock();
        let locks = claims.ranges.through(self.serial, (self.holder, 0));
        locks.map(|lock| (lock.owner.1, lock.range, lock.mode)).collect()
    }

    pub fn reservation(&self) -> Hold {
        let Share { access, deny } = *self.share.lock();
        Hold::Open { access, deny }
    }

    /// What `owner` holds within `range`, in order.
    pub fn locks_in(&self, owner: u64, range: ByteRange) -> Vec<(ByteRange, LockMode)> {
        let claims = self.file.claims.lock();
        let owned = claims.ranges.owned_over((self.holder, owner), range);
        let mut parts: Vec<_> =
            owned.filter_map(|lock| Some((overlap(lock.range, range)?, lock.mode))).collect();
        parts.reverse();
        parts
    }

    /// Releases its reservation and its locks.
    pub fn give_up_all(&self) {
        self.set_share(&mut self.file.claims.lock(), Share::NONE);
        self.give_up(0..=u64::MAX);
    }

    /// Releases the locks that `owner` has taken through this open.
    pub fn give_up_locks(&self, owner: u64) {
        self.give_up(owner..=owner);
    }

    fn give_up(&self, owners: RangeInclusive<u64>) {
        let mut claims = self.file.claims.lock();
        let from_first = claims.ranges.through(self.serial, (self.holder, *owners.start()));
        let removed: Vec<Lock> = from_first.take_while(|it| owners.contains(&it.owner.1)).collect();
        if !removed.is_empty() {
            self.release(&mut claims, &Edit { removed, added: Vec::new() }, ByteRange::WHOLE_FILE);
            File::wake_waiters(claims, ByteRange::WHOLE_FILE);
        }
    }

    fn set_share(&self, claims: &mut Claims, new: Share) {
        let old = std::mem::replace(&mut *self.share.lock(), new);
        claims.shares = claims.shares.without(old).with(new);
        self.tally.iter().for_each(|tally| tally.note_share(old, new));
        if self.is_stranger() {
            claims.cached.strangers_shares = claims.cached.strangers_shares.without(old).with(new);
        }
        if self.scope != Scope::Opens {
            claims.shares_over_io = claims.shares_over_io.without(old).with(new);
        }
    }

    fn try_lock(&self, claims: &mut MutexGuard<Claims>, lock: Lock) -> Result<(), LockError> {
        // Twice, because the claims can change while a mirror is made.
        self.require_way_clear(claims, lock)?;
        if claims.mirror.is_none() {
            File::need_mirror(claims, &*self.opened)?;
            self.require_way_clear(claims, lock)?;
        }
        let edit = claims.ranges.plan_lock(lock);
        let reserved = self.reserve(claims, &edit)?;
        let mirror = claims.mirror.as_ref().ok_or(vfs::Error::Io);
        // No other owner is in the way, so the union of all locks has this very mode here.
        let refusal = match mirror.and_then(|mirror| mirror.lock(lock.range, lock.mode)) {
            Ok(None) => {
                self.apply(claims, &edit);
                return Ok(());
            }
            Ok(Some(local)) => LockError::Conflict(Conflict::local(local)),
            Err(error) => error.into(),
        };
        self.refund(claims, reserved);
        Err(refusal)
    }

    fn require_way_clear(&self, claims: &Claims, lock: Lock) -> Result<(), LockError> {
        if let Some(conflict) = claims.ranges.conflict(Some(lock.owner), lock.range, lock.mode) {
            return Err(LockError::Conflict(conflict));
        }
        let may_be_kept_back = self.is_stranger() && claims.cached.holds_writes();
        if may_be_kept_back || claims.delegates.stand_against(lock.mode) {
            return Err(LockError::Recalling);
        }
        Ok(())
    }

    /// Charges the holder for the locks that `edit` would add, and returns their number.
    fn reserve(&self, claims: &mut Claims, edit: &Edit) -> Result<usize, LockError> {
        let more = edit.added.len().saturating_sub(edit.removed.len());
        if !self.file.count_in(claims, self.holder, more) {
            return Err(LockError::TooMany);
        }
        if !self.file.arbiter.locks.take(self.holder, more) {
            self.file.count_out(claims, self.holder, more);
            return Err(LockError::TooMany);
        }
        Ok(more)
    }

    fn refund(&self, claims: &mut Claims, locks: usize) {
        self.file.count_out(claims, self.holder, locks);
        self.file.arbiter.locks.give_back(self.holder, locks);
    }

    fn apply(&self, claims: &mut Claims, edit: &Edit) {
        claims.ranges.apply(edit);
        if self.is_stranger() {
            claims.cached.strangers_locks += edit.added.len();
            claims.cached.strangers_locks -= edit.removed.len();
        }
        let fewer = edit.removed.len().saturating_sub(edit.added.len());
        self.refund(claims, fewer);
        self.tally.iter().for_each(|tally| tally.note_edit(edit));
    }

    /// Applies an edit that unlocks within `range`, and takes from the mirror what nobody holds now.
    fn release(&self, claims: &mut Claims, edit: &Edit, range: ByteRange) {
        self.apply(claims, edit);
        let Some(mirror) = &claims.mirror else { return };
        let freed = edit.removed.iter().filter_map(|lock| overlap(lock.range, range));
        for gap in freed.flat_map(|freed| claims.ranges.unshared(freed)) {
            if let Err(error) = mirror.unlock(gap) {
                tracing::warn!(%error, "a released range stays locked for programs on the server");
            }
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.give_up_all();
    }
}

fn require_ordered(range: ByteRange) -> vfs::Result<()> {
    if range.first <= range.last { Ok(()) } else { Err(vfs::Error::Invalid) }
}
