//! The exported disk is full, or fails.

use testkit::client::nfs4::attrs::Attrs;
use testkit::client::nfs4::{Ops, Status, op};
use testkit::isolated;
use testkit::smb::Create;
use testkit::smb::claims::{Claims, DELETE, DELETE_ON_CLOSE, WRITE_THROUGH};
use testkit::smb::status::UNEXPECTED_IO_ERROR;

use super::{Clients, Lasting, OPTIONS, Refusal, WAYS, Way, with_alice};
use crate::site::{Site, TABARD};
use crate::strace::Strace;

const CHUNK: usize = 64 << 10;
const MOUNT: &str = "mount -o loop ../disk/image ../export; chmod 777 ../export";

fn every_way_to_write() -> impl Iterator<Item = (Way, Lasting)> {
    WAYS.into_iter().flat_map(|way| [(way, Lasting::AtOnce), (way, Lasting::ByCommit)])
}

/// Appends to a new file until that is refused, and returns all that was acknowledged.
fn fill(clients: &mut Clients, how: (Way, Lasting), name: &str) -> (Vec<u8>, Refusal) {
    let mut stable = Vec::new();
    for number in 1..=u8::MAX {
        let chunk = vec![number; CHUNK];
        match clients.write(how, name, stable.len(), &chunk) {
            Ok(count) => stable.extend_from_slice(&chunk[..count]),
            Err(refusal) => return (stable, refusal),
        }
    }
    panic!("{how:?} was never refused")
}

#[track_caller]
fn assert_starts_with(clients: &mut Clients, way: Way, name: &str, stable: &[u8]) {
    assert!(stable.len() >= CHUNK, "too little was written");
    for (index, chunk) in stable.chunks(CHUNK).enumerate() {
        let read = clients.read(way, name, index * CHUNK, chunk.len()).unwrap();
        assert!(read == chunk, "chunk {index} differs over {way:?}");
    }
}

#[test]
fn a_full_disk_refuses_writes_keeps_what_it_has_and_serves_again_once_there_is_room() {
    isolated(|| {
        let disk = format!(
            "mkdir ../disk; truncate -s 2M ../disk/image; mkfs.ext4 -q -m 0 ../disk/image; {MOUNT}"
        );
        let encrypted = format!(
            "{disk}; rmdir ../export/lost+found; (umask 077; echo 'open sesame' > ../pass)
            {TABARD:?} encrypt init ../export --passfile ../pass --cost 10"
        );
        for (more, script) in [("", &disk), (",encrypt=$TOP/pass", &encrypted)] {
            let site = with_alice(Site::new(&format!("{OPTIONS}{more}"), script));
            let clients = &mut Clients::of(&site);
            for how in every_way_to_write() {
                let (stable, refusal) = fill(clients, how, "file");
                assert_eq!(refusal, Refusal::Full, "{how:?}{more}");
                assert_starts_with(clients, how.0, "file", &stable);
                clients.nfs3.remove(&clients.root, "file").unwrap();
                site.tree.sh("sync -f .");
                assert_eq!(clients.try_out(how.0), Ok(()), "{how:?}{more}");
            }
        }
    });
}

/// The disk's image is sparse, and runs out of room. So the kernel takes each write, and learns
/// only as it writes back that it cannot keep it.
#[test]
fn a_disk_that_fails_beneath_the_cache_loses_nothing_that_was_acknowledged() {
    isolated(|| {
        for how in every_way_to_write() {
            let script = format!(
                "mkdir ../disk; mount -t tmpfs tmpfs ../disk; truncate -s 16M ../disk/image
                mkfs.ext4 -q -b 4096 -N 32 ../disk/image; {MOUNT}
                mount -o remount,size=$(($(du -k ../disk | cut -f 1) + 600))k ../disk"
            );
            let mut site = with_alice(Site::new(OPTIONS, &script));
            let (stable, refusal) = fill(&mut Clients::of(&site), how, "file");
            assert!(matches!(refusal, Refusal::Io | Refusal::Full), "{how:?}: {refusal:?}");
            site.server.wait_for_log("a sync failed");

            site.server.kill();
            site.tree.sh(&format!(
                "cd ../disk; umount ../export; mount -o remount,size=32m ../disk; {MOUNT}"
            ));
            site.server.restart();
            assert_starts_with(&mut Clients::of(&site), Way::Nfs3, "file", &stable);
            site.server.kill();
            site.tree.sh("cd ../disk; umount ../export; umount -l ../disk");
        }
    });
}

#[test]
fn a_write_fails_if_its_sync_does() {
    let site = with_alice(Site::new(OPTIONS, "install -o 1000 -m 644 /dev/null file"));
    let clients = &mut Clients::of(&site);
    let failing = Strace::fail_syncs(&site.server, &site.tree.path("file"));
    for how in every_way_to_write() {
        assert_eq!(clients.write(how, "file", 0, b"lost"), Err(Refusal::Io), "{how:?}");
    }
    drop(failing);
    for how in every_way_to_write() {
        assert_eq!(clients.write(how, "file", 0, b"kept"), Ok(4), "{how:?}");
    }
}

/// `durability` has the same for NFSv3.
#[test]
fn a_change_of_names_fails_if_its_sync_does() {
    let site = with_alice(Site::new(OPTIONS, "touch a b c d; chown 1000 a b c d"));
    let mut clients = Clients::of(&site);
    let (nfs, root) = (&clients.nfs4, clients.root4());
    let (file, at_root) = (nfs.walk(&root, "a").unwrap(), || Ops::on(&root));
    let _failing = Strace::fail_syncs(&site.server, &site.tree.path(""));
    assert_eq!(nfs.mkdir(&root, "dir", &Attrs::default()).err(), Some(Status::IO));
    for ops in [
        Ops::on(&file).and(&root).then(op::LINK, &[&"link".as_bytes()]),
        at_root().and(&root).then(op::RENAME, &[&"a".as_bytes(), &"moved".as_bytes()]),
        at_root().then(op::REMOVE, &[&"b".as_bytes()]),
    ] {
        assert_eq!(nfs.send(&ops).status, Status::IO);
    }
    for way in WAYS {
        assert_eq!(clients.try_out(way), Err(Refusal::Io), "a new file over {way:?}");
    }
    let through = Create { access: DELETE, options: WRITE_THROUGH, ..Create::to_read("c") };
    let file = clients.smb.create(&through).unwrap();
    assert_eq!(clients.smb.rename(file, "renamed"), Err(UNEXPECTED_IO_ERROR));
    let doomed = Create { path: "d", options: WRITE_THROUGH | DELETE_ON_CLOSE, ..through };
    let file = clients.smb.create(&doomed).unwrap();
    assert_eq!(clients.smb.close(file), Err(UNEXPECTED_IO_ERROR));
}
