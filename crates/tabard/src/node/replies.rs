//! What the node answers with. `openapi.json` describes the same fields.

use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tenants::cluster::{NodeState, NodeView};
use tenants::ids::WantedIds;
use tenants::transfer::Copied;
use tenants::{Health, Name, Phase, Record, Terms, View};

use crate::status::{ExportStatus, Status};

/// What `tabard status` says of a node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Overview {
    /// Whether there is no problem, every node is up or drained, and every tenant runs that should.
    pub healthy: bool,
    /// The one that was asked. `None`, like `volumes`, outside a cluster.
    pub node: Option<Name>,
    pub volumes: Option<String>,
    pub problems: Vec<String>,
    pub nodes: Vec<NodeView>,
    pub tenants: Vec<Summary>,
}

impl Overview {
    pub(super) fn new(
        node: Option<Name>,
        volumes: Option<String>,
        nodes: Vec<NodeView>,
        tenants: Vec<Summary>,
        problems: Vec<String>,
    ) -> Self {
        let is_well = |it: &NodeView| it.state == NodeState::Up || it.draining && it.tenants == 0;
        let is_amiss = |it: &Summary| {
            matches!(it.state, State::Starting | State::Restarting | State::Unreachable)
        };
        let healthy =
            problems.is_empty() && nodes.iter().all(is_well) && !tenants.iter().any(is_amiss);
        Self { healthy, node, volumes, problems, nodes, tenants }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeChanged {
    pub name: Name,
    pub state: NodeOutcome,
    /// By a drain.
    pub moved: Vec<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeOutcome {
    Drained,
    Undrained,
    Removed,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub tenants: Vec<Summary>,
    /// Why each tenant that is not listed could not be read.
    pub damaged: Vec<String>,
}

/// What the node knows without asking the tenant.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    pub name: Name,
    pub state: State,
    /// Its node in a cluster.
    pub node: Option<Name>,
    pub terms: Terms,
    pub ids: WantedIds,
    /// The host's id for the tenant's root.
    pub host_id: u32,
    pub folder: PathBuf,
    pub pid: Option<u32>,
    pub failures: u64,
    pub last_failure: Option<LastFailure>,
    pub next_try_seconds: Option<u64>,
    pub volume: Option<Volume>,
    pub resources: Option<Resources>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Boarding,
    Starting,
    Running,
    Restarting,
    /// Its node in a cluster gives no word of it.
    Unreachable,
    Suspended,
    Removed,
    Purging,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LastFailure {
    pub time: String,
    pub why: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Volume {
    pub size: u64,
    pub used: u64,
    pub available: u64,
    pub files: u64,
    pub max_files: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Resources {
    pub memory: u64,
    pub memory_kills: u64,
    pub cpu_seconds: f64,
    pub throttled_seconds: f64,
    pub processes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether its server has just answered.
    pub healthy: bool,
    /// What the tenant did not give, and why.
    pub problems: Vec<String>,
    pub metrics: Option<Metrics>,
    pub log: Vec<String>,
}

/// As the tenant's server reports them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Metrics {
    pub uptime_seconds: u64,
    pub in_grace: bool,
    pub connections: usize,
    pub calls: u64,
    pub workers: usize,
    pub buffered_bytes: usize,
    pub exports: Vec<ExportStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changed {
    pub name: Name,
    /// `None` once it is purged.
    pub tenant: Option<Summary>,
    /// About its files, as lines of text.
    pub warnings: Vec<String>,
    /// By an import or export.
    pub copied: Option<Copied>,
}

impl Summary {
    pub(super) fn of_record(name: &Name, record: &Record, state: State, folder: PathBuf) -> Self {
        Self {
            name: name.clone(),
            state,
            node: None,
            terms: record.terms.clone(),
            ids: record.ids.ids(),
            host_id: record.ids.root(),
            folder,
            pid: None,
            failures: 0,
            last_failure: None,
            next_try_seconds: None,
            volume: None,
            resources: None,
        }
    }
}

impl From<&View> for Summary {
    fn from(view: &View) -> Self {
        let View { record, health, .. } = view;
        let state = match (record.phase, health) {
            (Phase::Boarding, _) => State::Boarding,
            (Phase::Active, Health::Running { .. }) => State::Running,
            (Phase::Active, Health::Waiting { .. }) => State::Restarting,
            (Phase::Active, Health::Down | Health::Gone) => State::Starting,
            (Phase::Suspended, _) => State::Suspended,
            (Phase::Removed, _) => State::Removed,
            (Phase::Purging, _) => State::Purging,
        };
        let (pid, due) = match *health {
            Health::Running { pid, .. } => (Some(pid), None),
            Health::Waiting { due } => (None, Some(due)),
            Health::Down | Health::Gone => (None, None),
        };
        Self {
            node: view.node.clone(),
            pid,
            failures: view.failures,
            last_failure: view.last_failure.clone().map(|(time, why)| LastFailure {
                time: humantime::format_rfc3339_seconds(time).to_string(),
                why,
            }),
            next_try_seconds: due
                .map(|due| due.saturating_duration_since(Instant::now()).as_secs()),
            volume: view.volume.map(|it| Volume {
                size: it.size,
                used: it.used,
                available: it.available,
                files: it.files,
                max_files: it.max_files,
            }),
            resources: view.resources.map(|it| Resources {
                memory: it.memory,
                memory_kills: it.memory_kills,
                cpu_seconds: it.cpu_time.as_secs_f64(),
                throttled_seconds: it.throttled.as_secs_f64(),
                processes: it.processes,
            }),
            ..Self::of_record(&view.name, record, state, view.folder.clone())
        }
    }
}

impl From<Status> for Metrics {
    fn from(status: Status) -> Self {
        let Status { uptime_seconds, in_grace, connections, calls, workers, .. } = status;
        let Status { buffered_bytes, exports, .. } = status;
        Self { uptime_seconds, in_grace, connections, calls, workers, buffered_bytes, exports }
    }
}
