//! A tenant's coming and going.

use std::sync::Arc;

use super::parts::Furniture;
use super::tenant::{Life, Tenant};
use super::{Node, Plan, Refusal};
use crate::name::Name;
use crate::record::{Phase, Record};

impl Node {
    /// Returns the warnings about the tenant's files, once its server answers. After a failure, or
    /// a crash and a new start, there is nothing of the tenant.
    pub fn add(&self, name: &Name, plan: &Plan) -> Result<String, Refusal> {
        plan.check()?;
        self.machine.check_safeguards(&plan.terms)?;
        let size = plan.size.ok_or_else(|| Refusal::Invalid("a new tenant needs a size".into()))?;

        let mut roster = self.roster.lock();
        roster.check_name(name)?;
        let ids = roster.find_ids(name, None, &plan.ids.clone().unwrap_or_default())?;
        let record = Record::boarding(ids, plan.terms.clone());
        roster.check_address(name, &record)?;
        let tenant = Tenant::new(name.clone(), record, &self.machine);
        tenant.life.lock().is_adopted = true;
        let mut life = tenant.take_turn()?;
        // Should the folder be somebody's already, it must not be cleared away below.
        tenant.folder.create()?;
        roster.insert(&tenant);
        drop(roster);

        tenant.board(&mut life, plan, size).inspect_err(|_| drop(tenant.settle_or_retry(&mut life)))
    }

    /// Stops the tenant's server. It keeps its address.
    pub fn suspend(&self, name: &Name) -> Result<(), Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.take_turn()?;
        let record = tenant.record_among(&[Phase::Active, Phase::Suspended])?;
        tenant.store(record.in_phase(Phase::Suspended))?;
        tenant.settle_or_retry(&mut life)
    }

    /// Starts a tenant that is suspended, removed, or waiting for its next try.
    pub fn resume(&self, name: &Name) -> Result<(), Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.take_turn()?;
        let before = tenant.record_among(Phase::LASTING)?;
        let active = before.in_phase(Phase::Active);
        let _claim = self.claim(&tenant, |_| Ok(active.clone()))?;
        tenant.store(active)?;
        life.backoff = Default::default();
        if before.phase == Phase::Active {
            return tenant.settle_or_retry(&mut life);
        }
        tenant.settle(&mut life).or_else(|refusal| {
            tenant.store(before)?;
            tenant.settle_or_retry(&mut life).and(Err(refusal))
        })
    }

    /// Frees the tenant's address. Unless `purge` is set, it keeps its files, name and ids.
    pub fn remove(&self, name: &Name, purge: bool) -> Result<(), Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.take_turn()?;
        // No transfer can begin without a turn.
        drop(tenant.claim_volume()?);
        let before = if purge { tenant.record() } else { tenant.record_among(Phase::LASTING)? };
        // The address is in use until the tenant has settled.
        let _claim = self.claim(&tenant, |_| Ok(before.clone()))?;
        let after = before.in_phase(if purge { Phase::Purging } else { Phase::Removed });
        tenant.store(after)?;
        tenant.settle_or_retry(&mut life)
    }
}

impl Tenant {
    fn board(self: &Arc<Self>, life: &mut Life, plan: &Plan, size: u64) -> Result<String, Refusal> {
        let record = self.record();
        self.start_keeper()?;
        self.folder.fill(&record, &plan.files)?;
        self.create_volumes(size, record.ids.root())?;
        let furniture = self.furnish(&record.terms)?;
        let Furniture { volume, network, .. } = &furniture;
        let warnings = self.check(&record, &self.folder.config(), volume, Some(network))?;
        self.start(life, &furniture)?;
        self.store(record.in_phase(Phase::Active)).map(|()| warnings)
    }

    pub(super) fn record_among(&self, phases: &[Phase]) -> Result<Record, Refusal> {
        among(&self.name, self.record(), phases)
    }
}

pub(super) fn among(name: &Name, record: Record, phases: &[Phase]) -> Result<Record, Refusal> {
    Err(Refusal::Conflict(match record.phase {
        phase if phases.contains(&phase) => return Ok(record),
        Phase::Removed => format!("{name} was removed; `tenant resume {name}` brings it back"),
        _ => format!("{name} is being deleted"),
    }))
}
