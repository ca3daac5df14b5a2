//! The server in its confinement, without a node. It shares the test's loopback network, and its
//! system calls are traced, so each test also shows that the seccomp filter let through all it needed.

mod identity;
mod monitoring;
mod refusals;
mod serving;
mod shares;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::{Command, Output};

use ::tenants::sandbox::{self, Exit, Identity, Log, Process, Spec};
use testkit::client::nfs3::Nfs3;
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{PATIENCE, Signal, wait_for};

use crate::site::{TABARD, Tree};

/// The host's id for the tenant's root, and how many ids follow it.
const ROOT: u32 = 3_000_000_000;
const IDS: u32 = 100_000;
const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 2049);

/// What the server tries, is refused, and does without.
const REFUSED_ON_PURPOSE: [&str; 4] = [
    // The C library falls back on `clone`.
    "clone3(",
    // The search finds the file.
    "open_by_handle_at(",
    // The resolver would sort addresses by those of the interfaces.
    "socket(AF_NETLINK,",
    // AWS-LC makes sure that the kernel refuses advice that it does not know.
    " 0xffffffff /* MADV_??? */)",
];

/// The volume is the tree's `export`. Beside it lie `state` and `config`.
struct Tenant {
    tree: Tree,
    process: Option<Process>,
}

impl Tenant {
    /// `script` makes the volume's files, with the tenant's own ids.
    fn new(exports: &str, script: &str) -> Self {
        let tree = Tree::new(script);
        tree.sh(&format!(
            "mkdir -m 700 ../state ../config
             find . ../state ../config -printf '%U %G %p\\n' | while read -r user group file; do
                 chown -h $((user + {ROOT})):$((group + {ROOT})) \"$file\"
             done"
        ));
        let tenant = Self { tree, process: None };
        tenant.give("exports", exports);
        tenant
    }

    fn give(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.tree.path("../config").join(name);
        fs::write(&path, contents).unwrap();
        chown(&path, Some(ROOT), Some(ROOT)).unwrap();
        self.tree.sh(&format!("chmod 600 {path:?}"));
    }

    fn give_copy(&self, name: &str, of: impl AsRef<Path>) {
        self.give(name, fs::read(of).unwrap());
    }

    fn start(&mut self) {
        self.try_start().unwrap();
    }

    fn try_start(&mut self) -> Result<(), sandbox::Error> {
        let state = self.tree.path("../state");
        self.process =
            Some(self.confined(sandbox::launch, "serve --listen 127.0.0.1", Some(&state))?);
        Ok(())
    }

    fn check(&self) -> Result<String, sandbox::Error> {
        self.confined(sandbox::run, "check", None)
    }

    fn end(&mut self, signal: Signal) -> Option<Exit> {
        let process = self.process.take()?;
        process.signal(signal).unwrap();
        process.wait(PATIENCE).unwrap()
    }

    /// Runs `tabard ARGS` on the host, against the tenant's control sockets.
    fn run(&self, args: &str) -> Output {
        let mut command = Command::new(TABARD);
        command.args(args.split(' ')).arg("--state").arg(self.tree.path("../state"));
        command.output().unwrap()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.tree.path("../state").join(Log::NEWER)).unwrap_or_default()
    }

    /// The owner and group on the disk, less [`ROOT`].
    fn owner(&self, name: &str) -> (u32, u32) {
        let (uid, gid) = self.tree.owner(name);
        (uid - ROOT, gid - ROOT)
    }

    fn confined<T>(
        &self,
        how: fn(&Spec) -> Result<T, sandbox::Error>,
        args: &str,
        state: Option<&Path>,
    ) -> Result<T, sandbox::Error> {
        let network = File::open("/proc/self/ns/net").unwrap();
        how(&Spec {
            program: Path::new(TABARD),
            arguments: &Vec::from_iter(args.split(' ').chain(["--confined"]).map(OsString::from)),
            volume: &self.tree.path(""),
            state,
            config: &self.tree.path("../config"),
            id_map: &format!("0 {ROOT} {IDS}\n"),
            network: Some(network.as_fd()),
            on_start: &|process| self.trace(process),
            without: &[],
            patience: PATIENCE,
        })
    }

    /// strace ends with the process, and then removes the file of its own messages.
    fn trace(&self, Identity { pid, .. }: &Identity) -> std::io::Result<()> {
        self.tree.sh(&format!(
            "cd ..; touch tracing-{pid}
             {{ strace --follow-forks --failed-only --attach={pid} -o trace-{pid} || :; rm tracing-{pid}
             }} &> tracing-{pid} &"
        ));
        let messages = self.tree.path(&format!("../tracing-{pid}"));
        wait_for("strace", || {
            fs::read_to_string(&messages).unwrap().contains("attached").then_some(())
        });
        Ok(())
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.end(Signal::KILL);
        let is_tracing = || self.tree.sh("ls ..").contains("tracing-");
        wait_for("the traces", || (!is_tracing()).then_some(()));
        let traces = self.tree.sh("cat ../trace-*");
        let is_meant = |line: &&str| REFUSED_ON_PURPOSE.iter().any(|call| line.contains(call));
        let (meant, others): (BTreeSet<_>, BTreeSet<_>) =
            traces.lines().filter(|line| line.contains("= -1 ENOSYS")).partition(is_meant);
        if std::thread::panicking() {
            return eprintln!("--- the tenant's log ---\n{}\nrefused: {others:#?}", self.log());
        }
        assert!(others.is_empty(), "the seccomp filter refused {others:#?}");
        assert!(!meant.is_empty(), "the traces show no refusal, not even of clone3");
        assert!(!self.log().contains("panicked"), "{}", self.log());
    }
}

/// From 127.0.0.`number`.
fn route(number: u8) -> Route {
    Route { source: [127, 0, 0, number].into(), ..Route::to(ADDRESS) }
}

/// A caller whose gid equals its uid.
fn caller(id: u32) -> Client {
    Client::new(route(1), Auth::sys(id, id, &[]))
}

fn client(id: u32) -> Nfs3 {
    Nfs3::new(caller(id))
}
