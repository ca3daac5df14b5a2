//! What one open-owner holds of one file.

use std::collections::BTreeMap;
use std::sync::Arc;

use exports::Pass;
use locks::{Charge, Open, OpenError};

use super::share::Share;
use super::stateid::{Serial, Stamp};
use crate::v4::clients::Digest;
use crate::v4::status::{Outcome, Status};

pub(super) struct OpenState {
    pub stamp: Stamp,
    pub owner: u64,
    /// The principal of the first OPEN, if it came with one.
    pub opener: Option<Digest>,
    /// It holds nothing any more, and waits for its client to find that out.
    pub is_revoked: bool,
    /// The lock states made from this open, by the numbers of their owners.
    pub lock_states: BTreeMap<u64, Serial>,
    /// From the first OPEN. Locks are taken through it, so it stays to the end.
    first: Reservation,
    /// From later OPENs, one for each further mode.
    later: Vec<(Reservation, Charge)>,
    _charge: Charge,
}

/// What the arbiter granted to one OPEN. Each is judged alone, even against the earlier ones of
/// its owner (RFC 7530, 9.9), so one that fails half-way has nothing to undo.
pub(super) struct Reservation {
    pub share: Share,
    pub open: Arc<Open>,
    pub pass: Option<Pass>,
    pub user: Box<str>,
}

impl OpenState {
    pub(super) fn new(
        stamp: Stamp,
        owner: u64,
        opener: Option<Digest>,
        first: Reservation,
        charge: Charge,
    ) -> Self {
        Self {
            stamp,
            owner,
            opener,
            is_revoked: false,
            lock_states: BTreeMap::new(),
            first,
            later: Vec::new(),
            _charge: charge,
        }
    }

    pub(super) fn open(&self) -> &Arc<Open> {
        &self.first.open
    }

    pub(super) fn user(&self) -> &str {
        &self.first.user
    }

    pub(super) fn share(&self) -> Share {
        self.shares().fold(Share::NONE, Share::union)
    }

    pub(super) fn upgrade(&mut self, reservation: Reservation, charge: Charge) {
        if !self.shares().any(|share| share == reservation.share) {
            self.later.push((reservation, charge));
        }
    }

    /// `to` must be what some of the OPENs add up to (RFC 7530, 16.19.4).
    pub(super) fn downgrade(&mut self, to: Share) -> Outcome {
        if self.shares().filter(|share| to.contains(*share)).fold(Share::NONE, Share::union) != to {
            return Err(Status::Inval);
        }
        if !to.contains(self.first.share) {
            self.first.open.change(Share::NONE.access, Share::NONE.deny)?;
            self.first.share = Share::NONE;
        }
        self.later.retain(|(reservation, _)| to.contains(reservation.share));
        Ok(())
    }

    /// Returns whether this is when it was revoked.
    pub(super) fn revoke_if_grant_ended(&mut self) -> bool {
        let has_ended = |it: &Reservation| it.pass.as_ref().is_some_and(Pass::has_ended);
        let later = self.later.iter().map(|(reservation, _)| reservation);
        if self.is_revoked || !later.chain([&self.first]).any(has_ended) {
            return false;
        }
        self.is_revoked = true;
        self.later.clear();
        self.first.open.give_up_all();
        true
    }

    pub(super) fn unless_revoked(&self) -> Outcome<&Self> {
        if self.is_revoked { Err(Status::AdminRevoked) } else { Ok(self) }
    }

    fn shares(&self) -> impl Iterator<Item = Share> {
        self.later.iter().map(|(reservation, _)| reservation.share).chain([self.first.share])
    }
}

impl From<OpenError> for Status {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::ShareDenied => Self::ShareDenied,
            OpenError::Recalling => Self::Delay,
        }
    }
}
