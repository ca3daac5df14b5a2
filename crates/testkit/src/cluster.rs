//! Nodes of a cluster for one test, which must be [`isolated`](crate::isolated).
//!
//! Each has a network namespace, whose `eth0` is on the test's bridge `lan`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::log::Log;
use crate::{Node, process, shell};

/// Makes the bridge, with [`Node::HOST`] as the test's own address.
pub fn make_lan() {
    let host = Node::HOST;
    shell(&format!(
        "ip link add lan type bridge; ip address add {host}/24 dev lan; ip link set lan up"
    ));
}

/// Its tenants are killed and their cgroups removed when this is dropped.
pub struct Member {
    binary: PathBuf,
    pub name: String,
    /// Further arguments to `tabard node`, from its next start on.
    pub args: String,
    folder: TempDir,
    child: Option<Child>,
    log: Log,
}

impl Member {
    /// A machine at 192.0.2.`number`. [`Self::restart`] starts its node.
    pub fn new(binary: impl Into<PathBuf>, name: &str, number: u8, args: &str) -> Self {
        shell(&format!(
            "ip netns add {name}
            ip link add to-{name} type veth peer name eth0 netns {name}
            ip link set to-{name} master lan up
            ip -n {name} address add 192.0.2.{number}/24 dev eth0
            ip -n {name} link set eth0 up; ip -n {name} link set lo up"
        ));
        let folder = TempDir::with_prefix("tabard-member-").expect("a temporary folder");
        let (binary, name, args) = (binary.into(), name.into(), args.into());
        Self { binary, name, args, log: Log::within(folder.path()), folder, child: None }
    }

    /// A path in the folder that commands run in. The node's state is `state`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Runs a script in that folder, and in the node's network.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let (folder, name) = (self.folder.path(), &self.name);
        shell(&format!(
            "cd {folder:?}; nsenter --net=/run/netns/{name} bash -eu <<'END'\n{script}\nEND"
        ))
    }

    /// `tabard ARGS`, which are split at blanks.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.name)).arg(&self.binary);
        command.args(args.split_whitespace()).arg("--state").arg(self.path("state"));
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &str) -> Output {
        self.command(args).output().expect("the binary")
    }

    /// What `tabard ARGS --json` prints. It must succeed.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        let output = self.run(&format!("{args} --json"));
        assert!(output.status.success(), "{args}: {output:?}");
        serde_json::from_slice(&output.stdout).expect("JSON")
    }

    /// What `tabard ARGS` says to stderr. It must fail.
    #[track_caller]
    pub fn refusal(&self, args: &str) -> String {
        let output = self.run(args);
        assert!(!output.status.success(), "{args}: {output:?}");
        String::from_utf8_lossy(&output.stderr).into()
    }

    /// What the node has written to stderr since it last started.
    pub fn log(&self) -> String {
        self.log.latest()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.log.wait_for(text)
    }

    /// Only the node. Its tenants' servers are left alone.
    pub fn signal(&self, signal: Signal) {
        process::send(self.child.as_ref().expect("a node"), signal);
    }

    /// `kill -9`, likewise.
    pub fn kill(&mut self) {
        process::kill(&mut self.child);
    }

    /// `kill -9` if it runs, then a new start.
    pub fn spawn(&mut self) {
        self.kill();

        let mut command = self.command(&format!("node --name {} {}", self.name, self.args));
        command.stdout(Stdio::null()).stderr(self.log.begin());
        self.child = Some(command.spawn().expect("the binary"));
    }

    /// Also waits until it has joined.
    #[track_caller]
    pub fn restart(&mut self) {
        self.spawn();
        self.wait_for_log("the node is ready");
    }

    /// The tenants of which there is anything on this machine.
    pub fn lodgers(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("state/tenants")).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Must not panic, as the test may be doing so already.
    fn clear_cgroups(&self, state: &Path) {
        let digest = blake3::hash(state.as_os_str().as_encoded_bytes()).to_hex();
        let script = format!(
            r#"for home in $(find /sys/fs/cgroup -type d -name tabard-{}); do
                for _ in $(seq 100); do
                    cat "$home"/*/cgroup.procs | grep -vx 0 | xargs -r kill -9
                    find "$home" -depth -type d -delete && break
                    sleep 0.1
                done
            done"#,
            &digest[..12]
        );
        Command::new("bash").args(["-c", &script]).output().ok();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
        self.path("state").canonicalize().iter().for_each(|state| self.clear_cgroups(state));
        self.log.review(format_args!("node {}", self.name));
    }
}
