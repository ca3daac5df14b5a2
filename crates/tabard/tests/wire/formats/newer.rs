//! What a later release may have written is refused by its number, and left as it is.

use std::fs;

use redb::{Database, TableDefinition};
use testkit::client::nfs3::{Error, Handle};
use testkit::client::nfs4::{self, Nfs4, Ops};
use testkit::smb::claims::set_info;
use testkit::smb::{Client, Create, Fields};
use testkit::{Launch, shell};

use super::{
    TENANT, TEXT, TOP, handle, main_server, main_server_at_once, node_with_tenant, path, proxy,
    read_through_mirror, rpc, sh, unprivileged, with_each_disk, with_each_release,
};
use crate::site::{Shorthand, USER, client, patiently};

const REFUSAL: &str = "has format 99, and this version reads only ";
const UNKNOWN_REVISION: u32 = 0xC000_0058;

/// Fails if `attempt` changes a name, a byte or an extended attribute at or below `place`.
#[track_caller]
fn sparing<T>(place: &str, attempt: impl FnOnce() -> T) -> T {
    let files = format!("find {place} -type f -exec cksum {{}} + | sort");
    let look = || shell(&format!("{files}; getfattr -hRd -e hex --absolute-names {place}"));
    let (before, outcome) = (look(), attempt());
    assert!(!before.is_empty());
    assert_eq!(look(), before);
    outcome
}

/// Makes `edit` to `place` on the disk, and takes it back once `attempt` has been refused.
#[track_caller]
fn refused(place: &str, edit: &str, why: &str, attempt: impl FnOnce() -> String) {
    sh(&format!("cp -a {place} /run/before; {edit}"));
    let said = sparing(&format!("{TOP}/{place}"), attempt);
    assert!(said.contains(why) && !said.contains("damaged"), "{place}: {said}");
    sh(&format!("rm -r {place}; mv /run/before {place}"));
}

fn refusal_of(launch: Launch) -> String {
    launch.try_start().err().expect("a server that does not start").log
}

fn failure_of(command: &str) -> String {
    sh(&format!("! tabard {command} 2>&1"))
}

#[test]
fn no_command_uses_a_newer_state_folder() {
    with_each_disk(|| {
        let (edit, why) = ("echo 99 > state/format", r#"has format "99", and this version reads"#);
        refused("state", edit, why, || refusal_of(main_server()));
        for command in [
            "user remove alice",
            "grant list",
            "verify $(< repo.name)@file://$PWD/repo",
            "publish published --key next.key --to repo",
            "mount files other",
            "node",
        ] {
            refused("state", edit, why, || failure_of(command));
        }
    });
}

#[test]
fn a_server_does_not_start_on_newer_records() {
    with_each_disk(|| {
        let (server, record) = (|| refusal_of(main_server()), b"tabard client 99 nfs4\nname");
        let name = blake3::hash(record).to_hex();
        let edit = format!(r"printf 'tabard client 99 nfs4\nname' > state/clients/{name}");
        refused("state/clients", &edit, REFUSAL, server);
        let edit = "sed -i '1s/summaries [0-9]*/summaries 99/' state/clients/summaries";
        refused("state/clients", edit, REFUSAL, server);
        refused("state/grants", "echo tabard grants 99 > state/grants/journal", REFUSAL, server);
        let (edit, why) = ("sed -i '1s/[0-9]*$/99/' state/smb/users", r#"has format "99""#);
        refused("state/smb", edit, why, server);
        refused("state/smb", edit, why, || failure_of("user remove alice"));
    });
}

#[test]
fn a_newer_table_of_handles_stops_the_proxy_and_a_newer_index_goes_unused() {
    with_each_disk(|| {
        let put = |file, table| {
            let database = Database::open(path(file)).unwrap();
            let (transaction, table) =
                (database.begin_write().unwrap(), TableDefinition::<&str, u32>::new(table));
            transaction.open_table(table).unwrap().insert("version", 99).unwrap();
            transaction.commit().unwrap();
        };
        put("proxy/upstream-handles.redb", "format");
        refused("proxy/upstream-handles.redb", "", REFUSAL, || refusal_of(proxy()));

        put("user/index.redb", "places-v99");
        refused("user/index.redb", "", REFUSAL, || {
            let mut server = unprivileged().start();
            let read = |name| patiently(|| client(&server, 0).cat(&handle(name))).map(drop);
            assert_eq!(["owned", "indexed"].map(read), [Ok(()), Err(Error::Stale)]);
            assert!(server.terminate().success());
            server.log()
        });
    });
}

#[test]
fn a_newer_handle_is_bad_and_the_log_says_why() {
    with_each_disk(|| {
        let (server, newer) = (main_server_at_once(), [&[99], &handle("local").0[1..]].concat());
        assert_eq!(client(&server, USER).cat(&Handle(newer.clone())), Err(Error::BadHandle));
        let put = Nfs4::new(rpc(&server, "127.0.0.2"), 1).run(&Ops::on(&nfs4::Handle(newer)));
        assert_eq!(put, Err(nfs4::Status::BADHANDLE));
        for client in ["127.0.0.1", "127.0.0.2"] {
            server.wait_for_log(&format!("refused {client}: its file handle {REFUSAL}"));
        }
    });
}

#[test]
fn newer_repositories_and_rollback_floors_are_refused_and_newer_caches_passed_over() {
    with_each_disk(|| {
        let address = "$(< repo.name)@file://$PWD/repo";
        let (verify, publish) = (format!("verify {address}"), "publish published --key next.key");
        for command in [
            &*verify,
            &format!("{publish} --to repo"),
            "key revoke next.key --to repo",
            "mirror pull $(< revoked.name)@file://$PWD/revoked --to repo",
        ] {
            refused("repo", "sed -i '1s/[0-9]*$/99/' repo/root", REFUSAL, || failure_of(command));
        }
        let edit = "mv state/snapshots/trust.* state/snapshots/trust.99";
        refused("state/snapshots", edit, REFUSAL, || failure_of(&verify));

        sh("cd state; mv snapshots/cache.* snapshots/cache.99
            for file in published/*; do mv $file ${file%.*}.99; done");
        let caches = format!("{TOP}/state/{{snapshots/cache,published/*}}.99");
        sparing(&caches, || {
            sh(&format!("tabard {publish} --to repo"));
            assert_eq!(read_through_mirror("repo"), TEXT);
        });
    });
}

#[test]
fn newer_attributes_streams_and_descriptors_are_refused_over_smb() {
    with_each_disk(|| {
        sh(
            "for name in attributes stream.stream; do setfattr -n user.smb.$name -v 0x6300 files/windows; done",
        );
        sign_descriptor_anew(99);
        let server = main_server_at_once();
        let alice = &mut Client::on_share(&server, "alice", "files");
        sparing(&format!("{TOP}/files"), || {
            let file = alice.create(&Create::to_write("windows")).unwrap();
            let read_only = Fields::new().zeros(32).u32(1).u32(0);
            assert_eq!(set_info(alice, 4, file, &read_only), Err(UNKNOWN_REVISION));
            let stream = alice.create(&Create::to_write("windows:stream"));
            assert_eq!(stream.and_then(|it| alice.write(it, 0, b"x")), Err(UNKNOWN_REVISION));
            assert_eq!(alice.create(&Create::to_write("guarded")), Err(UNKNOWN_REVISION));
        });
    });
}

/// Without the server's signature, it would count as a forgery and not as newer.
fn sign_descriptor_anew(version: u8) {
    use rustix::fs::{XattrFlags, getxattr, setxattr, stat};
    let (file, name, mut value) = (path("files/guarded"), "user.smb.descriptor", [0; 256]);
    let (len, found) = (getxattr(&file, name, &mut value[..]).unwrap(), stat(&file).unwrap());
    let (descriptor, mode) = (&value[17..len], found.st_mode & 0o777);
    let message = Fields::new().bytes(b"smb.descriptor").u8(version).u64(found.st_ino);
    let message = message.u32(USER).u32(USER).len32(descriptor.len()).bytes(descriptor);
    let message = message.u32(mode).u32(mode >> 3 & 7).zeros(8);
    let secret = fs::read(path("state/handle.key")).unwrap();
    let mac =
        blake3::keyed_hash(&blake3::derive_key("tabard attestations", &secret[..32]), &message);
    let value = [&[version], &mac.as_bytes()[..16], descriptor].concat();
    setxattr(&file, name, &value, XattrFlags::REPLACE).unwrap();
}

#[test]
fn unknown_owner_records_and_newer_encrypted_files_stay_closed() {
    with_each_disk(|| {
        let server = unprivileged().start();
        for (name, value, refusal) in [
            ("tabard.acl_access", "0x63000000", Error::Io),
            ("containers.override_stat", "9:9:0666:novelty", Error::Acces),
        ] {
            sh(&format!("setfattr -n user.{name} -v {value} owned/file"));
            let put = || client(&server, 9).put(&handle("owned"), "lost");
            assert_eq!(sparing(&format!("{TOP}/owned"), put), Err(refusal), "{name}");
        }

        let edit = r#"sed -i 's/"Version": [0-9]*/"Version": 99/' vault/gocryptfs.conf"#;
        refused("vault/gocryptfs.conf", edit, "is of format 99", || refusal_of(main_server()));
        sh(r"file=$(find vault -mindepth 2 -type f ! -name 'gocryptfs.*')
            printf '\0\143' | dd of=$file conv=notrunc status=none");
        let (server, file) = (main_server_at_once(), handle("encrypted"));
        let nfs = client(&server, 0);
        let attempts = || [nfs.cat(&file).map(drop), nfs.put(&file, "x")];
        assert_eq!(sparing(&format!("{TOP}/vault"), attempts), [Err(Error::Io); 2]);
    });
}

#[test]
fn a_newer_tenant_is_neither_started_nor_purged() {
    with_each_release(|release| {
        let (mut node, folder) = (node_with_tenant(release), format!("state/tenants/{TENANT}"));
        node.sh(&format!(r#"sed -i 's/"format": [0-9]*/"format": 99/' {folder}/record.json"#));
        sparing(node.path(&folder).to_str().unwrap(), || {
            node.restart();
            for order in ["resume", "remove --purge"] {
                let said = node.run(&format!("tenant {order} {TENANT}")).stderr;
                assert!(
                    String::from_utf8_lossy(&said).contains(REFUSAL),
                    "{}",
                    said.escape_ascii()
                );
            }
        });
    });
}
