//! The samples open, with all that they hold.

use std::fs;

use testkit::Node;
use testkit::client::nfs3::Handle;
use testkit::client::nfs4::{self, Nfs4, Open, share};
use testkit::client::nlm::{Lock, Nlm, Status};
use testkit::smb::status::ACCESS_DENIED;
use testkit::smb::{Client, Create, number};

use super::{
    TENANT, TENANT_AT, TEXT, handle, holders, main_server, main_server_at_once, node_with_tenant,
    path, proxy, read_through_mirror, rpc, sh, unprivileged, with_each_disk, with_each_release,
};
use crate::site::{Shorthand, USER, client, patiently};

#[test]
fn the_handles_of_every_driver_lead_to_their_files() {
    with_each_disk(|| {
        let (main, proxy, unprivileged) =
            (main_server_at_once(), proxy().start(), unprivileged().start());
        for (server, names) in [
            (&main, &["local", "submount", "snapshot", "encrypted"][..]),
            (&proxy, &["carried", "kept"][..]),
            (&unprivileged, &["indexed"][..]),
        ] {
            for name in names {
                let text = patiently(|| client(server, USER).cat(&handle(name)));
                assert_eq!(text.as_deref(), Ok(TEXT), "{name}");
            }
        }
        let nfs = Nfs4::new(rpc(&main, "127.0.0.1"), 1);
        let file = nfs.walk(&nfs4::Handle(handle("pseudo").0), path("files/dir/file"));
        assert_eq!(file, Ok(nfs4::Handle(handle("local").0)));
    });
}

#[test]
fn recorded_clients_reclaim_their_locks_and_that_ends_grace() {
    with_each_disk(|| {
        let server = main_server().start();
        let ((nfs, nlm), stranger) = (holders(&server), Nlm::new(rpc(&server, "127.0.0.4")));
        let (file, lock) = (nfs4::Handle(handle("local").0), Lock::on(&handle("local")).at(0, 4));
        assert_eq!(stranger.lock(&lock.reclaimed()), Status::Grace);
        nfs.open(&file, &Open::reclaim(share::READ, false)).unwrap();
        nfs.reclaim_complete().unwrap();
        assert_eq!(stranger.lock(&lock), Status::Grace);
        assert_eq!(nlm.lock(&lock.reclaimed()), Status::Granted);
        assert_eq!(stranger.lock(&lock), Status::Denied);
    });
}

#[test]
fn an_smb_user_logs_in_and_finds_attributes_streams_and_descriptors() {
    with_each_disk(|| {
        let server = main_server_at_once();
        let users = sh("tabard user list --json");
        assert!(users.contains(r#""uid":1000,"gid":1000,"groups":[7,8]"#), "{users}");
        let alice = &mut Client::on_share(&server, "alice", "files");
        let file = alice.create(&Create::to_read("windows")).unwrap();
        let basic = alice.query_info(file, 1, 4).unwrap();
        assert_eq!((number(&basic, 0, 8), number(&basic, 32, 4) & 2), (123_456_789, 2));
        let stream = alice.create(&Create::to_read("windows:stream")).unwrap();
        assert_eq!(alice.read(stream, 0, 99).unwrap(), TEXT.as_bytes());

        assert_eq!(alice.create(&Create::to_write("guarded")), Err(ACCESS_DENIED));
        sh("setfattr -x user.smb.descriptor files/guarded");
        alice.create(&Create::to_write("guarded")).unwrap();
    });
}

#[test]
fn kept_owners_and_encrypted_names_are_as_they_were_set() {
    with_each_disk(|| {
        let (main, unprivileged) = (main_server_at_once(), unprivileged().start());
        let attrs = client(&unprivileged, 0).getattr(&handle("owned")).unwrap();
        assert_eq!((attrs.uid, attrs.gid, attrs.mode), (7, 8, 0o640));
        let may_read = |id| client(&unprivileged, id).cat(&handle("owned")).is_ok();
        assert_eq!([7, 8, 9].map(may_read), [true, false, true]);

        let (nfs, long) = (client(&main, 0), "d".repeat(200));
        let vault = nfs.mount(path("vault")).unwrap();
        assert_eq!(nfs.ls(&vault), [&*long, "link"]);
        assert_eq!(nfs.walk(&vault, &format!("{long}/file")), Ok(handle("encrypted")));
        assert_eq!(nfs.readlink(&nfs.walk(&vault, "link").unwrap()).unwrap(), b"target");
    });
}

#[test]
fn a_repository_is_read_and_published_to_and_has_its_history() {
    with_each_disk(|| {
        let first = sh(r#"
            address=$(< repo.name)@file://$PWD/repo; rm -rf /run/copy*; tabard verify $address >&2
            show() { cd $1; find . -mindepth 1 -printf '%p %y %m %l %T@\n' | sort; }
            tabard get $address /run/copy >&2; diff -r published /run/copy >&2
            diff <(show published) <(show /run/copy) >&2
            tabard publish --revert 1 --key next.key --to repo >&2
            tabard get $address /run/copy1 >&2; cat /run/copy1/dir/file"#);
        assert_eq!(first, "first");
    });
}

#[test]
fn a_reader_has_its_cache_its_rollback_floor_and_its_revocations() {
    with_each_disk(|| {
        sh("mkdir bare; cp repo/root bare");
        assert_eq!(read_through_mirror("bare"), TEXT);
        for (repository, old_root, why) in
            [("repo", "first.root", "rollback"), ("revoked", "unrevoked.root", "is revoked")]
        {
            let address = format!("$(< {repository}.name)@file://$PWD/{repository}");
            let said =
                sh(&format!("cp {old_root} {repository}/root; ! tabard verify {address} 2>&1"));
            assert!(said.contains(why), "{said}");
        }
    });
}

#[test]
fn a_tenant_comes_back_with_its_files_owners_and_handles() {
    with_each_release(|release| {
        let mut node = node_with_tenant(release);
        node.restart();
        assert_eq!(node.tenant(&format!("resume {TENANT}"))["tenant"]["state"], "running");
        let (nfs, file) =
            (Node::client(TENANT_AT, 7), Handle(fs::read(node.path("handle")).unwrap()));
        assert_eq!(patiently(|| nfs.cat(&file)).as_deref(), Ok(TEXT));
        assert_eq!(nfs.getattr(&file).map(|attrs| (attrs.uid, attrs.gid)), Ok((7, 8)));
    });
}
