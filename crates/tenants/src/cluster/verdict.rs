//! When a node may join, and when one is to be taken over. Nothing here has a clock or a socket.
//!
//! Safety rests on the fence alone. The waits are there so that no healthy node is fenced.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::roll::{NodeState, Peer, Roll};
use super::schema::{Member, Trust};
use crate::backend::Session;
use crate::name::Name;

/// If most nodes are missing, the cause is likely one that they share, and that passes.
const PATIENCE_WITH_MOST: Duration = Duration::from_secs(60);
/// In leases. A busy file system can be slow to answer one node.
const PATIENCE_WITH_STORAGE: u32 = 3;
/// One node takes over. Should it not get done, so many more try, each after a further wait.
const DEPUTIES: u32 = 2;
const DEPUTY_WAITS: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(super) enum Admission {
    /// The servers that an earlier run left may go on.
    AsBefore,
    Afresh,
    /// A mount that this machine had before may still hold files.
    AfterFencing(Session),
    StillFenced,
    NameIsTaken,
}

pub(super) fn admission(
    known: Option<&Member>,
    machine: u64,
    session: &Session,
    device: u64,
) -> Admission {
    let Some(known) = known else { return Admission::Afresh };
    let is_same = known.session == *session;
    match known.trust {
        Trust::Condemned | Trust::Fenced if is_same => Admission::StillFenced,
        Trust::Fenced => Admission::Afresh,
        _ if known.machine != machine => Admission::NameIsTaken,
        _ if !is_same && matches!(known.session, Session::Ceph(_)) => {
            Admission::AfterFencing(known.session.clone())
        }
        Trust::Trusted if known.device == device => Admission::AsBefore,
        Trust::Trusted | Trust::Condemned => Admission::Afresh,
    }
}

/// One node's opinion of the others, from the rolls that it has read while it had its lease.
pub(super) struct Judge {
    me: Name,
    lease: Duration,
    last_roll: Option<Instant>,
    /// Since when the rolls have come without a gap.
    in_touch: Option<Instant>,
    /// Since when this node has also been up in all of them.
    up: Option<Instant>,
    /// The nodes that have tenants and are not up.
    suspects: BTreeMap<Name, Suspicion>,
}

#[derive(Clone, Copy)]
struct Suspicion {
    since: Instant,
    /// It stays set as the others come back, since one of them has to be the last.
    is_one_of_most: bool,
}

impl Judge {
    pub(super) fn new(me: Name, lease: Duration) -> Self {
        Self { me, lease, last_roll: None, in_touch: None, up: None, suspects: BTreeMap::new() }
    }

    /// The nodes that this one is to take over now.
    pub(super) fn judge(&mut self, roll: &Roll, now: Instant) -> Vec<Name> {
        self.note(roll, now);
        let has_lasted = |since: Option<Instant>, time| since.is_some_and(|it| now - it >= time);
        // What kept this node from etcd may have kept the others too. They get time to come back.
        let Some(rank) = self.rank(roll).filter(|_| has_lasted(self.in_touch, self.lease)) else {
            return Vec::new();
        };
        // A dead node's locks in the file system can hold up a living one.
        let all_ail = self.suspects.keys().all(|name| roll.0[name].state() == NodeState::Ailing);
        let for_storage = self.lease * PATIENCE_WITH_STORAGE;
        let is_due = |name: &Name, Suspicion { since, is_one_of_most }| {
            let wait = match roll.0[name].state() {
                NodeState::Ailing if all_ail && has_lasted(self.up, for_storage) => for_storage,
                NodeState::Ailing | NodeState::Up => return false,
                NodeState::Down if is_one_of_most => PATIENCE_WITH_MOST,
                NodeState::Down | NodeState::Fencing | NodeState::Fenced => Duration::ZERO,
            };
            *name != self.me && now - since >= wait + DEPUTY_WAITS * rank
        };
        let due = self.suspects.iter().filter(|(name, it)| is_due(name, **it));
        due.map(|(name, _)| name.clone()).collect()
    }

    fn note(&mut self, roll: &Roll, now: Instant) {
        let me = roll.0.get(&self.me).filter(|me| me.pulse.is_some());
        if me.is_none() || self.last_roll.is_none_or(|last| now - last > self.lease * 3 / 4) {
            (self.in_touch, self.up) = (me.and(Some(now)), None);
            self.suspects.clear();
        }
        self.last_roll = me.and(Some(now));
        self.up = me.filter(|me| me.is_up()).and(self.up.or(Some(now)));
        let suspects = roll.0.iter().filter(|(_, peer)| !peer.is_up() && peer.tenants > 0);
        let missing = suspects.clone().filter(|(_, peer)| peer.state() == NodeState::Down).count();
        let are_most = missing > roll.0.values().filter(|peer| peer.pulse.is_some()).count();
        let suspicion = |name: &Name| match self.suspects.get(name) {
            Some(it) => Suspicion { is_one_of_most: it.is_one_of_most || are_most, ..*it },
            None => Suspicion { since: now, is_one_of_most: are_most },
        };
        self.suspects = suspects.map(|(name, _)| (name.clone(), suspicion(name))).collect();
    }

    fn rank(&self, roll: &Roll) -> Option<u32> {
        let in_state = |state| {
            let is_in = move |(_, peer): &(_, &Peer)| peer.state() == state;
            roll.0.iter().filter(is_in).map(|(name, _)| name)
        };
        let in_order = in_state(NodeState::Up).chain(in_state(NodeState::Ailing));
        (0..=DEPUTIES).zip(in_order).find_map(|(rank, name)| (*name == self.me).then_some(rank))
    }
}

#[cfg(test)]
mod tests;
