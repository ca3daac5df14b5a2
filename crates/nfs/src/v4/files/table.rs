//! The books of one client: which stateid stands for what, and whose it is.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use activity::Protocol;
use exports::Handle;
use foldhash::{HashMap, HashSet};
use locks::{Account, Charge, Hold, Limit, Listing, Waiter, Whereabouts};
use vfs::Rights;

use super::delegations::Delegations;
use super::opens::{OpenState, Reservation};
use super::owners::{Owner, Owners};
use super::share::Share;
use super::stateid::{Presented, Serial, Stamp, StateId};
use crate::v4::clients::Digest;
use crate::v4::status::{Outcome, Status};

/// Per client. An open is one owner's hold on one file.
const MAX_OPENS: usize = 65_536;
/// Per client. A lock state is all that one owner has locked through one open.
const MAX_LOCK_STATES: usize = 65_536;
/// A client that still wants a lock asks again: Linux does within 30 seconds.
const WAIT_LASTS: Duration = Duration::from_secs(60);

/// Dropping it releases everything.
pub(in crate::v4) struct Files {
    pub(super) open_owners: Owners,
    pub(super) lock_owners: Owners,
    pub(super) delegations: Delegations,
    opens: HashMap<Serial, OpenState>,
    opens_by_file: HashMap<(u64, Handle), Serial>,
    lock_states: HashMap<Serial, LockState>,
    /// By open and lock-owner, each with the time of its latest request.
    waiters: BTreeMap<(Serial, u64), (Waiter, Instant)>,
    /// Whether any open has ever rested on a job grant.
    has_passes: bool,
    last_serial: Serial,
    account: Account,
}

struct LockState {
    stamp: Stamp,
    owner: u64,
    open: Serial,
    _charge: Charge,
}

impl Files {
    /// Opens, lock states and owners together, which bounds the memory that they take.
    pub(in crate::v4) const ENTRIES: Limit = Limit { per_holder: 262_144, total: 1_048_576 };

    /// `account` is of [`Self::ENTRIES`].
    pub(in crate::v4) fn new(account: Account) -> Self {
        Self {
            open_owners: Owners::new(account.clone()),
            lock_owners: Owners::new(account.clone()),
            delegations: Delegations::default(),
            opens: HashMap::default(),
            opens_by_file: HashMap::default(),
            lock_states: HashMap::default(),
            waiters: BTreeMap::new(),
            has_passes: false,
            last_serial: 0,
            account,
        }
    }

    /// Leaves it empty.
    pub(in crate::v4) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.account.clone()))
    }

    pub(in crate::v4) fn tick(&mut self, now: Instant, lease: Duration) {
        self.delegations.tick(now, lease);
        for unconfirmed in self.open_owners.tick(now, lease) {
            self.close(unconfirmed);
        }
        self.lock_owners.tick(now, lease);
        self.waiters.retain(|_, (_, asked)| now < *asked + WAIT_LASTS);
        if self.has_passes {
            self.revoke_ungranted();
        }
    }

    pub(in crate::v4) fn is_empty(&self) -> bool {
        self.opens.is_empty() && !self.has_delegations()
    }

    pub(in crate::v4) fn has_delegations(&self) -> bool {
        self.delegations.any_held()
    }

    pub(in crate::v4) fn has_revoked(&self) -> bool {
        self.delegations.any_revoked()
    }

    pub(in crate::v4) fn is_being_recalled(&self, delegation: &StateId) -> bool {
        self.delegations.is_being_recalled(delegation.serial)
    }

    pub(in crate::v4) fn note_recalled(&mut self, delegation: &StateId, now: Instant) {
        self.delegations.note_recalled(delegation.serial, now);
    }

    /// For when the exports change: a client that holds a delegation does not ask again what its
    /// users may do.
    pub(in crate::v4) fn recall_delegations(&self) {
        self.delegations.recall_all();
    }

    pub(in crate::v4) fn list_claims(&self, client: IpAddr, listing: &mut Listing) {
        let mut add = |hold, stamp: &Stamp, user: &str| {
            let describe = || (user.into(), Whereabouts::Handle(stamp.handle.as_bytes().into()));
            listing.add(Protocol::Nfs4, client, hold, describe);
        };
        for state in self.opens.values().filter(|state| !state.is_revoked) {
            let Share { access, deny } = state.share();
            add(Hold::Open { access, deny }, &state.stamp, state.user());
            for (_, range, mode) in state.open().locks() {
                add(Hold::Lock(range, mode), &state.stamp, state.user());
            }
        }
        self.delegations.held().for_each(|held| add(Hold::Delegation, &held.stamp, &held.user));
    }

    pub(super) fn new_stamp(&mut self, client: u64, handle: Handle) -> Stamp {
        loop {
            self.last_serial = self.last_serial.wrapping_add(1);
            let serial = self.last_serial;
            let is_taken = self.opens.contains_key(&serial)
                || self.lock_states.contains_key(&serial)
                || self.delegations.knows(serial);
            if !is_taken {
                return Stamp { id: StateId { generation: 1, client, serial }, handle };
            }
        }
    }

    /// What a stateid of any kind allows.
    pub(super) fn access(&self, given: &Presented) -> Outcome<Rights> {
        if self.delegations.knows(given.id.serial) {
            self.delegations.check(given).and(Ok(Rights::READ))
        } else if self.lock_states.contains_key(&given.id.serial) {
            Ok(self.open_beneath(given)?.unless_revoked()?.share().access)
        } else {
            Ok(self.open(given)?.unless_revoked()?.share().access)
        }
    }

    /// Ends a state that no longer holds anything.
    pub(super) fn free(&mut self, given: &Presented) -> Outcome {
        let serial = given.id.serial;
        match self.access(given) {
            Err(Status::DelegRevoked) => drop(self.delegations.remove(serial)),
            Err(Status::AdminRevoked) if self.opens.contains_key(&serial) => {
                drop(self.close(serial))
            }
            Err(Status::AdminRevoked) => self.end_lock_state(serial),
            Err(status) => return Err(status),
            Ok(_) if self.is_idle_lock_state(serial) => self.end_lock_state(serial),
            Ok(_) => return Err(Status::LocksHeld),
        }
        Ok(())
    }
}

/// Opens.
impl Files {
    pub(super) fn require_room_to_open(&self) -> Outcome {
        let has_room = self.opens.len() < MAX_OPENS && self.account.has_room();
        if has_room { Ok(()) } else { Err(Status::Resource) }
    }

    /// Makes an open, or upgrades the one that `owner` has of that file.
    pub(super) fn add_open(
        &mut self,
        client: u64,
        owner: u64,
        opener: Option<Digest>,
        handle: Handle,
        reservation: Reservation,
    ) -> Outcome<StateId> {
        self.has_passes |= reservation.pass.is_some();
        let known = self.opens_by_file.get(&(owner, handle)).copied();
        if let Some(serial) = known.filter(|it| self.opens.get(it).is_some_and(|it| it.is_revoked))
        {
            self.close(serial);
        } else if let Some(serial) = known {
            if !self.account.has_room() {
                return Err(Status::Resource);
            }
            let charge = self.account.charge(1);
            let state = self.open_mut(serial)?;
            state.upgrade(reservation, charge);
            return Ok(state.stamp.advance());
        }
        self.require_room_to_open()?;
        let stamp = self.new_stamp(client, handle);
        let (id, serial) = (stamp.id, stamp.id.serial);
        self.opens.insert(
            serial,
            OpenState::new(stamp, owner, opener, reservation, self.account.charge(1)),
        );
        self.opens_by_file.insert((owner, handle), serial);
        self.open_owners.add_state(owner, serial);
        Ok(id)
    }

    fn revoke_ungranted(&mut self) {
        let revoked: HashSet<Serial> = (self.opens.iter_mut())
            .filter_map(|(serial, state)| state.revoke_if_grant_ended().then_some(*serial))
            .collect();
        self.waiters.retain(|(open, _), _| !revoked.contains(open));
    }

    /// The principal that made an open, or the one beneath a lock state.
    pub(in crate::v4) fn opener(&self, id: &StateId) -> Option<Digest> {
        let open = self.lock_states.get(&id.serial).map_or(id.serial, |state| state.open);
        self.opens.get(&open)?.opener
    }

    pub(super) fn open(&self, given: &Presented) -> Outcome<&OpenState> {
        let state = self.confirmed_open(given.id.serial)?;
        state.stamp.check(given).and(Ok(state))
    }

    /// Until OPEN_CONFIRM, an open is good for nothing else (RFC 7530, 9.1.11).
    pub(super) fn confirmed_open(&self, serial: Serial) -> Outcome<&OpenState> {
        let state = self.opens.get(&serial).filter(|it| self.open_owners.is_confirmed(it.owner));
        state.ok_or(Status::BadStateId)
    }

    pub(super) fn open_mut(&mut self, serial: Serial) -> Outcome<&mut OpenState> {
        self.opens.get_mut(&serial).ok_or(Status::BadStateId)
    }

    /// The owner of an open, even one that it has just closed.
    pub(super) fn open_owner(&mut self, id: &StateId) -> Outcome<Owner> {
        let number = self.opens.get(&id.serial).map(|state| state.owner);
        let number = number.or_else(|| self.open_owners.who_ended(id.serial));
        self.open_owners.get(number.ok_or(Status::BadStateId)?)
    }

    pub(super) fn confirm(&mut self, given: &Presented) -> Outcome<StateId> {
        let state = self.opens.get_mut(&given.id.serial).ok_or(Status::BadStateId)?;
        if self.open_owners.is_confirmed(state.owner) {
            return Err(Status::BadStateId);
        }
        state.stamp.check(given)?;
        self.open_owners.confirm(state.owner);
        Ok(state.stamp.advance())
    }

    /// An owner that opens again without confirming has given up its first open.
    pub(super) fn close_unconfirmed(&mut self, owner: u64) -> Option<OpenState> {
        let first = self.open_owners.states(owner).next();
        self.close(first.filter(|_| !self.open_owners.is_confirmed(owner))?)
    }

    /// Ends an open with its locks. Dropping what is returned may wait for storage.
    pub(super) fn close(&mut self, serial: Serial) -> Option<OpenState> {
        let state = self.opens.remove(&serial)?;
        self.opens_by_file.remove(&(state.owner, state.stamp.handle));
        self.open_owners.end_state(state.owner, serial);
        state.lock_states.values().for_each(|serial| self.end_lock_state(*serial));
        self.waiters.retain(|(open, _), _| *open != serial);
        Some(state)
    }
}

/// Lock states.
impl Files {
    /// The open that a lock state was made from.
    pub(super) fn open_beneath(&self, given: &Presented) -> Outcome<&OpenState> {
        let state = self.lock_states.get(&given.id.serial).ok_or(Status::BadStateId)?;
        state.stamp.check(given)?;
        self.opens.get(&state.open).ok_or(Status::BadStateId)
    }

    pub(super) fn lock_owner(&mut self, id: &StateId) -> Outcome<Owner> {
        self.lock_owners.get(self.lock_states.get(&id.serial).ok_or(Status::BadStateId)?.owner)
    }

    pub(super) fn require_room_to_lock(&self, open: &OpenState, owner: u64) -> Outcome {
        let has_room = (self.lock_states.len() < MAX_LOCK_STATES && self.account.has_room())
            || open.lock_states.contains_key(&owner);
        if has_room { Ok(()) } else { Err(Status::Resource) }
    }

    /// Notes that the locks of `owner` have changed, and returns their new stateid.
    pub(super) fn note_locks(&mut self, open: Serial, owner: u64) -> Outcome<StateId> {
        self.waiters.remove(&(open, owner));
        let OpenState { stamp, lock_states, .. } = self.open_mut(open)?;
        let (client, handle) = (stamp.id.client, stamp.handle);
        let known = lock_states.get(&owner).copied();
        if let Some(state) = known.and_then(|serial| self.lock_states.get_mut(&serial)) {
            return Ok(state.stamp.advance());
        }
        let stamp = self.new_stamp(client, handle);
        let id = stamp.id;
        self.open_mut(open)?.lock_states.insert(owner, id.serial);
        let _charge = self.account.charge(1);
        self.lock_states.insert(id.serial, LockState { stamp, owner, open, _charge });
        self.lock_owners.add_state(owner, id.serial);
        self.lock_owners.confirm(owner);
        Ok(id)
    }

    pub(super) fn add_waiter(&mut self, open: Serial, owner: u64, waiter: Waiter, now: Instant) {
        if self.opens.contains_key(&open) {
            self.waiters.insert((open, owner), (waiter, now));
        }
    }

    pub(super) fn release_lock_owner(&mut self, name: &[u8]) -> Outcome {
        let Some(number) = self.lock_owners.number(name) else { return Ok(()) };
        let serials: Vec<Serial> = self.lock_owners.states(number).collect();
        if !serials.iter().all(|serial| self.is_idle_lock_state(*serial)) {
            return Err(Status::LocksHeld);
        }
        serials.into_iter().for_each(|serial| self.end_lock_state(serial));
        self.lock_owners.release(number);
        Ok(())
    }

    fn is_idle_lock_state(&self, serial: Serial) -> bool {
        self.lock_states.get(&serial).is_some_and(|state| {
            self.opens.get(&state.open).is_none_or(|it| !it.open().holds_locks(state.owner))
        })
    }

    fn end_lock_state(&mut self, serial: Serial) {
        let Some(state) = self.lock_states.remove(&serial) else { return };
        self.lock_owners.end_state(state.owner, serial);
        if let Some(open) = self.opens.get_mut(&state.open) {
            open.lock_states.remove(&state.owner);
        }
    }
}
