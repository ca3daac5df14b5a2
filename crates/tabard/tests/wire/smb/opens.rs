//! Opens: whose they are, where they can lead, and how they meet NFS 3 and programs on the server.

use std::fs::File;
use std::time::Instant;

use rustix::fs::{FlockOperation, fcntl_lock};
use testkit::client::nfs3::Error;
use testkit::smb::command::{CREATE, LOCK};
use testkit::smb::status::{
    ACCESS_DENIED, FILE_CLOSED, INSUFFICIENT_RESOURCES, LOCK_NOT_GRANTED, OBJECT_NAME_INVALID,
    OBJECT_NAME_NOT_FOUND, OBJECT_PATH_SYNTAX_BAD, PENDING, SUCCESS,
};
use testkit::smb::{Client, Create, Fields, number};
use testkit::wait_for;

use super::claims::{
    Claims, DELETE, DELETE_ON_CLOSE, EVERYTHING, EXCLUSIVE, EXCLUSIVE_WHEN_FREE, HANDLES, READS,
    alice, context, lock_request, site,
};
use crate::site::{Shorthand, USER};

const DUPLICATE_OBJECTID: u32 = 0xC000_022A;

/// Version 2, with a batch oplock.
fn durable(path: &str, timeout_millis: u32) -> Create<'_> {
    let contexts = context(b"DH2Q", &Fields::new().u32(timeout_millis).zeros(12).bytes(&[9; 16]));
    Create { oplock: 9, contexts, ..Create::to_write(path) }
}

#[test]
fn no_path_leads_out_of_the_share() {
    let site = site();
    site.tree.sh("mkdir -m 777 dir; chmod 777 ..; echo secret > ../outside");
    let (mut client, before) = (alice(&site), site.tree.snapshot());
    let file = client.create(&Create { access: DELETE, ..Create::to_read("file") }).unwrap();
    for (path, refusal) in [
        (r"..\outside", OBJECT_PATH_SYNTAX_BAD),
        (r"dir\..\..\outside", OBJECT_PATH_SYNTAX_BAD),
        (r"dir\..\file", OBJECT_PATH_SYNTAX_BAD),
        ("../outside", OBJECT_NAME_INVALID),
        (".\u{F029}\\outside", OBJECT_NAME_INVALID),
    ] {
        assert_eq!(client.create(&Create::to_write(path)), Err(refusal), "{path}");
        assert_eq!(client.rename(file, path), Err(refusal), "{path}");
        assert_eq!(client.link(file, path), Err(refusal), "{path}");
    }
    assert_eq!((site.tree.snapshot(), site.tree.sh("cat ../outside").trim()), (before, "secret"));
}

#[test]
fn a_link_or_a_rename_replaces_only_what_is_not_open() {
    let site = site();
    site.tree.sh("printf a > a; printf b > b; chown 1000 a b file");
    let mut client = alice(&site);
    let file = client.create(&Create { access: DELETE, ..Create::to_read("file") }).unwrap();
    let held = client.create(&Create::to_read("a")).unwrap();
    assert_eq!([client.link(file, "a"), client.rename(file, "a")], [Err(ACCESS_DENIED); 2]);
    client.close(held).unwrap();
    assert_eq!(
        [client.link(file, "a"), client.rename(file, "b"), client.rename(file, "B")],
        [Ok(()); 3]
    );
    assert_eq!(site.tree.sh("LC_ALL=C ls -A | xargs; cat a B").trim(), "B a\noldold");
}

#[test]
fn deleting_on_close_spares_a_file_that_has_taken_the_name() {
    let site = site();
    let mut client = alice(&site);
    let doomed = Create { access: DELETE, options: DELETE_ON_CLOSE, ..Create::to_read("file") };
    let file = client.create(&doomed).unwrap();
    site.tree.sh("mv file moved; printf new > file");
    client.close(file).unwrap();
    assert_eq!(site.tree.sh("cat file"), "new");
}

#[test]
fn a_handle_serves_only_its_user_even_when_durable() {
    let site = site();
    site.server.add_user("bob", USER + 1, USER + 1);
    let (mut first, mut bob) = (alice(&site), Client::on_share(&site.server, "bob", "share"));
    let durable =
        Create { oplock: 9, contexts: context(b"DHnQ", &[0; 16]), ..Create::to_write("file") };
    let file = first.create(&durable).unwrap();
    assert_eq!(bob.read(file, 0, 3), Err(FILE_CLOSED));
    drop(first);

    let reconnect = Create { contexts: context(b"DHnC", &file), ..Create::to_read("file") };
    let refusal = wait_for("the loss", || {
        bob.create(&reconnect).err().filter(|it| *it != OBJECT_NAME_NOT_FOUND)
    });
    assert_eq!(refusal, ACCESS_DENIED);
    let mut again = alice(&site);
    let file = again.create(&reconnect).unwrap();
    assert_eq!(again.read(file, 0, 3).unwrap(), b"old");
}

#[test]
fn a_durable_handle_ends_with_its_time() {
    let site = site();
    let (mut client, create) = (alice(&site), durable("scratch", 300));
    let create = Create { access: create.access | DELETE, options: DELETE_ON_CLOSE, ..create };
    let file = client.create(&create).unwrap();
    let lost = Instant::now();
    drop(client);
    wait_for("the close", || (!site.tree.path("scratch").exists()).then_some(()));
    assert!(lost.elapsed().as_millis() >= 300);
    let reconnect = Create { contexts: context(b"DHnC", &file), ..Create::to_read("scratch") };
    assert_eq!(alice(&site).create(&reconnect), Err(OBJECT_NAME_NOT_FOUND));
}

#[test]
fn a_create_that_is_replayed_does_not_overwrite_again() {
    const REPLAY: u8 = 0x20;
    let site = site();
    let (mut client, create) = (alice(&site), Create { disposition: 5, ..durable("file", 0) });
    let file = client.create(&create).unwrap();
    client.write(file, 0, b"new").unwrap();
    assert_eq!(client.create(&create), Err(DUPLICATE_OBJECTID));
    let (id, mut again) = (client.next_id, client.message(CREATE, &create.body()));
    again[19] |= REPLAY;
    client.sign(&mut again);
    client.send_record(&again);
    assert_eq!(client.reply_to(id).ok().unwrap().handle(), file);
    assert_eq!(site.tree.sh("cat file"), "new");
}

#[test]
fn a_file_has_only_so_many_leases() {
    let site = site();
    let mut client = alice(&site);
    let is_leased = |key: u64| {
        let contexts = context(b"RqLs", &Fields::new().u64(key).u64(0).u32(READS).zeros(12));
        let create = Create { oplock: 0xFF, contexts, ..Create::to_read("file") };
        number(client.call(CREATE, &create.body()).ok().unwrap().body(), 2, 1) == 0xFF
    };
    assert_eq!((0..1025).map(is_leased).position(|it| !it), Some(1024));
}

#[test]
#[ignore = "slow in a debug build"]
fn a_tree_has_only_so_many_opens() {
    let site = site();
    site.tree.sh("seq 0 127 | xargs touch");
    let mut client = alice(&site);
    let mut open = |n: usize| {
        client.create(&Create { access: 0x80, ..Create::to_read(&(n % 128).to_string()) })
    };
    let files: Vec<_> = (0..16_384).map(|n| open(n).unwrap()).collect();
    assert_eq!(open(0), Err(INSUFFICIENT_RESOURCES));
    alice(&site).create(&Create::to_read("file")).unwrap();
    client.close(files[0]).unwrap();
    client.create(&Create::to_read("file")).unwrap();
}

#[test]
fn whoever_may_not_read_a_file_gets_no_lease_to_hold_others_up_with() {
    let site = site();
    let glance = Create { access: 0x80, ..Create::to_read("file") };
    assert_eq!(alice(&site).lease(glance.clone()).1, EVERYTHING);
    site.tree.sh("touch private; chmod 600 private");
    assert_eq!(alice(&site).lease(Create { path: "private", ..glance }).1, 0);
}

#[test]
fn version_3_waits_for_cached_writes_and_breaks_cached_reads() {
    let site = site();
    let (mut smb, nfs) = (alice(&site), site.client(USER));
    let handle = nfs.lookup(&site.root, "file").unwrap().handle;
    let (file, cached) = smb.lease(Create::to_write("file"));
    assert_eq!(cached, EVERYTHING);

    assert_eq!(nfs.cat(&handle), Err(Error::Jukebox));
    assert_eq!(smb.hear_break(), READS | HANDLES);
    smb.write(file, 0, b"smb").unwrap();
    smb.acknowledge(READS | HANDLES);
    assert_eq!(nfs.cat(&handle).unwrap(), "smb");

    nfs.put(&handle, "nfs").unwrap();
    assert_eq!(smb.hear_break(), 0);
    assert_eq!(smb.read(file, 0, 3).unwrap(), b"nfs");
}

#[test]
fn a_share_mode_binds_version_3_once_cached_handles_are_closed() {
    let site = site();
    let (mut smb, nfs) = (alice(&site), site.client(USER));
    let handle = nfs.lookup(&site.root, "file").unwrap().handle;
    let (file, _) = smb.lease(Create { share: 1, ..Create::to_read("file") });
    assert_eq!(nfs.put(&handle, "nfs"), Err(Error::Jukebox));
    let left = smb.hear_break();
    assert_eq!(left, EVERYTHING & !HANDLES);
    smb.acknowledge(left);
    assert!(nfs.put(&handle, "nfs").is_err_and(|error| error != Error::Jukebox));
    smb.close(file).unwrap();
    nfs.put(&handle, "nfs").unwrap();
}

#[test]
fn a_change_on_the_server_breaks_a_lease_and_the_holders_own_does_not() {
    let site = site();
    let mut client = alice(&site);
    let (file, _) = client.lease(Create::to_write("file"));
    client.write(file, 0, b"own").unwrap();
    // An open looks for changes at once.
    let (_, cached) = client.lease(Create::to_write("file"));
    assert_eq!(cached, EVERYTHING);

    site.tree.sh("sleep 0.05; printf new > file");
    assert_eq!(client.hear_break(), 0);
}

#[test]
fn locks_contend_with_programs_on_the_server() {
    let site = site();
    let mut client = alice(&site);
    let file = client.create(&Create::to_write("file")).unwrap();
    let local = File::options().read(true).write(true).open(site.tree.path("file")).unwrap();
    fcntl_lock(&local, FlockOperation::NonBlockingLockShared).unwrap();
    assert_eq!(client.lock(file, 1, 1, EXCLUSIVE), Err(LOCK_NOT_GRANTED));
    let waiting = client.send(LOCK, &lock_request(file, 1, 1, EXCLUSIVE_WHEN_FREE));
    assert_eq!(client.first_reply_to(waiting).status, PENDING);
    fcntl_lock(&local, FlockOperation::Unlock).unwrap();
    assert_eq!(client.reply_to(waiting).status, SUCCESS);
    assert!(fcntl_lock(&local, FlockOperation::NonBlockingLockShared).is_err());
    client.close(file).unwrap();
    fcntl_lock(&local, FlockOperation::NonBlockingLockExclusive).unwrap();
}
