//! The whole crate, through its folder.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::ledger::MAX_CLIENTS_OF_A_JOB;

/// The first moment of the year 3000.
const LATE: Moment = 32_503_680_000_000;

/// Format 1. Every later version must read it.
const SAMPLE: &str = r#"tabard grants 1 00000000000000000402
8b975376867e9054 {"add":{"job":"7[1].pbs","uid":1000,"clients":["192.0.2.7","2001:db8::7","cert:n1.example"],"expires_ms":32503680000000}}
26bb4db50a3f100b {"add":{"job":"8","uid":1001,"clients":["192.0.2.8"],"expires_ms":32503680000000}}
12b02464a92e2d78 {"remove":{"job":"7[1].pbs","clients":["192.0.2.7"]}}
627ae1089c8ac87c {"remove":{"job":"8","clients":null}}
"#;

fn open() -> (TempDir, Arc<Grants>) {
    let folder = TempDir::new().unwrap();
    let grants = Grants::open(folder.path()).unwrap();
    (folder, grants)
}

fn open_with(journal: &[u8]) -> io::Result<(TempDir, Arc<Grants>)> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("journal"), journal).unwrap();
    fs::set_permissions(folder.path().join("journal"), Permissions::from_mode(0o600)).unwrap();
    Grants::open(folder.path()).map(|grants| (folder, grants))
}

fn journal(folder: &TempDir) -> String {
    fs::read_to_string(folder.path().join("journal")).unwrap()
}

fn clients(names: &[&str]) -> Vec<Client> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn nodes(numbers: std::ops::Range<usize>) -> Vec<Client> {
    let address = |n| IpAddr::from(Ipv4Addr::from(0x0a00_0000 + u32::try_from(n).unwrap()));
    numbers.map(|n| address(n).try_into().unwrap()).collect()
}

fn add(job: &str, uid: u32, clients: Vec<Client>) -> Add {
    Add { job: job.parse().unwrap(), uid, clients, seconds: 3600 }
}

fn remove(grants: &Grants, job: &str, clients: Option<Vec<Client>>) -> Result<usize, Refusal> {
    grants.remove(Remove { job: job.parse().unwrap(), clients }).map(|done| done.removed)
}

fn admits(grants: &Grants, address: &str, uid: u32) -> bool {
    grants.admits(address.parse().unwrap(), [], uid)
}

fn jobs(grants: &Grants) -> Vec<String> {
    grants.list(&List::default()).grants.iter().map(|grant| grant.job.to_string()).collect()
}

#[test]
fn a_grant_admits_one_uid_from_its_machines() {
    let (_folder, grants) = open();
    grants.add(add("1", 1000, clients(&["192.0.2.1", "cert:n1.example"]))).unwrap();
    assert!(admits(&grants, "192.0.2.1", 1000) && admits(&grants, "::ffff:192.0.2.1", 1000));
    assert!(!admits(&grants, "192.0.2.1", 1001) && !admits(&grants, "192.0.2.2", 1000));
    let by_names = |names: &[&str], uid| grants.admits([10, 0, 0, 1].into(), names.to_vec(), uid);
    assert!(by_names(&["other", "N1.example"], 1000));
    assert!(!by_names(&["n1.example"], 1001));
    assert!(!by_names(&["n1", "*.example", "n1.example.org", "192.0.2.1", ""], 1000));

    let longest = "n".repeat(253);
    grants.add(add("1", 1000, clients(&[&format!("cert:{longest}")]))).unwrap();
    assert!(by_names(&[&longest], 1000) && !by_names(&[&format!("{longest}nn")], 1000));
}

#[test]
fn a_grant_ends_at_its_moment_and_frees_its_name() {
    let (folder, grants) = open();
    let end = grants.add_at(add("1", 1000, nodes(1..2)), || LATE).unwrap().expires_ms;
    assert_eq!(end, LATE + 3_600_000);
    let holder = Holder::from(&nodes(1..2)[0]);
    assert!(grants.index.holds(holder, 1000, end - 1) && !grants.index.holds(holder, 1000, end));

    let early = grants.add_at(add("1", 1001, nodes(2..3)), || end - 1);
    assert!(matches!(early, Err(Refusal::OtherUser { uid: 1000, .. })));
    grants.add_at(add("1", 1001, nodes(2..3)), || end).unwrap();
    drop(grants);
    let grants = Grants::open(folder.path()).unwrap();
    assert!(admits(&grants, "10.0.0.2", 1001));
    assert!(!admits(&grants, "10.0.0.1", 1001) && !admits(&grants, "10.0.0.1", 1000));
}

#[test]
fn senseless_orders_are_refused() {
    let (_folder, grants) = open();
    let good = add("1", 1000, nodes(1..2));
    assert!(matches!(grants.add(Add { uid: u32::MAX, ..good.clone() }), Err(Refusal::NoUser)));
    assert!(matches!(grants.add(add("1", 1000, vec![])), Err(Refusal::NoClients)));
    for seconds in [0, MAX_SECONDS + 1, u64::MAX] {
        assert!(matches!(grants.add(Add { seconds, ..good.clone() }), Err(Refusal::Lifetime)));
    }
    assert!(jobs(&grants).is_empty());
}

#[test]
fn a_job_at_its_limit_is_kept_listed_and_renewed_but_cannot_grow() {
    let (folder, grants) = open();
    grants.add(add("big", 1000, nodes(0..MAX_CLIENTS_OF_A_JOB))).unwrap();
    grants.add(add("big", 1000, nodes(5..6))).unwrap();
    let one_more = nodes(MAX_CLIENTS_OF_A_JOB..MAX_CLIENTS_OF_A_JOB + 1);
    assert!(matches!(grants.add(add("big", 1000, one_more.clone())), Err(Refusal::JobFull)));
    grants.add(add("small", 1000, one_more)).unwrap();
    drop(grants);

    let grants = Grants::open(folder.path()).unwrap();
    let first = grants.list(&List::default());
    let [big] = &first.grants[..] else { panic!("not one job") };
    let listed: usize = big.terms.iter().map(|term| term.clients.len()).sum();
    assert_eq!(listed, MAX_CLIENTS_OF_A_JOB);
    let second = grants.list(&List { after: first.next });
    assert_eq!((second.grants[0].job.to_string(), second.next), ("small".into(), None));
}

#[test]
fn an_addition_writes_only_itself_and_waste_is_cleared() {
    let (folder, grants) = open();
    grants.add(add("stays", 1000, nodes(0..1000))).unwrap();
    let before = journal(&folder);
    grants.add(add("stays", 1000, nodes(1000..1001))).unwrap();
    let after = journal(&folder);
    assert_eq!(after.lines().nth(1), before.lines().nth(1));
    assert!(after.len() - before.len() < 120);

    for _ in 0..30 {
        grants.add(add("passes", 1001, nodes(0..1000))).unwrap();
        assert_eq!(remove(&grants, "passes", None).unwrap(), 1000);
        assert!(journal(&folder).len() < 9 * before.len());
    }
    drop(grants);
    let grants = Grants::open(folder.path()).unwrap();
    assert_eq!(jobs(&grants), ["stays"]);
    assert!(admits(&grants, "10.0.3.232", 1000));
}

#[test]
fn format_1_is_read_and_written() {
    let (_folder, grants) = open_with(SAMPLE.as_bytes()).unwrap();
    assert_eq!(jobs(&grants), ["7[1].pbs"]);
    assert!(grants.admits([10, 0, 0, 1].into(), ["n1.example"], 1000));
    assert!(admits(&grants, "2001:db8::7", 1000));
    assert!(!admits(&grants, "192.0.2.7", 1000) && !admits(&grants, "192.0.2.8", 1001));

    let (folder, grants) = open();
    let three = clients(&["cert:n1.example", "192.0.2.7", "2001:db8::7"]);
    for order in [add("7[1].pbs", 1000, three), add("8", 1001, clients(&["192.0.2.8"]))] {
        grants.add_at(order, || LATE - 3_600_000).unwrap();
    }
    remove(&grants, "7[1].pbs", Some(clients(&["192.0.2.7"]))).unwrap();
    remove(&grants, "8", None).unwrap();
    assert_eq!(journal(&folder), SAMPLE);
}

#[test]
fn any_damaged_byte_or_lost_end_is_refused() {
    let header = SAMPLE.find('\n').unwrap();
    for at in 0..SAMPLE.len() {
        let mut changed = SAMPLE.as_bytes().to_vec();
        // A lower length in the header loses nothing, so there the change makes no digit.
        changed[at] ^= if at < header { 0x40 } else { 1 };
        for bytes in [&changed, &SAMPLE.as_bytes()[..at]] {
            let error = open_with(bytes).err().unwrap_or_else(|| panic!("accepted, at {at}"));
            assert!(error.to_string().starts_with("journal is damaged at line"), "{error}");
        }
    }
    let later = open_with(b"tabard grants 2\n").err().unwrap();
    assert_eq!(later.to_string(), "journal has format 2, and this version reads only 1");
}

#[test]
fn a_crash_in_a_write_loses_at_most_that_write() {
    let line = SAMPLE.split_inclusive('\n').nth(2).unwrap();
    for written in [1, line.len() / 2, line.len() - 1, line.len()] {
        let (folder, grants) = open_with([SAMPLE, &line[..written]].concat().as_bytes()).unwrap();
        grants.add(add("9", 1002, nodes(1..2))).unwrap();
        drop(grants);
        let grants = Grants::open(folder.path()).unwrap();
        assert_eq!(admits(&grants, "192.0.2.8", 1001), written == line.len());
        assert!(admits(&grants, "10.0.0.1", 1002) && admits(&grants, "2001:db8::7", 1000));
    }
}

#[test]
fn a_folder_has_one_holder_and_no_other_writer() {
    let (folder, grants) = open_with(SAMPLE.as_bytes()).unwrap();
    let failure = || Grants::open(folder.path()).err().map(|error| error.kind());
    assert_eq!(failure(), Some(ErrorKind::WouldBlock));
    drop(grants);
    fs::set_permissions(folder.path().join("journal"), Permissions::from_mode(0o602)).unwrap();
    assert_eq!(failure(), Some(ErrorKind::PermissionDenied));
}

#[derive(Clone, Debug)]
enum Step {
    Add { job: u32, node: usize, seconds: u64 },
    Remove { job: u32, node: Option<usize> },
    Wait,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..4u32, 0..3usize, 1..4u64)
            .prop_map(|(job, node, seconds)| Step::Add { job, node, seconds }),
        2 => (0..4u32, prop::option::of(0..3usize))
            .prop_map(|(job, node)| Step::Remove { job, node }),
        2 => Just(Step::Wait),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    /// Two jobs to a user, so they overlap on nodes, and end together or apart.
    #[test]
    fn a_user_is_admitted_while_any_job_holds_the_node(steps in prop::collection::vec(step(), 30)) {
        let (folder, mut grants) = open();
        let (mut ends, mut now) = (BTreeMap::new(), LATE);
        for step in steps {
            match step {
                Step::Add { job, node, seconds } => {
                    let order = add(&job.to_string(), job % 2, nodes(node..node + 1));
                    grants.add_at(Add { seconds, ..order }, || now).unwrap();
                    ends.insert((job, node), now + seconds * 1000);
                }
                Step::Remove { job, node } => {
                    remove(&grants, &job.to_string(), node.map(|n| nodes(n..n + 1))).unwrap();
                    ends.retain(|&(j, n), _| j != job || node.is_some_and(|node| node != n));
                }
                Step::Wait => now += 1000,
                Step::Restart => {
                    drop(grants);
                    grants = Grants::open(folder.path()).unwrap();
                }
            }
            for (node, client) in nodes(0..3).iter().enumerate() {
                for uid in 0..2 {
                    let due = ends.iter().any(|(&(j, n), &end)| (j % 2, n) == (uid, node) && end > now);
                    prop_assert_eq!(grants.index.holds(client.into(), uid, now), due);
                }
            }
        }
    }
}

#[test]
fn the_longest_grant_and_the_longest_name_of_a_client_are_taken() {
    let (_folder, grants) = open();
    let named = |len| format!("cert:{}", "n".repeat(len)).parse::<Client>();
    assert!(named(254).is_err());
    grants.add(Add { seconds: MAX_SECONDS, ..add("1", 1000, vec![named(253).unwrap()]) }).unwrap();
}
