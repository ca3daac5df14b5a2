//! Limits on a tenant's memory, CPU time and processes, through cgroups v1 or v2.

mod hierarchy;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::errors::{Step, refusal};
use hierarchy::{Controller, Hierarchy, Version, processes_in, write};

/// The kernel's usual period, in microseconds.
const CPU_PERIOD: f64 = 100_000.0;
/// The kernel takes no quota under a millisecond.
const CPUS: RangeInclusive<f64> = 0.01..=8192.0;
/// The kernel's highest limit on processes.
const MAX_PROCESSES: u32 = 1 << 22;

/// How long killed processes may take to go. One may be waiting for a disk.
const PATIENCE: Duration = Duration::from_secs(30);

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    /// In bytes, with the page cache, and with no swap on top.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// Threads count.
    pub processes: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CgroupUsage {
    /// In bytes, with the page cache.
    pub memory: u64,
    /// How many processes were killed for lack of memory.
    pub memory_kills: u64,
    pub cpu_time: Duration,
    /// For how long the CPU limit has held the tenant back.
    pub throttled: Duration,
    /// Threads count.
    pub processes: u64,
}

/// Where one node keeps its tenants' cgroups.
#[derive(Clone, Debug)]
pub struct Cgroups(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    hierarchies: Vec<Hierarchy>,
    /// The node's folder comes with its first tenant, and goes with its last.
    changing: Mutex<()>,
}

impl Cgroups {
    /// `state` is the node's own folder, which tells its cgroups from another node's. Fails with the
    /// cause if a controller is missing. Under v2 this may move the calling process into a cgroup
    /// below its own, so call it before starting any other.
    pub fn open(state: &Path) -> io::Result<Self> {
        let digest = blake3::hash(state.as_os_str().as_bytes()).to_hex();
        let hierarchies = hierarchy::find(&format!("tabard-{}", &digest[..12]))?;
        Ok(Self(Arc::new(Shared { hierarchies, changing: Mutex::new(()) })))
    }

    /// Names a tenant's cgroup, which need not exist yet. `name` is one component of a path.
    pub fn tenant(&self, name: &str) -> Cgroup {
        // With the prefix, no name is that of a control file.
        Cgroup { shared: Arc::clone(&self.0), folder: format!("tenant-{name}") }
    }
}

/// Dropping this leaves the cgroup in place.
#[derive(Clone, Debug)]
pub struct Cgroup {
    shared: Arc<Shared>,
    folder: String,
}

impl Cgroup {
    /// Makes or adopts the cgroup, and sets its limits. They hold at once.
    pub fn set(&self, limits: &Limits) -> io::Result<()> {
        if limits.cpus.is_some_and(|cpus| !CPUS.contains(&cpus)) {
            return Err(refusal("the number of CPUs must be between 0.01 and 8192"));
        }
        if limits.processes.is_some_and(|most| !(1..=MAX_PROCESSES).contains(&most)) {
            return Err(refusal(format!(
                "the number of processes must be between 1 and {MAX_PROCESSES}"
            )));
        }
        self.create().step("make the tenant's cgroup")?;
        self.limit_memory(limits.memory).step("limit the tenant's memory")?;
        self.limit_cpus(limits.cpus).step("limit the tenant's CPU time")?;
        write(&self.of(Controller::Pids).0, "pids.max", or(limits.processes, "max"))
    }

    /// Moves a process in, with all its threads.
    pub fn add(&self, pid: u32) -> io::Result<()> {
        self.folders().try_for_each(|folder| write(&folder, "cgroup.procs", pid))
    }

    pub fn usage(&self) -> io::Result<CgroupUsage> {
        let (memory, version) = self.of(Controller::Memory);
        let (current, events) = match version {
            Version::V1 => ("memory.usage_in_bytes", "memory.oom_control"),
            Version::V2 => ("memory.current", "memory.events"),
        };
        let cpu_time = match self.of(Controller::CpuAccounting) {
            (cpu, Version::V1) => Duration::from_nanos(number(&cpu, "cpuacct.usage", "")?),
            (cpu, Version::V2) => Duration::from_micros(number(&cpu, "cpu.stat", "usage_usec ")?),
        };
        let throttled = match self.of(Controller::Cpu) {
            (cpu, Version::V1) => {
                Duration::from_nanos(number(&cpu, "cpu.stat", "throttled_time ")?)
            }
            (cpu, Version::V2) => {
                Duration::from_micros(number(&cpu, "cpu.stat", "throttled_usec ")?)
            }
        };
        Ok(CgroupUsage {
            memory: number(&memory, current, "")?,
            memory_kills: number(&memory, events, "oom_kill ")?,
            cpu_time,
            throttled,
            processes: number(&self.of(Controller::Pids).0, "pids.current", "")?,
        })
    }

    /// Kills every process in the cgroup, if there is one, and waits until they have gone.
    pub fn kill(&self) -> io::Result<()> {
        let deadline = Instant::now() + PATIENCE;
        for folder in self.folders() {
            while kill_some(&folder)? {
                if Instant::now() > deadline {
                    return Err(io::Error::new(
                        ErrorKind::TimedOut,
                        "the tenant's processes do not end",
                    ));
                }
                sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    }

    /// Kills what is in the cgroup, and removes whatever there is of it.
    pub fn remove(&self) -> io::Result<()> {
        self.kill()?;
        let deadline = Instant::now() + PATIENCE;
        for folder in self.folders() {
            while let Err(error) = fs::remove_dir(&folder) {
                match error.kind() {
                    ErrorKind::NotFound => break,
                    // A process leaves the list before its last thread has left the cgroup.
                    ErrorKind::ResourceBusy if Instant::now() < deadline => {
                        sleep(Duration::from_millis(2))
                    }
                    _ => return Err(error).step(format_args!("remove {}", folder.display())),
                }
            }
        }
        let _changing = self.shared.changing.lock();
        for hierarchy in &self.shared.hierarchies {
            // This fails while there are other tenants.
            let _ = fs::remove_dir(&hierarchy.home);
        }
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        let _changing = self.shared.changing.lock();
        self.shared.hierarchies.iter().try_for_each(|hierarchy| hierarchy.make(&self.folder))
    }

    fn limit_memory(&self, bytes: Option<u64>) -> io::Result<()> {
        let (folder, version) = self.of(Controller::Memory);
        // A kernel that does not account for swap has no such file.
        let limit_swap = |file, value: &str| match write(&folder, file, value) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            written => written,
        };
        match version {
            Version::V1 => {
                // This is memory and swap together, and may never be below the limit on memory.
                limit_swap("memory.memsw.limit_in_bytes", "-1")?;
                write(&folder, "memory.limit_in_bytes", or(bytes, "-1")).map_err(|error| {
                    let is_too_low = error.kind() == ErrorKind::ResourceBusy;
                    if is_too_low { refusal("it is using more than that now") } else { error }
                })?;
                limit_swap("memory.memsw.limit_in_bytes", &or(bytes, "-1"))
            }
            Version::V2 => {
                limit_swap("memory.swap.max", if bytes.is_some() { "0" } else { "max" })?;
                write(&folder, "memory.max", or(bytes, "max"))
            }
        }
    }

    fn limit_cpus(&self, cpus: Option<f64>) -> io::Result<()> {
        let quota = cpus.map(|cpus| (cpus * CPU_PERIOD).round());
        match self.of(Controller::Cpu) {
            (folder, Version::V1) => {
                write(&folder, "cpu.cfs_period_us", CPU_PERIOD)?;
                write(&folder, "cpu.cfs_quota_us", or(quota, "-1"))
            }
            (folder, Version::V2) => {
                write(&folder, "cpu.max", format!("{} {CPU_PERIOD}", or(quota, "max")))
            }
        }
    }

    fn of(&self, controller: Controller) -> (PathBuf, Version) {
        let mut hierarchies = self.shared.hierarchies.iter();
        let hierarchy = hierarchies.find(|hierarchy| hierarchy.controllers.contains(&controller));
        let hierarchy = hierarchy.expect("every controller was found at the start");
        (hierarchy.home.join(&self.folder), hierarchy.version)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.shared.hierarchies.iter().map(|hierarchy| hierarchy.home.join(&self.folder))
    }
}

/// Returns whether there were any processes.
fn kill_some(folder: &Path) -> io::Result<bool> {
    /// Each takes a descriptor.
    const AT_ONCE: usize = 64;
    let listed = processes_in(folder)?;
    let open = |&pid: &i32| Some((pid, pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?));
    let opened: Vec<_> = listed.iter().filter_map(open).take(AT_ONCE).collect();
    // A number may have passed to a stranger before it was opened.
    let still_listed = processes_in(folder)?;
    for (_, process) in opened.iter().filter(|(pid, _)| still_listed.contains(pid)) {
        // It may have ended by itself.
        let _ = pidfd_send_signal(process, Signal::KILL);
    }
    Ok(!listed.is_empty())
}

/// The number that follows `label` at the start of a line.
fn number(folder: &Path, file: &str, label: &str) -> io::Result<u64> {
    let path = folder.join(file);
    let number = fs::read_to_string(&path).and_then(|text| {
        let number = text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok());
        number.ok_or_else(|| ErrorKind::InvalidData.into())
    });
    number.step(format_args!("read {}", path.display()))
}

fn or(limit: Option<impl ToString>, unlimited: &str) -> String {
    limit.map_or_else(|| unlimited.to_owned(), |limit| limit.to_string())
}
