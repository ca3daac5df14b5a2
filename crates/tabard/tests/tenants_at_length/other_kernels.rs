//! The node runs in the guest, where it has cgroup v2 and every capability.

use serde_json::Value;
use testkit::{Guest, assert_has, wait_for, with_guest, with_guest_booted};

use crate::TABARD;

const ADD: &str = "add acme --size 64M --listen 198.51.100.10 --allow 192.0.2.2";
const MOUNT: &str = "mount -t nfs 198.51.100.10:/ /mnt";

/// As systemd would leave it.
fn prepare(guest: &mut Guest) {
    guest.run(
        "modprobe loop; mount -t cgroup2 cgroup2 /sys/fs/cgroup; cd /sys/fs/cgroup
         for name in $(<cgroup.controllers); do echo +$name > cgroup.subtree_control; done",
    );
}

/// Kills any node that runs, and starts one in `cgroup`.
fn start_node(guest: &mut Guest, cgroup: &str) {
    guest.run(&format!(
        "if [[ -e /run/node.pid ]]; then kill -9 $(</run/node.pid); fi
         mkdir -p /sys/fs/cgroup/{cgroup}; : > /run/node.log
         (echo $BASHPID > /run/node.pid; echo $BASHPID > /sys/fs/cgroup/{cgroup}/cgroup.procs
          exec {TABARD} node --state /run/state) &> /run/node.log &
         until [[ $(</run/node.log) == *'the node is ready'* ]]; do
             kill -0 $! || {{ cat /run/node.log; false; }}; sleep 0.5
         done"
    ));
}

fn command(args: &str) -> String {
    format!("{TABARD} tenant {args} --state /run/state")
}

/// A slow change says so on stderr.
#[track_caller]
fn tenant(guest: &mut Guest, args: &str) -> Value {
    let script =
        format!("{} --json 2> /run/said || cat /run/said /run/node.log >&2", command(args));
    serde_json::from_str(&guest.run(&script)).unwrap()
}

#[track_caller]
fn show_once(guest: &mut Guest, is_so: impl Fn(&Value) -> bool) -> Value {
    wait_for("a change in the tenant", || Some(tenant(guest, "show acme")).filter(&is_so))
}

#[test]
fn cgroup_v2_limits_a_tenant_and_its_volume_grows_while_it_serves() {
    with_guest(|guest| {
        prepare(guest);
        // As with Delegate= and DelegateSubgroup=.
        start_node(guest, "tabard.service/node");
        let added = tenant(guest, &format!("{ADD} --memory 48M --cpus 2 --processes 100"));
        let pid = &added["tenant"]["pid"];
        let cgroup = guest.run("echo /sys/fs/cgroup/tabard.service/tabard-*/tenant-acme");
        let limits = format!("cd {cgroup}; cat cgroup.procs {{memory,memory.swap,cpu,pids}}.max");
        assert_eq!(guest.run(&limits), format!("{pid}\n{}\n0\n200000 100000\n100", 48 << 20));

        // More data than it has memory.
        guest.run(&format!("{MOUNT}; echo text > /mnt/file"));
        guest.run("dd if=/dev/zero of=/mnt/big bs=1M count=56 conv=fsync status=none");
        let shown = tenant(guest, "show acme");
        assert!(shown["resources"]["memory"].as_u64() <= Some(48 << 20), "{shown}");
        assert_eq!((&shown["pid"], &shown["resources"]["memory_kills"]), (pid, &0.into()));

        start_node(guest, "tabard.service/node");
        tenant(guest, "set acme --size 160M --memory none --cpus 0.02 --processes 64");
        assert_eq!(guest.run(&limits), format!("{pid}\nmax\nmax\n2000 100000\n64"));
        assert!(guest.run("df -m --output=size /mnt").ends_with(" 160"));
        show_once(guest, |shown| shown["resources"]["throttled_seconds"].as_f64() > Some(0.0));

        // Less than the node would set.
        tenant(guest, "set acme --cpus none");
        guest.run(&format!("umount /mnt; cd {cgroup}; echo 0 > memory.max"));
        let shown = show_once(guest, |shown| shown["healthy"] == true && shown["pid"] != *pid);
        assert!(shown["resources"]["memory_kills"].as_u64() > Some(0), "{shown}");
        assert_eq!(
            guest.run(&format!("{MOUNT} -o vers=3,nolock; cat /mnt/file; umount /mnt")),
            "text"
        );

        // A node that is started from elsewhere finds its tenants' cgroups.
        start_node(guest, "session.scope");
        assert_eq!(
            tenant(guest, "show acme")["resources"]["memory_kills"],
            shown["resources"]["memory_kills"]
        );
        tenant(guest, "remove acme --purge");
        assert_eq!(guest.run("find /sys/fs/cgroup -name 'tabard-*'; losetup --list"), "");
    });
}

#[test]
fn tenants_go_below_the_nodes_cgroup_only_if_the_next_node_can_start_there() {
    with_guest(|guest| {
        prepare(guest);
        for (started_in, parent) in [("alone.scope", "/alone.scope"), ("bare.service", "")] {
            start_node(guest, started_in);
            let pid = tenant(guest, ADD)["tenant"]["pid"].clone();
            assert_has(
                &guest.run(&format!("cat /proc/{pid}/cgroup")),
                &format!("0::{parent}/tabard-"),
            );
            tenant(guest, "remove acme --purge");
        }
    });
}

#[test]
fn each_layer_that_the_kernel_lacks_is_named_and_needs_its_flag() {
    with_guest_booted("lsm=yama cgroup_disable=memory module_blacklist=nf_tables", |guest| {
        prepare(guest);
        guest.run("sysctl -q user.max_{pid,ipc}_namespaces=0");
        start_node(guest, "node");
        let lacking = ["pid-namespace", "ipc-namespace", "landlock", "filter", "cgroups"];
        let flags = lacking.map(|layer| format!("--without {layer}"));
        let said = guest.failure(0, &command(ADD));
        flags.iter().for_each(|flag| assert_has(&said, flag));
        let said = guest.failure(0, &command(&format!("{ADD} {}", flags[1..].join(" "))));
        assert_eq!(said.matches("lacks the layer").count(), 1, "{said}");
        assert_eq!(guest.run("ls -A /run/state/tenants"), "");

        let pid = tenant(guest, &format!("{ADD} {}", flags.join(" ")))["tenant"]["pid"].clone();
        assert_has(&guest.run(&format!("cat /proc/{pid}/status")), "Seccomp:\t2");
        guest.run(&format!("{MOUNT}; echo text > /mnt/file; umount /mnt"));
        assert_eq!(guest.run("cat /run/state/tenants/acme/volume/files/file"), "text");
        tenant(guest, "remove acme --purge");

        guest.run("sysctl -q user.max_user_namespaces=0");
        start_node(guest, "node");
        let said = guest.failure(0, &command(&format!("{ADD} {}", flags.join(" "))));
        assert_has(
            &said,
            "user-namespace (user.max_user_namespaces is 0); no tenant can do without",
        );
    });
}
