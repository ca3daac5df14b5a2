//! The server loses power while clients work, and must keep all that it has called stable.
//!
//! Each boot first checks what the last cut left, and then runs into the next. One of the volumes
//! is exported `async`, so it breaks its promises: that shows that the check can fail.

mod audit;
mod changes;
mod clients;
mod ledger;
mod machine;
mod relay;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use testkit::client::nfs4::{Handle, Open, Ops, attrs::Attrs, op, share};
use testkit::client::xdr::Raw;
use testkit::isolated_at_length;

use crate::{seeded, setting};
use audit::Findings;
use changes::Change;
use clients::Clients;
use ledger::Ledger;
use machine::{Disks, Machine, VOLUMES};

/// After so many changes all disks are synced, so that the `async` one has files to damage.
const CHANGES_BEFORE_SYNC: usize = 48;
const MOST_CHANGES_AFTER_SYNC: usize = 120;
/// With fewer cuts, chance may leave a kind of change untried.
const CUTS_FOR_EVERY_KIND: u32 = 25;

/// While this holds, clients are expected to fail.
static IS_CUT: AtomicBool = AtomicBool::new(false);

#[test]
fn nothing_acknowledged_as_stable_is_lost() {
    let cuts: u32 = setting("CUTS", 50);
    isolated_at_length(Duration::from_secs(120) * cuts, || {
        let report = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_CUT.load(SeqCst) {
                report(panic);
            }
        }));
        let (disks, mut random) = (Disks::new(), seeded());
        let mut history: Vec<Vec<Ledger>> = Vec::new();
        let mut findings = VOLUMES.map(|_| Findings::default());
        let (mut verifiers, mut held) = (BTreeSet::new(), None);
        for boot in 0..=cuts {
            let mut machine = Machine::boot(&disks, boot == 0);
            let mut clients: Vec<_> = VOLUMES.iter().map(|it| Clients::new(&machine, it)).collect();
            if let Some(file) = &held {
                reclaim(&machine, boot - 1, file);
            }
            assert!(verifiers.insert(clients[0].verifier()), "a write verifier has come back");

            let older = (history.len() > 1).then(|| random.usize(..history.len() - 1));
            for (index, volume) in VOLUMES.iter().enumerate() {
                let (nfs, findings) = (&clients[index].nfs3, &mut findings[index]);
                if let Some(last) = history.last() {
                    findings.audit(&last[index], nfs, volume);
                }
                let mut again = Findings::default();
                if let Some(older) = older.filter(|_| boot as usize % VOLUMES.len() == index) {
                    again.audit(&history[older][index], nfs, volume);
                }
                let broken = [&findings.broken[..], &again.broken[..]].concat();
                let is_sound = broken.is_empty() || !volume.keeps_promises();
                assert!(is_sound, "{}, cut {boot}: {broken:#?}\n{}", volume.name, machine.log());
            }
            if boot < cuts {
                let (ledgers, file) = work_until_cut(machine, boot, &mut clients, &mut random);
                history.push(ledgers);
                held = Some(file);
                eprintln!("cut {} of {cuts}", boot + 1);
            }
        }
        for (volume, findings) in VOLUMES.iter().zip(&findings) {
            eprintln!("{}: {findings}", volume.name);
        }
        if cuts >= CUTS_FOR_EVERY_KIND {
            assert_the_cuts_could_tell(&findings);
        }
    });
}

/// Returns what each volume has promised, and a file that a new NFSv4 client has open.
fn work_until_cut(
    mut machine: Machine,
    boot: u32,
    clients: &mut [Clients],
    random: &mut Rng,
) -> (Vec<Ledger>, Handle) {
    let mut ledgers: Vec<_> = clients.iter().map(|it| it.new_ledger(boot)).collect();
    let done = &AtomicUsize::new(0);
    let held = thread::scope(|scope| {
        let mut workers = Vec::new();
        for (clients, ledger) in clients.iter_mut().zip(&mut ledgers) {
            let random = random.fork();
            workers.push(scope.spawn(move || work(clients, ledger, random, done)));
        }
        let wait_for_changes = |count: usize, machine: &mut Machine| {
            let goal = done.load(SeqCst) + count;
            while done.load(SeqCst) < goal {
                let has_failed = workers.iter().any(|worker| worker.is_finished());
                assert!(!has_failed, "a client failed before the cut\n{}", machine.log());
                sleep(Duration::from_millis(2));
            }
        };
        wait_for_changes(CHANGES_BEFORE_SYNC, &mut machine);
        machine.sync();
        let held = hold(&machine, boot);
        let log = machine.log();
        assert!(!log.contains("panicked"), "{log}");
        wait_for_changes(random.usize(1..=MOST_CHANGES_AFTER_SYNC), &mut machine);
        sleep(Duration::from_micros(random.u64(..20_000)));
        IS_CUT.store(true, SeqCst);
        drop(machine);
        held
    });
    IS_CUT.store(false, SeqCst);
    (ledgers, held)
}

/// One change at a time, with pauses: a journal is synced as a whole, so a later change would make
/// up for a sync that an earlier one left out.
fn work(clients: &mut Clients, ledger: &mut Ledger, mut random: Rng, done: &AtomicUsize) {
    let ended = catch_unwind(AssertUnwindSafe(|| {
        while !IS_CUT.load(SeqCst) {
            let change = Change::choose(ledger, &mut random);
            ledger.begin(&change);
            let made = clients.send(&change, ledger, &mut random);
            ledger.acknowledge(change, made);
            done.fetch_add(1, SeqCst);
            sleep(Duration::from_millis(random.u64(..40)));
        }
    }));
    assert!(ended.is_ok() || IS_CUT.load(SeqCst), "a client failed before the cut");
}

/// The server must put this client on record in its state folder before it answers.
fn hold(machine: &Machine, boot: u32) -> Handle {
    let nfs = machine.nfs4(&format!("holder {boot}"));
    nfs.reclaim_complete().unwrap();
    let open = Open::named("held", share::READ).unchecked(&Attrs::default());
    nfs.open(&nfs.mount(VOLUMES[0].path()).unwrap(), &open).unwrap().file
}

/// The client then leaves, so that no later boot waits for it.
fn reclaim(machine: &Machine, boot: u32, file: &Handle) {
    let mut nfs = machine.nfs4(&format!("holder {boot}"));
    let opened = nfs.open(file, &Open::reclaim(share::READ, false)).expect("a reclaim");
    nfs.reclaim_complete().unwrap();
    nfs.close(&opened).unwrap();
    let session = Raw(nfs.session.take().unwrap());
    nfs.run(&Ops::default().then(op::DESTROY_SESSION, &[&session])).unwrap();
    nfs.run(&Ops::default().then(op::DESTROY_CLIENTID, &[&nfs.client_id])).unwrap();
}

fn assert_the_cuts_could_tell(findings: &[Findings]) {
    for (volume, findings) in VOLUMES.iter().zip(findings) {
        assert!(findings.unstable_lost > 0, "the cuts lost no unsynced data on {}", volume.name);
        for kind in changes::KINDS {
            let was_checked = findings.checked.keys().any(|promise| promise.kind == kind);
            assert!(was_checked, "no {kind} was checked on {}", volume.name);
            let was_missed = findings.broken.iter().any(|(promise, _)| promise.kind == kind);
            assert!(was_missed || volume.keeps_promises(), "no lost {kind} was noticed");
        }
    }
}
