//! The node's unit, in the guest, where systemd has all of cgroup v2.

use testkit::{assert_has, with_guest};

use crate::machine::Machine;

const UNIT: &str = "tabard-node.service";
const LIMIT: &str = "cat /sys/fs/cgroup/tabard-*/tenant-acme/{memory,cpu}.max";

#[test]
fn a_tenant_outlives_whatever_happens_to_the_node() {
    with_guest(|guest| {
        let server = &mut Machine::inside(guest);
        server.install("");
        server.run(
            "systemctl enable --now tabard-node
             tabard tenant add acme --size 32M --memory 64M --cpus 1 \
                 --listen 198.51.100.10 --allow 192.0.2.2",
        );
        server.client.run("mount -t nfs 198.51.100.10:/ /mnt");
        let tenant = server.run("cat /sys/fs/cgroup/tabard-*/tenant-acme/cgroup.procs");
        let goes_on = |server: &mut Machine, after: &str| {
            server.client.run(&format!("echo {after} >> /mnt/file"));
            let procs = server.run("cat /sys/fs/cgroup/tabard-*/tenant-acme/cgroup.procs");
            assert_eq!(procs, tenant, "after the {after}");
            assert_eq!(server.run(LIMIT), "67108864\n100000 100000", "after the {after}");
        };

        server.run("systemctl stop tabard-node; systemctl daemon-reload");
        goes_on(server, "stop");
        server.run("systemctl start tabard-node; systemctl restart tabard-node");
        goes_on(server, "restart");
        server.run("systemctl kill --kill-whom=main --signal=KILL tabard-node");
        server.wait_until(
            "[[ $(systemctl show -p NRestarts -p SubState tabard-node) == *=1*running ]]",
        );
        goes_on(server, "crash");
        let node = server.show(UNIT, "MainPID");
        server.install("+1");
        assert_ne!(server.show(UNIT, "MainPID"), node);
        goes_on(server, "upgrade");
        assert_has(&server.run("tabard tenant show acme --json"), "\"healthy\":true");

        server.run("dpkg --purge tabard");
        goes_on(server, "purge");
        server.client.run("umount /mnt");
        let kept = server.run("cat /var/lib/tabard/tenants/acme/volume/files/file");
        assert_eq!(kept, "stop\nrestart\ncrash\nupgrade\npurge");
    });
}
