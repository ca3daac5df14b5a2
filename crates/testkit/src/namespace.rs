//! Gives a test a network, a mount table and a process table of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

/// Ends a test that hangs. Far above what any test takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// What timeout(1) exits with when the limit is reached.
const TIMED_OUT: i32 = 124;

/// Set inside the namespaces, to a file that the test creates once it has passed.
const RECEIPT: &str = "TABARD_TEST_RECEIPT";

/// Runs `test` where loopback is the only network, every port is free, `/run` is empty and mounts
/// are private. Whichever way it ends, its processes and temporary files end with it. Needs root.
///
/// A thread that has a process table of its own cannot start threads, so the test binary is run
/// again, for the calling test alone. Code before this call therefore runs twice.
pub fn isolated(test: impl FnOnce()) {
    isolate(TIME_LIMIT, Stdio::piped(), test);
}

/// As [`isolated`], for a test that may take `longer` than others. It shows its output as it goes.
pub fn isolated_at_length(longer: Duration, test: impl FnOnce()) {
    isolate(TIME_LIMIT + longer, Stdio::inherit(), test);
}

fn isolate(limit: Duration, stderr: Stdio, test: impl FnOnce()) {
    let Some(receipt) = env::var_os(RECEIPT) else { return run_again_in_namespaces(limit, stderr) };
    shell("ip link set lo up; mount -t tmpfs -o mode=755 tmpfs /run");
    test();
    fs::write(receipt, "").expect("writing the receipt");
}

/// The benchmarks are process 1 of their own namespaces.
pub(crate) fn is_isolated() -> bool {
    env::var_os(RECEIPT).is_some() || std::process::id() == 1
}

/// Runs a bash script on this machine and returns what it printed. Panics if any command fails.
#[track_caller]
pub fn shell(script: &str) -> String {
    let output = Command::new("bash")
        .args(["-euo", "pipefail", "-c", script])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("LC_ALL", "C")
        .output()
        .expect("starting bash");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}\nended with {}\n{stdout}{stderr}", output.status);
    stdout.trim_end().to_owned()
}

fn run_again_in_namespaces(limit: Duration, stderr: Stdio) {
    assert!(rustix::process::geteuid().is_root(), "this test needs root; use scripts/test");
    let this_thread = thread::current();
    let name = this_thread.name().expect("the harness names each thread after its test");
    let scratch = tempfile::tempdir().expect("making a scratch folder");
    fs::set_permissions(&scratch, Permissions::from_mode(0o1777)).expect("opening it to all users");
    let receipt = scratch.path().join("passed");

    // timeout(1) is process 1: when it exits or is killed, the kernel kills all the others.
    let output = Command::new("setpriv")
        .arg("--pdeathsig=KILL")
        .args(["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"])
        .args(["timeout", "--foreground", &limit.as_secs().to_string()])
        .arg(env::current_exe().expect("finding the test binary"))
        .args(["--exact", name, "--include-ignored", "--nocapture"])
        .env(RECEIPT, &receipt)
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::null())
        .stderr(stderr)
        .output()
        .expect("starting setpriv");

    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert_ne!(output.status.code(), Some(TIMED_OUT), "{name} was stopped after {limit:?}");
    assert!(output.status.success() && receipt.exists(), "{name} failed in its namespaces");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_up_and_run_is_empty() {
        isolated(|| {
            assert_eq!(shell("ip -brief link show up | cut -d ' ' -f 1"), "lo");
            assert_eq!(shell("ls -A /run"), "");
            assert_eq!(shell("cat /proc/1/comm"), "timeout");
        });
    }

    /// The sleeper holds the test's stderr, so this would hang if it outlived the test.
    #[test]
    fn a_failure_is_reported_and_leaves_no_process() {
        let outcome = std::panic::catch_unwind(|| {
            isolated(|| {
                let mut sleeper = Command::new("sleep").arg("infinity").spawn().unwrap();
                thread::spawn(move || sleeper.wait());
                std::process::exit(1);
            });
        });
        assert!(outcome.is_err());
    }
}
