//! The server of a soak, its clients, and a count of what they have done.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tempfile::TempDir;
use testkit::client::nfs3::{self, Nfs3};
use testkit::client::nfs4::{self, Nfs4, Status};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Server, shell, smb, wait_for};

use crate::{USER, copy_binary};

pub(super) const OPTIONS: &str = "rw,insecure,smb=data";
/// Short, so that what vanished clients leave behind levels off early.
const LEASE_SECONDS: &str = "20";

pub(super) struct Site {
    pub server: Server,
    folder: TempDir,
    _binary: TempDir,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl Site {
    pub(super) fn new() -> Self {
        let (folder, binary) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        shell(&format!(
            "cd {:?}; mkdir -p data/churn; touch data/{{leased,durable}}
            truncate -s 1M data/records-{{0,1}} data/abandoned; chown -R {USER}:{USER} .",
            folder.path()
        ));
        let exports = format!("{}/data 127.0.0.1({OPTIONS})", folder.path().display());
        let launch = Server::launch(copy_binary(binary.path())).exports(exports);
        // Each of glibc's many heaps keeps its own peak, and their sum creeps up like a leak.
        let server = launch.env("MALLOC_ARENA_MAX", "1").args(["--lease", LEASE_SECONDS]).start();
        server.add_user("alice", USER, USER);
        Self { server, folder, _binary: binary, counts: Mutex::default() }
    }

    /// The folder that holds every export.
    pub(super) fn top(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    pub(super) fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub(super) fn route(&self) -> Route {
        Route { reserved: false, ..Route::to(self.server.address()) }
    }

    pub(super) fn rpc(&self) -> Client {
        Client::new(self.route(), Auth::sys(USER, USER, &[]))
    }

    /// With the handle of `data`.
    pub(super) fn nfs3(&self) -> (Nfs3, nfs3::Handle) {
        let nfs = Nfs3::new(self.rpc());
        let root = nfs.mount(self.data()).unwrap();
        (nfs, root)
    }

    /// A machine that the server has not met, with the handle of `data`.
    pub(super) fn nfs4(&self, minor: u32) -> (Nfs4, nfs4::Handle) {
        static MACHINES: AtomicU32 = AtomicU32::new(0);
        let mut nfs = Nfs4::new(self.rpc(), minor);
        if minor == 0 {
            let name = format!("machine {}", MACHINES.fetch_add(1, Relaxed));
            nfs.set_client_id(&name, 1, None).unwrap();
        }
        let root = nfs.mount(self.data()).unwrap();
        (nfs, root)
    }

    pub(super) fn smb(&self) -> smb::Client {
        smb::Client::on_share(&self.server, "alice", "data")
    }

    pub(super) fn count(&self, event: &'static str) {
        *self.counts.lock().unwrap().entry(event).or_default() += 1;
    }

    pub(super) fn count_of(&self, event: &str) -> u64 {
        self.counts.lock().unwrap().get(event).copied().unwrap_or(0)
    }

    /// What each of the server's descriptors leads to.
    pub(super) fn descriptors(&self) -> Vec<String> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.server.pid())).into_iter().flatten();
        let targets = entries.flatten().flat_map(|entry| fs::read_link(entry.path()));
        targets.map(|target| target.display().to_string()).collect()
    }

    /// Only the reloads provoke complaints: with a mistake, and with a write to a read-only export.
    pub(super) fn assert_log_is_clean(&self) {
        let log = self.server.log();
        let is_complaint = |line: &&str| line.contains("ERROR") || line.contains("WARN");
        let is_provoked =
            |line: &str| line.contains("no_such_option") || line.contains("read-only");
        let unforeseen: Vec<_> =
            log.lines().filter(is_complaint).filter(|line| !is_provoked(line)).collect();
        assert_eq!(unforeseen, [""; 0]);
    }
}

/// Calls again for as long as the server asks for time.
#[track_caller]
pub(super) fn undelayed<T>(mut call: impl FnMut() -> nfs4::Result<T>) -> T {
    let is_final = |answer: &nfs4::Result<T>| !matches!(answer, Err(Status::DELAY));
    wait_for("an answer other than DELAY", || Some(call()).filter(is_final)).unwrap()
}
