//! A tenant in a virtual machine is a tenant like any other.

use std::time::{Duration, Instant};

use testkit::client::nfs3::{Error, How, Stable};
use testkit::{Node, Signal, Storage, isolated, shell, wait_for};

use crate::site::{Site, TENANT};

/// An emulated guest on a busy host.
const TIME_TO_BOOT: Duration = Duration::from_secs(200);

#[test]
fn a_virtual_machine_on_ceph_is_fenced_and_taken_over_with_its_handles() {
    isolated(|| {
        shell("ip tuntap add guest0 mode tap");
        let (storage, machines) = (Storage::ceph(), Node::flags_for_machines());
        let (config, user) = (storage.ceph_config(), Storage::FENCER);
        let flags = format!("--ceph-config {} --ceph-user {user} {machines}", config.display());
        let site = Site::start(storage, &flags);
        site.machines[0].node.json(&format!(
            "tenant add acme --size 64M --listen {TENANT} --interface eth0 --allow * --isolation vm"
        ));
        let first = site.wait_for_home(None);
        let nfs = Node::client(10, 0);
        let root = nfs.mount("/").unwrap();
        assert_eq!(nfs.fsstat(&root).unwrap().bytes[0], 64 << 20);
        assert_eq!(nfs.lookup(&root, ".snap").unwrap_err(), Error::NoEnt);
        let file = nfs.create(&root, "file", How::Exclusive(7)).unwrap().handle;
        nfs.write(&file, 0, b"text", Stable::FileSync).unwrap();

        assert_eq!(Node::client(10, 1000).lookup(&root, "file").unwrap().handle, file);

        // Its guest runs on.
        let old = site.machines[first].server().as_raw_pid();
        site.machines[first].node.signal(Signal::STOP);
        let second = &site.machines[site.wait_for_home(Some(first))].node;
        let began = Instant::now();
        while !second.run("status --tenant acme").status.success() {
            assert!(began.elapsed() < TIME_TO_BOOT, "{}", second.log());
            std::thread::sleep(Duration::from_millis(500));
        }
        assert_eq!(Node::client(10, 0).read(&file, 0, 10).unwrap().0, b"text");

        site.machines[first].node.signal(Signal::CONT);
        let is_gone = || !std::fs::exists(format!("/proc/{old}")).unwrap();
        wait_for("the old machine to go", || is_gone().then_some(()));
        assert_eq!(shell("pgrep -c qemu"), "1");
    });
}
