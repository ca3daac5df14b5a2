//! Where tenants are, and the changes to them that concern the whole cluster.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::etcd::Stored;
use super::registry::contended;
use super::roll::{Peer, Roll};
use super::takeover::{handing_over, is_unchanged};
use super::{Cluster, no_room, schema};
use crate::name::Name;
use crate::node::{Direction, Plan, Refusal};
use crate::record::Phase;
use crate::transfer::Copied;

impl Cluster {
    /// The node that has the tenant. If that is this one, it has taken it up.
    pub fn home(&self, name: &Name) -> Result<Name, Refusal> {
        self.registry.check_lease()?;
        let home = self.read_home(name)?.value;
        if home == self.registry.me && !self.node.hosts(name) {
            self.check_storage()?;
            // The order is refused if this fails, and the reason is with the node.
            self.tend(&mut self.chores.take(name)?).ok();
        }
        Ok(home)
    }

    /// The node that should get a tenant: the one that is `wanted`, or else the emptiest other
    /// than `leaving`.
    pub fn choose(&self, wanted: Option<&Name>, leaving: Option<&Name>) -> Result<Name, Refusal> {
        self.registry.check_lease()?;
        let mut roll = Roll::read(&self.registry.etcd, |peer| wanted.is_none() && peer.is_up())?;
        match wanted {
            Some(wanted) => check_open(wanted, roll.peer(wanted)?).map(|()| wanted.clone()),
            None => {
                roll.0.retain(|name, _| Some(name) != leaving);
                roll.emptiest().cloned().ok_or_else(no_room)
            }
        }
    }

    /// Boards a tenant on this node. Returns the warnings about its files.
    pub fn add(&self, name: &Name, plan: &Plan) -> Result<String, Refusal> {
        self.check_storage()?;
        let mut hand = self.chores.take(name)?;
        if self.is_stray(name)? {
            return Err(Refusal::Conflict(format!(
                "the volumes hold a tenant {name} that etcd does not know; `tenant resume {name}` \
                 brings it back"
            )));
        }
        self.settle_here(name)?;
        let added = self.node.add(name, plan);
        self.tend(&mut hand).ok();
        let mut warnings = added?;
        if plan.terms.interface.is_none() {
            let gap = if warnings.is_empty() { "" } else { "\n" };
            warnings += &format!(
                "{gap}warning: without --interface, clients find {name} on another node only once \
                 you route its address there"
            );
        }
        Ok(warnings)
    }

    /// Makes a tenant known to etcd whose folder has been restored, or has outlasted etcd's data.
    pub fn enlist(&self, name: &Name) -> Result<(), Refusal> {
        self.check()?;
        if !self.is_stray(name)? {
            return Ok(());
        }
        let mut hand = self.chores.take(name)?;
        self.settle_here(name)?;
        self.tend(&mut hand).inspect_err(|_| {
            if !self.node.hosts(name) {
                self.node.forget(name);
                self.registry.entry(name).map(|it| self.registry.strike(name, it.as_ref())).ok();
            }
        })
    }

    fn is_stray(&self, name: &Name) -> Result<bool, Refusal> {
        match self.read_home(name) {
            Err(Refusal::Unknown(_)) => Ok(self.backend.folder(name).try_exists()?),
            home => home.map(|_| false),
        }
    }

    /// Takes a name that is free.
    fn settle_here(&self, name: &Name) -> Result<(), Refusal> {
        let (me, home) = (&self.registry.me, schema::home(name));
        let ops = [home.put(me), schema::placed(me, name).put(&()), schema::bell(me).put(&())];
        if !self.registry.etcd.change(&[self.registry.is_alive()?, home.is_as(None)], &ops)? {
            let record = self.registry.entry(name)?.and_then(|entry| entry.value.record);
            return Err(Refusal::name_is_taken(name, record.map(|record| record.phase)));
        }
        Ok(())
    }

    pub fn remove(&self, name: &Name, purge: bool) -> Result<(), Refusal> {
        let mut hand = self.chores.take(name)?;
        contended(|| {
            let (copying, key) = (schema::copying(name), schema::entry(name));
            let [copier, seen] = self.registry.etcd.read([copying.get(), key.get()])?;
            if copier.count > 0 {
                return Err(is_copied(name));
            }
            let seen = seen.one::<schema::Entry>()?;
            let Some(mut entry) = seen.clone().map(|seen| seen.value).filter(|_| purge) else {
                return Ok(Some(()));
            };
            // Only then is a missing folder taken for a purge, and not for a loss.
            entry.record = entry.record.map(|record| record.in_phase(Phase::Purging));
            let conditions = vec![copying.is_as(None), key.is_as(seen.as_ref())];
            Ok(self.registry.write(name, conditions, &[key.put(&entry)])?.then_some(()))
        })?;
        let removed = self.node.remove(name, purge);
        self.tend(&mut hand).ok();
        removed.or_else(|refusal| match self.read_home(name) {
            Err(Refusal::Unknown(_)) => Ok(()),
            _ => Err(refusal),
        })
    }

    /// Tells etcd of a change that the node has made. If that fails, it is done later.
    pub fn publish(&self, name: &Name) {
        match self.chores.take(name) {
            Ok(mut hand) => drop(self.tend(&mut hand)),
            Err(_) => self.chores.add([name.clone()]),
        }
    }

    /// Stops a tenant of this node's, and only then makes it `to`'s.
    pub fn hand_over(&self, name: &Name, to: &Name) -> Result<(), Refusal> {
        let (me, mut hand) = (&self.registry.me, self.chores.take(name)?);
        let hand_over = || {
            let home = self.read_home(name)?;
            if home.value == *to {
                return Ok(Some(()));
            } else if home.value != *me {
                return Err(Refusal::Conflict(format!("{name} has gone to {}", home.value)));
            }
            let roll = Roll::read(&self.registry.etcd, |_| false)?;
            check_open(to, roll.peer(to)?)?;
            self.node.let_go(name)?;
            let mut conditions = vec![schema::home(name).is_as(Some(&home))];
            conditions.extend(is_unchanged(to, roll.peer(to)?));
            let ops = handing_over(std::slice::from_ref(name), me, to);
            Ok(self.registry.write(name, conditions, &ops)?.then_some(()))
        };
        let handed = contended(hand_over);
        self.tend(&mut hand).ok();
        handed
    }

    /// The folder is this node's, wherever the tenant runs. The copy ends with the lease, since
    /// nothing then keeps the tenant from being purged, and its name and ids from being given out.
    pub fn copy(
        &self,
        name: &Name,
        folder: &Path,
        direction: Direction,
    ) -> Result<Copied, Refusal> {
        let (etcd, lease) = (&self.registry.etcd, self.registry.lease()?);
        self.check_storage()?;
        let (key, id) = (schema::copying(name), super::random()?);
        let go_on = || {
            let lost = || io::Error::new(ErrorKind::NotConnected, "the node has lost its lease");
            self.registry.holds(lease).then_some(()).ok_or_else(lost)
        };
        let copy = || {
            etcd.change(&[key.is_as(None)], &[key.put_while(lease, &id)])?;
            let [copier] = etcd.read([key.get()])?;
            if copier.one::<u64>()?.is_none_or(|copier| copier.value != id) {
                return Err(is_copied(name));
            }
            let record = self.registry.entry(name)?.and_then(|entry| entry.value.record);
            let record = record.ok_or_else(|| Refusal::Unknown(name.clone()))?;
            let volume = self.backend.volume(name).root();
            self.node.copy_shared((name, record), &volume, folder, direction, &go_on)
        };
        let copied = copy();
        // Left there, it would keep the tenant from being removed for as long as the lease lasts.
        while etcd.change(&[key.holds(&id)], &[key.delete()]).is_err() && self.registry.holds(lease)
        {
            std::thread::sleep(self.lease_time / 10);
        }
        copied
    }

    fn read_home(&self, name: &Name) -> Result<Stored<Name>, Refusal> {
        let [home] = self.registry.etcd.read([schema::home(name).get()])?;
        home.one()?.ok_or_else(|| Refusal::Unknown(name.clone()))
    }
}

fn check_open(name: &Name, peer: &Peer) -> Result<(), Refusal> {
    if !peer.is_up() {
        Err(Refusal::Conflict(format!("node {name} is {}", peer.state())))
    } else if !peer.takes_tenants() {
        Err(Refusal::Conflict(format!("node {name} is drained; see `tabard node undrain`")))
    } else {
        Ok(())
    }
}

fn is_copied(name: &Name) -> Refusal {
    Refusal::Conflict(format!("the volume of {name} is busy with an import or export"))
}
