//! Behaviour that can be seen only with a process to oneself, and therefore in a single test.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

#[allow(dead_code, reason = "the other test program uses the rest")]
#[path = "loopback/rig.rs"]
mod rig;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::thread;
use std::time::Duration;

use net::Limits;
use rig::{Rig, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The status file of the thread with this name, which can be read again with no descriptor free.
fn status_of(name: &str) -> File {
    let find = || {
        let mut tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
        tasks.find(|task| fs::read_to_string(task.join("comm")).unwrap().trim() == name)
    };
    // A thread names itself, once it runs.
    eventually(|| find().is_some());
    File::open(find().unwrap().join("status")).unwrap()
}

/// Waits for a spell in which a thread neither runs nor wakes.
fn comes_to_rest(mut status: &File, spell: Duration) {
    let mut activity = || {
        status.rewind().unwrap();
        let text = io::read_to_string(status).unwrap();
        text.lines().filter(|line| line.contains("ctxt") || line.starts_with("State")).collect()
    };
    eventually(|| {
        let before: String = activity();
        thread::sleep(spell);
        activity() == before && before.contains("sleeping")
    });
}

#[test]
fn the_server_rests_when_idle_and_when_out_of_descriptors() {
    let rig = Rig::new(Limits { workers: 1, ..Limits::default() });
    let mut old = rig.client(1);
    old.echo(b"work");
    comes_to_rest(&status_of("watchdog"), Duration::from_secs(1));
    let worker = status_of("worker");

    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let mut ballast: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    ballast.pop();
    let mut new = rig.client(2);
    new.echo(b"in the place of the idle one");
    old.assert_closed();

    // With nothing to displace, the connection waits in the kernel until a descriptor is free.
    new.send(&[b"close"]);
    new.assert_closed();
    let mut waiting = rig.client(3);
    waiting.send(&[b"patient"]);
    comes_to_rest(&worker, Duration::from_millis(100));
    waiting.assert_unanswered();
    drop(ballast);
    assert_eq!(waiting.receive(), b"patient");
}
