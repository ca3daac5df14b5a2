//! A new open against SMB's others: share modes, and the leases that must make way.

use foldhash::HashSet;
use locks::Caching;

use crate::call::Call;
use crate::opens::access::{Access, ShareMode, Sharing};
use crate::opens::file::{StreamId, Turn};
use crate::opens::lease::{Lease, LeaseName};
use crate::opens::open::Open;
use crate::status::{Result, Status};

pub(super) struct Contender {
    pub stream: StreamId,
    pub access: Access,
    pub share_mode: ShareMode,
    pub lease: Option<LeaseName>,
    pub overwrites: bool,
    pub deletes: bool,
}

impl Contender {
    /// Starts the breaks that are needed. `PENDING` if any must end first.
    pub(super) fn clear_way(&self, call: &Call, turn: &mut Turn) -> Result<()> {
        let rivals: HashSet<_> =
            turn.opens().filter(|it| self.conflicts_with(it)).map(|it| it.lease).collect();
        if !rivals.is_empty() {
            // A rival may be a handle that only a cache keeps open.
            let is_rival = |name| rivals.contains(&name) && name != self.lease;
            let keep = |it: &Lease| {
                if is_rival(Some(it.name)) { self.leaves_to_rival(it) } else { Caching::all() }
            };
            let is_final = turn.demand_of_all(keep).is_empty();
            return Err(if is_final { Status::SHARING_VIOLATION } else { turn.wait(call, None) });
        }
        let outstanding = turn.demand(self.stream, |lease| self.leaves_to(lease));
        let awaited =
            if self.deletes { Caching::WRITES | Caching::HANDLES } else { Caching::WRITES };
        // Whoever has begun to wait sees a break through all its steps.
        let is_under_way =
            |lease: &Lease| Some(lease.name) != self.lease && lease.has_steps_to_go();
        let sees_through = call.is_resumed()
            && turn.stream(self.stream).is_some_and(|it| it.leases.iter().any(is_under_way));
        if outstanding.intersects(awaited) || sees_through {
            Err(turn.wait(call, None))
        } else {
            Ok(())
        }
    }

    /// Streams share on their own, except that deleting or overwriting a file takes them all.
    fn conflicts_with(&self, other: &Open) -> bool {
        let may_not_delete =
            (self.share_mode.uses & other.share_mode.denies).contains(Sharing::DELETE);
        match (self.stream, other.stream) {
            (own, its) if own == its => self.share_mode.conflicts_with(other.share_mode),
            (StreamId::MAIN, _) => self.overwrites || may_not_delete,
            _ => false,
        }
    }

    fn leaves_to_rival(&self, lease: &Lease) -> Caching {
        let is_batch = lease.is_oplock() && lease.state.contains(Caching::HANDLES);
        if is_batch && self.overwrites { Caching::empty() } else { !Caching::HANDLES }
    }

    fn leaves_to(&self, lease: &Lease) -> Caching {
        let is_minded = lease.is_oplock() && self.access.contains(Access::READ_CONTROL);
        let is_harmless = self.access.is_glance() && !is_minded && !self.overwrites;
        if is_harmless || Some(lease.name) == self.lease {
            Caching::all()
        } else if self.overwrites {
            Caching::empty()
        } else if self.deletes {
            Caching::READS
        } else {
            !Caching::WRITES
        }
    }
}
