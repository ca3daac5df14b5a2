//! The state folder is damaged or deleted, or its disk is full or fails.

use std::fs;

use testkit::client::nfs3::{Error, Handle};
use testkit::client::nfs4::{self, Nfs4, Open, Status, share};
use testkit::client::nlm::{self, Nlm};
use testkit::smb::status::{LOGON_FAILURE, SUCCESS};
use testkit::smb::{self, Create, PASSWORD};
use testkit::{isolated, shell};

use super::damage::Damage;
use super::{Clients, OPTIONS, Refusal, WAYS, Way, rpc, with_alice};
use crate::samples::CLAIMS;
use crate::site::{AS_USER, Host, Shorthand, Site, TABARD, Tree, USER, patiently};
use crate::strace::Strace;

/// A stopped server that has had clients of every kind, and a copy of its state folder.
struct Used {
    site: Site,
    /// Of a file that only [`USER`] may read. An NFSv4 client has it open.
    file: Handle,
}

impl Used {
    fn new() -> Self {
        let script = "mkdir dir; echo text > dir/file; chown 1000 dir/file; chmod 600 dir/file";
        let mut site = with_alice(Site::new(OPTIONS, script));
        let grant = ["grant", "add", "7", "--uid", "1", "--client", "127.0.0.1", "--for", "1h"];
        assert!(site.server.run(&grant).status.success());
        let file = site.client(USER).walk(&site.root, "dir/file").unwrap();
        let holder = holder(&site);
        holder.reclaim_complete().unwrap();
        holder.open(&nfs4::Handle(file.0.clone()), &Open::by_handle(share::READ)).unwrap();
        assert!(site.server.terminate().success());
        site.tree.sh(&format!("cp -a {:?} ../backup", site.server.state()));
        Self { site, file }
    }

    fn files(&self) -> Vec<String> {
        let found = self.site.tree.sh("find ../backup -type f -printf '%P\\n'");
        assert!(found.lines().count() >= 8, "{found}");
        found.lines().map(str::to_owned).collect()
    }

    fn restore(&mut self) {
        self.site.server.kill();
        self.site
            .tree
            .sh(&format!("rm -rf {0:?}; cp -a ../backup {0:?}", self.site.server.state()));
    }

    fn has_its_handle(&self) -> bool {
        let read = patiently(|| self.site.client(USER).cat(&self.file));
        read.map(|text| assert_eq!(text, "text\n"))
            .map_err(|it| assert_eq!(it, Error::Stale))
            .is_ok()
    }

    /// Grace is over afterwards.
    fn has_its_open(&self) -> bool {
        let (nfs, reclaim) = (holder(&self.site), Open::reclaim(share::READ, false));
        let root = nfs.mount(self.site.tree.path("")).unwrap();
        let reclaimed = nfs.open(&nfs.walk(&root, "dir/file").unwrap(), &reclaim);
        nfs.reclaim_complete().unwrap();
        reclaimed.map_err(|status| assert_eq!(status, Status::NO_GRACE)).is_ok()
    }

    fn has_its_user(&self) -> bool {
        let mut smb = smb::Client::connect(self.site.server.smb_address());
        smb.negotiate(&[0x311]);
        match smb.log_in("alice", PASSWORD) {
            LOGON_FAILURE => return false,
            status => assert_eq!((status, smb.tree_connect("share")), (SUCCESS, SUCCESS)),
        }
        let file = smb.create(&Create::to_read(r"dir\file")).unwrap();
        assert_eq!(smb.read(file, 0, 100).unwrap(), b"text\n");
        true
    }
}

fn holder(site: &Site) -> Nfs4 {
    let mut nfs = Nfs4::without_session(rpc(site), 2);
    nfs.start_session("holder", 1).unwrap();
    nfs
}

#[test]
fn damage_stops_the_start_by_name_or_costs_only_what_that_file_held() {
    let mut used = Used::new();
    for name in used.files() {
        for damage in Damage::ALL {
            used.restore();
            damage.apply(&used.site.server.state().join(&name));
            let is_deleted = damage == Damage::Deleted;
            if let Err(refusal) = used.site.server.try_restart() {
                let is_needed = ["format", "handle.key", "grants/journal", "smb/users"];
                assert!(
                    is_needed.contains(&&*name) && !is_deleted,
                    "{name} {damage:?}: {refusal:?}"
                );
                let is_named = refusal.log.contains(name.rsplit('/').next().unwrap());
                assert!(refusal.code == Some(1) && is_named, "{name} {damage:?}: {refusal:?}");
                continue;
            }
            let is_record = name.strip_prefix("clients/").is_some_and(|it| it.len() == 64);
            let is_gone = |file: &str| is_deleted && name == file;
            assert_eq!(
                [used.has_its_handle(), used.has_its_open(), used.has_its_user()],
                [!is_gone("handle.key"), !is_record, !is_gone("smb/users")],
                "{name} {damage:?}"
            );
            let log = used.site.server.log();
            assert_eq!(log.contains("must mount again"), is_gone("handle.key"), "{log}");
        }
    }
}

#[test]
fn damage_while_the_server_runs_costs_at_most_the_logins() {
    let mut used = Used::new();
    for damage in Damage::ALL {
        used.restore();
        used.site.server.restart();
        assert!(used.has_its_open());
        let (state, mut files) = (used.site.server.state(), used.files());
        files.sort_by_key(|name| name == "smb/users");
        for name in files {
            let clients = &mut Clients::of(&used.site);
            damage.apply(&state.join(&name));
            assert!(used.has_its_handle(), "{name} {damage:?}");
            assert_eq!(used.has_its_user(), name != "smb/users", "{name} {damage:?}");
            for way in WAYS.into_iter().filter(|way| *way != Way::Smb || name != "smb/users") {
                assert_eq!(clients.try_out(way), Ok(()), "{name} {damage:?} {way:?}");
            }
        }
        assert!(used.site.server.terminate().success());
    }
}

#[test]
fn a_server_outlives_its_state_folder_and_a_backup_brings_all_back() {
    let mut used = Used::new();
    used.site.server.restart();
    assert!(used.has_its_open());
    let mut clients = Clients::of(&used.site);
    fs::remove_dir_all(used.site.server.state()).unwrap();
    assert!(used.has_its_handle() && !used.has_its_user());
    assert_eq!([Way::Nfs3, Way::Nfs4].map(|way| clients.try_out(way)), [Ok(()), Err(Refusal::Io)]);
    used.site.server.wait_for_log("in the state folder, so it can open nothing");
    let status = used.site.server.run(&["status"]);
    assert!(String::from_utf8_lossy(&status.stderr).contains("no server answers"), "{status:?}");
    assert!(used.site.server.terminate().success());

    used.site.server.restart();
    assert_eq!([used.has_its_handle(), used.has_its_open(), used.has_its_user()], [false; 3]);
    used.restore();
    used.site.server.restart();
    assert_eq!([used.has_its_handle(), used.has_its_open(), used.has_its_user()], [true; 3]);
}

#[test]
fn the_place_of_a_deleted_state_folder_stays_out_of_reach() {
    let tree = Tree::new("mkdir -p lib/forged; touch lib/mine").given_to_user();
    let launch = Host::User.launch().exports(tree.exports(AS_USER)).state(tree.path("lib/state"));
    let site = Site::start(launch, tree);
    let nfs = site.client(USER);
    let lib = nfs.walk(&site.root, "lib").unwrap();
    site.tree.sh("mv lib/state ../backup");
    for (name, call) in CLAIMS {
        assert_eq!(call(&nfs, &lib, b"state"), Err(Error::Acces), "{name}");
    }
    assert_eq!(nfs.rename(&lib, "forged", &lib, "state"), Err(Error::Acces));

    for script in ["cp -a ../backup lib/state", "mv lib ../old; cp -a ../old lib"] {
        site.tree.sh(script);
        let lib = nfs.walk(&site.root, "lib").unwrap();
        assert_eq!(nfs.ls(&lib), ["forged", "mine"], "after {script}");
        assert_eq!(nfs.lookup(&lib, "state"), Err(Error::NoEnt), "after {script}");
    }
}

/// What a shell command says as it fails.
fn failure(command: &str) -> String {
    shell(&format!("if {command} 2>&1; then exit 1; fi"))
}

#[test]
fn a_full_state_disk_stops_only_what_must_be_recorded() {
    isolated(|| {
        shell("mkdir /run/disk; mount -t tmpfs -o size=8m tmpfs /run/disk");
        let tree = Tree::new("install -m 666 /dev/null file");
        let launch = Host::Root.launch().exports(tree.exports(OPTIONS)).state("/run/disk/state");
        let mut site = with_alice(Site::start(launch, tree));
        let fill = || shell("! cat /dev/zero > /run/disk/filler");
        fill();
        let (mut clients, locks) = (Clients::of(&site), Nlm::new(rpc(&site)));
        let lock = nlm::Lock::on(&clients.nfs3.walk(&site.root, "file").unwrap());
        assert_eq!(WAYS.map(|way| clients.try_out(way)), [Ok(()), Err(Refusal::Io), Ok(())]);
        assert_eq!(locks.lock(&lock), nlm::Status::NoLocks);
        site.server.wait_for_log("so it can open nothing: No space left");
        site.server.wait_for_log("cannot record it: No space left");
        let add = format!("{TABARD:?} user add bob --uid 7 --gid 7 --state /run/disk/state <<< x");
        assert!(failure(&add).contains("No space left"));

        shell("rm /run/disk/filler");
        assert_eq!(WAYS.map(|way| clients.try_out(way)), [Ok(()), Ok(()), Ok(())]);
        assert_eq!(locks.lock(&lock), nlm::Status::Granted);

        site.server.kill();
        fill();
        let refusal = site.server.try_restart().unwrap_err();
        assert!(refusal.log.contains("/run/disk/state") && refusal.log.contains("No space left"));
        shell("rm /run/disk/filler");
        site.server.restart();
        assert_eq!(locks.lock(&lock.reclaimed()), nlm::Status::Granted);
        assert_eq!(Clients::of(&site).read(Way::Smb, "Smb", 0, 100).unwrap(), b"a line\n");
    });
}

#[test]
fn what_the_state_disk_fails_to_sync_is_not_acknowledged() {
    let site = with_alice(Site::new(OPTIONS, ""));
    let state = site.server.state();
    for path in ["clients/draft", "clients"] {
        let mut clients = Clients::of(&site);
        let failing = Strace::fail_syncs(&site.server, &state.join(path));
        assert_eq!(WAYS.map(|way| clients.try_out(way)), [Ok(()), Err(Refusal::Io), Ok(())]);
        drop(failing);
        assert_eq!(clients.try_out(Way::Nfs4), Ok(()), "{path}");
    }
    let users = fs::read(state.join("smb/users")).unwrap();
    let said = failure(&format!(
        "strace -f -o /dev/null --trace=fsync --inject=fsync:error=EIO \
            {TABARD:?} user add bob --uid 7 --gid 7 --state {state:?} <<< x"
    ));
    assert!(said.contains("smb/users") && said.contains("Input/output error"), "{said}");
    assert_eq!(fs::read(state.join("smb/users")).unwrap(), users);
}

#[test]
#[ignore = "starts the server 300 times"]
fn no_flipped_bit_in_the_index_costs_a_handle() {
    let (mut used, mut random) = (Used::new(), fastrand::Rng::with_seed(1));
    let index = fs::read(used.site.tree.path("../backup/index.redb")).unwrap();
    // Most of the file is unused. What matters lies next to something other than zeros.
    let is_used = |at: &usize| index[*at..].iter().take(4).any(|it| ![0, 0xff].contains(it));
    let places: Vec<usize> = (0..index.len()).filter(is_used).collect();
    for _ in 0..300 {
        let (at, bit, mut damaged) =
            (places[random.usize(..places.len())], random.u8(..8), index.clone());
        damaged[at] ^= 1 << bit;
        used.restore();
        fs::write(used.site.server.state().join("index.redb"), damaged).unwrap();
        used.site.server.restart();
        assert!(used.has_its_handle(), "bit {bit} of byte {at}");
        assert!(used.site.server.terminate().success(), "bit {bit} of byte {at}");
    }
}
