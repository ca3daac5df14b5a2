//! `kill -9` of the node, at a chosen system call in the middle of a change.

use testkit::{Node, isolated, wait_for};

use super::shared::{
    Mounted, assert_footprint, footprint, names, node_with_a_tenant, run, show_once,
};
use crate::strace::Strace;

const ADD: &str = "add new --size 16M --listen 192.0.2.11 --allow 192.0.2.1";

/// Between them, these come before and after every step that leaves a trace.
const CALLS: [&str; 5] = ["fsync", "wait4", "mount", "pidfd_open", "unlinkat"];

/// Runs a command, and kills the node at the `nth` such call of one of its threads. Returns whether
/// there were that many. A new node then runs.
fn is_killed_at(node: &mut Node, (call, nth): (&str, u32), args: &str) -> bool {
    let strace = Strace::tamper(node.pid(), call, &format!("signal=KILL:when={nth}"));
    let output = run(node, args);
    drop(strace);
    let is_cut_short = !output.status.success();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !is_cut_short || said.contains("node gave no answer") || said.contains("no node"),
        "{said}"
    );
    node.restart();
    is_cut_short
}

/// Tries each call in turn, until the command gets past them all.
fn at_every_step(mut attempt: impl FnMut((&str, u32)) -> bool) {
    let mut kills = |call| (1..).take_while(|&nth| attempt((call, nth))).count();
    assert!(CALLS.map(&mut kills).iter().sum::<usize>() > 0);
}

/// Returns whether the node was killed, and whether the tenant came of it all the same.
fn board(node: &mut Node, nothing: &str, step: (&str, u32)) -> (bool, bool) {
    let is_killed = is_killed_at(node, step, ADD);
    let is_there = wait_for("the boarding to be kept or undone", || {
        let listing = node.tenant("list");
        match names(&listing)[..] {
            ["old"] => Some(false),
            _ => (listing["tenants"][0]["state"] == "running").then_some(true),
        }
    });
    assert!(is_there || is_killed);
    if is_there {
        Mounted::with_a_file(11).assert_whole();
        node.tenant("remove new --purge");
    }
    assert_footprint(node, nothing, &format!("{step:?}"));
    (is_killed, is_there)
}

/// Returns whether the node was killed, and whether the change came of it all the same.
fn change(node: &mut Node, old: &Mounted, step: (&str, u32)) -> (bool, bool) {
    let is_killed = is_killed_at(node, step, "set old --listen 192.0.2.12 --allow 192.0.2.0/24");
    // A change waits until the tenant is adopted.
    node.tenant("resume old");
    let shown = show_once(node, "old", |shown| shown["healthy"] == true);
    let is_changed = shown["terms"]["listen"] == "192.0.2.12";
    let (number, client) = if is_changed { (12, "192.0.2.0/24") } else { (10, "192.0.2.1") };
    assert_eq!(shown["metrics"]["exports"][0]["clients"][0], client, "after {step:?}");
    assert_eq!(node.sh("ip route | cut -d ' ' -f 1"), format!("192.0.2.{number}"));
    old.assert_whole_at(number);
    if is_changed {
        node.tenant("set old --listen 192.0.2.10 --allow 192.0.2.1");
    }
    (is_killed, is_changed)
}

/// Returns whether the node was killed, and whether the tenant went all the same.
fn purge(node: &mut Node, nothing: &str, step: (&str, u32)) -> (bool, bool) {
    node.tenant(ADD);
    let new = Mounted::with_a_file(11);
    let is_killed = is_killed_at(node, step, "remove new --purge");
    let is_kept = run(node, "resume new").status.success();
    if is_kept {
        new.assert_whole();
        node.tenant("remove new --purge");
    }
    assert_footprint(node, nothing, &format!("{step:?}"));
    (is_killed, !is_kept)
}

#[test]
fn a_boarding_that_is_cut_short_leaves_nothing() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        let (nothing, pid) = (footprint(&node), node.pid_of("old"));
        // Before the record; while a volume is made; in the network; as the server starts.
        for step in [("fsync", 1), ("wait4", 1), ("wait4", 4), ("rename", 2)] {
            assert_eq!(board(&mut node, &nothing, step), (true, false), "{step:?}");
        }
        // With the server running, and only the last record to be put in place.
        assert_eq!(board(&mut node, &nothing, ("rename", 3)), (true, false));
        assert_eq!(node.pid_of("old"), pid);
        old.assert_whole();
    });
}

#[test]
fn a_change_or_a_purge_that_is_cut_short_is_whole_or_absent() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        let nothing = footprint(&node);
        assert_eq!(change(&mut node, &old, ("fsync", 1)), (true, false));
        assert_eq!(change(&mut node, &old, ("linkat", 2)), (true, true));
        assert_eq!(purge(&mut node, &nothing, ("umount2", 2)), (true, true));
    });
}

#[test]
#[ignore = "kills the node about a hundred times"]
fn so_it_is_at_every_step() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        let nothing = footprint(&node);
        at_every_step(|step| board(&mut node, &nothing, step).0);
        at_every_step(|step| purge(&mut node, &nothing, step).0);
        at_every_step(|step| change(&mut node, &old, step).0);
    });
}
