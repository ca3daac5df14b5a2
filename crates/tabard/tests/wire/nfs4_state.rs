//! NFSv4 state: opens, locks, delegations and sessions, and whose they are.

mod delegations;
mod hidden;
mod limits;
mod locks;
mod opens;
mod recovery;
mod repeats;
mod sessions;
mod strangers;
mod unheard;
mod with_smb;

use std::sync::atomic::{AtomicU32, Ordering};

use testkit::client::nfs4::{Handle, Locker, Nfs4, Open, Opened, Result, Status, share};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::wait_for;

use crate::site::{Host, Site, Tree};

const MINORS: [u32; 3] = [0, 1, 2];
const OPEN_TO_ALL: &str = "rw,no_root_squash";
/// Makes `file`, which anyone may change.
const ONE_FILE: &str = "printf old > file; chmod 666 file";

/// For tests that wait for a lease to run out. The others have one that outlasts their patience.
fn site_with_short_lease() -> Site {
    let tree = Tree::new(ONE_FILE);
    Site::start(Host::Root.launch().exports(tree.exports(OPEN_TO_ALL)).args(["--lease", "5"]), tree)
}

/// A client machine that has mounted the export.
struct Machine {
    nfs: Nfs4,
    name: String,
    root: Handle,
}

impl Machine {
    fn new(site: &Site, minor: u32) -> Self {
        Self::by(Route::to(site.server.address()), site, minor)
    }

    fn by(route: Route, site: &Site, minor: u32) -> Self {
        static MACHINES: AtomicU32 = AtomicU32::new(0);
        let name = format!("machine {}", MACHINES.fetch_add(1, Ordering::Relaxed));
        Self::named(&name, route, site, minor)
    }

    fn named(name: &str, route: Route, site: &Site, minor: u32) -> Self {
        let nfs = Nfs4::without_session(Client::new(route, Auth::sys(0, 0, &[])), minor);
        let mut machine = Self { nfs, name: name.into(), root: Handle(Vec::new()) };
        machine.introduce(1);
        machine.finish_reclaiming();
        machine.root = machine.nfs.mount(site.tree.path("")).unwrap();
        machine
    }

    /// `boot` tells the machine's lives apart.
    fn introduce(&mut self, boot: u64) {
        match self.nfs.minor {
            0 => self.nfs.set_client_id(&self.name, boot, None).unwrap(),
            _ => self.nfs.start_session(&self.name, boot).unwrap(),
        }
    }

    fn finish_reclaiming(&self) {
        if self.nfs.minor > 0 {
            self.nfs.reclaim_complete().unwrap();
        }
    }

    fn act_as(&mut self, id: u32) {
        self.nfs.rpc.set_auth(Auth::sys(id, id, &[]));
    }

    fn open(&self, open: Open) -> Result<Opened> {
        self.nfs.open(&self.root, &open)
    }

    /// The status of an OPEN, which is closed again if it succeeds.
    fn try_open(&self, open: Open) -> Status {
        self.open(open).map(|opened| self.nfs.close(&opened).unwrap()).err().unwrap_or(Status::OK)
    }

    /// A new lock-owner, with `file` open for reading and writing.
    #[track_caller]
    fn locker(&self) -> Locker {
        Locker::new(self.open(Open::named("file", share::BOTH)).unwrap())
    }
}

/// Calls again for as long as the answer is `passing`.
#[track_caller]
fn outwait<T>(passing: Status, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    wait_for("another answer", || Some(call()).filter(|it| it.as_ref().err() != Some(&passing)))
}
