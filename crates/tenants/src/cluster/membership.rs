//! Joining, holding the lease, and leaving off when it is lost.
//!
//! The thread that renews the lease never calls the shared file system, which could hang it.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::etcd::{Lease, Op};
use super::registry::Tenure;
use super::schema::{self, Member, Pulse, Trust};
use super::verdict::{Admission, admission};
use super::{Cluster, Complaints};
use crate::name::Name;
use crate::network::Gate;

const RENEWALS_PER_LEASE: u32 = 10;
/// So many endpoints can be silent in turn before the lease is lost.
const TRIES_PER_LEASE: u32 = 4;
const JOIN_EVERY: Duration = Duration::from_millis(250);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const MEND: &str = "mount the volumes anew, and restart the node";

impl Cluster {
    pub(super) fn keep_membership(&self) {
        let (started, mut complaints) = (Instant::now(), Complaints::default());
        let mut has_joined = false;
        loop {
            let why = match self.join(has_joined) {
                Ok(tenure) => {
                    has_joined = true;
                    complaints.clear();
                    let why = self.hold(tenure);
                    tracing::error!("stopping this node's tenants: {why}");
                    why
                }
                Err(error) => {
                    complaints.note(format_args!("cannot join the cluster: {error}"));
                    error.to_string()
                }
            };
            let had_lease = std::mem::replace(&mut *self.registry.tenure.lock(), Err(why)).is_ok();
            // The servers of an earlier run get as long as its lease could have lasted.
            if had_lease || started.elapsed() > self.lease_time {
                let stopped = Gate::close().and(self.node.evict_all_but(&BTreeSet::new()));
                stopped.unwrap_or_else(|error| complaints.note(error));
            }
            sleep(JOIN_EVERY);
        }
    }

    pub(super) fn keep_probing(&self) {
        let (mut complaints, mut told) = (Complaints::default(), None);
        loop {
            let problem = self.backend.probe(self.lease_time).err().map(|error| error.to_string());
            match &problem {
                Some(problem) => complaints.note(problem),
                None => complaints.clear(),
            }
            *self.storage_problem.lock() = problem;
            self.tell_pulse(&mut told);
            sleep(PROBE_EVERY);
        }
    }

    fn join(&self, has_joined: bool) -> io::Result<Tenure> {
        let (etcd, me) = (&self.registry.etcd, &self.registry.me);
        let (key, session) = (schema::member(me), self.backend.session());
        let [charter, known, pulse, placed] = etcd.read([
            schema::charter().get(),
            key.get(),
            schema::pulse(me).get(),
            Op::List(schema::placed_on(me)),
        ])?;
        self.check_charter(charter.one()?.map(|it| it.value))?;
        let known = known.one::<Member>()?;
        let mut kept = BTreeSet::new();
        let (machine, device) = (self.machine, self.backend.device());
        match admission(known.as_ref().map(|known| &known.value), machine, session, device) {
            Admission::AsBefore => {
                kept = placed.each::<Name, ()>().map(|it| Ok(it?.0)).collect::<io::Result<_>>()?;
            }
            // It may have been fenced first.
            Admission::Afresh if has_joined && known.is_none() => {
                return Err(io::Error::other(format!("it has been removed; {MEND}")));
            }
            Admission::Afresh => {}
            Admission::AfterFencing(earlier) => self.backend.end_session(&earlier)?,
            Admission::StillFenced => {
                return Err(io::Error::other(format!("it has been fenced; {MEND}")));
            }
            Admission::NameIsTaken => {
                return Err(io::Error::other(format!(
                    "another machine, or another state folder, is the node {me}; give this one \
                     another --name, or `tabard node remove` that one"
                )));
            }
        }
        self.node.evict_all_but(&kept)?;

        let (began, lease) = (Instant::now(), etcd.grant(self.lease_time)?);
        let draining = known.as_ref().is_some_and(|known| known.value.draining);
        let trust = Trust::Trusted;
        let member = Member { machine, session: session.clone(), device, trust, draining };
        let ops = [
            key.put(&member),
            schema::pulse(me).put_while(lease, &self.pulse()),
            schema::bell(me).put(&()),
        ];
        if !etcd.change(&[key.is_as(known.as_ref())], &ops)? {
            return Err(io::Error::other("another node has just changed this one's entry"));
        }
        // With it go the letters that this node will never answer.
        pulse.one::<Pulse>()?.inspect(|earlier| etcd.revoke(earlier.lease));
        Ok(Tenure { lease, until: began + self.lease_time })
    }

    /// Returns why the lease is lost.
    fn hold(&self, mut tenure: Tenure) -> String {
        let mut trouble = String::new();
        self.extend(tenure);
        tracing::info!("joined the cluster as {}; the node is ready", self.registry.me);
        loop {
            sleep(self.lease_time / RENEWALS_PER_LEASE);
            if self.dismissed.load(Relaxed) == tenure.lease.0 {
                return "the cluster has given this node up".into();
            }
            let began = Instant::now();
            let renewed = (began < tenure.until)
                .then(|| self.registry.etcd.renew(tenure.lease, self.lease_time / TRIES_PER_LEASE));
            match renewed {
                Some(Ok(true)) => {
                    tenure.until = began + self.lease_time;
                    self.extend(tenure);
                    trouble.clear();
                }
                Some(Err(error)) => trouble = format!(": {error}"),
                Some(Ok(false)) | None => return format!("its lease has run out{trouble}"),
            }
        }
    }

    fn extend(&self, tenure: Tenure) {
        *self.registry.tenure.lock() = Ok(tenure);
        if let Err(error) = Gate::open_until(tenure.until) {
            tracing::error!("the tenants are about to be cut off: {error}");
        }
    }

    fn tell_pulse(&self, told: &mut Option<(Lease, Pulse)>) {
        let Ok(lease) = self.registry.lease() else { return };
        let (key, news) = (schema::pulse(&self.registry.me), (lease, self.pulse()));
        if told.as_ref() != Some(&news) {
            let put = key.put_while(lease, &news.1);
            *told = self.registry.etcd.change(&[key.has_lease(lease)], &[put]).ok().and(Some(news));
        }
    }

    fn pulse(&self) -> Pulse {
        Pulse { storage_problem: self.storage_problem.lock().clone() }
    }
}
