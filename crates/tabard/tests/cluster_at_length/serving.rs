//! The local driver, and a plain server, on these file systems.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use drivers::{Host, HostSettings, Local, LocalSettings};
use testkit::client::nfs3::{Error, How, Nfs3, SetAttrs, Stable};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Server, Storage, isolated, shell, wait_for};

use crate::TABARD;

/// The names of the cases that fail.
fn conformance(mount: &Path) -> Vec<&'static str> {
    let fails = |case: &&vfs::conformance::Case| {
        sys::credentials::act_as_server().unwrap();
        let path = mount.join(case.name.replace(':', "-"));
        shell(&format!("mkdir -m 1777 {path:?}"));
        let settings = HostSettings { descriptors: 256, state_folder: None, index_file: None };
        let place = LocalSettings { path, cross_mounts: false, mountpoint: None };
        let local = Local::new(Host::new(&settings).unwrap(), place);
        catch_unwind(AssertUnwindSafe(|| (case.run)(&local))).is_err()
    };
    let failed = vfs::conformance::CASES.iter().filter(fails).map(|case| case.name).collect();
    sys::credentials::act_as_server().unwrap();
    failed
}

#[test]
fn the_driver_conforms_on_ceph() {
    isolated(|| {
        let storage = Storage::ceph();
        assert_eq!(conformance(storage.mount("/run/a").path()), [""; 0]);
    });
}

#[test]
fn the_driver_conforms_on_gluster() {
    isolated(|| {
        let storage = Storage::gluster();
        assert_eq!(conformance(storage.mount("/run/a").path()), [""; 0]);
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
fn a_server_that_ceph_has_shut_out_acknowledges_nothing_and_makes_clients_wait() {
    isolated(|| {
        let storage = Storage::ceph();
        let mount = storage.mount("/run/a");
        shell("mkdir -p /run/a/top/share; setfattr -n ceph.quota.max_bytes -v 33554432 /run/a/top");
        let (mut server, nfs) = serve("/run/a/top/share");
        let root = nfs.mount("/run/a/top/share").unwrap();
        assert_eq!(nfs.fsstat(&root).unwrap().bytes[0], 32 << 20);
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
