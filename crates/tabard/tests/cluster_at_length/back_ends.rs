//! What a node asks of the shared file system: checks, quotas, probes and fences.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use tenants::backend::{Backend, Kind, Options};
use testkit::{Mounted, PATIENCE, Signal, Storage, assert_has, isolated, shell, wait_for};

const MIB: u64 = 1 << 20;
/// Stands for a tenant's root.
const OWNER: u32 = 1 << 31;

fn open(storage: &Storage, mount: &Mounted) -> Result<Backend, String> {
    let options = Options {
        node: format!("node{}", mount.pid()),
        fence_command: None,
        ceph_config: Some(storage.ceph_config()),
        ceph_user: Some(Storage::FENCER.into()),
    };
    Backend::open(mount.path(), options).map_err(|error| error.to_string())
}

fn refusal(storage: &Storage, options: &str) -> String {
    let opened = open(storage, &storage.mount_with("", options, "/run/odd"));
    opened.err().unwrap_or_else(|| panic!("a mount with {options:?} is accepted"))
}

/// Runs a script in a volume as its tenant, and says whether it succeeded.
fn as_tenant(root: &std::path::Path, script: &str) -> bool {
    let become_it = format!("setpriv --reuid {OWNER} --regid {OWNER} --clear-groups");
    shell(&format!("cd {root:?}; {become_it} sh -c '{script}' && echo yes || true"))
        .ends_with("yes")
}

fn sizes_are_kept(backend: &Backend, other: &Backend) {
    let name = "acme".parse().unwrap();
    let (volume, elsewhere) = (backend.volume(&name), other.volume(&name));
    volume.create(32 * MIB, OWNER).unwrap();
    assert_eq!(elsewhere.usage().unwrap().size, 32 * MIB);

    let write = |file: &str, mebibytes: u32| {
        as_tenant(
            &volume.root(),
            &format!("dd if=/dev/zero of={file} bs=1M count={mebibytes} conv=fsync"),
        )
    };
    assert!(write("first", 24));
    wait_for("the usage", || (elsewhere.usage().unwrap().used >= 24 * MIB).then_some(()));
    assert_has(&elsewhere.resize(16 * MIB).unwrap_err().to_string(), "does not fit in 16M");
    wait_for("the quota to bite", || (!write("second", 16)).then_some(()));
    elsewhere.resize(128 * MIB).unwrap();
    wait_for("more room", || write("second", 16).then_some(()));
    elsewhere.resize(96 * MIB).unwrap();
    assert_eq!(elsewhere.usage().unwrap().size, 96 * MIB);

    for forbidden in [
        "setfattr -n ceph.quota.max_bytes -v 0 .",
        "setfattr -n ceph.dir.layout.stripe_count -v 2 .",
        "setfattr -n ceph.dir.pin -v 0 .",
        "mkdir .snap/mine",
        "setfattr -x trusted.glusterfs.quota.limit-set .",
    ] {
        assert!(!as_tenant(&volume.root(), forbidden), "a tenant can {forbidden}");
    }
    other.delete(&name).unwrap();
    assert!(!other.folder(&name).exists());
}

/// An export reads on one node while the server writes on another. The tenant then moves there.
fn no_cached_page_outlives_a_move() {
    let writer = File::create("/run/a/moving").unwrap();
    for text in ["one", "two"] {
        writer.write_all_at(text.as_bytes(), 0).and_then(|()| writer.sync_data()).unwrap();
        let reader = File::open("/run/b/moving").unwrap();
        reader.read_at(&mut [0; 3], 0).unwrap();
        writer.write_all_at(b"new", 0).and_then(|()| writer.sync_data()).unwrap();
    }
    drop(writer);
    let is_seen = |path, text: &str| (fs::read(path).unwrap() == text.as_bytes()).then_some(());
    wait_for("the last write to show", || is_seen("/run/b/moving", "new"));
    assert!(is_seen("/run/a/moving", "new").is_some());
    shell("printf end | dd of=/run/b/moving conv=notrunc,fsync status=none");
    wait_for("the other node's write to show", || is_seen("/run/a/moving", "end"));
}

#[test]
fn ceph_keeps_sizes_and_unsafe_settings_are_refused() {
    isolated(|| {
        let storage = Storage::ceph();
        let mounts = ["/run/a", "/run/b"].map(|path| storage.mount(path));
        let [a, b] = mounts.each_ref().map(|mount| open(&storage, mount).unwrap());
        assert_eq!(a.kind(), Kind::Ceph);
        sizes_are_kept(&a, &b);
        no_cached_page_outlives_a_move();
        let small = a.volume(&"small".parse().unwrap());
        small.create(16 * MIB, OWNER).unwrap();
        let limit = format!("getfattr --only-values -n ceph.quota.max_files {:?}", small.path());
        assert_eq!(shell(&limit), "4096");

        for (option, mend) in [
            ("--fuse_default_permissions=false", "--fuse_default_permissions=true"),
            ("--fuse_use_invalidate_cb=true", "--fuse_use_invalidate_cb=false"),
            ("--fuse_disable_pagecache=true", "--fuse_use_invalidate_cb=false instead"),
            ("--client_reconnect_stale=true", "turn client_reconnect_stale off"),
        ] {
            assert_has(&refusal(&storage, option), mend);
        }
        storage.ask_ceph("config set client client_reconnect_stale true");
        assert_has(&refusal(&storage, ""), "turn client_reconnect_stale off");
        storage.ask_ceph("tell mds.a config set mds_session_blocklist_on_timeout false");
        assert_has(&refusal(&storage, ""), "mds_session_blocklist_on_timeout true");
    });
}

#[test]
fn gluster_keeps_sizes_and_unsafe_settings_are_refused() {
    isolated(|| {
        let storage = Storage::gluster();
        let mounts = ["/run/a", "/run/b"].map(|path| storage.mount(path));
        let [a, b] = mounts.each_ref().map(|mount| open(&storage, mount).unwrap());
        assert_eq!((a.kind(), a.can_fence()), (Kind::Gluster, false));
        assert_eq!(a.fence("b", b.session()).unwrap_err().kind(), ErrorKind::Unsupported);
        sizes_are_kept(&a, &b);
        no_cached_page_outlives_a_move();

        assert_has(&refusal(&storage, "--acl"), "without `acl`");
        assert_has(&refusal(&storage, "--fopen-keep-cache=on"), "--fopen-keep-cache=off");
        assert_has(&refusal(&storage, "--direct-io-mode=enable"), "without direct-io-mode");
        shell("gluster --mode=script volume quota tenants disable");
        assert_has(&refusal(&storage, ""), "gluster volume quota tenants enable");
        // A brick takes this up when it starts.
        let orders = [
            "quota tenants enable",
            "set tenants features.acl on",
            "stop tenants",
            "start tenants",
        ];
        orders.iter().for_each(|it| drop(shell(&format!("gluster --mode=script volume {it}"))));
        assert_has(&refusal(&storage, ""), "features.acl off");
    });
}

#[test]
fn a_frozen_ceph_client_is_fenced_and_what_it_held_back_never_lands() {
    isolated(|| {
        let storage = Storage::ceph();
        let mounts = ["/run/a", "/run/b"].map(|path| storage.mount(path));
        let [a, b] = mounts.each_ref().map(|mount| open(&storage, mount).unwrap());
        assert_eq!(open(&storage, &mounts[0]).unwrap().session(), a.session());
        a.probe(PATIENCE).unwrap();

        let mut old = File::create("/run/a/file").unwrap();
        old.lock().unwrap();
        old.write_all(b"synced").unwrap();
        old.sync_data().unwrap();
        old.write_all(b", and held back").unwrap();
        // A program that starts closes its copy of the descriptor, which would wait for the mount.
        let holder = std::process::Command::new("sleep").arg("inf").stdout(old).spawn();
        mounts[0].signal(Signal::STOP);
        for _ in 0..3 {
            assert_eq!(
                a.probe(Duration::from_millis(100)).unwrap_err().kind(),
                ErrorKind::TimedOut
            );
        }

        let began = Instant::now();
        b.fence("a", a.session()).unwrap();
        eprintln!("fenced in {:.1?}", began.elapsed());
        assert!(fs::read("/run/b/file").unwrap().starts_with(b"synced"));
        fs::write("/run/b/file", "the new holder's, and long enough").unwrap();
        let new = File::open("/run/b/file").unwrap();
        new.try_lock().unwrap();
        new.sync_all().unwrap();

        mounts[0].signal(Signal::CONT);
        wait_for("the fence to show", || a.probe(PATIENCE).err());
        assert_has(&open(&storage, &mounts[0]).err().unwrap(), "mount it again");
        b.fence("a", a.session()).unwrap();
        let mut holder = holder.unwrap();
        holder.kill().and_then(|()| holder.wait()).unwrap();
        let _fresh = storage.mount("/run/c");
        assert_eq!(fs::read("/run/c/file").unwrap(), b"the new holder's, and long enough");
    });
}
