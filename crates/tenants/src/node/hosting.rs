//! Tenants that come from other nodes of a cluster, and go to them.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;

use super::machine::Machine;
use super::roster::Roster;
use super::tenant::{Life, Tenant};
use super::{Health, Node, Program, Refusal};
use crate::backend::Backend;
use crate::cluster::Registry;
use crate::disk::{make_folders, names_in};
use crate::errors::{Step, refusal, unless_absent};
use crate::folder::Folder;
use crate::name::Name;
use crate::network::Network;
use crate::record::{Phase, Record};
use crate::sandbox::Process;

/// For what may be stuck in the shared file system. Whoever evicts tries again.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Sharing {
    pub backend: Arc<Backend>,
    pub registry: Arc<Registry>,
}

impl Node {
    /// It has no tenant until it [takes one up](Self::take_up).
    pub(crate) fn open_shared(
        state: &Path,
        program: Box<dyn Program>,
        sharing: Sharing,
    ) -> io::Result<Self> {
        make_folders(&Folder::all_in(state))?;
        let registry = Arc::clone(&sharing.registry);
        let machine = Machine::survey(state.canonicalize()?, program, Some(sharing));
        let is_own = |name: &Name| Folder::of(&machine.state, name).has_record();
        if let Some(name) = machine.lodgers()?.into_iter().find(is_own) {
            return Err(refusal(format!(
                "{name} belongs to this machine alone; give the cluster's node another --state, \
                 and bring the tenant over with `tenant export` and `tenant import`"
            )));
        }
        Ok(Self { machine: Arc::new(machine), roster: Mutex::new(Roster::within(registry)) })
    }

    pub(crate) fn hosts(&self, name: &Name) -> bool {
        self.find(name).is_ok()
    }

    /// Has the tenant's keeper make its record true. `admit` is shown that record, and that of a
    /// change that was interrupted. Returns whether the tenant has a folder.
    pub(crate) fn take_up(
        &self,
        name: &Name,
        admit: impl FnOnce(&Record, Option<&Record>) -> Result<(), Refusal>,
        is_in_force: impl FnOnce() -> bool,
    ) -> Result<bool, Refusal> {
        let folder = self.machine.folder(name);
        let set_aside = |why| self.set_aside(name, why);
        let Some(record) = folder.read_record().map_err(set_aside)? else { return Ok(false) };
        let next = folder.read_next().map_err(set_aside)?;
        admit(&record, next.as_ref()).map_err(|why| set_aside(why.to_string()))?;
        let mut roster = self.roster.lock();
        if !is_in_force() {
            return Err(Refusal::Unavailable("the node has lost its lease".into()));
        }
        folder.lodge()?;
        let tenant = Tenant::new(name.clone(), record, &self.machine);
        tenant.life.lock().due = Some(Instant::now());
        tenant.start_keeper()?;
        roster.forget(name);
        roster.insert(&tenant);
        Ok(true)
    }

    pub(crate) fn set_aside(&self, name: &Name, why: String) -> Refusal {
        self.roster.lock().set_aside(name, why.clone());
        Refusal::Failed(why)
    }

    pub(crate) fn forget(&self, set_aside: &Name) {
        self.roster.lock().forget(set_aside);
    }

    /// Returns once the tenant is as its record says.
    pub fn settle(&self, name: &Name) -> Result<(), Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.take_turn()?;
        if life.due.is_some() { tenant.settle_or_retry(&mut life) } else { Ok(()) }
    }

    /// Calls `act` unless a change is under way or due. Returns whether it did.
    pub(crate) fn when_idle(
        &self,
        name: &Name,
        act: impl FnOnce(&Record) -> Result<(), Refusal>,
    ) -> Result<bool, Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.life.try_lock_for(Duration::from_millis(20));
        if let Some(life) = life.as_mut().filter(|life| life.is_purged) {
            // It was on its way to another node, and got stuck. It is taken up anew.
            return Ok(tenant.depart(life).map(|()| false)?);
        }
        let record = tenant.record();
        let is_idle = life.as_ref().is_some_and(|life| life.is_adopted)
            && Phase::LASTING.contains(&record.phase);
        if is_idle { act(&record).map(|()| true) } else { Ok(false) }
    }

    /// Stops the tenant's server in good order. Afterwards nothing here writes to its folder.
    pub(crate) fn let_go(&self, name: &Name) -> Result<(), Refusal> {
        let is_here = |tenant: &Arc<Tenant>| tenant.life.try_lock().is_none_or(|it| !it.is_purged);
        let Some(tenant) = self.find(name).ok().filter(is_here) else {
            return Ok(self.evict(name)?);
        };
        let mut life = tenant.take_turn()?;
        tenant.record_among(Phase::LASTING)?;
        tenant.note_callers(&mut life);
        if let Err(error) = tenant.stop(&mut life) {
            life.due = Some(Instant::now());
            return Err(error.into());
        }
        Ok(tenant.depart(&mut life)?)
    }

    /// Kills what runs of the tenant, and takes away its address, without a call to the back end.
    pub(crate) fn evict(&self, name: &Name) -> io::Result<()> {
        let evict = || {
            self.machine.kill(name)?;
            let mut roster = self.roster.try_lock_for(PATIENCE).ok_or_else(stuck)?;
            roster.forget(name);
            let tenant = roster.find(name);
            drop(roster);
            let Ok(tenant) = tenant else { return self.machine.clear_away(name) };
            tenant.depart(&mut *tenant.life.try_lock_for(PATIENCE).ok_or_else(stuck)?)
        };
        evict().step(format_args!("stop {name}"))
    }

    /// Only the servers of an earlier run can be `kept`, for this one to adopt.
    pub(crate) fn evict_all_but(&self, kept: &BTreeSet<Name>) -> io::Result<()> {
        let mut names = &self.machine.lodgers()? - kept;
        names.iter().for_each(|name| drop(self.machine.kill(name)));
        let mut roster = self.roster.try_lock_for(PATIENCE).ok_or_else(stuck)?;
        names.extend(roster.all().iter().map(|tenant| tenant.name.clone()));
        roster.forget_damaged();
        drop(roster);
        let outcomes: Vec<_> = names.iter().map(|name| self.evict(name)).collect();
        outcomes.into_iter().collect()
    }
}

impl Tenant {
    fn depart(&self, life: &mut Life) -> io::Result<()> {
        life.is_purged = true;
        self.changed.notify_all();
        self.machine.clear_away(&self.name)?;
        life.process.take().map(|process| process.wait(PATIENCE)).transpose()?;
        self.standing.lock().health = Health::Gone;
        Ok(())
    }
}

impl Machine {
    /// The tenants that have a folder on this machine.
    fn lodgers(&self) -> io::Result<BTreeSet<Name>> {
        names_in(&Folder::all_in(&self.state)).map(BTreeSet::from_iter)
    }

    fn kill(&self, name: &Name) -> io::Result<Option<Process>> {
        let identity = self.folder(name).read_process()?;
        let process = identity.as_ref().map(Process::adopt).transpose()?.flatten();
        process.iter().try_for_each(|process| process.signal(Signal::KILL)).map(|()| process)
    }

    /// The address goes first, as the server may be unable to die until the back end answers.
    fn clear_away(&self, name: &Name) -> io::Result<()> {
        let (folder, process) = (self.folder(name), self.kill(name)?);
        if let Some(address) = folder.read_address()?
            && folder.network().try_exists()?
        {
            Network::remove(&folder.network(), address)?;
        }
        if process.map(|process| process.wait(PATIENCE)).transpose()? == Some(None) {
            return Err(stuck());
        }
        if let Some(cgroups) = &self.cgroups {
            let cgroup = cgroups.tenant(name.as_str());
            cgroup.kill().and_then(|()| cgroup.remove())?;
        }
        unless_absent(folder.vacate()).map(drop)
    }
}

fn stuck() -> io::Error {
    io::Error::other("something is still waiting for the shared file system")
}
