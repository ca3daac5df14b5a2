//! What can be seen of a tenant. Looking never waits for a change.

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use super::tenant::Tenant;
use super::{Node, Refusal};
use crate::cgroup::CgroupUsage;
use crate::contact::Contact;
use crate::name::Name;
use crate::record::Record;
use crate::volume::VolumeUsage;

#[derive(Clone, Copy, Debug)]
pub enum Health {
    /// It has no server, and none has failed.
    Down,
    /// Since this node started or adopted it.
    Running {
        pid: u32,
        since: Instant,
    },
    /// For the next try, after a failure.
    Waiting {
        due: Instant,
    },
    Gone,
}

pub struct View {
    pub name: Name,
    /// This one, in a cluster.
    pub node: Option<Name>,
    pub record: Record,
    pub health: Health,
    /// Since the node started.
    pub failures: u64,
    pub last_failure: Option<(SystemTime, String)>,
    pub folder: PathBuf,
    /// `None` while it is not mounted.
    pub volume: Option<VolumeUsage>,
    pub resources: Option<CgroupUsage>,
    pub contact: Contact,
}

impl Node {
    pub fn show(&self, name: &Name) -> Result<View, Refusal> {
        Ok(self.find(name)?.view())
    }

    pub fn list(&self) -> Vec<View> {
        let tenants = self.roster.lock().all();
        tenants.iter().map(|tenant| tenant.view()).collect()
    }

    /// Why each tenant that is missing from the list could not be read.
    pub fn damaged(&self) -> Vec<String> {
        self.roster.lock().damaged()
    }
}

impl Tenant {
    fn view(&self) -> View {
        let standing = self.standing.lock();
        let (record, volume) = (standing.record.clone(), standing.volume.clone());
        let (health, failures) = (standing.health, standing.failures);
        let last_failure = standing.last_failure.clone();
        drop(standing);
        View {
            name: self.name.clone(),
            node: self.machine.registry.as_ref().map(|registry| registry.me.clone()),
            health,
            failures,
            last_failure,
            folder: self.folder.path().into(),
            volume: volume.and_then(|volume| volume.usage().ok()),
            resources: self.cgroup(&record.terms).and_then(|cgroup| cgroup.usage().ok()),
            contact: Contact::of(&self.folder),
            record,
        }
    }
}
