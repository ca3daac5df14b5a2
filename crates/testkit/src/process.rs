//! Choosing the program under test, and ending the processes that a test has started.

use std::path::PathBuf;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

/// `TABARD_TEST_BINARY`, by which a slow suite tests another build, or else the one that was `built`.
pub fn binary_under_test(built: &str) -> PathBuf {
    std::env::var_os("TABARD_TEST_BINARY").map_or_else(|| built.into(), Into::into)
}

pub(crate) fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).expect("kill");
}

/// `kill -9`, if it runs.
pub(crate) fn kill(child: &mut Option<Child>) {
    if let Some(mut child) = child.take() {
        child.kill().and_then(|()| child.wait()).expect("kill");
    }
}
