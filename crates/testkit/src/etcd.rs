//! Runs etcd for one test, which must be [`isolated`](crate::isolated).

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::certificates::Authority;
use crate::{process, shell, wait_for};

const FIRST_PORT: usize = 2379;
const FIRST_PEER_PORT: usize = 2480;

pub struct Etcd {
    folder: TempDir,
    address: Ipv4Addr,
    is_secure: bool,
    members: Vec<Option<Child>>,
}

impl Etcd {
    /// `address` must be this machine's. Each member has a port there.
    pub fn start(address: Ipv4Addr, members: usize) -> Self {
        let mut etcd = Self::new(address, members, false);
        etcd.restart();
        etcd
    }

    /// It wants TLS, a certificate and a password, and its user may touch only `/tabard/`.
    pub fn start_secure(address: Ipv4Addr) -> Self {
        let mut etcd = Self::new(address, 1, true);
        let (authority, folder) = (Authority::new("etcd's"), etcd.folder.path());
        authority.write(folder, "ca");
        authority.issue(&[&address.to_string()]).write(folder, "server");
        // With authentication on, the gateway refuses a certificate that has a common name.
        let nameless = |params: &mut rcgen::CertificateParams| {
            params.distinguished_name.remove(rcgen::DnType::CommonName);
        };
        authority.issue_with(&["node"], nameless).write(folder, "client");
        std::fs::write(folder.join("password"), "sesame\r\n").expect("a file");
        etcd.restart();
        for order in [
            "user add root:root",
            "user grant-role root root",
            "role add tabard",
            "role grant-permission tabard --prefix=true readwrite /tabard/",
            "user add tabard:sesame",
            "user grant-role tabard tabard",
            "auth enable",
        ] {
            etcd.ctl(order);
        }
        etcd
    }

    fn new(address: Ipv4Addr, members: usize, is_secure: bool) -> Self {
        assert!(crate::namespace::is_isolated(), "etcd takes fixed ports");
        // Its syncs would wait for a busy disk.
        let folder = TempDir::with_prefix_in("etcd-", "/run").expect("a temporary folder");
        Self { folder, address, is_secure, members: (0..members).map(|_| None).collect() }
    }

    /// Among `ca.pem`, `client.pem`, `client.key` and `password`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For `--cluster`.
    pub fn urls(&self) -> String {
        (0..self.members.len()).map(|member| self.url(member)).collect::<Vec<_>>().join(",")
    }

    /// All that `tabard node` needs to use it.
    pub fn flags(&self) -> String {
        let (urls, folder) = (self.urls(), self.folder.path().display());
        if !self.is_secure {
            return format!("--cluster {urls}");
        }
        format!(
            "--cluster {urls} --etcd-ca {folder}/ca.pem --etcd-cert {folder}/client.pem --etcd-key \
             {folder}/client.key --etcd-user tabard --etcd-password-file {folder}/password"
        )
    }

    /// What `etcdctl ARGS` prints.
    #[track_caller]
    pub fn ctl(&self, args: &str) -> String {
        let keys =
            if self.is_secure { "--cacert ca.pem --cert client.pem --key client.key" } else { "" };
        let (folder, urls) = (self.folder.path(), self.urls());
        shell(&format!(
            "cd {folder:?}; etcdctl --command-timeout 30s --endpoints {urls} {keys} {args}"
        ))
    }

    pub fn leader(&self) -> usize {
        let leader = || self.ctl("endpoint status").lines().position(|it| it.contains(", true,"));
        wait_for("a leader", leader)
    }

    pub fn signal(&self, member: usize, signal: Signal) {
        process::send(self.members[member].as_ref().expect("a running member"), signal);
    }

    /// `kill -9` for every member.
    pub fn kill(&mut self) {
        self.members.iter_mut().for_each(process::kill);
    }

    /// With the data that it had.
    pub fn restart(&mut self) {
        self.kill();
        self.members = (0..self.members.len()).map(|member| Some(self.spawn(member))).collect();
        let keys = "--cacert ca.pem --cert client.pem --key client.key";
        let keys = if self.is_secure { keys } else { "" };
        let (folder, url) = (self.folder.path(), self.url(0));
        let ask = format!("cd {folder:?}; curl -q -s -m 5 --noproxy '*' {keys} {url}/health || :");
        wait_for("etcd", || shell(&ask).contains("true").then_some(()));
    }

    fn url(&self, member: usize) -> String {
        let scheme = if self.is_secure { "https" } else { "http" };
        format!("{scheme}://{}:{}", self.address, FIRST_PORT + member)
    }

    fn spawn(&self, member: usize) -> Child {
        let peer = |member| format!("http://127.0.0.1:{}", FIRST_PEER_PORT + member);
        let peers: Vec<_> =
            (0..self.members.len()).map(|it| format!("{it}={}", peer(it))).collect();
        let (url, own, peers) = (self.url(member), peer(member), peers.join(","));
        let mut args = format!(
            "--name {member} --listen-client-urls {url} --advertise-client-urls {url} \
             --listen-peer-urls {own} --initial-advertise-peer-urls {own} --initial-cluster {peers}"
        );
        if self.is_secure {
            args += " --cert-file server.pem --key-file server.key --trusted-ca-file ca.pem";
            args += " --client-cert-auth --bcrypt-cost 4";
        }
        let log = File::create(self.path(&format!("{member}.log"))).expect("a file for the log");
        let mut command = Command::new("etcd");
        command.args(args.split_whitespace()).env_clear().current_dir(&self.folder);
        command
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .expect("etcd, from the package etcd-server")
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
