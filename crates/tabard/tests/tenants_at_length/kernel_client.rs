//! The guest mounts tenants of a node on the host.

use testkit::{Guest, Node, Signal, assert_has, shell, with_guest};

use crate::TABARD;

/// The host's end of the cable to the guest.
const CABLE: &str = "guest0";

#[test]
fn a_bridged_tenant_is_mounted_filled_and_grown_on_every_version() {
    with_guest(|guest| {
        let node = Node::start(TABARD);
        guest.run("mkdir /run/rpcbind; rpcbind; rpc.statd --no-notify");
        for (number, version) in (10..).zip(["3", "4.0", "4.1", "4.2"]) {
            let (name, address) = (format!("t{number}"), format!("192.0.2.{number}"));
            node.tenant(&format!(
                "add {name} --size 16M --listen {address} --interface {CABLE} --allow {}",
                Guest::IPV4
            ));
            guest
                .run(&format!("mkdir /{name}; mount -t nfs -o vers={version} {address}:/ /{name}"));
            let size = format!("df -m --output=size /{name}");
            assert!(guest.run(&size).ends_with(" 16"));

            guest.run(&format!("cd /{name}; mkdir home; chown 1000:1000 home"));
            guest.run_as(1000, &format!("cd /{name}/home; echo text > file; flock file true"));
            let root = node.tenant(&format!("show {name}"))["host_id"].as_u64().unwrap();
            let file = format!("state/tenants/{name}/volume/files/home/file");
            assert_eq!(node.sh(&format!("stat -c %u {file}")), (root + 1000).to_string());

            let fill = format!("dd if=/dev/zero of=/{name}/big bs=1M count=20 conv=fsync");
            assert_has(&guest.failure(0, &fill), "No space left");
            guest.run(&format!("rm /{name}/big; echo more >> /{name}/home/file"));

            node.sh("echo 'lease = 10' > config");
            node.tenant(&format!("set {name} --size 32M --config config"));
            assert!(guest.run(&size).ends_with(" 32"));
            guest.run(&format!("{fill} status=none; umount /{name}"));
            assert_eq!(node.sh(&format!("cat {file}")), "text\nmore");
        }
    });
}

#[test]
fn a_routed_tenants_client_keeps_its_lock_and_data_through_crashes_and_a_suspension() {
    keeps_lock_and_data("sandbox");
}

#[test]
#[ignore = "scripts/test-vm runs it"]
fn so_does_a_virtual_machines_and_through_a_move_into_a_sandbox() {
    keeps_lock_and_data("vm");
}

/// The tenant has the `first` kind of isolation until it is suspended.
fn keeps_lock_and_data(first: &str) {
    with_guest(|guest| {
        let mut node = Node::start_with_machines(TABARD);
        shell("sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1");
        guest.run(&format!(
            "ip route add default via {}; ip route add default via {}",
            Guest::HOST_IPV4,
            Guest::HOST_IPV6
        ));
        node.sh("echo 'lease = 20' > config");
        for (name, address, client, server) in [
            ("four", "198.51.100.10", Guest::IPV4, "198.51.100.10"),
            ("six", "2001:db8:1::10", Guest::IPV6, "[2001:db8:1::10]"),
        ] {
            node.tenant(&format!(
                "add {name} --size 16M --listen {address} --allow {client} --config config \
                 --isolation {first}"
            ));
            guest.run(&format!(
                "mkdir /{name}; mount -t nfs '{server}:/' /{name}; mkfifo /run/{name}-{{go,done}}"
            ));
            // Once a lock is lost, the kernel fails every write under it.
            let script = format!(
                "exec 5> /{name}/file; flock 5
                 while read -r line < /run/{name}-go; [[ $line ]]; do
                     echo $line >&5; sync /dev/fd/5; echo > /run/{name}-done
                 done"
            );
            let writer = guest.start(0, &script);
            let mut write = |line: &str| {
                guest.run(&format!("echo {line} > /run/{name}-go; read < /run/{name}-done"));
            };
            write("first");
            node.restart();
            write("node");
            // The write waits for the next server, and longer than a test would: a guest must boot.
            let dead = node.signal_tenant(name, Signal::KILL);
            node.wait_for_log(&format!("{name}: the server ended"));
            write("crash");
            assert_ne!(node.pid_of(name), dead);
            node.tenant(&format!("suspend {name}"));
            node.tenant(&format!("set {name} --isolation sandbox"));
            node.tenant(&format!("resume {name}"));
            write("resume");
            let file = format!("state/tenants/{name}/volume/files/file");
            assert_eq!(node.sh(&format!("cat {file}")), "first\nnode\ncrash\nresume");
            guest.run(&format!("echo > /run/{name}-go"));
            guest.finish(writer);
            guest.run(&format!("umount /{name}"));
        }
    });
}
