//! The local driver, and a plain server, on these file systems.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use drivers::{Host, HostSettings, Local, LocalSettings};
use testkit::client::nfs3::{Error, How, Nfs3, SetAttrs, Stable};
use testkit::client::nfs4::{ChangeInfo, Nfs4, Ops, Status, op};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Server, Storage, isolated, shell, wait_for};

use crate::TABARD;

/// Through FUSE, neither enforces ACLs, so the driver has none.
const NEED_ACLS: &[&str] = &["acls::", "xattrs::no_other_namespace_is_in_reach"];

const NOT_ON_CEPH: &[&str] = &[
    // It has no times before 1970.
    "attributes::only_the_owner_picks_times",
    // It does not tell where a file has holes.
    "data::holes_read_as_zeros",
    "extents::seeking_finds_data_and_holes",
    "extents::punching_frees_space_and_keeps_the_size",
    // Without a manager daemon or a quota, its size is 0.
    "identity::the_volume_is_described",
    // A directory's mtime and link count can lag. Its ctime does not.
    "links::a_link_is_the_same_file",
    "links::removal_takes_any_kind",
    "making::making_reports_the_directorys_delta",
    "renaming::a_rename_reports_both_directories",
    "renaming::a_moved_directory_takes_its_contents",
    // The last entry has two cookies, which both lead to the end.
    "listing::a_declined_entry_is_offered_again",
];

const NOT_ON_GLUSTER: &[&str] = &[
    // Punching a hole leaves the file's times.
    "extents::punching_frees_space_and_keeps_the_size",
    // It has no `statfs` for a link that leads nowhere.
    "identity::the_volume_is_described",
    // A new directory takes its parent's group, but not its set-group-id bit.
    "making::a_set_group_id_directory_hands_down_its_group",
    // A file that has lost its name cannot be opened again.
    "opening::an_open_file_outlives_its_name",
];

/// The names of the cases that fail, of those that can pass.
fn conformance(mount: &Path, impossible: &[&str]) -> Vec<&'static str> {
    let can_pass = |case: &&vfs::conformance::Case| {
        !NEED_ACLS.iter().chain(impossible).any(|start| case.name.starts_with(start))
    };
    let fails = |case: &&vfs::conformance::Case| {
        sys::credentials::act_as_server().unwrap();
        let path = mount.join(case.name.replace(':', "-"));
        shell(&format!("mkdir -m 1777 {path:?}"));
        let settings = HostSettings { descriptors: 256, state_folder: None, index_file: None };
        let place = LocalSettings { path, cross_mounts: false, mountpoint: None };
        let local = Local::new(Host::new(&settings).unwrap(), place);
        catch_unwind(AssertUnwindSafe(|| (case.run)(&local))).is_err()
    };
    let failed = vfs::conformance::CASES
        .iter()
        .filter(can_pass)
        .filter(fails)
        .map(|case| case.name)
        .collect();
    sys::credentials::act_as_server().unwrap();
    failed
}

#[test]
fn the_driver_conforms_on_ceph() {
    isolated(|| {
        let storage = Storage::ceph();
        assert_eq!(conformance(storage.mount("/run/a").path(), NOT_ON_CEPH), [""; 0]);
    });
}

#[test]
fn the_driver_conforms_on_gluster() {
    isolated(|| {
        let storage = Storage::gluster();
        assert_eq!(conformance(storage.mount("/run/a").path(), NOT_ON_GLUSTER), [""; 0]);
    });
}

fn serve(folder: &str) -> (Server, Nfs3) {
    let exports = format!("{folder} *(rw,no_root_squash)");
    let server = Server::launch(TABARD).exports(exports).start();
    let nfs = Nfs3::new(Client::new(Route::to(server.address()), Auth::sys(0, 0, &[])));
    (server, nfs)
}

#[test]
fn handles_outlive_a_mount_and_control_directories_are_hidden() {
    isolated(|| {
        let storage = Storage::gluster();
        let mount = storage.mount_with("", "--aux-gfid-mount", "/run/a");
        let (mut server, nfs) = serve("/run/a");
        let root = nfs.mount("/run/a").unwrap();
        for name in [".meta", ".gfid"] {
            assert!(Path::new("/run/a").join(name).exists());
            assert_eq!(nfs.lookup(&root, name).unwrap_err(), Error::NoEnt);
        }
        let file = nfs.create(&root, "file", How::Exclusive(7)).unwrap().handle;
        nfs.write(&file, 0, b"text", Stable::FileSync).unwrap();

        mount.signal(testkit::Signal::KILL);
        wait_for("the mount to die", || nfs.getattr(&file).err());
        assert_eq!(nfs.getattr(&file).unwrap_err(), Error::Jukebox);
        drop(mount);
        server.kill();
        let _mount = storage.mount("/run/a");
        server.restart();
        assert_eq!(nfs.read(&file, 0, 10).unwrap().0, b"text");
    });
}

#[test]
fn gluster_takes_no_order_from_a_clients_attribute() {
    isolated(|| {
        let storage = Storage::gluster();
        let _mount = storage.mount("/run/a");
        let (server, _) = serve("/run/a");
        let four = Nfs4::new(Client::new(Route::to(server.address()), Auth::sys(0, 0, &[])), 2);
        let root = four.mount("/run/a").unwrap();
        let set = |name: &str| {
            let value = &b"mark-of-a-client"[..];
            let ops = Ops::on(&root).then(op::SETXATTR, &[&0u32, &name.as_bytes(), &value]);
            four.send(&ops).last(ChangeInfo::decode).err()
        };
        assert_eq!(["plain", "io-stats-dump"].map(set), [None, Some(Status::PERM)]);
        shell("setfattr -n user.io-stats-dump -v mark-of-the-host /run/a");
        assert_eq!(shell("ls /run/gluster | grep -o 'mark-of[^.]*'"), "mark-of-the-host");
    });
}

#[test]
fn a_server_that_ceph_has_shut_out_acknowledges_nothing_and_makes_clients_wait() {
    isolated(|| {
        let storage = Storage::ceph();
        let mount = storage.mount("/run/a");
        shell("mkdir -p /run/a/top/share; setfattr -n ceph.quota.max_bytes -v 33554432 /run/a/top");
        let (mut server, nfs) = serve("/run/a/top/share");
        let root = nfs.mount("/run/a/top/share").unwrap();
        assert_eq!(nfs.fsstat(&root).unwrap().bytes[0], 32 << 20);
        let four = Nfs4::new(Client::new(Route::to(server.address()), Auth::sys(0, 0, &[])), 2);
        let get = Ops::on(&four.mount("/run/a/top/share").unwrap());
        let get = get.then(op::GETXATTR, &[&&b"ceph.dir.rbytes"[..]]);
        assert_eq!(four.run(&get), Err(Status::NOXATTR));
        assert!(fs::exists("/run/a/top/share/.snap").unwrap());
        assert_eq!(nfs.lookup(&root, ".snap").unwrap_err(), Error::NoEnt);
        let file = nfs.create(&root, "file", How::Exclusive(7)).unwrap().handle;
        nfs.write(&file, 0, b"text", Stable::FileSync).unwrap();
        nfs.write(&file, 4, b" that is lost", Stable::Unstable).unwrap();

        storage.ask_ceph("tell mds.a client evict client_metadata.entity_id=tabard");
        wait_for("the eviction to show", || fs::metadata("/run/a/top").err());
        let began = std::time::Instant::now();
        // The server looks for its folder anew after a second.
        while began.elapsed().as_secs() < 2 {
            let errors = [
                nfs.commit(&file).err(),
                nfs.write(&file, 0, b"more", Stable::FileSync).err(),
                nfs.setattr(&file, SetAttrs::mode(0o600), None).err(),
                nfs.read(&file, 0, 4).err(),
                nfs.getattr(&root).err(),
                nfs.lookup(&root, "file").err(),
                nfs.remove(&root, "file").err(),
            ];
            assert_eq!(errors, [Some(Error::Jukebox); 7]);
        }
        drop(mount);
        server.kill();
        let _mount = storage.mount("/run/a");
        server.restart();
        assert_eq!(nfs.read(&file, 0, 4).unwrap().0, b"text");
    });
}
