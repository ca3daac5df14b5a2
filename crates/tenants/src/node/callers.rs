//! Keeping a list of a tenant's clients on the back end, for whichever node has it next.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::Node;
use super::tenant::{Life, Tenant};
use crate::disk::write_durably;
use crate::errors::{Step, unless_absent};
use crate::network::Callers;

/// The name has the format's version.
const FILE: &str = "callers-1.json";

impl Node {
    /// Writes only for tenants whose clients have changed. Call it every few seconds.
    pub(crate) fn note_callers(&self) {
        let tenants = self.roster.lock().all();
        for tenant in tenants {
            if let Some(mut life) = tenant.life.try_lock() {
                tenant.note_callers(&mut life);
            }
        }
    }
}

impl Tenant {
    /// Without the list, clients only take longer to find the tenant, so this is tried again later.
    pub(super) fn note_callers(&self, life: &mut Life) {
        let Some(path) = self.callers_file().filter(|_| life.process.is_some()) else { return };
        let Ok(callers) = Callers::of(self.record().terms.listen) else { return };
        let write =
            || write_durably(&path, &path.with_extension("new"), &serde_json::to_vec(&callers)?);
        if life.callers.as_ref() != Some(&callers) && write().is_ok() {
            life.callers = Some(callers);
        }
    }

    /// For when its server has started.
    pub(super) fn greet_callers(&self) {
        let Some(path) = self.callers_file() else { return };
        let read = || {
            let json = unless_absent(fs::read(&path))?;
            io::Result::Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
        };
        let warn = |error: &io::Error| tracing::warn!("{}: {error}", self.name);
        let callers: Option<Callers> =
            read().step(format_args!("read {path:?}")).inspect_err(warn).unwrap_or_default();
        let (terms, pin) = (self.record().terms, self.folder.network());
        let greeted =
            callers.unwrap_or_default().greet(&pin, terms.listen, terms.interface.is_some());
        greeted.inspect_err(warn).ok();
    }

    fn callers_file(&self) -> Option<PathBuf> {
        Some(self.machine.backend.as_ref()?.folder(&self.name).join(FILE))
    }
}
