//! Which tenants there are, and so which names, addresses and ids are taken.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::machine::Machine;
use super::tenant::Tenant;
use super::{Health, Refusal};
use crate::cluster::Registry;
use crate::disk::names_in;
use crate::folder::Folder;
use crate::ids::{IdError, IdRanges, WantedIds};
use crate::name::Name;
use crate::record::{Phase, Record};

#[derive(Default)]
pub(super) struct Roster {
    tenants: BTreeMap<Name, Arc<Tenant>>,
    /// Those whose record cannot be read or used, with the reason. They are left as they are.
    damaged: BTreeMap<Name, String>,
    /// In a cluster, it decides what is taken.
    registry: Option<Arc<Registry>>,
}

impl Roster {
    pub(super) fn within(registry: Arc<Registry>) -> Self {
        Self { registry: Some(registry), ..Self::default() }
    }

    pub(super) fn read(machine: &Arc<Machine>) -> io::Result<Self> {
        let mut roster = Self::default();
        for name in names_in::<Name>(&Folder::all_in(&machine.state))? {
            let folder = Folder::of(&machine.state, &name);
            match folder.read_record().and_then(|record| Ok((record, folder.read_next()?))) {
                Ok((Some(record), next)) => {
                    let tenant = Tenant::new(name, record, machine);
                    tenant.standing.lock().claims.extend(next);
                    roster.insert(&tenant);
                }
                Ok((None, _)) => {}
                Err(why) => {
                    tracing::error!("{name}: {why}");
                    roster.damaged.insert(name, why);
                }
            }
        }
        roster.set_aside_clashes();
        Ok(roster)
    }

    /// A folder that was restored or brought from another machine may have ids that are given out.
    fn set_aside_clashes(&mut self) {
        let all: Vec<_> = self.all().iter().map(|it| (it.name.clone(), it.record().ids)).collect();
        for (name, ids) in &all {
            let rival =
                all.iter().find(|(other, its)| other != name && its.shares_host_ids_with(ids));
            if let Some((rival, _)) = rival {
                let why = format!(
                    "{name} has host ids that {rival} has too; take the newcomer's folder away, \
                     and restart the node"
                );
                tracing::error!("{why}");
                self.tenants.remove(name);
                self.damaged.insert(name.clone(), why);
            }
        }
    }

    /// In the order of their names.
    pub(super) fn all(&mut self) -> Vec<Arc<Tenant>> {
        self.tenants.retain(|_, tenant| !is_gone(tenant));
        self.tenants.values().cloned().collect()
    }

    pub(super) fn find(&self, name: &Name) -> Result<Arc<Tenant>, Refusal> {
        if let Some(why) = self.damaged.get(name) {
            return Err(Refusal::Failed(why.clone()));
        }
        let tenant = self.tenants.get(name).filter(|tenant| !is_gone(tenant));
        tenant.cloned().ok_or_else(|| Refusal::Unknown(name.clone()))
    }

    pub(super) fn damaged(&self) -> Vec<String> {
        self.damaged.values().cloned().collect()
    }

    pub(super) fn set_aside(&mut self, name: &Name, why: String) {
        self.damaged.insert(name.clone(), why);
    }

    pub(super) fn forget(&mut self, damaged: &Name) {
        self.damaged.remove(damaged);
    }

    pub(super) fn forget_damaged(&mut self) {
        self.damaged.clear();
    }

    pub(super) fn insert(&mut self, tenant: &Arc<Tenant>) {
        self.tenants.insert(tenant.name.clone(), Arc::clone(tenant));
    }

    pub(super) fn check_name(&self, name: &Name) -> Result<(), Refusal> {
        match self.find(name) {
            Err(Refusal::Unknown(_)) => Ok(()),
            found => Err(Refusal::name_is_taken(name, Some(found?.record().phase))),
        }
    }

    pub(super) fn check_address(&mut self, name: &Name, record: &Record) -> Result<(), Refusal> {
        let address =
            |record: &Record| (record.phase != Phase::Removed).then_some(record.terms.listen);
        // A restored folder may share its address with another, and must stay removable.
        let held = self.find(name).ok().and_then(|tenant| address(&tenant.record()));
        let Some(wanted) = address(record).filter(|wanted| held != Some(*wanted)) else {
            return Ok(());
        };
        if let Some(registry) = &self.registry {
            return registry.reserve_address(name, wanted);
        }
        match self.others(name).iter().find(|(_, other)| address(other) == Some(wanted)) {
            Some((holder, _)) => {
                Err(Refusal::Conflict(format!("{holder} has the address {wanted}")))
            }
            None => Ok(()),
        }
    }

    /// Adds `wanted` to `present`, with host ids that no other tenant has.
    pub(super) fn find_ids(
        &mut self,
        name: &Name,
        present: Option<&IdRanges>,
        wanted: &WantedIds,
    ) -> Result<IdRanges, Refusal> {
        let choose = |taken: &[IdRanges]| {
            let ids = match present {
                Some(present) => present.widen(wanted, taken),
                None => IdRanges::allocate(wanted, taken),
            };
            ids.map_err(|error| match error {
                IdError::Exhausted(_) => Refusal::Conflict(error.to_string()),
                _ => Refusal::Invalid(error.to_string()),
            })
        };
        if let Some(registry) = &self.registry {
            return registry.reserve_ids(name, choose);
        }
        if let Some((damaged, why)) = self.damaged.first_key_value() {
            return Err(Refusal::Conflict(format!(
                "no ids can be given out while those of {damaged} are unknown: {why}"
            )));
        }
        choose(&self.others(name).into_iter().map(|(_, record)| record.ids).collect::<Vec<_>>())
    }

    fn others(&mut self, name: &Name) -> Vec<(Name, Record)> {
        let mut records = Vec::new();
        for tenant in self.all().iter().filter(|tenant| tenant.name != *name) {
            let standing = tenant.standing.lock();
            let both = standing.claims.iter().chain([&standing.record]);
            records.extend(both.map(|record| (tenant.name.clone(), record.clone())));
        }
        records
    }
}

fn is_gone(tenant: &Tenant) -> bool {
    matches!(tenant.standing.lock().health, Health::Gone)
}
