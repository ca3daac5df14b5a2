//! Puts a test program in a tenant's place, and sees what it can reach: with every layer, with
//! each alone, and with none. All its targets are stand-ins, made here in private namespaces.
//!
//! The program is this one. It must have a single thread, so it does without the test harness.

#![cfg(test)]

mod probes;
mod stage;

use std::collections::BTreeMap;
use std::fs;

use tenants::sandbox::{self, Layer, Needs};

use probes::{PROBES, Probe};
use stage::Stage;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let confine = || sandbox::confine(&Needs::default()).unwrap();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["as-neighbour", address] => stage::be_neighbour(confine(), address),
        ["as-tenant", targets] => {
            let _confined = confine();
            probes::try_all(targets);
        }
        ["as-control", targets] => probes::try_all(targets),
        _ => testkit::isolated(|| {
            let stage = Stage::new();
            assert_eq!(sandbox::missing_layers().len(), 0, "this test needs every layer");
            expect("nothing", &stage.probe_unconfined(), |_| false);
            expect("every layer", &stage.probe(&Layer::ALL), |_| true);
            for layer in Layer::ALL {
                expect(layer.name(), &stage.probe(&[layer]), |probe| probe.is_stopped_by(layer));
            }
            check_from_outside(&stage);
            eprintln!("{} ways out are shut", PROBES.len());
        }),
    }
}

/// `said` has a line for each probe: its name, a colon, and `reached` or the error.
fn expect(under: &str, said: &str, is_stopped: impl Fn(&Probe) -> bool) {
    let outcomes: BTreeMap<_, _> = said.lines().filter_map(|line| line.split_once(": ")).collect();
    assert_eq!(outcomes.len(), PROBES.len(), "under {under}:\n{said}");
    let is_wrong = |probe: &&Probe| (outcomes[probe.name] != probes::REACHED) != is_stopped(probe);
    let wrong: Vec<_> = PROBES.iter().filter(is_wrong).map(|probe| probe.name).collect();
    assert!(wrong.is_empty(), "under {under}, {wrong:?} went the other way:\n{said}");
}

/// What the host sees of a confined process.
fn check_from_outside(stage: &Stage) {
    let (pid, id) = (stage.neighbour.identity().pid, stage::NEIGHBOUR_ROOT);
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    for line in [
        &format!("Uid:\t{id}\t{id}\t{id}\t{id}"),
        &format!("Gid:\t{id}\t{id}\t{id}\t{id}"),
        &format!("NSsid:\t{pid}\t1"),
        "CapPrm:\t00000000000000df",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
    ] {
        assert!(status.lines().any(|found| found == line), "no {line:?} in\n{status}");
    }
    let seen = testkit::shell(&format!(
        "cd /proc/{pid}/root; find . -path ./proc/self/fd -prune -o -path ./volume -prune \
         -o ! -type d -print | sort | xargs"
    ));
    assert_eq!(
        seen,
        "./etc/group ./etc/host.conf ./etc/hosts ./etc/netgroup ./etc/nsswitch.conf ./etc/passwd \
         ./etc/resolv.conf ./proc/self/mountinfo ./proc/sys/fs/inotify/max_user_watches \
         ./proc/sys/kernel/random/boot_id"
    );
    let mounts = testkit::shell(&format!("cut -d ' ' -f 5,6 /proc/{pid}/mountinfo"));
    for (place, options) in mounts.lines().map(|line| line.split_once(' ').unwrap()) {
        let access = if [sandbox::VOLUME, sandbox::STATE].contains(&place) { "rw" } else { "ro" };
        assert!(options.starts_with(&format!("{access},nosuid,nodev,noexec")), "{mounts}");
    }
    assert_eq!(mounts.lines().count(), 6, "{mounts}");
}
