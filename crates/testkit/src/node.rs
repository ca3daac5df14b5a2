//! Runs `tabard node` for one test, which must be [`isolated`](crate::isolated).

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::client::nfs3::Nfs3;
use crate::client::rpc::{Auth, Client, Route};
use crate::log::Log;
use crate::{PATIENCE, process, shell, wait_for};

/// Its tenants are purged when this is dropped, since their cgroups would outlast the test.
pub struct Node {
    binary: PathBuf,
    folder: TempDir,
    /// Further arguments to `tabard node`, from its next start on.
    pub args: String,
    child: Option<Child>,
    log: Log,
}

impl Node {
    /// The address that the test calls tenants from. Give them others in its /24.
    pub const HOST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

    /// Tests of the `tabard` crate find `binary` in `env!("CARGO_BIN_EXE_tabard")`.
    pub fn start(binary: impl Into<PathBuf>) -> Self {
        let mut node = Self::new(binary);
        node.restart();
        node
    }

    pub fn start_with_machines(binary: impl Into<PathBuf>) -> Self {
        let mut node = Self::new(binary);
        node.args = Self::flags_for_machines();
        node.restart();
        node
    }

    /// Those in `TABARD_TEST_MACHINES`, and the test guest's kernel unless they name another.
    pub fn flags_for_machines() -> String {
        let chosen = std::env::var("TABARD_TEST_MACHINES").unwrap_or_default();
        if chosen.contains("--vm-kernel") {
            return chosen;
        }
        format!("{chosen} --vm-kernel {}/vmlinux", crate::guest::prepare_kernel().display())
    }

    /// [`Self::restart`] starts it.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        assert!(crate::namespace::is_isolated(), "a node changes the network and the mounts");
        shell(&format!("ip address replace {} dev lo", Self::HOST));
        let folder = TempDir::with_prefix("tabard-node-").expect("a temporary folder");
        let log = Log::within(folder.path());
        Self { binary: binary.into(), folder, args: String::new(), child: None, log }
    }

    /// A path in the folder that commands run in. The node's state is `state`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Runs a script in that folder.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        shell(&format!("cd {:?}; umask 022\n{script}", self.folder.path()))
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a running node").id()
    }

    /// `tabard ARGS`, which are split at blanks, for the node's state folder.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args.split_whitespace()).arg("--state").arg(self.path("state"));
        command.current_dir(&self.folder).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Output {
        self.command(args).output().expect("the binary")
    }

    /// What `tabard tenant ARGS --json` prints. It must succeed.
    #[track_caller]
    pub fn tenant(&self, args: &str) -> Value {
        let output = self.run(&format!("tenant {args} --json"));
        assert!(output.status.success(), "tenant {args}: {output:?}");
        serde_json::from_slice(&output.stdout).expect("JSON")
    }

    /// Boards a small tenant at 192.0.2.`number`, and shares its volume with [`Self::HOST`].
    #[track_caller]
    pub fn board(&self, name: &str, number: u8) {
        let host = Self::HOST;
        self.tenant(&format!("add {name} --size 16M --listen 192.0.2.{number} --allow {host}"));
    }

    /// A caller of the tenant at 192.0.2.`number`, whose gid equals its uid.
    pub fn client(number: u8, id: u32) -> Nfs3 {
        let server = (Ipv4Addr::new(192, 0, 2, number), 2049).into();
        let route = Route { source: IpAddr::V4(Self::HOST), ..Route::to(server) };
        Nfs3::new(Client::new(route, Auth::sys(id, id, &[])))
    }

    /// The process of a tenant's server, once it has one.
    #[track_caller]
    pub fn pid_of(&self, name: &str) -> u32 {
        let pid = || {
            let listing = self.tenant("list");
            let tenant = listing["tenants"].as_array()?.iter().find(|it| it["name"] == name)?;
            tenant["pid"].as_u64()?.try_into().ok()
        };
        wait_for(&format!("{name} to run"), pid)
    }

    /// Signals a tenant's server, and returns its process.
    #[track_caller]
    pub fn signal_tenant(&self, name: &str, signal: Signal) -> u32 {
        let pid = self.pid_of(name);
        kill_process(Pid::from_raw(pid.cast_signed()).expect("a process"), signal).expect("kill");
        pid
    }

    /// Kills a tenant's server, and waits for the next.
    #[track_caller]
    pub fn crash_tenant(&self, name: &str) {
        let dead = self.signal_tenant(name, Signal::KILL);
        wait_for("a new server", || (self.pid_of(name) != dead).then_some(()));
    }

    /// What the node has written to stderr since it last started.
    pub fn log(&self) -> String {
        self.log.latest()
    }

    /// The first line of the log that contains `text`, once there is one.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.log.wait_for(text)
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        let mut child = self.child.take().expect("a running node");
        process::send(&child, Signal::TERM);
        wait_for("the node to exit", || child.try_wait().expect("wait"))
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        process::kill(&mut self.child);
    }

    /// `kill -9` if it runs, then a new start. Slow tenants may still be on their way afterwards.
    pub fn restart(&mut self) {
        self.spawn();
        self.wait_for_log("the node is ready");
    }

    fn spawn(&mut self) {
        self.kill();

        let mut command = self.command(&format!("node {}", self.args));
        command.stdout(Stdio::null()).stderr(self.log.begin());
        self.child = Some(command.spawn().expect("the binary"));
    }

    /// Must not panic, as the test may be doing so already.
    fn purge_all(&mut self) {
        let folders = fs::read_dir(self.path("state/tenants")).into_iter().flatten().flatten();
        let names: Vec<_> =
            folders.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
        let answers = |node: &Self| node.run("tenant list").status.success();
        if !names.is_empty() && !answers(self) {
            self.args.clear();
            self.spawn();
            let deadline = Instant::now() + PATIENCE;
            while !answers(self) && Instant::now() < deadline {}
        }
        names.iter().for_each(|name| drop(self.run(&format!("tenant remove {name} --purge"))));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.purge_all();
        self.kill();
        self.log.review("the node");
    }
}
