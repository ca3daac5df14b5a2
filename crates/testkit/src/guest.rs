//! A second machine with Debian's kernel, and so with the NFS client that people really use.
//!
//! It is emulated, so it needs neither KVM nor NFS support from the host's kernel. The test stays
//! in charge: it hands the guest one shell script at a time, and acts on the server in between.
//! Starting a program in the guest is slow; scripts should start few.

mod machine;

use std::io::{BufRead, BufReader, Write};
use std::num::NonZero;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::namespace::{isolated, shell};
pub use machine::Clock;
use machine::Machine;
pub(crate) use machine::prepare_kernel;
pub use machine::prepare_tlshd;

/// Fails a test whose script hangs, early enough that the server's log is still shown.
const SCRIPT_TIME_LIMIT: Duration = Duration::from_secs(300);

/// Runs `test` [`isolated`], with a freshly booted guest as the only other machine on the network.
pub fn with_guest(test: impl FnOnce(&mut Guest)) {
    with_guest_booted("", test);
}

/// As [`with_guest`], with more `options` on its kernel's command line.
pub fn with_guest_booted(options: &str, test: impl FnOnce(&mut Guest)) {
    // This may have to download, which is impossible once isolated.
    machine::prepare_kernel();
    let _place = Place::take();
    isolated(|| test(&mut Guest::boot_with(Clock::Host, options, &[])));
}

/// Most tests wait more than they work, so many run at once. An emulator works.
struct Place;

static GUESTS: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

impl Place {
    fn take() -> Self {
        let most = thread::available_parallelism().map_or(1, NonZero::get) + 1;
        let running = GUESTS.0.lock().expect("counting guests");
        *GUESTS.1.wait_while(running, |running| *running >= most).expect("counting guests") += 1;
        Self
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        *GUESTS.0.lock().expect("counting guests") -= 1;
        GUESTS.1.notify_one();
    }
}

/// The running guest. It sees the host's files, but may miss changes to those it has already read,
/// and its own changes stay in its memory. It knows the host by the name `server`.
pub struct Guest {
    _machine: Machine,
    agent: BufReader<UnixStream>,
    jobs_started: u32,
}

/// A script that is running in the guest.
#[must_use = "a job's failure shows only when it is finished"]
pub struct Job(u32);

impl Guest {
    pub const HOST_IPV4: &str = "192.0.2.1";
    pub const HOST_IPV6: &str = "2001:db8::1";
    pub const IPV4: &str = "192.0.2.2";
    pub const IPV6: &str = "2001:db8::2";

    /// For a caller that has a private network already, and has run `prepare-kernel` outside it.
    /// Tests use [`with_guest`]. There can be one guest at a time.
    pub fn boot(clock: Clock) -> Self {
        Self::boot_with(clock, "", &[])
    }

    /// The same with disks, each of which has its image's file name as its serial number. Dropping
    /// the guest cuts its power: the images keep only what its kernel has sent to them.
    pub fn boot_with_disks(images: &[PathBuf]) -> Self {
        Self::boot_with(Clock::Host, "", images)
    }

    fn boot_with(clock: Clock, options: &str, disks: &[PathBuf]) -> Self {
        let (ours, theirs) = UnixStream::pair().expect("making a socket pair");
        ours.set_read_timeout(Some(SCRIPT_TIME_LIMIT)).expect("setting a time limit");
        let machine = Machine::boot(&machine::prepare_kernel(), theirs, clock, options, disks);
        let mut guest = Self { _machine: machine, agent: BufReader::new(ours), jobs_started: 0 };
        connect(&mut guest);
        guest
    }

    /// Runs a script as root. See [`Guest::start`] and [`Guest::finish`].
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        self.run_as(0, script)
    }

    #[track_caller]
    pub fn run_as(&mut self, uid: u32, script: &str) -> String {
        let job = self.start(uid, script);
        self.finish(job)
    }

    /// All that a script prints. It must fail.
    #[track_caller]
    pub fn failure(&mut self, uid: u32, script: &str) -> String {
        self.run_as(uid, &format!("if ({script}) 2>&1; then exit 1; fi"))
    }

    /// Starts a bash script that stops at its first failure. Its only group has the number `uid`.
    pub fn start(&mut self, uid: u32, script: &str) -> Job {
        self.jobs_started += 1;
        let job = self.jobs_started;
        eprintln!("guest job {job}, uid {uid}: {}", script.trim().lines().last().unwrap_or(""));
        self.send(&["start", &job.to_string(), &uid.to_string(), script]);
        Job(job)
    }

    /// Waits for a script and returns what it printed. Panics if it failed or wrote to stderr:
    /// a warning from `tar` or `git` is often the only sign of a server's mistake.
    #[track_caller]
    pub fn finish(&mut self, Job(job): Job) -> String {
        self.send(&["wait", &job.to_string()]);
        let [status, stdout, stderr] = [(); 3].map(|()| self.receive());
        assert!(
            status == "0" && stderr.is_empty(),
            "guest job {job} ended with status {status}\nstdout: {stdout}\nstderr: {stderr}"
        );
        stdout
    }

    fn send(&mut self, fields: &[&str]) {
        let message = fields.join("\0") + "\0";
        self.agent.get_mut().write_all(message.as_bytes()).expect("the guest has stopped");
    }

    fn receive(&mut self) -> String {
        let mut field = Vec::new();
        self.agent.read_until(0, &mut field).expect("the guest did not answer in time");
        assert_eq!(field.pop(), Some(0), "the guest has stopped");
        String::from_utf8_lossy(&field).into_owned()
    }
}

/// Gives both ends of the cable their addresses.
fn connect(guest: &mut Guest) {
    let configure = |device: &str, ipv4: &str, ipv6: &str| {
        format!(
            "ip -batch - <<< 'link set lo up
                address add {ipv4}/24 dev {device}
                address add {ipv6}/64 dev {device} nodad
                link set {device} up'"
        )
    };
    shell(&configure(machine::TAP, Guest::HOST_IPV4, Guest::HOST_IPV6));
    guest.run(&configure("eth0", Guest::IPV4, Guest::IPV6));
    guest.run(&format!(
        "rm -f /etc/hosts /etc/resolv.conf
        printf '%s\\n' '127.0.0.1 localhost client' '{} server' > /etc/hosts
        echo client > /proc/sys/kernel/hostname",
        Guest::HOST_IPV4
    ));
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn scripts_run_side_by_side_and_their_failures_show() {
        with_guest(|guest| {
            guest.run("mkfifo -m 666 /run/pipe");
            let reader = guest.start(7, "id -u; id -G; cat /run/pipe");
            guest.run("echo hello > /run/pipe");
            assert_eq!(guest.finish(reader), "7\n7\nhello");

            for script in ["false; true", "false | true", "echo $unset", "echo warning >&2"] {
                for uid in [0, 7] {
                    let outcome = catch_unwind(AssertUnwindSafe(|| guest.run_as(uid, script)));
                    assert!(outcome.is_err(), "{script} passed as uid {uid}");
                }
            }
            assert_eq!(guest.run("echo still here"), "still here");
        });
    }
}
