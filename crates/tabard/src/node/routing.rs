//! Getting an order to the node of the cluster that can carry it out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tenants::cluster::{Cluster, Placement};
use tenants::{Direction, Name, Phase, Refusal};
use web::http::StatusCode;

use super::desk::{Desk, answer};
use super::order::{Change, NodeChange, Order, Transfer};
use super::replies::{
    Changed, Details, Listing, NodeChanged, NodeOutcome, Overview, State, Summary,
};
use crate::answer::Answer;

/// For another node to say how its tenants are.
const TIME_TO_TELL: Duration = Duration::from_secs(5);

pub(super) struct Router<'a> {
    pub desk: &'a Arc<Desk>,
    pub cluster: &'a Arc<Cluster>,
    /// For the log.
    pub sender: &'a str,
}

impl Router<'_> {
    pub(super) fn route(&self, order: &Order) -> Answer {
        self.try_to_route(order).unwrap_or_else(|refusal| answer(Err::<(), _>(refusal)))
    }

    fn try_to_route(&self, order: &Order) -> Result<Answer, Refusal> {
        let cluster = self.cluster;
        Ok(match order {
            Order::Describe | Order::Task(_) => self.desk.carry_out(order, self.sender),
            Order::Status => answer(Ok(self.overview())),
            Order::List { all } => answer(self.list(*all)),
            Order::Node(name, change) => answer(self.change_node(name, *change)),
            Order::Show { name, .. } => {
                match cluster.home(name).and_then(|home| self.send(&home, order)) {
                    Err(Refusal::Unavailable(why)) => answer(self.show_from_afar(name, why)),
                    shown => shown?,
                }
            }
            Order::Change(_, Change::Add(wishes)) => {
                self.send(&cluster.choose(wishes.node.as_ref(), None)?, order)?
            }
            Order::Change(name, Change::Import(transfer)) => {
                answer(self.copy(name, transfer, Direction::Import))
            }
            Order::Change(name, Change::Export(transfer)) => {
                answer(self.copy(name, transfer, Direction::Export))
            }
            Order::Change(name, Change::Move(wish)) => {
                answer(self.move_tenant(name, wish.to.as_ref()))
            }
            Order::Change(name, _) | Order::Users(name, _) | Order::Relay { name, .. } => {
                if matches!(order, Order::Change(_, Change::Resume)) {
                    cluster.enlist(name)?;
                }
                self.send(&cluster.home(name)?, order)?
            }
        })
    }

    /// To be carried out there, and not passed on.
    fn send(&self, node: &Name, order: &Order) -> Result<Answer, Refusal> {
        self.cluster.check()?;
        if node == self.cluster.name() {
            return Ok(self.desk.carry_out(order, self.sender));
        }
        let letter = serde_json::to_vec(&(order, self.sender)).map_err(unreadable)?;
        let patience = (!order.may_take_long()).then_some(TIME_TO_TELL);
        serde_json::from_slice(&self.cluster.ask(node, &letter, patience)?).map_err(unreadable)
    }

    fn ask<T: DeserializeOwned>(&self, node: &Name, order: &Order) -> Result<T, Refusal> {
        let answer = self.send(node, order)?;
        if answer.status == StatusCode::OK {
            return serde_json::from_str(&answer.body).map_err(unreadable);
        }
        Err(match answer.status {
            503 => Refusal::Unavailable(answer.complaint()),
            500.. => Refusal::Failed(answer.complaint()),
            _ => Refusal::Conflict(answer.complaint()),
        })
    }

    fn overview(&self) -> Overview {
        let cluster = self.cluster;
        let mut problems: Vec<_> = cluster.check().err().iter().map(Refusal::to_string).collect();
        let all = cluster.nodes().and_then(|nodes| Ok((nodes, self.list(false)?)));
        let (nodes, listing) =
            all.map_err(|why| problems.push(why.to_string())).unwrap_or_default();
        problems.extend(listing.damaged);
        let volumes =
            format!("{}, in {}", cluster.backend().kind(), cluster.backend().path().display());
        let (node, tenants) = (Some(cluster.name().clone()), listing.tenants);
        Overview::new(node, Some(volumes), nodes, tenants, problems)
    }

    /// etcd says which tenants there are, and their nodes say how they are.
    fn list(&self, all: bool) -> Result<Listing, Refusal> {
        let placements = self.cluster.placements(None)?;
        let nodes: BTreeSet<_> = placements.iter().map(|placement| &placement.node).collect();
        let (mut told, mut damaged) = (BTreeMap::new(), Vec::new());
        // A thread is left behind if the shared file system has just begun to hang.
        let (tell, listings) = mpsc::channel();
        for node in nodes {
            let (desk, cluster) = (Arc::clone(self.desk), Arc::clone(self.cluster));
            let (node, sender, tell) = (node.clone(), self.sender.to_owned(), tell.clone());
            let ask = move || {
                let router = Router { desk: &desk, cluster: &cluster, sender: &sender };
                let listing = router.ask::<Listing>(&node, &Order::List { all: true });
                tell.send((node, listing.unwrap_or_default())).ok();
            };
            thread::Builder::new().spawn(ask).ok();
        }
        drop(tell);
        let deadline = Instant::now() + TIME_TO_TELL;
        let left = || deadline.saturating_duration_since(Instant::now());
        while let Ok((node, listing)) = listings.recv_timeout(left()) {
            told.extend(
                listing.tenants.into_iter().map(|it| ((node.clone(), it.name.clone()), it)),
            );
            damaged.extend(listing.damaged);
        }
        let summary = |it: &Placement| {
            told.remove(&(it.node.clone(), it.name.clone()))
                .unwrap_or_else(|| self.seen_from_afar(it))
        };
        let is_wanted = |it: &&Placement| all || it.record.phase != Phase::Removed;
        Ok(Listing { tenants: placements.iter().filter(is_wanted).map(summary).collect(), damaged })
    }

    fn show_from_afar(&self, name: &Name, why: String) -> Result<Details, Refusal> {
        let placement = self.cluster.placements(Some(name))?.pop();
        let summary =
            self.seen_from_afar(&placement.ok_or_else(|| Refusal::Unknown(name.clone()))?);
        Ok(Details { summary, healthy: false, problems: vec![why], metrics: None, log: Vec::new() })
    }

    fn seen_from_afar(&self, Placement { name, node, record }: &Placement) -> Summary {
        let state = match record.phase {
            Phase::Boarding => State::Boarding,
            Phase::Active => State::Unreachable,
            Phase::Suspended => State::Suspended,
            Phase::Removed => State::Removed,
            Phase::Purging => State::Purging,
        };
        let summary = Summary::of_record(name, record, state, self.cluster.backend().folder(name));
        Summary { node: Some(node.clone()), ..summary }
    }

    fn copy(
        &self,
        name: &Name,
        transfer: &Transfer,
        direction: Direction,
    ) -> Result<Changed, Refusal> {
        let copied = Some(self.cluster.copy(name, &transfer.dir, direction)?);
        tracing::info!("{name}: copied by order of {}", self.sender);
        let order =
            Order::Change(name.clone(), Change::Copied { inward: direction == Direction::Import });
        // The copy is whole even if the tenant's node is away.
        let told = self.cluster.home(name).and_then(|home| self.ask::<Changed>(&home, &order));
        let tenant = told.ok().and_then(|changed| changed.tenant);
        Ok(Changed { name: name.clone(), tenant, warnings: Vec::new(), copied })
    }

    /// Returns once the tenant answers at its new node. If it cannot start there, it goes back.
    fn move_tenant(&self, name: &Name, wanted: Option<&Name>) -> Result<Changed, Refusal> {
        let change = |node, change| self.ask::<Changed>(node, &Order::Change(name.clone(), change));
        let from = self.cluster.home(name)?;
        if wanted == Some(&from) {
            return change(&from, Change::Settle);
        }
        let to = self.cluster.choose(wanted, Some(&from))?;
        change(&from, Change::HandOver { to: to.clone() })?;
        let refusal = match change(&to, Change::Settle) {
            Err(refusal @ (Refusal::Failed(_) | Refusal::Conflict(_))) => refusal,
            outcome => return outcome,
        };
        let place = match change(&to, Change::HandOver { to: from.clone() }) {
            Ok(_) => {
                change(&from, Change::Settle).ok();
                &from
            }
            Err(_) => &to,
        };
        Err(Refusal::Conflict(format!(
            "{name} did not start on {to}, and is on {place}: {refusal}"
        )))
    }

    fn change_node(&self, node: &Name, change: NodeChange) -> Result<NodeChanged, Refusal> {
        let (cluster, mut moved) = (self.cluster, Vec::new());
        let state = match change {
            NodeChange::Drain => {
                moved = self.drain(node)?;
                NodeOutcome::Drained
            }
            NodeChange::Undrain => {
                cluster.set_draining(node, false).and(Ok(NodeOutcome::Undrained))?
            }
            NodeChange::Remove { fenced } => {
                cluster.remove_node(node, fenced).and(Ok(NodeOutcome::Removed))?
            }
        };
        let changed = NodeChanged { name: node.clone(), state, moved };
        tracing::info!("{changed}, by order of {}", self.sender);
        Ok(changed)
    }

    /// One at a time, so that each pause is short.
    fn drain(&self, node: &Name) -> Result<Vec<Name>, Refusal> {
        self.cluster.set_draining(node, true)?;
        let (mut moved, mut refusals) = (Vec::new(), Vec::new());
        for name in self.cluster.tenants_of(node)? {
            if self.cluster.home(&name).is_ok_and(|home| home == *node) {
                match self.move_tenant(&name, None) {
                    Ok(_) => moved.push(name),
                    Err(why) => refusals.push(format!("{name}: {why}")),
                }
            }
        }
        match (self.cluster.tenants_of(node)?.len(), refusals.first()) {
            (0, _) => Ok(moved),
            (left, why) => Err(Refusal::Conflict(format!(
                "node {node} takes no more tenants, but still has {left}; {}",
                why.map_or("drain it again", String::as_str)
            ))),
        }
    }
}

fn unreadable(error: serde_json::Error) -> Refusal {
    Refusal::Failed(format!(
        "the nodes do not understand each other; are they of one version? {error}"
    ))
}
