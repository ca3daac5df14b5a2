use std::io::Write;
use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use testkit::wait_for;

use super::*;

/// A tenant's cgroup under a node of its own. It goes also if the test fails.
struct Scratch(Cgroup, TempDir);

impl Scratch {
    fn new(limits: Limits) -> Self {
        let state = tempfile::tempdir().unwrap();
        let this = Self(Cgroups::open(state.path()).unwrap().tenant("test"), state);
        this.set(&limits).unwrap();
        this
    }

    /// The script begins once it is in the cgroup.
    fn start(&self, script: &str) -> Child {
        let mut python = Command::new("/usr/bin/python3");
        let mut child = python.arg("-").stdin(Stdio::piped()).spawn().unwrap();
        self.add(child.id()).unwrap();
        child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        child
    }
}

impl Deref for Scratch {
    type Target = Cgroup;

    fn deref(&self) -> &Cgroup {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove().unwrap();
    }
}

#[test]
fn too_much_memory_kills_until_the_limit_is_raised() {
    let cgroup = Scratch::new(Limits { memory: Some(24 << 20), ..Limits::default() });
    let greedy = "b'x' * (48 << 20)";
    assert_eq!(cgroup.start(greedy).wait().unwrap().signal(), Some(9));
    assert_eq!(cgroup.usage().unwrap().memory_kills, 1);
    cgroup.set(&Limits { memory: Some(96 << 20), ..Limits::default() }).unwrap();
    assert!(cgroup.start(greedy).wait().unwrap().success());
}

#[test]
fn a_busy_process_is_throttled_and_another_node_can_end_it() {
    let cgroup = Scratch::new(Limits { cpus: Some(0.01), ..Limits::default() });
    let mut busy = cgroup.start("while True: pass");
    wait_for("throttling", || (!cgroup.usage().unwrap().throttled.is_zero()).then_some(()));
    cgroup.set(&Limits::default()).unwrap();

    let adopted = Cgroups::open(cgroup.1.path()).unwrap().tenant("test");
    // With version 1 it can be throttled before it has joined the hierarchy that counts its time.
    let usage = wait_for("its time", || adopted.usage().ok().filter(|it| !it.cpu_time.is_zero()));
    assert_eq!(usage.processes, 1);
    adopted.remove().unwrap();
    assert_eq!(busy.wait().unwrap().signal(), Some(9));
    assert!(cgroup.shared.hierarchies.iter().all(|hierarchy| !hierarchy.home.exists()));
}

#[test]
fn a_thread_too_many_is_refused() {
    let cgroup = Scratch::new(Limits { processes: Some(5), ..Limits::default() });
    let script = "
import os, threading
try:
    for _ in range(20): threading.Thread(target=threading.Event().wait).start()
finally:
    os._exit(threading.active_count())";
    assert_eq!(cgroup.start(script).wait().unwrap().code(), Some(5));
}

#[test]
fn senseless_limits_are_refused() {
    let cgroup = Scratch::new(Limits::default());
    let cpus = [0.0, f64::NAN, 1e9].map(|cpus| Limits { cpus: Some(cpus), ..Limits::default() });
    for limits in cpus.into_iter().chain([Limits { processes: Some(0), ..Limits::default() }]) {
        assert_eq!(cgroup.set(&limits).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn cpus_and_processes_are_taken_up_to_what_the_kernel_takes() {
    let cgroup = Scratch::new(Limits::default());
    let cpus = |cpus| cgroup.set(&Limits { cpus: Some(cpus), ..Limits::default() }).is_ok();
    assert_eq!([0.009, 0.01, 8192.0, 8192.1].map(cpus), [false, true, true, false]);
    let processes =
        |most| cgroup.set(&Limits { processes: Some(most), ..Limits::default() }).is_ok();
    assert_eq!([1 << 22, (1 << 22) + 1].map(processes), [true, false]);
}
