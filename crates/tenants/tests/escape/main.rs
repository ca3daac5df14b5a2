//! Puts a test program in a tenant's place, and sees what it can reach: with every layer, with
//! each alone, and with none. All its targets are stand-ins, made here in private namespaces.
//!
//! The program is this one. It must have a single thread, so it does without the test harness.

#![cfg(test)]

mod arguments;
mod probes;
mod stage;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use tenants::sandbox::{self, Error, Exit, Layer, Needs};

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
        ["as-rogue", deed] => {
            let _confined = confine();
            match *deed {
                "calls" => arguments::try_all(),
                "looks" => sandbox::missing_layers().iter().for_each(|it| println!("{}", it.layer)),
                "shouts" => {
                    println!("{}", "\x1b".repeat(3 << 20));
                    std::process::exit(3);
                }
                _ => std::thread::sleep(Duration::MAX),
            }
        }
        _ => testkit::isolated(|| {
            let stage = Stage::new();
            assert_eq!(sandbox::missing_layers().len(), 0, "this test needs every layer");
            expect("nothing", &stage.probe_unconfined(), |_| false);
            expect("every layer", &stage.probe(&Layer::ALL), |_| true);
            for layer in Layer::ALL {
                expect(layer.name(), &stage.probe(&[layer]), |probe| probe.is_stopped_by(layer));
            }
            check_from_outside(&stage);
            check_arguments(&stage);
            check_missing_layers(&stage);
            check_bad_manners(&stage);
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

fn check_arguments(stage: &Stage) {
    let refused = |layers| stage.run(["as-rogue", "calls"], layers, testkit::PATIENCE).unwrap();
    assert_eq!(refused(&[]), "");
    assert_eq!(refused(&[Layer::Seccomp]), arguments::ATTEMPTS.map(|(name, _)| name).join("\n"));
}

/// Behind the filter, the kernel seems to have neither Landlock nor seccomp.
fn check_missing_layers(stage: &Stage) {
    let limit = "/proc/sys/user/max_pid_namespaces";
    testkit::shell(&format!("echo 0 > /run/zero; mount --bind /run/zero {limit}"));
    let missing = stage.run(["as-rogue", "looks"], &[Layer::Seccomp], testkit::PATIENCE).unwrap();
    assert_eq!(missing, "pid-namespace\nlandlock\nseccomp");
}

/// What a program says is bounded and escaped, and one that never finishes is ended.
fn check_bad_manners(stage: &Stage) {
    let shouted = stage.run(["as-rogue", "shouts"], &Layer::ALL, testkit::PATIENCE);
    let Err(Error::Ended { exit: Exit::Code(3), said }) = shouted else { panic!("it went on") };
    assert!(said == "\\u{1b}".repeat(1 << 20));
    let slept = stage.run(["as-rogue", "sleeps"], &Layer::ALL, stage::A_MOMENT);
    assert!(matches!(slept, Err(Error::Silent(_))), "{slept:?}");
    assert_eq!(testkit::shell("grep -las 'as-rogu[e]' /proc/[0-9]*/cmdline || :"), "");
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
