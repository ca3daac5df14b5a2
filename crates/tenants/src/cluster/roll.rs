//! The nodes, as etcd knows them at one instant.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::etcd::{Etcd, Op, Stored};
use super::schema::{self, Member, Pulse, Trust};
use crate::name::Name;
use crate::node::Refusal;

/// etcd takes 128 operations in a transaction.
const COUNTS_AT_ONCE: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct Roll(pub BTreeMap<Name, Peer>);

#[derive(Clone, Debug)]
pub(super) struct Peer {
    pub member: Stored<Member>,
    pub pulse: Option<Stored<Pulse>>,
    /// 0 if they were not counted.
    pub tenants: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Up,
    /// It has its lease, but cannot write to the shared file system.
    Ailing,
    Down,
    Fencing,
    Fenced,
}

impl Roll {
    /// Counts the tenants of those nodes that are `wanted`.
    pub(super) fn read(etcd: &Etcd, wanted: impl Fn(&Peer) -> bool) -> io::Result<Self> {
        let lists = [schema::MEMBERS, schema::PULSES].map(|folder| Op::List(folder.into()));
        let [members, pulses] = etcd.read(lists)?;
        let mut pulses = pulses.each().collect::<io::Result<BTreeMap<Name, _>>>()?;
        let mut roll = Self::default();
        for member in members.each() {
            let (name, member): (Name, _) = member?;
            let pulse = pulses.remove(&name);
            roll.0.insert(name, Peer { member, pulse, tenants: 0 });
        }
        let mut counted: Vec<_> = roll.0.iter_mut().filter(|(_, peer)| wanted(peer)).collect();
        for some in counted.chunks_mut(COUNTS_AT_ONCE) {
            let counts: Vec<_> =
                some.iter().map(|(name, _)| Op::Count(schema::placed_on(name))).collect();
            for ((_, peer), found) in some.iter_mut().zip(etcd.txn(&[], &counts)?.found) {
                peer.tenants = found.count;
            }
        }
        Ok(roll)
    }

    pub(super) fn peer(&self, name: &Name) -> Result<&Peer, Refusal> {
        self.0.get(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))
    }

    /// Where the next tenant should go: to whichever has fewest, of the nodes that take any.
    pub(super) fn emptiest(&self) -> Option<&Name> {
        let open = self.0.iter().filter(|(_, peer)| peer.takes_tenants());
        open.min_by_key(|(_, peer)| peer.tenants).map(|(name, _)| name)
    }

    /// Shares `tenants` out, so that the nodes end up as even as they can.
    pub(super) fn spread(mut self, tenants: Vec<Name>) -> Option<BTreeMap<Name, Vec<Name>>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for tenant in tenants {
            let node = self.emptiest()?.clone();
            self.0.get_mut(&node)?.tenants += 1;
            shares.entry(node).or_default().push(tenant);
        }
        Some(shares)
    }
}

impl Peer {
    pub(super) fn state(&self) -> NodeState {
        match (self.member.value.trust, &self.pulse) {
            (Trust::Fenced, _) => NodeState::Fenced,
            (Trust::Condemned, _) => NodeState::Fencing,
            (Trust::Trusted, None) => NodeState::Down,
            (Trust::Trusted, Some(it)) if it.value.storage_problem.is_some() => NodeState::Ailing,
            (Trust::Trusted, Some(_)) => NodeState::Up,
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.state() == NodeState::Up
    }

    pub(super) fn takes_tenants(&self) -> bool {
        self.is_up() && !self.member.value.draining
    }
}

impl std::fmt::Display for NodeState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Up => "up",
            Self::Ailing => "ailing",
            Self::Down => "down",
            Self::Fencing => "fencing",
            Self::Fenced => "fenced",
        })
    }
}
