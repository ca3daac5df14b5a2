//! A virtual machine's coming and going.

use std::time::{Duration, Instant};

use testkit::client::nfs_acl::{ACCESS, NfsAcl};
use testkit::client::nfs3::{Error, SetAttrs, Stable};
use testkit::{Node, Signal, binary_under_test, isolated, shell};

use super::{VOLUME, board, client, fill, node, pid_of_part};
use crate::outputs::{assert_fails, done};
use crate::site::{Shorthand, TABARD, USER, patiently};
use crate::strace::Strace;

for_both_kinds!(commands_need_no_node, plug_ins_load);

/// An emulated guest on a busy host.
const TIME_TO_BOOT: Duration = Duration::from_secs(200);

fn plug_ins_load(kind: &str) {
    crate::plugins::load_in_a_tenant(&node(), kind);
}

fn commands_need_no_node(kind: &str) {
    let mut node = node();
    board(&node, kind, "--allow 192.0.2.1");
    let (pid, nfs) = (node.pid_of("acme"), client(0));
    let file = nfs.touch(&nfs.mount("/").unwrap(), "file").unwrap().handle;
    node.kill();
    assert!(done(node.run("status --tenant acme")).contains("export       / 192.0.2.1"));
    assert_eq!(done(node.run("reload --tenant acme")), "reloaded 1 export");
    super::add_alice(&node);
    assert_eq!(done(node.run("user list --tenant acme")), "alice: uid 1000, gid 1000");
    nfs.put(&file, "while the node was down").unwrap();

    node.restart();
    node.tenant("set acme --allow 192.0.2.1 -o ro --operations 5000 --cpus 0.9");
    assert_eq!(nfs.put(&file, "later"), Err(Error::RoFs));
    let shown = node.tenant("show acme");
    assert_eq!((&shown["pid"], &shown["healthy"]), (&pid.into(), &true.into()), "{shown}");
    assert!(shown["metrics"]["calls"].as_u64() > Some(2), "{shown}");
    assert!(shown["log"].to_string().contains("reloaded 1 export"), "{shown}");
    node.tenant("export acme taken");
    assert_eq!(node.sh("cat taken/file"), "while the node was down");

    node.tenant("suspend acme");
    assert!(node.tenant("show acme")["log"].to_string().contains("stopping, once the calls"));
    assert_eq!(shell("pgrep -c 'qemu|virtiofsd' || :"), "0");
    assert_fails(node.run("status --tenant acme"), 1, "the tenant gave no answer");
}

/// The one boot that is not left to scripts/test-vm.
#[test]
fn a_tenant_switches_both_ways_with_its_data_owners_acls_users_and_handles() {
    isolated(|| {
        let node = node();
        board(&node, "sandbox", "--allow 192.0.2.1 -o smb=data");
        fill(
            &node,
            "mkdir -p a/b; echo first > a/b/file; chown 7:8 a/b/file; setfacl -m u:9:- a/b/file",
        );
        super::add_alice(&node);
        let root = client(0).mount("/").unwrap();
        let first = client(0).walk(&root, "a/b/file").unwrap();
        let attrs = client(0).getattr(&first).unwrap();

        assert_eq!(node.tenant("set acme --isolation vm")["tenant"]["terms"]["isolation"], "vm");
        let nfs = client(0);
        assert_eq!(patiently(|| nfs.getattr(&first)), Ok(attrs));
        assert_eq!(nfs.cat(&first).unwrap(), "first\n");
        assert_eq!(client(9).cat(&first), Err(Error::Acces));
        let second = client(USER).touch(&root, "second").unwrap().handle;
        nfs.put(&second, "from the guest").unwrap();
        let barring = "owner:1000:6 user:9:0 owning:1000:4 mask:0:4 other:0:4";
        NfsAcl { rpc: &nfs.rpc, version: 3 }.setacl(&second, ACCESS, barring, "").unwrap();
        assert!(done(node.run("user list --tenant acme")).starts_with("alice"));
        pid_of_part(&node, "qemu");

        node.tenant("set acme --isolation sandbox");
        assert_eq!(patiently(|| client(0).cat(&second)).unwrap(), "from the guest");
        assert_eq!(client(0).getattr(&second).map(|it| (it.uid, it.gid)), Ok((USER, USER)));
        assert_eq!(client(9).cat(&second), Err(Error::Acces));
        assert_eq!(client(0).mount("/").unwrap(), root);
        assert!(done(node.run("user list --tenant acme")).starts_with("alice"));
        assert_eq!(shell("pgrep -c 'qemu|virtiofsd' || :"), "0");
    });
}

#[test]
#[ignore = "scripts/test-vm runs it"]
fn whichever_part_dies_the_machine_is_started_again_and_loses_no_write() {
    isolated(|| {
        let node = node();
        board(&node, "vm", "--allow 192.0.2.1 --memory 384M");
        let file = client(0).touch(&client(0).mount("/").unwrap(), "file").unwrap().handle;
        for part in ["qemu", "virtiofsd"] {
            let written = client(0).write(&file, 0, part.as_bytes(), Stable::Unstable).unwrap();
            let warden = node.pid_of("acme");
            shell(&format!("kill -KILL {}", pid_of_part(&node, part)));
            let began = Instant::now();
            while node.tenant("list")["tenants"][0]["pid"]
                .as_u64()
                .is_none_or(|it| it == u64::from(warden))
            {
                assert!(began.elapsed() < TIME_TO_BOOT, "{}", node.tenant("show acme"));
                std::thread::sleep(Duration::from_millis(500));
            }
            assert_eq!(patiently(|| client(0).cat(&file)).unwrap(), part);
            assert_ne!(client(0).commit(&file).unwrap(), written.verifier);
        }
        let log = node.tenant("show acme --log 100")["log"].to_string();
        assert_eq!(log.matches("the virtual machine failed").count(), 2, "{log}");

        // The node takes the warden's end for the end of it all.
        let parts = ["qemu", "virtiofsd"].map(|part| pid_of_part(&node, part));
        node.signal_tenant("acme", Signal::KILL);
        node.wait_for_log("killed by signal 9");
        assert!(parts.iter().all(|pid| !std::path::Path::new(&format!("/proc/{pid}")).exists()));
    });
}

#[test]
#[ignore = "scripts/test-vm runs it"]
fn a_stable_write_is_synced_on_the_host_and_a_full_volume_says_so_at_once() {
    isolated(|| {
        let node = node();
        node.tenant("add acme --size 16M --listen 192.0.2.10 --allow 192.0.2.1 --isolation vm");
        let (nfs, root) = (client(0), client(0).mount("/").unwrap());
        let file = nfs.touch(&root, "file").unwrap().handle;
        // ext4 gives data a place on the disk only as it writes it there.
        let is_only_in_memory =
            || node.sh(&format!("filefrag -v {VOLUME}/file")).contains("delalloc");
        nfs.write(&file, 0, &[1; 8192], Stable::FileSync).unwrap();
        assert!(!is_only_in_memory());
        nfs.write(&file, 8192, &[2; 8192], Stable::Unstable).unwrap();
        assert!(is_only_in_memory());
        nfs.commit(&file).unwrap();
        assert!(!is_only_in_memory());

        let write = |n: u64| nfs.write(&file, n << 18, &[7; 1 << 18], Stable::Unstable);
        assert_eq!((0..=65).find_map(|n| write(n).err()), Some(Error::NoSpc));
        nfs.remove(&root, "file").unwrap();
        testkit::wait_for("room", || (nfs.fsstat(&root).unwrap().bytes[1] > 8 << 20).then_some(()));
    });
}

#[test]
#[ignore = "scripts/test-vm runs it"]
fn no_change_is_acknowledged_if_the_hosts_sync_fails() {
    isolated(|| {
        let node = node();
        board(&node, "vm", "--allow 192.0.2.1");
        fill(&node, "touch file old gone; ln -s file link");
        let (nfs, root) = (client(0), client(0).mount("/").unwrap());
        let [file, link] = ["file", "link"].map(|name| nfs.walk(&root, name).unwrap());
        let before = nfs.write(&file, 0, b"text", Stable::Unstable).unwrap().verifier;

        // The daemon's filter would kill it for the call that strace puts in by default.
        let (virtiofsd, fail) = (pid_of_part(&node, "virtiofsd"), "error=EIO:syscall=getpid");
        let failing = Strace::tamper(virtiofsd, "fsync,fdatasync,syncfs", fail);
        let errors = [
            nfs.commit(&file).err(),
            nfs.write(&file, 0, b"more", Stable::FileSync).err(),
            nfs.setattr(&file, SetAttrs::mode(0o600), None).err(),
            nfs.setattr(&link, SetAttrs::owner(Some(7), None), None).err(),
            nfs.touch(&root, "new").err(),
            nfs.rename(&root, "old", &root, "moved").err(),
            nfs.remove(&root, "gone").err(),
        ];
        assert_eq!(errors, [Some(Error::Io); 7]);
        drop(failing);
        assert_ne!(nfs.commit(&file).unwrap(), before);
    });
}

/// It boots nothing.
#[test]
fn a_machine_that_cannot_be_made_is_explained_and_changes_nothing() {
    isolated(|| {
        let mut node = Node::new(binary_under_test(TABARD));
        node.sh("echo text > kernel");
        node.args = "--vm-kernel kernel".into();
        node.restart();
        node.board("acme", 10);
        let root = client(0).mount("/").unwrap();
        assert_fails(node.run("tenant set acme --isolation vm"), 1, "is not a Linux kernel");
        assert_eq!(client(0).mount("/"), Ok(root));
        let another = "tenant add beta --size 16M --listen 192.0.2.11 --isolation vm";
        assert_fails(node.run(another), 1, "is not a Linux kernel");
        assert_eq!(node.sh("ls state/tenants"), "acme");
    });
}
