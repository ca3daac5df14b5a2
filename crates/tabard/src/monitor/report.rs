//! What one process says of itself. A tenant sends this to its node.

use std::collections::BTreeMap;
use std::time::SystemTime;

use activity::{Counts, MAX_NAME_BYTES};
use serde::{Deserialize, Serialize};
use snapshot::read::Reader;
use tenants::sandbox::printable;

use crate::layout::date;
use crate::node::replies::Summary;

const MAX_PROBLEM_BYTES: usize = 1000;

pub(crate) struct Findings {
    pub own: Report,
    pub tenants: Vec<TenantFindings>,
}

pub(crate) struct TenantFindings {
    pub summary: Summary,
    /// Or why there is none.
    pub report: Result<Report, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub exports: BTreeMap<String, Counts>,
    pub server: Option<ServerGauges>,
    /// By `KEY.NAME`. `None` while no root is trusted.
    pub snapshots: BTreeMap<String, Option<Signature>>,
    /// With none, it is healthy.
    pub problems: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ServerGauges {
    pub uptime_seconds: u64,
    pub connections: usize,
    pub workers: usize,
    pub buffered_bytes: usize,
    pub in_grace: bool,
    pub last_reload_failed: bool,
    pub skipped_entries: usize,
}

/// Of a snapshot's root. Times are seconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Signature {
    pub expires: u64,
    pub signed: u64,
    pub serial: u64,
}

impl From<Report> for Findings {
    fn from(own: Report) -> Self {
        Self { own, tenants: Vec::new() }
    }
}

impl Report {
    /// For a tenant: of exports with names of their own, of snapshots and of problems.
    pub(crate) const MAX_ITEMS: usize = 16;
    /// For a tenant.
    pub(crate) const MAX_HISTOGRAMS: usize = 512;
    /// Room for all of that.
    pub(crate) const MAX_BYTES: usize = 512 << 10;

    pub(crate) fn add_reader(&mut self, reader: &Reader) {
        let (address, status) = (&reader.origin().address, reader.status());
        let signature = (status.expires.zip(status.signed).zip(status.serial))
            .map(|((expires, signed), serial)| Signature { expires, signed, serial });
        let why = status.trouble.map_or("no mirror has answered yet".into(), |it| it.to_string());
        self.add_snapshot(format!("{}.{}", address.key, address.name), signature.ok_or(why));
    }

    /// Of two with one name, that which is worse off is kept.
    pub(crate) fn add_snapshot(&mut self, name: String, root: Result<Signature, String>) {
        match &root {
            Err(why) => self.problems.push(format!("{name} has no trusted root: {why}")),
            Ok(Signature { expires, .. }) if *expires <= now() => {
                self.problems.push(format!("{name} expired at {}", date(*expires)));
            }
            Ok(_) => {}
        }
        let root = root.ok();
        self.snapshots.entry(name).and_modify(|other| *other = root.min(*other)).or_insert(root);
    }

    /// Cuts it down to what a tenant may say, and makes its text safe to print.
    pub(crate) fn bounded(mut self) -> Self {
        // Besides the named ones, there are the others and the calls that came by no export.
        keep_named(&mut self.exports, Self::MAX_ITEMS + 2);
        keep_named(&mut self.snapshots, Self::MAX_ITEMS);
        let mut histograms = 0..Self::MAX_HISTOGRAMS;
        for calls in self.exports.values_mut().flat_map(|counts| counts.calls.values_mut()) {
            calls.operations.retain(|_, _| histograms.next().is_some());
        }
        self.problems.truncate(Self::MAX_ITEMS);
        self.problems.iter_mut().for_each(|problem| *problem = one_line(problem));
        self
    }
}

fn keep_named<T>(items: &mut BTreeMap<String, T>, most: usize) {
    let mut room = 0..most;
    items.retain(|name, _| {
        name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control) && room.next().is_some()
    });
}

pub(super) fn one_line(problem: &str) -> String {
    let mut line = printable(problem.as_bytes()).replace('\n', " ");
    line.truncate(line.floor_char_boundary(MAX_PROBLEM_BYTES));
    line
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

#[cfg(test)]
mod tests {
    use activity::{Calls, Cause, Failure, Latency, Operation, Protocol};

    use super::*;

    fn counts_at_their_longest() -> Counts {
        let latency = || Latency { buckets: [u64::MAX; _], nanos: u64::MAX };
        let calls = || Calls {
            operations: Operation::ALL.iter().map(|it| (*it, latency())).collect(),
            errors: Failure::ALL.iter().map(|it| (*it, u64::MAX)).collect(),
            bytes_read: u64::MAX,
            bytes_written: u64::MAX,
        };
        Counts {
            calls: Protocol::ALL.iter().map(|it| (*it, calls())).collect(),
            refusals: Cause::ALL.iter().map(|it| (*it, u64::MAX)).collect(),
        }
    }

    #[test]
    fn the_longest_report_of_a_tenant_is_one_that_the_node_takes() {
        let names = |count| (0..count).map(|number| format!("{number:\"<200}"));
        let root = Signature { expires: u64::MAX, signed: u64::MAX, serial: u64::MAX };
        let report = Report {
            exports: names(19).map(|name| (name, counts_at_their_longest())).collect(),
            server: None,
            snapshots: names(17).map(|name| (name, Some(root))).collect(),
            problems: vec!["\u{1b}\n".repeat(5000); 17],
        };
        let report = report.bounded();
        assert!(serde_json::to_vec(&report).unwrap().len() < Report::MAX_BYTES);
        let calls = report.exports.values().flat_map(|counts| counts.calls.values());
        assert_eq!(calls.map(|it| it.operations.len()).sum::<usize>(), Report::MAX_HISTOGRAMS);
        let Report { exports, snapshots, problems, .. } = report;
        assert_eq!([exports.len(), snapshots.len(), problems.len()], [18, 16, 16]);
        assert!(problems[0].len() == MAX_PROBLEM_BYTES && !problems[0].contains(char::is_control));
        assert_eq!([1000, 1001].map(|len| one_line(&"x".repeat(len)).len()), [1000; 2]);
    }
}
