//! Running `tabard bench`.

use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use testkit::{Server, ganesha};

use super::ganesha::Ganesha;
use super::policy::{CALLER, Policy};

/// A server, as the load generator is told of it.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    folder: &'a Path,
    pub(crate) pid: u32,
    port: u16,
    mount_port: u16,
    caller: u32,
}

impl<'a> Target<'a> {
    /// With the usual policy.
    pub(crate) fn tabard(server: &Server, folder: &'a Path) -> Self {
        let (port, caller) = (server.port(), Policy::USUAL.caller());
        Self { folder, pid: server.pid(), port, mount_port: port, caller }
    }

    pub(crate) fn ganesha(server: &Ganesha, folder: &'a Path) -> Self {
        let (port, mount_port) = (ganesha::NFS_PORT, ganesha::MOUNT_PORT);
        Self { folder, pid: server.pid(), port, mount_port, caller: CALLER.on_server() }
    }

    pub(crate) fn at_usual_port(pid: u32, folder: &'a Path, caller: u32) -> Self {
        Self { folder, pid, port: 2049, mount_port: 2049, caller }
    }

    /// The load is still to be added.
    pub(crate) fn command(&self, generator: &Path, host: &str) -> Command {
        let mut command = Command::new(generator);
        command.args(["bench", &format!("{host}:{}", self.folder.display()), "--json"]);
        for (flag, number) in [
            ("--port", self.port.into()),
            ("--mount-port", self.mount_port.into()),
            ("--pid", self.pid),
            ("--uid", self.caller),
            ("--gid", self.caller),
        ] {
            command.args([flag, &number.to_string()]);
        }
        command
    }
}

/// Part of a line of `tabard bench --json`.
#[derive(Deserialize)]
pub(crate) struct Sample {
    pub(crate) operations_per_second: f64,
    pub(crate) server_cpu_us_per_operation: f64,
}

/// One for each workload.
pub(crate) fn reports<T: DeserializeOwned, const N: usize>(command: &mut Command) -> [T; N] {
    let output = command.output().expect("starting the load generator");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed\n{errors}");
    let mut lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    [(); N].map(|()| lines.next().and_then(Result::ok).expect("a report from the load generator"))
}
