//! Changing a tenant's terms, files, size and ids, with no more of a pause than each needs.

use super::parts::state_size;
use super::storage::Storage;
use super::tenant::{Life, Tenant};
use super::{Node, Plan, Refusal};
use crate::contact::Contact;
use crate::folder::Files;
use crate::name::Name;
use crate::record::{Phase, Record};
use crate::vm::Shape;
use crate::volume::Resized;

/// A record with the files that go with it.
struct Version {
    record: Record,
    files: Files,
}

impl Node {
    /// `edit` gets the tenant as it is. Returns the warnings about its new files. After a refusal
    /// the tenant is as it was.
    pub fn set(
        &self,
        name: &Name,
        edit: impl FnOnce(&mut Plan) -> Result<(), Refusal>,
    ) -> Result<String, Refusal> {
        let tenant = self.find(name)?;
        let mut life = tenant.take_turn()?;
        let record = tenant.record_among(Phase::LASTING)?;
        let old = Version { record, files: tenant.folder.read_files()? };
        let (terms, files) = (old.record.terms.clone(), old.files.clone());
        let mut plan = Plan { terms, files, size: None, ids: None };
        edit(&mut plan)?;
        plan.check()?;
        self.machine.check_safeguards(&plan.terms)?;

        let claim = self.claim(&tenant, |roster| {
            let mut record = old.record.clone();
            record.terms = plan.terms;
            if let Some(wanted) = &plan.ids {
                record.ids = roster.find_ids(name, Some(&record.ids), wanted)?;
            }
            Ok(record)
        })?;
        let new = Version { record: claim.record.clone(), files: plan.files };
        let changed = tenant.change(&mut life, &old, &new, plan.size);
        if changed.is_err() {
            tenant.folder.discard_draft().ok();
        }
        // What was stopped or mounted for the change, or was failing before it.
        if life.process.is_none() {
            life.backoff = Default::default();
            tenant.settle_or_retry(&mut life).ok();
        }
        changed
    }
}

impl Tenant {
    fn change(
        &self,
        life: &mut Life,
        old: &Version,
        new: &Version,
        size: Option<u64>,
    ) -> Result<String, Refusal> {
        let was_running = life.process.is_some();
        let draft = self.folder.write_draft(&new.record, &new.files)?;
        let mut warnings = String::new();
        if new.files != old.files {
            self.limit(&old.record.terms)?;
            let network = was_running.then(|| self.network(&old.record.terms)).transpose()?;
            warnings = self.check(&new.record, &draft, &self.volume()?, network.as_ref())?;
        }
        let old_size = size.map(|size| self.resize(life, size)).transpose()?;

        let applied = self.apply(life, old, new, was_running);
        if applied.is_err() {
            let present = Version { record: self.record(), files: new.files.clone() };
            let mut undo = || {
                self.folder.write_draft(&old.record, &old.files)?;
                self.apply(life, &present, old, was_running)?;
                old_size.map(|size| self.resize(life, size)).transpose()
            };
            if let Err(why) = undo() {
                tracing::error!("{}: cannot undo a change that failed: {why}", self.name);
            }
        }
        // Left in place, it would be applied again at the node's next start, over later changes.
        let finished = self.folder.finish_next();
        applied.and(finished.map_err(Refusal::from)).map(|()| warnings)
    }

    /// Puts the draft, which holds `new`, in force.
    fn apply(
        &self,
        life: &mut Life,
        old: &Version,
        new: &Version,
        is_to_run: bool,
    ) -> Result<(), Refusal> {
        let (before, after) = (&old.record.terms, &new.record.terms);
        self.folder.decide_draft()?;
        if (before.listen, &before.interface, &before.without, before.isolation)
            != (after.listen, &after.interface, &after.without, after.isolation)
        {
            self.disconnect(life)?;
        } else if old.record.ids != new.record.ids
            || Shape::of(before) != Shape::of(after)
            || !self.reload_will_do(&old.files, &new.files)
        {
            self.stop(life)?;
        }
        self.folder.install_next_files()?;
        self.store(new.record.clone())?;
        if new.record.phase == Phase::Removed {
            return Ok(self.limit(after)?);
        }
        let furniture = self.furnish(after)?;
        if old.files != new.files {
            self.reload(life)?;
        }
        if is_to_run && life.process.is_none() {
            self.start(life, &furniture)?;
        }
        Ok(())
    }

    /// A server looks only once for the files that it may do without.
    fn reload_will_do(&self, old: &Files, new: &Files) -> bool {
        let rereads = |name| self.machine.program.rereads(name);
        old.keys().eq(new.keys())
            && new.iter().all(|(name, now)| old[name] == *now || rereads(name))
    }

    /// A server that does not answer is stopped, so that it cannot go on with the old files.
    pub(super) fn reload(&self, life: &mut Life) -> Result<(), Refusal> {
        if life.process.is_none() {
            return Ok(());
        }
        match self.machine.program.reload(&Contact::of(&self.folder)) {
            Ok(None) => Ok(()),
            Ok(Some(mistakes)) => Err(Refusal::Mistakes(mistakes)),
            Err(error) => {
                tracing::warn!(
                    "{}: restarting the server, as it did not reload: {error}",
                    self.name
                );
                Ok(self.stop(life)?)
            }
        }
    }

    /// Returns the size that the volume had. May leave the server stopped.
    fn resize(&self, life: &mut Life, size: u64) -> Result<u64, Refusal> {
        let (volume, state) = (self.volume()?, self.state()?);
        let before = volume.usage()?.size;
        let mut resize = |volume: &Storage, size| -> Result<(), Refusal> {
            if volume.resize(size)? == Resized::NeedsPause {
                let _volume = self.claim_volume()?;
                self.stop(life)?;
                volume.resize_paused(size)?;
            }
            Ok(())
        };
        resize(&volume, size)?;
        // With too little, the server only finds old handles more slowly.
        if state.usage()?.size < state_size(size)
            && let Err(why) = resize(&state, state_size(size))
        {
            tracing::warn!("{}: the server's own files keep the room they had: {why}", self.name);
        }
        Ok(before)
    }
}
