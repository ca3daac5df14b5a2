//! A tenant's process, held by a pidfd so that no other is ever taken for it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Child;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use serde::{Deserialize, Serialize};

/// What finds a process again after the node has restarted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    /// In clock ticks since the boot.
    started: u64,
    boot: String,
}

/// Dropping it leaves the process running. Its descriptor becomes readable when the process ends.
#[derive(Debug)]
pub struct Process {
    pidfd: OwnedFd,
    identity: Identity,
    exit: OnceLock<Exit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Only its parent is told.
    Unknown,
}

impl Identity {
    fn of(pid: u32) -> io::Result<Self> {
        const STARTED_AFTER_NAME: usize = 19;
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        // The process chooses its name, which may hold any byte.
        let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
        let started = (String::from_utf8_lossy(after_name).split_whitespace())
            .nth(STARTED_AFTER_NAME)
            .and_then(|ticks| ticks.parse().ok())
            .ok_or_else(|| io::Error::other(format!("/proc/{pid}/stat has no start time")))?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into();
        Ok(Self { pid, started, boot })
    }
}

impl Process {
    pub(super) fn of_child(child: &Child) -> io::Result<Self> {
        Self::open(child.id())
    }

    /// `None` if that process has ended.
    pub fn adopt(identity: &Identity) -> io::Result<Option<Self>> {
        match Self::open(identity.pid) {
            Ok(process) if process.identity == *identity => {
                Ok(process.wait(Duration::ZERO)?.is_none().then_some(process))
            }
            Ok(_) => Ok(None),
            Err(error) => match Errno::from_io_error(&error) {
                // The last means that the number is now a thread's.
                Some(Errno::SRCH | Errno::NOENT | Errno::INVAL) => Ok(None),
                _ => Err(error),
            },
        }
    }

    fn open(pid: u32) -> io::Result<Self> {
        let number = pid.try_into().ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let pidfd = pidfd_open(number, PidfdFlags::empty())?;
        Ok(Self { pidfd, identity: Identity::of(pid)?, exit: OnceLock::new() })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Succeeds also if the process has ended.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match pidfd_send_signal(&self.pidfd, signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// `None` if it still runs after `patience`. Every call gives the same exit.
    pub fn wait(&self, patience: Duration) -> io::Result<Option<Exit>> {
        let began = Instant::now();
        loop {
            let left = Timespec::try_from(patience.saturating_sub(began.elapsed())).ok();
            match poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], left.as_ref()) {
                Ok(0) => return Ok(None),
                Ok(_) => return Ok(Some(*self.exit.get_or_init(|| self.reap()))),
                Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    fn reap(&self) -> Exit {
        let reap = || waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
        let Ok(Some(status)) = rustix::io::retry_on_intr(reap) else { return Exit::Unknown };
        let by_signal = status.terminating_signal().map(Exit::Signal);
        status.exit_status().map(Exit::Code).or(by_signal).unwrap_or(Exit::Unknown)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Unknown => f.write_str("ended"),
        }
    }
}
