//! The grants by job and by end. A change costs in proportion to the machines that it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use crate::index::Index;
use crate::journal::Record;
use crate::{Client, Grant, Job, Moment, Page, Refusal, Term};

pub(crate) const MAX_CLIENTS_OF_A_JOB: usize = 65_536;
/// A machine counts once for each job that it is in.
pub(crate) const MAX_CLIENTS_IN_ALL: usize = 1_000_000;
/// A page ends with the job that takes it to this many machines.
const PAGE_CLIENTS: usize = 10_000;

pub(crate) struct Ledger {
    jobs: BTreeMap<Job, Summary>,
    ends: BTreeMap<(Job, Client), Moment>,
    by_end: BTreeSet<(Moment, Job, Client)>,
    index: Arc<Index>,
}

struct Summary {
    uid: u32,
    clients: usize,
}

impl Ledger {
    pub(crate) fn new(index: Arc<Index>) -> Self {
        Self { jobs: BTreeMap::new(), ends: BTreeMap::new(), by_end: BTreeSet::new(), index }
    }

    /// The machines of all jobs.
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn check_room(
        &self,
        job: &Job,
        uid: u32,
        clients: &[Client],
    ) -> Result<(), Refusal> {
        let present = match self.jobs.get(job) {
            Some(found) if found.uid != uid => {
                return Err(Refusal::OtherUser { job: job.clone(), uid: found.uid });
            }
            found => found.map_or(0, |found| found.clients),
        };
        let is_new = |client: &&Client| !self.ends.contains_key(&(job.clone(), (*client).clone()));
        match clients.iter().filter(is_new).count() {
            new if present + new > MAX_CLIENTS_OF_A_JOB => Err(Refusal::JobFull),
            new if self.len() + new > MAX_CLIENTS_IN_ALL => Err(Refusal::Full),
            _ => Ok(()),
        }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        match record {
            Record::Add { job, uid, clients, expires_ms } => {
                // The journal does not record that the name's earlier job ran out.
                if self.jobs.get(job).is_some_and(|earlier| earlier.uid != *uid) {
                    self.remove_job(job);
                }
                clients.iter().for_each(|client| self.insert(job, *uid, client, *expires_ms));
            }
            Record::Remove { job, clients: Some(clients) } => {
                clients.iter().for_each(|client| self.remove(job, client));
            }
            Record::Remove { job, clients: None } => self.remove_job(job),
        }
    }

    /// Only frees room: the index admits nobody past the end in any case.
    pub(crate) fn forget_ended(&mut self, now: Moment) {
        while let Some((_, job, client)) = self.by_end.first().filter(|due| due.0 <= now).cloned() {
            self.remove(&job, &client);
        }
    }

    pub(crate) fn page(&self, after: Option<&Job>) -> Page {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let (mut grants, mut clients) = (Vec::<Grant>::new(), 0);
        for (job, summary) in self.jobs.range((start, Bound::Unbounded)) {
            if clients >= PAGE_CLIENTS {
                return Page { next: grants.last().map(|last| last.job.clone()), grants };
            }
            clients += summary.clients;
            grants.push(Grant { job: job.clone(), uid: summary.uid, terms: self.terms(job) });
        }
        Page { grants, next: None }
    }

    /// The fewest records that make this ledger.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        self.jobs.iter().flat_map(|(job, &Summary { uid, .. })| {
            self.terms(job).into_iter().map(move |Term { expires_ms, clients }| Record::Add {
                job: job.clone(),
                uid,
                clients,
                expires_ms,
            })
        })
    }

    fn terms(&self, job: &Job) -> Vec<Term> {
        let mut terms = BTreeMap::<Moment, Vec<Client>>::new();
        for (client, end) in self.clients(job) {
            terms.entry(end).or_default().push(client.clone());
        }
        terms.into_iter().map(|(expires_ms, clients)| Term { expires_ms, clients }).collect()
    }

    fn clients(&self, job: &Job) -> impl Iterator<Item = (&Client, Moment)> {
        (self.ends.range((job.clone(), Client::FIRST)..))
            .take_while(move |((owner, _), _)| owner == job)
            .map(|((_, client), &end)| (client, end))
    }

    fn insert(&mut self, job: &Job, uid: u32, client: &Client, end: Moment) {
        let summary = self.jobs.entry(job.clone()).or_insert(Summary { uid, clients: 0 });
        // The new end goes in before the old one comes out, so that a renewal refuses no call.
        self.index.insert(client.into(), uid, end);
        match self.ends.insert((job.clone(), client.clone()), end) {
            Some(old) => {
                self.index.remove(client.into(), uid, old);
                self.by_end.remove(&(old, job.clone(), client.clone()));
            }
            None => summary.clients += 1,
        }
        self.by_end.insert((end, job.clone(), client.clone()));
    }

    fn remove(&mut self, job: &Job, client: &Client) {
        let Some(summary) = self.jobs.get_mut(job) else { return };
        let Some(end) = self.ends.remove(&(job.clone(), client.clone())) else { return };
        self.index.remove(client.into(), summary.uid, end);
        self.by_end.remove(&(end, job.clone(), client.clone()));
        summary.clients -= 1;
        if summary.clients == 0 {
            self.jobs.remove(job);
        }
    }

    fn remove_job(&mut self, job: &Job) {
        let clients: Vec<Client> = self.clients(job).map(|(client, _)| client.clone()).collect();
        clients.iter().for_each(|client| self.remove(job, client));
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};

    use super::*;

    #[test]
    fn the_total_is_limited() {
        let node = |n| Client::try_from(IpAddr::from(Ipv4Addr::from(n))).unwrap();
        let (old, new): (Job, Job) = ("old".parse().unwrap(), "new".parse().unwrap());
        let mut ledger = Ledger::new(Arc::default());
        ledger.ends =
            (1..).take(MAX_CLIENTS_IN_ALL - 1).map(|n| ((old.clone(), node(n)), 1)).collect();
        assert!(ledger.check_room(&new, 1000, &[node(1)]).is_ok());
        assert!(matches!(ledger.check_room(&new, 1000, &[node(1), node(2)]), Err(Refusal::Full)));
    }
}
