//! Carrying out an order, whichever way it came. One that is slow becomes a task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenants::cluster::Cluster;
use tenants::{Name, Node, Phase, Refusal, View};
use web::http::StatusCode;

use super::order::{Change, Order};
use super::replies::{Changed, Details, Listing, Metrics, Overview, Summary};
use super::routing::Router;
use super::tasks::Tasks;
use super::values::Content;
use super::{routes, server};
use crate::accounts;
use crate::answer::Answer;
use crate::control::{self, Reply};

const MAX_LOG_LINES: usize = 100_000;
/// How long a tenant has to give its status.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);
/// For a while after that has run out, it has far less, so that those who ask do not pile up.
const SHORT_PATIENCE: Duration = Duration::from_millis(50);
const SHORT_PATIENCE_LASTS: Duration = Duration::from_secs(10);

pub(super) struct Desk {
    node: Arc<Node>,
    pub tasks: Arc<Tasks>,
    cluster: Option<Arc<Cluster>>,
    /// When each tenant that has lately been silent ran out of time.
    silent: Mutex<BTreeMap<Name, Instant>>,
}

impl Desk {
    pub(super) fn new(node: Arc<Node>, cluster: Option<Arc<Cluster>>) -> Arc<Self> {
        Arc::new(Self { node, tasks: Tasks::new(), cluster, silent: Mutex::default() })
    }

    /// `sender` is for the log.
    pub(super) fn obey(self: &Arc<Self>, order: Order, sender: String) -> Answer {
        let (desk, may_take_long) = (Arc::clone(self), order.may_take_long());
        let obey = move || match &desk.cluster {
            Some(cluster) => Router { desk: &desk, cluster, sender: &sender }.route(&order),
            None => desk.carry_out(&order, &sender),
        };
        if may_take_long { self.tasks.run(obey) } else { obey() }
    }

    /// For an order that another node has passed on.
    pub(super) fn read_letter(&self, node: &Name, letter: &[u8]) -> Vec<u8> {
        let answer = match serde_json::from_slice::<(Order, String)>(letter) {
            Ok((order, sender)) => self.carry_out(&order, &format!("{sender} on node {node}")),
            Err(_) => Answer::refusal(
                StatusCode::BAD_REQUEST,
                "the tenant's node does not know this order",
            ),
        };
        serde_json::to_vec(&answer).unwrap_or_default()
    }

    /// On this node, however long it takes.
    pub(super) fn carry_out(&self, order: &Order, sender: &str) -> Answer {
        match order {
            Order::Describe => {
                Answer { status: StatusCode::OK.into(), body: routes::DESCRIPTION.trim().into() }
            }
            Order::Status => {
                let Listing { tenants, damaged } = self.list(false);
                answer(Ok(Overview::new(None, None, Vec::new(), tenants, damaged)))
            }
            Order::List { all } => answer(Ok(self.list(*all))),
            Order::Show { name, log } => answer(self.show(name, *log)),
            Order::Task(id) => self.tasks.show(*id),
            Order::Node(..) => answer(Err::<(), _>(alone())),
            Order::Users(name, order) => match self.view(name) {
                Ok(view) => accounts::tenant::answer(&view.contact, order),
                Err(refusal) => answer(Err::<(), _>(refusal)),
            },
            Order::Relay { name, socket, line, patience } => {
                answer(self.view(name).and_then(|view| {
                    let reply = view.contact.ask(socket, &line.bytes, *patience);
                    Ok(Content::from(reply.map_err(|error| Refusal::Conflict(error.to_string()))?))
                }))
            }
            Order::Change(name, change) => {
                let (done, verb) = (self.change(name, change), change.verb());
                match &done {
                    Ok(_) => tracing::info!("{name}: {verb} done, by order of {sender}"),
                    Err(Refusal::Failed(why)) => tracing::error!("{name}: {verb} failed: {why:?}"),
                    Err(_) => tracing::info!("{name}: {verb} by {sender} refused"),
                }
                answer(done)
            }
        }
    }

    fn view(&self, name: &Name) -> Result<View, Refusal> {
        self.check_is_here(name).and_then(|()| self.node.show(name))
    }

    fn check_is_here(&self, name: &Name) -> Result<(), Refusal> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        match cluster.home(name)? {
            home if home == *cluster.name() => Ok(()),
            home => Err(Refusal::Unavailable(format!("{name} has just gone to {home}; try again"))),
        }
    }

    fn change(&self, name: &Name, change: &Change) -> Result<Changed, Refusal> {
        let (node, mut warnings, mut copied) = (&self.node, String::new(), None);
        if !matches!(change, Change::Add(_)) {
            self.check_is_here(name)?;
        }
        let mut make = || {
            match (change, &self.cluster) {
                (Change::Add(wishes), Some(cluster)) => {
                    warnings = cluster.add(name, &wishes.new_plan()?)?
                }
                (Change::Add(wishes), None) if wishes.node.is_some() => return Err(alone()),
                (Change::Add(wishes), None) => warnings = node.add(name, &wishes.new_plan()?)?,
                (Change::Set(wishes), _) if wishes.node.is_some() => {
                    return Err(Refusal::Invalid("`tenant move` changes a tenant's node".into()));
                }
                (Change::Set(wishes), _) => warnings = node.set(name, |plan| wishes.edit(plan))?,
                (Change::Suspend, _) => node.suspend(name)?,
                (Change::Resume, _) => node.resume(name)?,
                (Change::Remove { purge }, Some(cluster)) => cluster.remove(name, *purge)?,
                (Change::Remove { purge }, None) => node.remove(name, *purge)?,
                (Change::Import(transfer), _) => copied = Some(node.import(name, &transfer.dir)?),
                (Change::Export(transfer), _) => copied = Some(node.export(name, &transfer.dir)?),
                (Change::HandOver { to }, Some(cluster)) => cluster.hand_over(name, to)?,
                (Change::Move(_) | Change::HandOver { .. }, _) => return Err(alone()),
                (Change::Settle, _) => node.settle(name)?,
                (Change::Copied { inward: true }, _) => node.note_import(name),
                (Change::Copied { inward: false }, _) => {}
            }
            Ok(())
        };
        let made = make();
        self.cluster.iter().for_each(|cluster| cluster.publish(name));
        made?;
        Ok(Changed {
            name: name.clone(),
            tenant: node.show(name).ok().as_ref().map(Summary::from),
            warnings: warnings.lines().map(String::from).collect(),
            copied,
        })
    }

    fn list(&self, all: bool) -> Listing {
        let views = self.node.list();
        let wanted = views.iter().filter(|view| all || view.record.phase != Phase::Removed);
        Listing { tenants: wanted.map(Summary::from).collect(), damaged: self.node.damaged() }
    }

    fn show(&self, name: &Name, log_lines: usize) -> Result<Details, Refusal> {
        if log_lines > MAX_LOG_LINES {
            return Err(Refusal::Invalid(format!("at most {MAX_LOG_LINES} lines can be shown")));
        }
        let view = self.view(name)?;
        let (summary, mut problems) = (Summary::from(&view), Vec::new());
        let metrics = summary.pid.and_then(|_| {
            let note = |why| problems.push(format!("the server gave no status: {why}"));
            self.metrics(&view).map_err(note).ok()
        });
        let note = |why| problems.push(format!("cannot read the log: {why}"));
        let log = view.contact.log(log_lines).map_err(note).unwrap_or_default();
        Ok(Details { summary, healthy: metrics.is_some(), problems, metrics, log })
    }

    fn metrics(&self, view: &View) -> std::io::Result<Metrics> {
        let mut silent = self.silent.lock();
        silent.retain(|_, since| since.elapsed() < SHORT_PATIENCE_LASTS);
        let patience =
            if silent.contains_key(&view.name) { SHORT_PATIENCE } else { STATUS_PATIENCE };
        drop(silent);
        match server::control(&view.contact, control::Order::Status, patience) {
            Ok(Reply::Status(status)) => {
                self.silent.lock().remove(&view.name);
                Ok((*status).into())
            }
            other => {
                self.silent.lock().entry(view.name.clone()).or_insert_with(Instant::now);
                other.and(Err(server::senseless()))
            }
        }
    }
}

fn alone() -> Refusal {
    Refusal::Invalid("this node is not in a cluster; see `tabard node --cluster`".into())
}

pub(super) fn answer(outcome: Result<impl serde::Serialize, Refusal>) -> Answer {
    let refusal = match outcome {
        Ok(done) => return Answer::new(StatusCode::OK, &done),
        Err(refusal) => refusal,
    };
    let status = match refusal {
        Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
        Refusal::Mistakes(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::Unknown(_) | Refusal::UnknownNode(_) => StatusCode::NOT_FOUND,
        Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::Conflict(_) => StatusCode::CONFLICT,
        Refusal::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Answer::refusal(status, refusal)
}
