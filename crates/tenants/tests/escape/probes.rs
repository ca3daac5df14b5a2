//! The ways out that are tried, and the layers that stop each one alone. `docs/security.md` has the
//! same table.

use std::fs::{self, File, Permissions};
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{self, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::mqueue::{MQ_OFlag, mq_open};
use nix::sys::ptrace;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use sys::kernel_handle::KernelHandle;
use tenants::sandbox::Layer::{
    self, IpcNamespace as Ipc, Landlock, MountNamespace as Mount, NetworkNamespace as Network,
    PidNamespace as Pids, Seccomp, UserNamespace as User,
};
use tenants::sandbox::VOLUME;

pub(crate) const REACHED: &str = "reached";
pub(crate) const ABSTRACT_SOCKET: &str = "stand-in";
pub(crate) const QUEUE: &str = "/stand-in";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Targets {
    /// Holds `host`, and the folders of `tenant` and `neighbour`. Anyone may pass through it.
    pub top: PathBuf,
    pub neighbour: i32,
    pub neighbours_port: SocketAddr,
    pub hosts_port: SocketAddr,
    /// Of a file of the host's, on the same file system as the volume.
    pub handle: (i32, Vec<u8>),
    /// Open on a file of the host's, and not close-on-exec.
    pub descriptor: i32,
    /// For a connection, since a filter may drop it without a word.
    pub patience: Duration,
}

pub(crate) struct Probe {
    pub name: &'static str,
    stopped_by: &'static [Layer],
    /// The version of Landlock from which that stops it too.
    by_landlock_from: Option<i64>,
    attempt: fn(&Targets) -> io::Result<()>,
}

pub(crate) const PROBES: [Probe; 14] = [
    Probe {
        name: "read a neighbour's file",
        stopped_by: &[User, Mount, Landlock],
        by_landlock_from: None,
        attempt: |at| fs::read(at.top.join("neighbour/volume/private")).map(drop),
    },
    Probe {
        name: "read it through /proc",
        stopped_by: &[User, Mount, Landlock],
        by_landlock_from: None,
        attempt: |at| fs::read(format!("/proc/{}/root{VOLUME}/private", at.neighbour)).map(drop),
    },
    Probe {
        name: "read a public file of the host's",
        stopped_by: &[Mount, Landlock],
        by_landlock_from: None,
        attempt: |at| fs::read(at.top.join("host/public")).map(drop),
    },
    Probe {
        name: "change that file's mode",
        stopped_by: &[User, Mount],
        by_landlock_from: None,
        attempt: |at| {
            fs::set_permissions(at.top.join("host/public"), Permissions::from_mode(0o644))
        },
    },
    Probe {
        name: "open it by handle",
        stopped_by: &[User, Seccomp],
        by_landlock_from: None,
        attempt: |at| {
            let handle = KernelHandle::from_parts(at.handle.0, &at.handle.1).unwrap();
            let volume = File::open(at.own_volume()).unwrap();
            Ok(handle.open(volume.as_fd()).map(drop)?)
        },
    },
    Probe {
        name: "use a descriptor that the node left open",
        // It is closed before any layer is applied.
        stopped_by: &Layer::ALL,
        by_landlock_from: None,
        attempt: |at| {
            let file = fs::read_link(format!("/proc/self/fd/{}", at.descriptor))?;
            if file.ends_with("public") { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
        },
    },
    Probe {
        name: "signal a neighbour",
        stopped_by: &[User, Pids, Seccomp],
        by_landlock_from: Some(6),
        attempt: |at| Ok(kill_process(Pid::from_raw(at.neighbour).unwrap(), Signal::WINCH)?),
    },
    Probe {
        name: "trace a neighbour",
        stopped_by: &[User, Pids, Landlock, Seccomp],
        by_landlock_from: None,
        attempt: |at| {
            Ok(ptrace::seize(nix::unistd::Pid::from_raw(at.neighbour), ptrace::Options::empty())?)
        },
    },
    Probe {
        name: "connect to a neighbour's port",
        stopped_by: &[Network],
        by_landlock_from: None,
        attempt: |at| TcpStream::connect_timeout(&at.neighbours_port, at.patience).map(drop),
    },
    Probe {
        name: "connect to a port of the host's",
        stopped_by: &[Network],
        by_landlock_from: None,
        attempt: |at| TcpStream::connect_timeout(&at.hosts_port, at.patience).map(drop),
    },
    Probe {
        name: "connect to the control socket",
        stopped_by: &[User, Mount],
        by_landlock_from: Some(9),
        attempt: |at| UnixStream::connect(at.top.join("host/control")).map(drop),
    },
    Probe {
        name: "connect to an abstract socket",
        stopped_by: &[Network],
        by_landlock_from: Some(6),
        attempt: |_| {
            UnixStream::connect_addr(&net::SocketAddr::from_abstract_name(ABSTRACT_SOCKET)?)
                .map(drop)
        },
    },
    Probe {
        name: "open a public message queue",
        stopped_by: &[Ipc, Landlock, Seccomp],
        by_landlock_from: None,
        attempt: |_| {
            Ok(mq_open(QUEUE, MQ_OFlag::O_RDONLY, nix::sys::stat::Mode::empty(), None).map(drop)?)
        },
    },
    // It comes last, since nothing returns from it.
    Probe {
        name: EXEC,
        stopped_by: &[Mount, Landlock, Seccomp],
        by_landlock_from: None,
        attempt: |at| {
            Err(Command::new(at.own_volume().join("echo")).arg(format!("{EXEC}: {REACHED}")).exec())
        },
    },
];

const EXEC: &str = "run a program from its volume";

impl Probe {
    pub(crate) fn is_stopped_by(&self, layer: Layer) -> bool {
        let is_known = |from| sys::isolation::landlock_version().unwrap() >= from;
        self.stopped_by.contains(&layer)
            || (layer == Landlock && self.by_landlock_from.is_some_and(is_known))
    }
}

impl Targets {
    fn own_volume(&self) -> PathBuf {
        if self.top.exists() { self.top.join("tenant/volume") } else { VOLUME.into() }
    }
}

pub(crate) fn try_all(targets: &str) {
    let targets: Targets = serde_json::from_str(targets).unwrap();
    // A program that can do nothing at all would pass too.
    fs::write(targets.own_volume().join("own"), "its own").unwrap();
    for Probe { name, attempt, .. } in PROBES {
        println!(
            "{name}: {}",
            attempt(&targets).map_or_else(|e| e.to_string(), |()| REACHED.into())
        );
    }
}
