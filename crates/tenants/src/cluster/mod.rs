//! Several nodes in front of one shared file system, with etcd to say which runs which tenant.
//!
//! A tenant's home changes in two ways only: its node stops it and hands it over, or its node is
//! fenced and others take it. That is why it never has two servers. Leases only decide when.

mod charter;
mod etcd;
mod mail;
mod membership;
mod nodes;
mod placing;
mod registry;
mod roll;
mod schema;
mod steward;
mod takeover;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::{Backend, random};
use crate::disk::write_durably;
use crate::errors::{Step, unless_absent};
use crate::name::Name;
use crate::network::Network;
use crate::node::{Node, Program, Refusal, Sharing};
pub use etcd::Access;
use etcd::Etcd;
pub use mail::Obey;
pub use nodes::{NodeView, Placement};
pub(crate) use registry::Registry;
pub use roll::NodeState;
use schema::Charter;
use steward::Chores;

/// So many tenants are taken up at once. Their servers then all start side by side.
const STEWARDS: usize = 4;
/// For the etcd of a new cluster, which may be starting too.
const TIME_TO_FOUND: Duration = Duration::from_secs(10);
const NOTE_CALLERS_EVERY: Duration = Duration::from_secs(2);
/// In the state folder. It holds a random number.
const MACHINE: &str = "machine";

/// Whether a node of a cluster has used this state folder.
pub fn is_member(state: &Path) -> bool {
    state.join(MACHINE).exists()
}

pub struct Cluster {
    node: Arc<Node>,
    backend: Arc<Backend>,
    registry: Arc<Registry>,
    charter: Charter,
    machine: u64,
    lease_time: Duration,
    chores: Chores,
    /// The last lease that etcd was found to have disowned.
    dismissed: AtomicI64,
    storage_problem: Mutex<Option<String>>,
    takeover_problems: Mutex<BTreeMap<Name, String>>,
}

impl Cluster {
    /// The caller keeps other nodes out of `state`. Nothing runs until [`Self::start`].
    pub fn open(
        me: Name,
        state: &Path,
        backend: Backend,
        access: Access,
        lease_time: Duration,
        program: Box<dyn Program>,
    ) -> io::Result<Arc<Self>> {
        Network::check_filter().step("make addresses expire with the node's lease")?;
        let (etcd, began) = (Etcd::new(access)?, Instant::now());
        let charter = loop {
            match charter::find(&etcd, backend.path()) {
                Err(it)
                    if it.kind() == ErrorKind::NotConnected && began.elapsed() < TIME_TO_FOUND =>
                {
                    std::thread::sleep(Duration::from_millis(250));
                }
                found => break found?,
            }
        };
        let tenure = Mutex::new(Err("it has not joined yet".into()));
        let (registry, backend) = (Arc::new(Registry { etcd, me, tenure }), Arc::new(backend));
        let sharing = Sharing { backend: Arc::clone(&backend), registry: Arc::clone(&registry) };
        Ok(Arc::new(Self {
            node: Arc::new(Node::open_shared(state, program, sharing)?),
            backend,
            registry,
            charter,
            machine: machine(&state.join(MACHINE))?,
            lease_time,
            chores: Chores::default(),
            dismissed: AtomicI64::new(0),
            storage_problem: Mutex::default(),
            takeover_problems: Mutex::default(),
        }))
    }

    /// Joins, and rejoins whenever it can, for as long as the process lives.
    pub fn start(self: &Arc<Self>, obey: Arc<Obey>) -> io::Result<()> {
        fs::remove_dir_all(self.letters_from(self.name())).ok();
        if !self.backend.can_fence() {
            tracing::warn!("without a --fence-command, no node's tenants are taken over");
        }
        self.spawn("lease", |cluster| cluster.keep_membership())?;
        self.spawn("health", |cluster| cluster.keep_probing())?;
        self.spawn("callers", |cluster| {
            loop {
                std::thread::sleep(NOTE_CALLERS_EVERY);
                cluster.node.note_callers();
            }
        })?;
        self.spawn("watch", Self::keep_watch)?;
        self.spawn("mail", move |cluster| cluster.keep_listening(&obey))?;
        (0..STEWARDS).try_for_each(|_| self.spawn("steward", |cluster| cluster.keep_house()))
    }

    pub fn name(&self) -> &Name {
        &self.registry.me
    }

    /// For what concerns only a tenant that is [here](Self::home).
    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Says why this node cannot serve, if it cannot.
    pub fn check(&self) -> Result<(), Refusal> {
        self.registry.check_lease().and(self.check_storage())
    }

    /// So that orders do not pile up in a file system that hangs.
    fn check_storage(&self) -> Result<(), Refusal> {
        self.storage_problem.lock().clone().map_or(Ok(()), |why| Err(Refusal::Unavailable(why)))
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> io::Result<()> {
        let cluster = Arc::clone(self);
        std::thread::Builder::new().name(name.into()).spawn(move || work(&cluster)).map(drop)
    }
}

/// Logs each error of a loop once.
#[derive(Default)]
struct Complaints(BTreeSet<String>);

impl Complaints {
    const MAX_REMEMBERED: usize = 1024;

    fn note(&mut self, complaint: impl Display) {
        if self.0.len() == Self::MAX_REMEMBERED {
            self.clear();
        }
        if self.0.insert(complaint.to_string()) {
            tracing::error!("{complaint}");
        }
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

/// It differs in a copy of the state folder, whose node would otherwise run the same tenants.
fn machine(path: &Path) -> io::Result<u64> {
    let find = || {
        if let Some(text) = unless_absent(fs::read_to_string(path))? {
            return text.trim().parse().map_err(io::Error::other);
        }
        let id = random()?;
        write_durably(path, &path.with_extension("new"), format!("{id}\n").as_bytes()).map(|()| id)
    };
    find().and_then(|id: u64| Ok(id ^ path.metadata()?.ino())).step(format_args!("use {path:?}"))
}

fn no_room() -> Refusal {
    Refusal::Conflict("no node takes tenants: the others are drained, ailing or down".into())
}
