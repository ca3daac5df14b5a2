//! Running other processes, and reading what they use.

use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use testkit::wait_for;

/// Killed when it is dropped.
pub(crate) struct Daemon(Child);

impl Daemon {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Sends SIGTERM and waits for the exit.
    pub(crate) fn terminate(mut self) {
        let pid = rustix::process::Pid::from_child(&self.0);
        rustix::process::kill_process(pid, testkit::Signal::TERM).expect("kill");
        self.0.wait().expect("wait");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Should this fail, the end of the namespace does the same.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// In user and kernel mode, by all the threads that the process has had.
pub(crate) fn cpu_time(pid: u32) -> Duration {
    let clock = clock_getcpuclockid(Pid::from_raw(pid.cast_signed()));
    clock.and_then(|clock| clock.now()).expect("a running process").into()
}

/// The process, and those that its first thread has started.
pub(crate) fn with_children(pid: u32) -> Vec<u32> {
    let children =
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).expect("a running process");
    let children = children.split_whitespace().map(|child| child.parse().expect("a process id"));
    children.chain([pid]).collect()
}

/// Waits until the process has no children. The kernel tells their time only in ticks.
pub(crate) fn cpu_time_of_past_children(pid: u32) -> Duration {
    let read =
        |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).expect("a running process");
    wait_for("children to end", || read(&format!("task/{pid}/children")).is_empty().then_some(()));
    let stat = read("stat");
    let (_, after_name) = stat.rsplit_once(')').expect("a name in parentheses");
    // Fields 16 and 17 of proc_pid_stat(5).
    let fields = after_name.split_whitespace().skip(13).take(2);
    let ticks: u32 = fields.map(|field| field.parse::<u32>().expect("a number")).sum();
    Duration::from_secs_f64(f64::from(ticks) / rustix::param::clock_ticks_per_second() as f64)
}

/// What the process and its past children have fetched from disks.
pub(crate) fn bytes_from_disk(pid: u32) -> f64 {
    number_after("read_bytes:", pid, "io")
}

pub(crate) fn resident_mib(pid: u32) -> f64 {
    status_mib(pid, "VmRSS:")
}

pub(crate) fn peak_resident_mib(pid: u32) -> f64 {
    status_mib(pid, "VmHWM:")
}

/// Each shared page counts for its share.
pub(crate) fn proportional_mib(pid: u32) -> f64 {
    number_after("Pss:", pid, "smaps_rollup") / 1024.0
}

fn status_mib(pid: u32, label: &str) -> f64 {
    number_after(label, pid, "status") / 1024.0
}

fn number_after(label: &str, pid: u32, file: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).expect("a running process");
    let number = text.split_whitespace().skip_while(|word| *word != label).nth(1);
    number.and_then(|number| number.parse().ok()).expect(label)
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
