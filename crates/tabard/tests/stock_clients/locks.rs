//! Locks between versions, against programs on the server, and across a crash.

use std::fs::File;
use std::sync::mpsc;
use std::thread;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use testkit::client::nfs3::Nfs3;
use testkit::client::nlm::{Lock, Nlm, Status};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Guest, Job, PATIENCE, shell, wait_for, with_guest};

use crate::setup::{
    Folder, NFS_PORT, SHORT_LEASE, VERSIONS, mount, serve, start_client_daemons, usual_server,
};

crate::on_every_version!(a_lock_is_reclaimed_before_a_rival_can_take_it: v4_2);

/// Stands beside the versions for a program on the server.
const LOCAL: &str = "local";

/// A process in the guest that waits for the lock on a mount's `file`, and then holds it.
struct Claim {
    job: Job,
    name: String,
}

impl Claim {
    /// Linux sends `flock` as a lock on all of the file's bytes.
    fn start(guest: &mut Guest, mount: &str) -> Self {
        let name = guest.run("name=/run/claim-$BASHPID; mkfifo $name; echo $name");
        // A write fails with EIO if the client knows that it has lost the lock.
        let script = format!(
            "exec 3>> {mount}/file; flock 3; : > {name}.held
            read < {name}; echo {mount} >&3; flock --unlock 3"
        );
        Self { job: guest.start(0, &script), name }
    }

    fn is_held(&self, guest: &mut Guest) -> bool {
        guest.run(&format!("[[ ! -e {}.held ]] || echo held", self.name)) == "held"
    }

    fn wait(&self, guest: &mut Guest) {
        guest.run(&format!("until [[ -e {}.held ]]; do sleep 0.2; done", self.name));
    }

    fn release(self, guest: &mut Guest) {
        guest.run(&format!("echo > {}", self.name));
        guest.finish(self.job);
    }
}

fn open_locally(folder: &Folder) -> File {
    File::options().write(true).open(format!("{}/file", folder.path())).unwrap()
}

fn is_refused(guest: &mut Guest, folder: &Folder, party: &str) -> bool {
    if party == LOCAL {
        let attempt = fcntl_lock(open_locally(folder), FlockOperation::NonBlockingLockExclusive);
        return attempt == Err(Errno::AGAIN);
    }
    guest.run(&format!("exec 3>> /mnt/{party}/file; flock -n -E 9 3 || echo $?")) == "9"
}

#[track_caller]
fn assert_others_are_refused(guest: &mut Guest, folder: &Folder, holder: &str) {
    for party in VERSIONS.into_iter().chain([LOCAL]).filter(|party| *party != holder) {
        assert!(is_refused(guest, folder, party), "{party} took the lock of {holder}");
    }
}

#[test]
fn every_version_and_a_local_program_block_each_other() {
    with_guest(|guest| {
        let folder = Folder::with("touch file; chmod 666 file");
        let _server = serve(&format!("{} {}(rw)", folder.path(), Guest::IPV4));
        start_client_daemons(guest);
        for version in VERSIONS {
            mount(guest, folder.path(), &format!("vers={version}"), &format!("/mnt/{version}"));
        }
        pass_between_versions(guest, &folder);
        for version in VERSIONS {
            pass_from_a_local_program_and_back(guest, &folder, version);
        }
        for party in VERSIONS.into_iter().chain([LOCAL]) {
            assert!(!is_refused(guest, &folder, party), "{party} found a lock left over");
        }
    });
}

fn pass_between_versions(guest: &mut Guest, folder: &Folder) {
    let mut holder = Claim::start(guest, "/mnt/3");
    for (version, next) in VERSIONS.into_iter().zip(VERSIONS.into_iter().cycle().skip(1)) {
        holder.wait(guest);
        let waiter = Claim::start(guest, &format!("/mnt/{next}"));
        assert_others_are_refused(guest, folder, version);
        assert!(!waiter.is_held(guest), "{next} did not wait for {version}");
        holder.release(guest);
        holder = waiter;
    }
    holder.release(guest);
}

fn pass_from_a_local_program_and_back(guest: &mut Guest, folder: &Folder, version: &str) {
    let local = open_locally(folder);
    fcntl_lock(&local, FlockOperation::NonBlockingLockExclusive).unwrap();
    let claim = Claim::start(guest, &format!("/mnt/{version}"));
    assert_others_are_refused(guest, folder, LOCAL);
    assert!(!claim.is_held(guest), "{version} did not wait for the local program");
    fcntl_lock(&local, FlockOperation::Unlock).unwrap();
    claim.wait(guest);

    let (report, outcome) = mpsc::channel();
    thread::spawn(move || report.send(fcntl_lock(&local, FlockOperation::LockExclusive)));
    assert!(claim.is_held(guest) && outcome.try_recv().is_err());
    claim.release(guest);
    assert_eq!(outcome.recv_timeout(PATIENCE), Ok(Ok(())));
    wait_for("the local program to let go", || (!is_refused(guest, folder, version)).then_some(()));
}

fn a_lock_is_reclaimed_before_a_rival_can_take_it(guest: &mut Guest, version: &str) {
    let folder = Folder::with("touch file; chmod 666 file");
    let exports = format!("{} {}(rw) 127.0.0.1(rw)", folder.path(), Guest::IPV4);
    let mut server = usual_server(&exports).args(SHORT_LEASE).start();
    start_client_daemons(guest);
    mount(guest, folder.path(), &format!("vers={version}"), "/mnt");
    let claim = Claim::start(guest, "/mnt");
    claim.wait(guest);

    let (rival, lock) = rival(&folder);
    assert_eq!(rival.lock(&lock), Status::Denied);

    // The guest is cut off over the restart, so that the rival is sure to come first.
    shell(&format!("ip route add blackhole {}", Guest::IPV4));
    server.restart();
    assert_eq!(rival.lock(&lock), Status::Grace);
    shell(&format!("ip route del blackhole {}", Guest::IPV4));

    let after_grace = wait_for("the end of grace", || {
        Some(rival.lock(&lock)).filter(|status| *status != Status::Grace)
    });
    assert_eq!(after_grace, Status::Denied);
    assert!(is_refused(guest, &folder, LOCAL));

    claim.release(guest);
    assert_eq!(folder.shell("cat file"), "/mnt");
    assert_eq!(rival.lock(&lock), Status::Granted);
}

/// Another client, and its request for the lock on the folder's `file`.
fn rival(folder: &Folder) -> (Nlm, Lock) {
    let route = Route::to(([127, 0, 0, 1], NFS_PORT).into());
    let connect = || Client::new(route, Auth::sys(1, 1, &[]));
    let nfs = Nfs3::new(connect());
    let file = nfs.lookup(&nfs.mount(folder.path()).unwrap(), "file").unwrap().handle;
    (Nlm { name: "rival".into(), ..Nlm::new(connect()) }, Lock::on(&file))
}

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn a_lock_ends_with_its_grant_and_a_later_job_starts_afresh() {
    with_guest(|guest| {
        let folder = Folder::with("touch file; chmod 666 file");
        let server = serve(&format!("{} {}(rw,grants)", folder.path(), Guest::IPV4));
        let grant = |words: &str| {
            let args: Vec<&str> = ["grant"].into_iter().chain(words.split(' ')).collect();
            assert!(server.run(&args).status.success());
        };
        let add = format!("add job --uid 1000 --client {} --for 1h", Guest::IPV4);
        start_client_daemons(guest);
        guest.run("mkdir -m 777 /run/job; mkfifo -m 666 /run/job/go");
        grant(&add);
        for version in VERSIONS {
            let at = format!("/mnt/{version}");
            mount(guest, folder.path(), &format!("vers={version}"), &at);
            let script = format!(
                "exec 3>> {at}/file; flock 3; : > /run/job/{version}; read < /run/job/go
                dd if=/dev/zero count=1 conv=fsync status=none >&3 2> /dev/null || echo lost"
            );
            let job = guest.start(1000, &script);
            guest.run(&format!("until [[ -e /run/job/{version} ]]; do sleep 0.2; done"));
            assert!(is_refused(guest, &folder, LOCAL));
            grant("remove job");
            wait_for("the lock to end", || (!is_refused(guest, &folder, LOCAL)).then_some(()));
            grant(&add);
            guest.run("echo > /run/job/go");
            assert_eq!(guest.finish(job) == "lost", version != "3", "{version}");
            guest.run_as(1000, &format!("exec 3>> {at}/file; flock -n 3; echo anew >&3"));
        }
    });
}
