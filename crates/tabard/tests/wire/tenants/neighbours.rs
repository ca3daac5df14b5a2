//! What happens to one tenant does not happen to the next.

use std::sync::{Arc, Weak};
use std::thread;

use testkit::client::nfs3::{Error, Handle, SetAttrs, Stable};
use testkit::{Node, isolated};

use super::shared::{Mounted, node_with_a_tenant, show_once};
use crate::samples::{PROCEDURES, Samples};
use crate::site::{Shorthand, TABARD};

#[test]
fn one_tenants_handles_and_ids_are_worthless_at_another() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.board("new", 11);
        // The two volumes have the same export, and the same name at the same inode.
        let new = Mounted::with_a_file(11);
        for handle in [&old.root, &old.file] {
            for (name, _, call) in PROCEDURES {
                let outcome = call(&new.nfs, &Samples::all(handle));
                assert!(
                    matches!(outcome, Err(Error::Stale | Error::BadHandle)),
                    "{name}: {outcome:?}"
                );
            }
        }
        for Mounted { nfs, file, .. } in [&old, &new] {
            nfs.setattr(file, SetAttrs { uid: Some(1000), ..SetAttrs::default() }, None).unwrap();
            assert_eq!(nfs.getattr(file).unwrap().uid, 1000);
        }
        for name in ["old", "new"] {
            let root = node.tenant(&format!("show {name}"))["host_id"].as_u64().unwrap();
            let on_disk = node.sh(&format!("stat -c %u state/tenants/{name}/volume/files/file"));
            assert_eq!(on_disk, (root + 1000).to_string());
        }
        assert_eq!(node.sh("stat -c %u state/tenants/*/volume/files/file | uniq | wc -l"), "2");
        old.assert_whole();
        new.assert_whole();
    });
}

#[test]
fn with_the_least_memory_many_long_writes_all_succeed() {
    isolated(|| {
        let node = Node::start(TABARD);
        node.tenant("add small --size 128M --listen 192.0.2.10 --allow * -o insecure --memory 32M");
        let load = "--connections 32 --depth 4 --file-size 2M --operations 256";
        let bench = node.run(&format!("bench 192.0.2.10:/ write1m {load}"));
        assert!(bench.status.success(), "{bench:?}");
        let shown = node.tenant("show small");
        assert_eq!(
            (&shown["resources"]["memory_kills"], &shown["failures"]),
            (&0.into(), &0.into())
        );
    });
}

#[test]
fn killing_filling_and_flooding_a_tenant_leave_its_neighbour_serving() {
    isolated(|| {
        let (node, neighbour) = node_with_a_tenant();
        let pid = node.pid_of("old");
        let assert_serves = |name: &str| {
            let Mounted { nfs, root, .. } = &neighbour;
            let file = nfs.touch(root, name).unwrap().handle;
            nfs.write(&file, 0, name.as_bytes(), Stable::FileSync).unwrap();
            assert_eq!(nfs.cat(&file), Ok(name.into()));
        };
        node.board("victim", 11);
        let victim = Mounted::with_a_file(11);

        let big = victim.nfs.touch(&victim.root, "big").unwrap().handle;
        let write = |n: u64| victim.nfs.write(&big, n << 18, &[7; 1 << 18], Stable::Unstable);
        assert_eq!((0..=64).find_map(|n| write(n).err()), Some(Error::NoSpc));
        assert_serves("beside a full one");

        // Its server starts, logs and deletes with the volume full.
        node.crash_tenant("victim");
        assert_serves("beside a killed one");
        let shown = node.tenant("show victim --log 100");
        assert!(shown["volume"]["available"].as_u64() < Some(1 << 18), "{shown}");
        assert_eq!(shown["log"].to_string().matches("listening on").count(), 2);
        let nfs = Node::client(11, 0);
        nfs.remove(&victim.root, "big").unwrap();
        show_once(&node, "victim", |shown| shown["volume"]["available"].as_u64() > Some(8 << 20));

        node.tenant("set victim --cpus 0.05");
        let target = Arc::new(victim.file.clone());
        let flood = |target: Weak<Handle>| {
            let nfs = Node::client(11, 0);
            while let Some(file) = target.upgrade().map(|file| Handle::clone(&file)) {
                nfs.cat(&file).unwrap();
            }
        };
        let flooders = [(); 16].map(|()| Arc::downgrade(&target));
        let flooders = flooders.map(|target| thread::spawn(move || flood(target)));
        show_once(&node, "victim", |it| it["resources"]["throttled_seconds"].as_f64() > Some(0.1));
        (0..10).for_each(|n| assert_serves(&format!("beside a flooded one, {n}")));
        drop(target);
        flooders.into_iter().for_each(|flooder| flooder.join().unwrap());

        neighbour.assert_whole();
        victim.assert_whole();
        let shown = node.tenant("show old");
        assert_eq!((&shown["pid"], &shown["failures"]), (&pid.into(), &0.into()));
        assert_eq!(shown["resources"]["throttled_seconds"], 0.0);
    });
}
