//! The supervisor.
//!
//! A change is first written to the tenant's record, and then made true by steps that can all be
//! repeated. So the node can die at any moment: the next one reads the records and goes on. Tenants
//! do not depend on it while they run.
//!
//! Locks are taken in this order: a tenant's life, the roster, a tenant's standing.

mod backoff;
mod boarding;
mod callers;
mod changing;
mod copying;
mod hosting;
mod keeper;
mod machine;
mod parts;
mod plan;
mod roster;
mod storage;
mod tenant;
mod view;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::disk::make_folders;
use crate::folder::Folder;
use crate::name::Name;
use crate::network::Network;
use crate::record::{Phase, Record, Safeguard};
pub use copying::{Direction, real_path};
pub(crate) use hosting::Sharing;
use machine::Machine;
pub use machine::Program;
pub use plan::{MAX_CONFIG_BYTES, Plan};
use roster::Roster;
use tenant::Tenant;
pub use view::{Health, View};

/// Tenants are brought back one after another, so as not to starve each other, but a slow one
/// keeps the next waiting only so long.
const HEAD_START: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// What the tenant's program says of its files, in several lines.
    #[error("{0}")]
    Mistakes(String),
    #[error("there is no tenant {0}")]
    Unknown(Name),
    #[error("there is no node {0}")]
    UnknownNode(Name),
    /// A part of the cluster is out of reach.
    #[error("{0}")]
    Unavailable(String),
    /// It cannot be done as things are.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Failed(String),
}

impl Refusal {
    pub(crate) fn name_is_taken(name: &Name, phase: Option<Phase>) -> Self {
        Self::Conflict(match phase {
            Some(Phase::Removed) => format!(
                "{name} was removed and still has its data; `tenant resume {name}` brings it back, \
                 and `tenant remove {name} --purge` deletes it"
            ),
            _ => format!("there is already a tenant {name}"),
        })
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => Self::Invalid(error.to_string()),
            ErrorKind::StorageFull => Self::Conflict(error.to_string()),
            ErrorKind::NotConnected => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

pub struct Node {
    machine: Arc<Machine>,
    roster: Mutex<Roster>,
}

impl Node {
    /// Reads the records in `state`, which the caller keeps other nodes out of.
    pub fn open(state: &Path, program: Box<dyn Program>) -> io::Result<Self> {
        make_folders(&Folder::all_in(state))?;
        let machine = Arc::new(Machine::survey(state.canonicalize()?, program, None));
        let mut roster = Roster::read(&machine)?;
        roster.all().iter().try_for_each(Tenant::start_keeper)?;
        Ok(Self { machine, roster: Mutex::new(roster) })
    }

    /// Adopts the tenants that run, starts those that should, and clears away what a crash left.
    /// Changes may be made meanwhile.
    pub fn bring_back(&self) {
        let tenants = self.roster.lock().all();
        for tenant in tenants {
            let deadline = Instant::now() + HEAD_START;
            // Whoever has it is making a change, and adopts it first.
            let Some(mut life) = tenant.life.try_lock_until(deadline) else { continue };
            if !life.is_adopted {
                life.due = Some(Instant::now());
                tenant.changed.notify_all();
                drop(life);
                let is_settled = || tenant.life.try_lock().is_some_and(|life| life.is_adopted);
                while !is_settled() && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_millis(2));
                }
            }
        }
    }

    /// Puts back the filters that a reload of the host's firewall has swept away. Their tenants are
    /// cut off until then, so call this every few seconds.
    pub fn mend_filters(&self) -> io::Result<()> {
        let mut tenants = self.roster.lock().all();
        let is_filtered =
            |record: &Record| record.phase == Phase::Active && record.terms.has(Safeguard::Filter);
        tenants.retain(|tenant| is_filtered(&tenant.record()));
        if tenants.is_empty() {
            return Ok(());
        }
        let lost = Network::lost_filters(tenants.iter().map(|it| it.record().terms.listen))?;
        for tenant in tenants.iter().filter(|tenant| lost.contains(&tenant.record().terms.listen)) {
            // One that is being changed or started gets its filter anyway.
            if tenant.life.try_lock().is_some_and(|life| {
                life.process.is_some() && tenant.network(&tenant.record().terms).is_ok()
            }) {
                tracing::warn!("{}: its filter was gone, and is back", tenant.name);
            }
        }
        Ok(())
    }

    fn find(&self, name: &Name) -> Result<Arc<Tenant>, Refusal> {
        self.roster.lock().find(name)
    }

    /// Keeps the address and the ids of the record that `choose` makes from other tenants.
    fn claim<'a>(
        &self,
        tenant: &'a Tenant,
        choose: impl FnOnce(&mut Roster) -> Result<Record, Refusal>,
    ) -> Result<Claim<'a>, Refusal> {
        let mut roster = self.roster.lock();
        let record = choose(&mut roster)?;
        roster.check_address(&tenant.name, &record)?;
        let mut standing = tenant.standing.lock();
        standing.claims = vec![standing.record.clone(), record.clone()];
        Ok(Claim { tenant, record })
    }
}

/// Until it is dropped, a tenant holds what it had before a change and what it will have after.
struct Claim<'a> {
    tenant: &'a Tenant,
    record: Record,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.tenant.standing.lock().claims.clear();
    }
}
