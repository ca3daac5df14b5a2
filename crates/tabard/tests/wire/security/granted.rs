//! The `grants` option.

use testkit::client::nfs3::{Error, Nfs3};
use testkit::client::nfs4::{Callbacks, Delegation, Lock, Locker, Open, Owner, Status, share};
use testkit::client::nlm::{self, Nlm};
use testkit::client::rpc::Auth;
use testkit::{isolated, shell, wait_for};

use super::{ALICE, BOB, Secured, sys};
use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::{NOBODY, Shorthand};

impl Secured {
    pub(super) fn grant(&self, args: &str) {
        let args: Vec<&str> = ["grant"].into_iter().chain(args.split(' ')).collect();
        let output = self.site.server.run(&args);
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn only_the_machine_and_uid_of_a_grant_get_in_and_root_may_mount() {
    let it = Secured::new("*(rw,grants,no_root_squash)", SAMPLES);
    it.grant("add job --uid 1000 --client 127.0.0.1 --client cert:node --for 1h");
    let (samples, path) = (Samples::find(&it.site, &it.v3(&sys(ALICE))), it.site.tree.path(""));
    let strangers =
        [it.plain(1, &sys(BOB)), it.plain(2, &sys(ALICE)), it.tls(2, &sys(ALICE), &["other"])];
    for nfs in strangers.map(Nfs3::new) {
        assert_eq!(nfs.mount(&path), Err(Error::Acces));
        for (name, _, call) in PROCEDURES {
            assert_eq!(call(&nfs, &samples), Err(Error::Acces), "{name}");
        }
    }
    it.site.server.wait_for_log("none names uid 1001 on that machine");
    assert!(Nfs3::new(it.tls(2, &sys(ALICE), &["node"])).cat(&samples.file).is_ok());

    let (root, mounting) = (it.v3(&sys(0)), ["GETATTR", "FSSTAT", "FSINFO", "PATHCONF"]);
    assert_eq!(root.mount(it.site.tree.path("dir")).unwrap(), samples.dir);
    for (name, _, call) in PROCEDURES {
        assert_eq!(call(&root, &Samples::all(&samples.file)), Err(Error::Acces), "{name}");
        let refusal = (!mounting.contains(&name)).then_some(Error::Acces);
        assert_eq!(call(&root, &Samples::all(&samples.dir)).err(), refusal, "{name}");
    }
    let nfs = it.machine(it.plain(1, &sys(0)), 1, "node");
    let dir = nfs.mount(path.join("dir")).unwrap();
    assert_eq!(
        (nfs.list(&dir, &[]).err(), nfs.walk(&dir, "file").err()),
        (Some(Status::ACCESS), Some(Status::ACCESS))
    );
    it.grant("add backup --uid 0 --client 127.0.0.1 --for 1h");
    assert_eq!(root.touch(&samples.dir, "root's").unwrap().attrs.uid, 0);
}

#[test]
fn all_groups_come_from_the_server() {
    isolated(|| {
        shell(
            "echo job:x:4000:4100::/:/bin/false | cat /etc/passwd - > /run/passwd
             echo project:x:4200:job | cat /etc/group - > /run/group
             mount --bind /run/passwd /etc/passwd; mount --bind /run/group /etc/group",
        );
        let script =
            "install -g 4200 -m 640 /dev/null project; install -g 7 -m 640 /dev/null claimed";
        let it = Secured::new("*(rw,grants,range_map=id 0 9999 map 0 id 10000 map 4000)", script);
        let root = &it.site.root;
        for (uid, gid, made, reads_project) in [
            (10_000, 7, (4000, 4100), true),
            (4000, 4200, (4000, 4200), true),
            (4001, 7, (4001, NOBODY), false),
        ] {
            it.grant(&format!("add job{uid} --uid {uid} --client 127.0.0.1 --for 1h"));
            let nfs = it.v3(&Auth::sys(uid, gid, &[7]));
            let reads = |name| nfs.cat(&nfs.walk(root, name).unwrap()).is_ok();
            assert_eq!((reads("project"), reads("claimed")), (reads_project, false), "{uid}");
            nfs.touch(root, &uid.to_string()).unwrap();
            assert_eq!(it.site.tree.owner(&uid.to_string()), made);
        }
    });
}

#[test]
fn a_grant_ends_even_for_open_files_whose_state_can_still_be_released() {
    isolated(|| {
        let it = Secured::new("*(rw,grants)", "printf old > file; chmod 666 file");
        for minor in [0, 1] {
            it.grant("add job --uid 1000 --client 127.0.0.1 --for 1h");
            let mut nfs = it.machine(it.plain(1, &sys(0)), minor, "node");
            let _callbacks = (minor > 0).then(|| Callbacks::back_channel(&nfs, it.route(1)));
            nfs.rpc.set_auth(sys(ALICE));
            let reading = nfs.open(&it.root(), &Open::named("file", share::READ)).unwrap();
            assert_eq!(reading.granted.delegation, Delegation::None);
            let held =
                Locker::new(nfs.open(&it.root(), &Open::named("file", share::BOTH)).unwrap());
            let (file, range) = (&held.opened.file, Lock::exclusive(0, 1));
            assert_eq!(nfs.lock(&held, range), Ok(None));
            let old =
                nlm::Lock::on(&it.v3(&sys(ALICE)).walk(&it.site.root, "file").unwrap()).at(5, 1);
            let nlm = Nlm::new(it.plain(1, &sys(ALICE)));
            assert_eq!(nlm.lock(&old), nlm::Status::Granted);

            if minor == 0 {
                it.grant("remove job");
            } else {
                it.grant("add job --uid 1000 --client 127.0.0.1 --for 1s");
                wait_for("the grant to end", || nfs.read_with(file, reading.id).err());
            }
            assert_eq!(nfs.read_with(file, reading.id), Err(Status::ACCESS));
            assert_eq!(nfs.write_with(file, held.opened.id, "new"), Err(Status::ACCESS));
            assert_eq!(nlm.lock(&old.at(6, 1)), nlm::Status::Failed);
            assert_eq!(nlm.unlock(&old), nlm::Status::Granted);
            nfs.unlock(&held, range).unwrap();
            nfs.close(&held.opened).and(nfs.close(&reading)).unwrap();
            nfs.rpc.set_auth(sys(0));
            nfs.renew().unwrap();
        }
    });
}

#[test]
fn locks_and_reservations_end_with_their_grant_although_the_lease_is_kept() {
    isolated(|| {
        let it = Secured::new("*(rw,grants)", "touch file kept; chmod 666 file kept");
        it.grant("add lasting --uid 1001 --client 127.0.0.1 --client 127.0.0.2 --for 1h");
        let in_v3 = |name| it.v3(&sys(BOB)).walk(&it.site.root, name).unwrap();
        let (old, kept) = (nlm::Lock::on(&in_v3("file")), nlm::Lock::on(&in_v3("kept")).at(0, 1));
        assert_eq!(Nlm::new(it.plain(1, &sys(BOB))).lock(&kept), nlm::Status::Granted);
        let rival = it.machine(it.plain(2, &sys(BOB)), 1, "rival");
        let can_lock = |name, at| {
            let file = rival.walk(&it.root(), name).unwrap();
            rival.test_lock(&file, &Owner::unique(), Lock::exclusive(at, 1)) == Ok(None)
        };
        for minor in [0, 1] {
            it.grant("add job --uid 1000 --client 127.0.0.1 --for 1h");
            let nfs = it.machine(it.plain(1, &sys(ALICE)), minor, "node");
            let open = Open::named("file", share::BOTH).by(&Owner::unique());
            let held =
                Locker::new(nfs.open(&it.root(), &open.clone().denying(share::WRITE)).unwrap());
            assert_eq!(nfs.lock(&held, Lock::exclusive(0, 1)), Ok(None));
            let nlm = Nlm::new(it.plain(1, &sys(ALICE)));
            assert_eq!(nlm.lock(&old.at(5, 1)), nlm::Status::Granted);
            let writing = || rival.open(&it.root(), &Open::named("file", share::WRITE));
            assert_eq!(writing().err(), Some(Status::SHARE_DENIED));
            assert!(!can_lock("file", 0) && !can_lock("file", 5));

            it.grant("remove job");
            wait_for("the locks to end", || {
                (can_lock("file", 0) && can_lock("file", 5)).then_some(())
            });
            rival.close(&writing().unwrap()).unwrap();
            assert!(!can_lock("kept", 0));

            // A later job must not go on as if the locks had been held all along.
            it.grant("add job --uid 1000 --client 127.0.0.1 --for 1h");
            let (file, id) = (&held.opened.file, held.opened.id);
            assert_eq!(nfs.write_with(file, id, "late"), Err(Status::ADMIN_REVOKED));
            assert_eq!(nfs.lock(&held, Lock::exclusive(1, 1)), Err(Status::ADMIN_REVOKED));
            if minor == 1 {
                assert_eq!(nfs.test_stateid(id), Ok(Status::ADMIN_REVOKED));
                nfs.free_stateid(id).unwrap();
            }
            let again = nfs.open(&it.root(), &open).unwrap();
            nfs.write_with(file, again.id, "anew").and(nfs.close(&again)).unwrap();
        }
    });
}

#[test]
fn a_principal_needs_no_grant() {
    isolated(|| {
        let it = Secured::with_kerberos("*(rw,sec=krb5p:sys,grants)", "");
        let alice = it.login("alice", testkit::client::gss::Service::Privacy);
        assert_eq!(it.v3(&alice).touch(&it.site.root, "file").unwrap().attrs.uid, ALICE);
        assert_eq!(it.v3(&sys(ALICE)).walk(&it.site.root, "file"), Err(Error::Acces));
    });
}
