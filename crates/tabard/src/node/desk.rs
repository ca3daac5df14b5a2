//! Carrying out an order, whichever way it came. None takes more than a few seconds here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenants::{Name, Node, Phase, Refusal, View};
use web::http::StatusCode;

use super::order::{Change, Order};
use super::replies::{Changed, Details, Listing, Metrics, Summary};
use super::tasks::Tasks;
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
    pub node: Node,
    pub tasks: Arc<Tasks>,
    /// When each tenant that has lately been silent ran out of time.
    silent: Mutex<BTreeMap<Name, Instant>>,
}

impl Desk {
    pub(super) fn new(node: Node) -> Arc<Self> {
        Arc::new(Self { node, tasks: Tasks::new(), silent: Mutex::default() })
    }

    /// `sender` is for the log.
    pub(super) fn obey(self: &Arc<Self>, order: Order, sender: String) -> Answer {
        match order {
            Order::Describe => {
                Answer { status: StatusCode::OK.into(), body: routes::DESCRIPTION.trim().into() }
            }
            Order::List { all } => answer(Ok(self.list(all))),
            Order::Show { name, log } => answer(self.show(&name, log)),
            Order::Task(id) => self.tasks.show(id),
            Order::Users(name, order) => match self.node.show(&name) {
                Ok(view) => self.tasks.run(move || accounts::tenant::answer(&view.contact, &order)),
                Err(refusal) => answer(Err::<(), _>(refusal)),
            },
            Order::Change(name, change) => {
                let desk = Arc::clone(self);
                self.tasks.run(move || {
                    let (done, verb) = (desk.change(&name, &change), change.verb());
                    match &done {
                        Ok(_) => tracing::info!("{name}: {verb} done, by order of {sender}"),
                        Err(Refusal::Failed(why)) => {
                            tracing::error!("{name}: {verb} failed: {why:?}")
                        }
                        Err(_) => tracing::info!("{name}: {verb} by {sender} refused"),
                    }
                    answer(done)
                })
            }
        }
    }

    fn change(&self, name: &Name, change: &Change) -> Result<Changed, Refusal> {
        let (node, mut warnings, mut copied) = (&self.node, String::new(), None);
        match change {
            Change::Add(wishes) => warnings = node.add(name, &wishes.new_plan()?)?,
            Change::Set(wishes) => warnings = node.set(name, |plan| wishes.edit(plan))?,
            Change::Suspend => node.suspend(name)?,
            Change::Resume => node.resume(name)?,
            Change::Remove { purge } => node.remove(name, *purge)?,
            Change::Import(transfer) => copied = Some(node.import(name, &transfer.dir)?),
            Change::Export(transfer) => copied = Some(node.export(name, &transfer.dir)?),
        }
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
        let view = self.node.show(name)?;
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
                Ok(status.into())
            }
            other => {
                self.silent.lock().entry(view.name.clone()).or_insert_with(Instant::now);
                other.and(Err(server::senseless()))
            }
        }
    }
}

fn answer(outcome: Result<impl serde::Serialize, Refusal>) -> Answer {
    let refusal = match outcome {
        Ok(done) => return Answer::new(StatusCode::OK, &done),
        Err(refusal) => refusal,
    };
    let status = match refusal {
        Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
        Refusal::Mistakes(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::Unknown(_) => StatusCode::NOT_FOUND,
        Refusal::Conflict(_) => StatusCode::CONFLICT,
        Refusal::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Answer::refusal(status, refusal)
}
