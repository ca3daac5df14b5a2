//! The metrics and the health of a node and its tenants. No tenant can hold up another's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use tenants::cluster::Cluster;
use tenants::{Contact, Name, Node, Phase, View};

use super::replies::{State, Summary};
use super::server;
use crate::monitor::{Findings, Report, Scout, TenantFindings};

/// For the sizes of the volumes.
const STORAGE_PATIENCE: Duration = Duration::from_secs(2);
/// Longer than a tenant waits for its own storage.
const PATIENCE: Duration = Duration::from_secs(3);
/// For a tenant whose last answer never came.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Survey {
    node: Arc<Node>,
    cluster: Option<Arc<Cluster>>,
    scout: Scout,
    standing: Arc<Mutex<Standing>>,
}

#[derive(Default)]
struct Standing {
    /// Each has a thread out, and gets no second one.
    asked: BTreeSet<Name>,
    silent: BTreeSet<Name>,
}

type Answer = (Name, io::Result<Report>);

impl Survey {
    pub(super) fn new(node: Arc<Node>, cluster: Option<Arc<Cluster>>) -> Self {
        Self { node, cluster, scout: Scout::default(), standing: Arc::default() }
    }

    pub(super) fn findings(&self) -> Findings {
        let mut problems = self.node.damaged();
        problems.extend(self.cluster.iter().filter_map(|it| Some(it.check().err()?.to_string())));
        let mut views = self.views().map_err(|why| problems.push(why)).unwrap_or_default();
        views.retain(|view| view.record.phase != Phase::Removed);
        let summaries = Vec::from_iter(views.iter().map(Summary::from));
        let running =
            views.into_iter().zip(&summaries).filter(|(_, it)| it.state == State::Running);
        let mut answers = self.ask_all(running.map(|(view, _)| (view.name, view.contact)));

        let findings = |summary: Summary| {
            let Summary { name, state, .. } = &summary;
            let report = match answers.remove(name) {
                Some(answer) => answer.map_err(|why| format!("{name} gives no report: {why}")),
                None if *state == State::Running => Err(format!("{name} does not answer")),
                None => Err(format!("{name} is {state}")),
            };
            // What a tenant says of itself has no bearing on the node's health.
            if matches!(state, State::Starting | State::Running | State::Restarting) {
                problems.extend(report.as_ref().err().cloned());
            }
            TenantFindings { summary, report }
        };
        let tenants = summaries.into_iter().map(findings).collect();
        Findings { own: Report { problems, ..Report::default() }, tenants }
    }

    fn views(&self) -> Result<Vec<View>, String> {
        let (node, (tell, views)) = (Arc::clone(&self.node), mpsc::channel());
        (self.scout.send(STORAGE_PATIENCE, move || drop(tell.send(node.list()))))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        views.try_recv().map_err(|_| "the tenants' volumes do not answer".into())
    }

    fn ask_all(
        &self,
        tenants: impl Iterator<Item = (Name, Contact)>,
    ) -> BTreeMap<Name, io::Result<Report>> {
        let (tell, told) = mpsc::channel();
        let (mut answers, mut awaited) = (BTreeMap::new(), BTreeSet::new());
        let silent = self.standing.lock().silent.clone();
        for (name, contact) in tenants {
            match self.ask(&name, contact, tell.clone()) {
                Ok(true) if !silent.contains(&name) => awaited.extend([name]),
                Ok(_) => {}
                Err(error) => drop(answers.insert(name, Err(error))),
            }
        }
        drop(tell);
        let began = Instant::now();
        loop {
            let patience = if awaited.is_empty() { SHORT_PATIENCE } else { PATIENCE };
            let Ok((name, answer)) = told.recv_timeout(patience.saturating_sub(began.elapsed()))
            else {
                return answers;
            };
            awaited.remove(&name);
            answers.insert(name, answer);
        }
    }

    /// False if it has yet to answer an earlier question.
    fn ask(&self, name: &Name, contact: Contact, tell: mpsc::Sender<Answer>) -> io::Result<bool> {
        if !self.standing.lock().asked.insert(name.clone()) {
            return Ok(false);
        }
        let (own, standing) = (name.clone(), Arc::clone(&self.standing));
        let ask = move || {
            let report = server::report(&contact, PATIENCE);
            let mut standing = standing.lock();
            standing.asked.remove(&own);
            match &report {
                Ok(_) => standing.silent.remove(&own),
                Err(_) => standing.silent.insert(own.clone()),
            };
            tell.send((own, report)).ok();
        };
        let spawned = thread::Builder::new().name("survey".into()).spawn(ask);
        spawned.map(|_| true).inspect_err(|_| self.standing.lock().asked.retain(|it| it != name))
    }
}
