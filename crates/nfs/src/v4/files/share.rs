//! Share reservations: what an open may do, and what it denies to others.

use vfs::Rights;

use crate::numbers::share_rights;
use crate::v4::status::{Outcome, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Share {
    pub access: Rights,
    pub deny: Rights,
}

/// What an OPEN says about delegations (RFC 5661, 18.16.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Want {
    Unsaid,
    Read,
    Write,
    Nothing,
    Cancel,
}

impl Share {
    pub(super) const NONE: Self = Self { access: Rights::empty(), deny: Rights::empty() };

    /// Reads `share_access` and `share_deny`.
    pub(super) fn parse(access: u32, deny: u32, minor: u32) -> Outcome<(Self, Want)> {
        /// They ask for a delegation at some later time, which a server need not offer.
        const WHEN_FLAGS: u32 = 0x3_0000;
        let want = match (minor, (access & !WHEN_FLAGS) >> 8) {
            (0, _) if access > 0xff => return Err(Status::Inval),
            (_, 0) => Want::Unsaid,
            (_, 1 | 3) => Want::Read,
            (_, 2) => Want::Write,
            (_, 4) => Want::Nothing,
            (_, 5) => Want::Cancel,
            _ => return Err(Status::Inval),
        };
        let share = Self { access: rights(access & 0xff)?, deny: rights(deny)? };
        if share.access.is_empty() { Err(Status::Inval) } else { Ok((share, want)) }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self { access: self.access | other.access, deny: self.deny | other.deny }
    }

    pub(super) fn contains(self, other: Self) -> bool {
        self.union(other) == self
    }
}

fn rights(bits: u32) -> Outcome<Rights> {
    share_rights(bits).ok_or(Status::Inval)
}
