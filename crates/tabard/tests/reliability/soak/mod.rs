//! Every protocol on the same files for a long time, with reloads and clients that vanish.

mod churn;
mod growth;
mod leases;
mod records;
mod reloads;
mod site;
mod vanishing;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use testkit::isolated_at_length;

use crate::{seeded, setting};
use growth::{Growth, Sample};
use records::{Records, Way};
use site::Site;

const SAMPLES: u32 = 240;
/// A lease, the 60 s of a durable handle and the 30 s of the descriptor cache, with room to spare.
const TIME_TO_LET_GO: Duration = Duration::from_secs(150);

/// What must each have happened for a run to count.
const EVENTS: [&str; 12] = [
    "records updated over NFSv3",
    "records updated over NFSv4",
    "records updated over SMB",
    "locks refused",
    "leases broken",
    "files made and removed",
    "changes notified",
    "delegations recalled",
    "connections dropped",
    "clients vanished",
    "reloads",
    "reloads refused",
];

/// One kind of client, which runs on a thread of its own.
#[derive(Clone, Copy)]
enum Role {
    Records(Way),
    Leases,
    Churn,
    Vanishing,
    Reloads,
}

/// Each with its part of the rate, in hundredths.
const ROLES: [(Role, u32); 10] = [
    (Role::Records(Way::Nfs3), 15),
    (Role::Records(Way::Nfs4(0)), 10),
    (Role::Records(Way::Nfs4(1)), 10),
    (Role::Records(Way::Nfs4(2)), 10),
    (Role::Records(Way::Smb), 15),
    (Role::Records(Way::Smb), 15),
    (Role::Leases, 7),
    (Role::Churn, 7),
    (Role::Vanishing, 10),
    (Role::Reloads, 1),
];

/// Makes one round of a role each time that it is called.
type Rounds<'a> = Box<dyn FnMut(&mut Rng) + 'a>;

#[test]
fn a_mixed_load_meets_no_error_and_the_server_does_not_grow() {
    let length = Duration::from_secs_f64(60.0 * setting("MINUTES", 20.0));
    let rate: u32 = setting("RATE", 50);
    isolated_at_length(length, || {
        let (site, records, mut random) = (&Site::new(), &Records::default(), seeded());
        let (idle, is_over) = (site.descriptors(), &AtomicBool::new(false));
        let samples = thread::scope(|scope| {
            let clients = ROLES.map(|(role, part)| {
                let (gap, random) = (Duration::from_secs(100) / (rate * part), random.fork());
                scope.spawn(move || pace(role.start(site, records), gap, random, is_over))
            });
            let samples = watch(site, length, || clients.iter().any(|it| it.is_finished()));
            is_over.store(true, Relaxed);
            samples
        });
        records.assert_on_disk(site);
        for event in EVENTS {
            eprintln!("{:>8} {event}", site.count_of(event));
        }
        let growth = Growth::over(&samples);
        eprintln!("{growth}");
        site.assert_log_is_clean();
        assert_lets_go(site, &idle);
        assert_eq!(EVENTS.iter().find(|event| site.count_of(event) == 0), None, "never happened");
        assert_eq!(growth.excesses(), [""; 0]);
    });
}

impl Role {
    fn start<'a>(self, site: &'a Site, records: &'a Records) -> Rounds<'a> {
        match self {
            Self::Records(way) => records::rounds(site, records, way),
            Self::Leases => leases::rounds(site),
            Self::Churn => churn::rounds(site),
            Self::Vanishing => vanishing::rounds(site),
            Self::Reloads => reloads::rounds(site),
        }
    }
}

/// Rounds begin `gap` apart on average. One that is late is not made up for.
fn pace(mut round: Rounds, gap: Duration, mut random: Rng, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        let next = Instant::now() + gap.mul_f64(2.0 * random.f64());
        round(&mut random);
        sleep(next.saturating_duration_since(Instant::now()));
    }
}

fn watch(site: &Site, length: Duration, has_failed: impl Fn() -> bool) -> Vec<Sample> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    for number in 1..=SAMPLES {
        sleep((length * number / SAMPLES).saturating_sub(start.elapsed()));
        let Some(sample) = Sample::of(site).filter(|_| !has_failed()) else { break };
        if number % 12 == 0 {
            eprintln!("{:>5} s: {sample:?}", start.elapsed().as_secs());
        }
        samples.push(sample);
    }
    samples
}

/// Once its clients have gone, the server has no more sockets or exported files open than before.
fn assert_lets_go(site: &Site, idle: &[String]) {
    let for_clients = |targets: &[String]| {
        let is_exported = |target: &str| target.starts_with(site.top());
        targets.iter().filter(|it| it.starts_with("socket:") || is_exported(it)).count()
    };
    let start = Instant::now();
    loop {
        let open = site.descriptors();
        if for_clients(&open) <= for_clients(idle) {
            let (before, after, seconds) = (idle.len(), open.len(), start.elapsed().as_secs());
            return eprintln!(
                "{before} descriptors at first, and {after} after {seconds} s of rest"
            );
        }
        assert!(start.elapsed() < TIME_TO_LET_GO, "still open: {open:#?}\nat first: {idle:#?}");
        sleep(Duration::from_secs(1));
    }
}
