//! One client's right to cache one stream. An oplock is a lease that belongs to a single open.

use std::time::Instant;

use locks::Caching;

use crate::later::Timer;
use crate::status::{Result, Status};
use crate::wire::Guid;

/// The oplock levels of MS-SMB2 2.2.13, with what each allows.
const OPLOCK_LEVELS: [(u8, Caching); 4] = [
    (0x00, Caching::empty()),
    (0x01, Caching::READS),
    (0x08, Caching::READS.union(Caching::WRITES)),
    (0x09, Caching::all()),
];
/// The level that stands for a lease.
pub(super) const LEVEL_LEASE: u8 = 0xFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeaseKey {
    pub client: Guid,
    pub key: Guid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum LeaseName {
    /// By the open's persistent id.
    Oplock(u64),
    Key(LeaseKey),
}

/// What a client asks for.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub name: LeaseName,
    pub state: Caching,
    /// Only version 2 has it.
    pub epoch: Option<u16>,
}

pub(super) struct Lease {
    pub name: LeaseName,
    /// During a break, what was held before it.
    pub state: Caching,
    /// Counts changes. Whether there is one is settled by the first open.
    pub epoch: Option<u16>,
    pub breaking: Option<Breaking>,
}

/// A break that waits for its acknowledgement.
pub(super) struct Breaking {
    /// What the client has been told that it may keep.
    told: Caching,
    /// Less than that, if others have come since.
    allowed: Caching,
    pub deadline: Option<(Instant, Timer)>,
}

/// A break to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Notice {
    pub from: Caching,
    pub to: Caching,
}

pub(super) fn oplock_state(level: u8) -> Option<Caching> {
    OPLOCK_LEVELS.iter().find(|(known, _)| *known == level).map(|(_, state)| *state)
}

pub(super) fn oplock_level(state: Caching) -> u8 {
    OPLOCK_LEVELS.iter().find(|(_, known)| *known == state).map_or(0, |(level, _)| *level)
}

/// Nothing can be cached without reads.
pub(super) fn usable(state: Caching) -> Caching {
    if state.contains(Caching::READS) { state } else { Caching::empty() }
}

impl LeaseName {
    pub(super) fn key(self) -> Option<LeaseKey> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

impl Lease {
    pub(super) fn new(wish: Wish) -> Self {
        Self { name: wish.name, state: Caching::empty(), epoch: wish.epoch, breaking: None }
    }

    pub(super) fn is_oplock(&self) -> bool {
        matches!(self.name, LeaseName::Oplock(_))
    }

    /// Whether its break has another yet to follow.
    pub(super) fn has_steps_to_go(&self) -> bool {
        self.breaking.as_ref().is_some_and(|it| it.told != it.allowed)
    }

    pub(super) fn raise(&mut self, state: Caching) {
        if state != self.state {
            self.state = state;
            self.advance();
        }
    }

    /// Takes all but `keep` away. A client is told of one break at a time.
    pub(super) fn demand(&mut self, keep: Caching) -> Option<Notice> {
        if keep.contains(self.state) {
            return None;
        }
        // An oplock can only fall to level II or to none.
        let allowed =
            usable(self.state & if self.is_oplock() { keep & Caching::READS } else { keep });
        if let Some(breaking) = &mut self.breaking {
            breaking.allowed &= allowed;
            return None;
        }
        self.advance();
        Some(self.begin_break(allowed, allowed))
    }

    /// Ends a break. The next follows at once if more was demanded meanwhile, in Windows's steps:
    /// reads go last, and the epoch stays.
    pub(super) fn acknowledge(&mut self, kept: Caching) -> Result<Option<Notice>> {
        let &Breaking { told, allowed, .. } = self.breaking.as_ref().ok_or(Status::UNSUCCESSFUL)?;
        if !told.contains(kept) {
            return Err(Status::REQUEST_NOT_ACCEPTED);
        }
        (self.state, self.breaking) = (usable(kept), None);
        if allowed.contains(self.state) {
            return Ok(None);
        }
        let step = if self.state == Caching::READS { allowed } else { allowed | Caching::READS };
        Ok(Some(self.begin_break(step & self.state, allowed & self.state)))
    }

    /// A client that does not answer loses everything.
    pub(super) fn forfeit(&mut self) {
        (self.state, self.breaking) = (Caching::empty(), None);
    }

    fn begin_break(&mut self, told: Caching, allowed: Caching) -> Notice {
        let notice = Notice { from: self.state, to: told };
        if self.state == Caching::READS {
            self.state = told;
        } else {
            self.breaking = Some(Breaking { told, allowed, deadline: None });
        }
        notice
    }

    fn advance(&mut self) {
        self.epoch = self.epoch.map(|epoch| epoch.wrapping_add(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Caching = Caching::empty();
    const R: Caching = Caching::READS;
    const RH: Caching = R.union(Caching::HANDLES);
    const RWH: Caching = Caching::all();

    fn held(name: LeaseName) -> Lease {
        let mut lease = Lease::new(Wish { name, state: RWH, epoch: Some(7) });
        lease.raise(RWH);
        lease
    }

    #[test]
    fn what_is_demanded_during_a_break_follows_in_steps() {
        let mut lease = held(LeaseName::Key(LeaseKey { client: [1; 16], key: [2; 16] }));
        assert_eq!(lease.demand(RH), Some(Notice { from: RWH, to: RH }));
        assert_eq!(lease.demand(NONE), None);
        assert_eq!(lease.acknowledge(RWH), Err(Status::REQUEST_NOT_ACCEPTED));
        assert_eq!(lease.acknowledge(RH), Ok(Some(Notice { from: RH, to: R })));
        assert_eq!(lease.acknowledge(R), Ok(Some(Notice { from: R, to: NONE })));
        assert_eq!(lease.acknowledge(NONE), Err(Status::UNSUCCESSFUL));
        assert_eq!((lease.state, lease.epoch), (NONE, Some(9)));
    }

    #[test]
    fn an_oplock_keeps_at_most_level_two() {
        let mut oplock = held(LeaseName::Oplock(1));
        assert_eq!(oplock.demand(RWH), None);
        assert_eq!(oplock.demand(!Caching::HANDLES), Some(Notice { from: RWH, to: R }));
    }
}
