//! Taking over a node that is gone: condemn it, fence it, and only then give its tenants away.
//!
//! Each step is conditional on the node's entry as the step before left it. So several nodes may
//! try at once, and a node that comes back in time loses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Cluster;
use super::etcd::{If, Op};
use super::roll::{Peer, Roll};
use super::schema::{self, Member, Trust};
use super::verdict::Judge;
use crate::name::Name;
use crate::node::Refusal;

const LOOK_EVERY: Duration = Duration::from_millis(400);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Each takes three of a transaction's 128 operations.
const TENANTS_AT_ONCE: usize = 40;

impl Cluster {
    pub(super) fn keep_watch(self: &Arc<Self>) {
        let mut judge = Judge::new(self.registry.me.clone(), self.lease_time);
        let mut under_way = BTreeMap::<Name, JoinHandle<()>>::new();
        loop {
            thread::sleep(LOOK_EVERY);
            let Ok(_) = self.registry.lease() else { continue };
            let Ok(roll) = Roll::read(&self.registry.etcd, |peer| !peer.is_up()) else { continue };
            under_way.retain(|_, thread| !thread.is_finished());
            self.takeover_problems
                .lock()
                .retain(|name, _| roll.0.get(name).is_some_and(|peer| peer.tenants > 0));
            for name in judge.judge(&roll, Instant::now()) {
                if !under_way.contains_key(&name) {
                    let (cluster, node, peer) =
                        (Arc::clone(self), name.clone(), roll.0[&name].clone());
                    let work = move || cluster.try_to_take_over(&node, &peer);
                    let thread = thread::Builder::new().name("takeover".into()).spawn(work);
                    under_way.extend(thread.ok().map(|thread| (name, thread)));
                }
            }
        }
    }

    fn try_to_take_over(&self, name: &Name, peer: &Peer) {
        let Err(refusal) = self.take_over(name, peer) else { return };
        let why = refusal.to_string();
        if self.takeover_problems.lock().insert(name.clone(), why.clone()).as_ref() != Some(&why) {
            tracing::error!("cannot take over node {name}: {why}");
        }
        // A conflict is with how things are, and to look at that again costs nothing.
        if !matches!(refusal, Refusal::Conflict(_)) {
            thread::sleep(PAUSE_AFTER_FAILURE);
        }
    }

    pub(super) fn take_over(&self, name: &Name, peer: &Peer) -> Result<(), Refusal> {
        if peer.member.value.trust != Trust::Fenced {
            if !self.backend.can_fence() {
                return Err(super::nodes::no_fence(name));
            }
            if peer.member.value.trust == Trust::Trusted {
                self.check_room_beside(name)?;
            }
            let Some(condemned) = self.distrust(name, peer, Trust::Condemned)? else {
                return Ok(());
            };
            if peer.member.value.trust == Trust::Trusted {
                tracing::warn!("node {name} is {}; fencing it", peer.state());
            }
            self.backend.fence(name.as_str(), &peer.member.value.session)?;
            if self.distrust(name, &condemned, Trust::Fenced)?.is_none() {
                return Ok(());
            }
            tracing::warn!("node {name} is fenced");
        }
        self.rehome(name)
    }

    /// Without room, a fence would only keep the node from coming back for its tenants. An ailing
    /// node counts, as it may be waiting for the locks of this one.
    fn check_room_beside(&self, name: &Name) -> Result<(), Refusal> {
        let mut others = Roll::read(&self.registry.etcd, |_| false)?.0;
        others.remove(name);
        let has_room = |peer: &Peer| peer.pulse.is_some() && !peer.member.value.draining;
        others.values().any(has_room).then_some(()).ok_or_else(super::no_room)
    }

    /// Returns the node as it then is. `None` if it is no longer as `peer` says.
    pub(super) fn distrust(
        &self,
        name: &Name,
        peer: &Peer,
        trust: Trust,
    ) -> Result<Option<Peer>, Refusal> {
        if peer.member.value.trust == trust {
            return Ok(Some(peer.clone()));
        }
        let (key, pulse) = (schema::member(name), schema::pulse(name));
        let conditions = [
            self.registry.is_alive()?,
            key.is_as(Some(&peer.member)),
            pulse.is_as(peer.pulse.as_ref()),
        ];
        let ops =
            [key.put(&Member { trust, ..peer.member.value.clone() }), pulse.delete(), key.get()];
        let outcome = self.registry.etcd.txn(&conditions, &ops)?;
        let member = outcome.found.first().map(|found| found.one()).transpose()?.flatten();
        Ok(member.map(|member| Peer { member, pulse: None, tenants: peer.tenants }))
    }

    /// Does nothing unless the node is fenced.
    pub(super) fn rehome(&self, from: &Name) -> Result<(), Refusal> {
        let etcd = &self.registry.etcd;
        let roll = Roll::read(etcd, Peer::takes_tenants)?;
        let member = &roll.peer(from)?.member;
        if member.value.trust != Trust::Fenced {
            return Ok(());
        }
        let tenants = self.tenants_of(from)?;
        for (to, tenants) in roll.clone().spread(tenants).ok_or_else(super::no_room)? {
            for some in tenants.chunks(TENANTS_AT_ONCE) {
                let mut conditions = vec![schema::member(from).is_as(Some(member))];
                conditions.extend(is_unchanged(&to, roll.peer(&to)?));
                conditions.extend(some.iter().map(|tenant| schema::home(tenant).holds(from)));
                if etcd.change(&conditions, &handing_over(some, from, &to))? {
                    some.iter().for_each(|it| tracing::info!("{it}: goes from {from} to {to}"));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn is_unchanged(name: &Name, peer: &Peer) -> [If; 2] {
    [schema::member(name).is_as(Some(&peer.member)), schema::pulse(name).is_as(peer.pulse.as_ref())]
}

pub(super) fn handing_over(tenants: &[Name], from: &Name, to: &Name) -> Vec<Op> {
    let ops = tenants.iter().flat_map(|tenant| {
        let (old, new) = (schema::placed(from, tenant), schema::placed(to, tenant));
        [schema::home(tenant).put(to), old.delete(), new.put(&())]
    });
    ops.chain([schema::bell(to).put(&())]).collect()
}
