//! What the administrator sees of the nodes, and does to them.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::etcd::Op;
use super::registry::contended;
use super::roll::{NodeState, Roll};
use super::schema::{self, Entry, Member, Trust};
use crate::name::Name;
use crate::node::Refusal;
use crate::record::Record;

#[derive(Serialize, Deserialize)]
pub struct NodeView {
    pub name: Name,
    pub state: NodeState,
    pub draining: bool,
    pub tenants: usize,
    /// Why it is ailing, or why its tenants have not been taken over.
    pub problem: Option<String>,
}

/// A tenant, as etcd knows it.
pub struct Placement {
    pub name: Name,
    pub node: Name,
    pub record: Record,
}

impl Cluster {
    pub fn nodes(&self) -> Result<Vec<NodeView>, Refusal> {
        let roll = Roll::read(&self.registry.etcd, |_| true)?;
        let problems = self.takeover_problems.lock();
        let views = roll.0.into_iter().map(|(name, peer)| {
            let (state, draining, tenants) =
                (peer.state(), peer.member.value.draining, peer.tenants);
            let is_stranded = state == NodeState::Down && tenants > 0 && !self.backend.can_fence();
            let problem = (peer.pulse.and_then(|pulse| pulse.value.storage_problem))
                .or_else(|| problems.get(&name).cloned())
                .or_else(|| is_stranded.then(|| no_fence(&name).to_string()));
            NodeView { name, state, draining, tenants, problem }
        });
        Ok(views.collect())
    }

    /// Of every tenant that has boarded, or of `only` one.
    pub fn placements(&self, only: Option<&Name>) -> Result<Vec<Placement>, Refusal> {
        let [homes, entries] = self.registry.etcd.read(match only {
            Some(name) => [schema::home(name).get(), schema::entry(name).get()],
            None => [schema::HOMES, schema::ENTRIES].map(|folder| Op::List(folder.into())),
        })?;
        let mut homes = homes.each::<Name, Name>().collect::<io::Result<BTreeMap<_, _>>>()?;
        let mut placements = Vec::new();
        for entry in entries.each::<Name, Entry>() {
            let (name, entry) = entry?;
            if let Some((home, record)) = homes.remove(&name).zip(entry.value.record) {
                placements.push(Placement { name, node: home.value, record });
            }
        }
        Ok(placements)
    }

    pub fn tenants_of(&self, node: &Name) -> io::Result<Vec<Name>> {
        let [placed] = self.registry.etcd.read([Op::List(schema::placed_on(node))])?;
        placed.each::<Name, ()>().map(|it| Ok(it?.0)).collect()
    }

    /// A node that is draining is given no tenants. This moves none.
    pub fn set_draining(&self, node: &Name, draining: bool) -> Result<(), Refusal> {
        let (etcd, key) = (&self.registry.etcd, schema::member(node));
        contended(|| {
            let [seen] = etcd.read([key.get()])?;
            let seen = seen.one::<Member>()?.ok_or_else(|| Refusal::UnknownNode(node.clone()))?;
            let member = Member { draining, ..seen.value.clone() };
            let conditions = [self.registry.is_alive()?, key.is_as(Some(&seen))];
            let done = member == seen.value || etcd.change(&conditions, &[key.put(&member)])?;
            Ok(done.then_some(()))
        })
    }

    /// Forgets a node that has stopped, after fencing it if it still has tenants. With `is_fenced`
    /// the administrator vouches for that.
    pub fn remove_node(&self, name: &Name, is_fenced: bool) -> Result<(), Refusal> {
        let (etcd, key) = (&self.registry.etcd, schema::member(name));
        Roll::read(etcd, |_| false)?.peer(name)?;
        contended(|| {
            let roll = Roll::read(etcd, |peer| !peer.is_up())?;
            let Some(peer) = roll.0.get(name) else { return Ok(Some(())) };
            if peer.pulse.is_some() {
                let why = format!("node {name} is running; drain it and stop it first");
                return Err(Refusal::Conflict(why));
            }
            if peer.tenants == 0 {
                let conditions = [self.registry.is_alive()?, key.is_as(Some(&peer.member))];
                etcd.change(&conditions, &[key.delete(), schema::bell(name).delete()])?;
            } else if is_fenced {
                self.distrust(name, peer, Trust::Fenced)?;
                self.rehome(name)?;
            } else {
                self.take_over(name, peer)?;
            }
            Ok(None)
        })?;
        // Orders that it left behind may hold secrets.
        if self.check_storage().is_ok() {
            std::fs::remove_dir_all(self.letters_from(name)).ok();
        }
        Ok(())
    }
}

pub(super) fn no_fence(node: &Name) -> Refusal {
    Refusal::Conflict(format!(
        "there is no --fence-command; start {node} again, or switch it off and run `tabard node \
         remove {node} --fenced`"
    ))
}
