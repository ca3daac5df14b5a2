//! The Containerfile and the Kubernetes example, in rootless Podman.

use testkit::{assert_has, with_guest};

use crate::TOP;
use crate::machine::{ADD_USERS, Machine};
use crate::page::follow;

/// scripts/test-install makes it.
const BASE_IMAGE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/debian.tar");
const EXAMPLE: &str = "packaging/container/kubernetes.yaml";
const ANSWERS: &str = "curl --silent --fail --noproxy '*' http://127.0.0.1:9049/health";

#[test]
fn a_server_with_no_privileges_serves_many_users() {
    with_guest(|guest| {
        guest.run(ADD_USERS);
        let server = &mut Machine::beside(guest);
        prepare(server);
        follow(server, "containers.md");
        has_no_privileges(server);
        server.client.run("umount /mnt");
        as_alice(server, "podman stop tabard; [[ $(podman wait tabard) == 0 ]]");

        as_alice(server, &format!("podman kube play --network host {EXAMPLE}"));
        server.wait_until(ANSWERS);
        has_no_privileges(server);
        server.client.run("mount -t nfs server:/ /mnt; install -d -o bob -m 700 /mnt/bob");
        server.client.run_as(1001, "echo one > /mnt/bob/file");
        as_alice(server, "podman pod stop --all; podman pod start --all");
        let kept = server.client.run_as(1001, "echo two >> /mnt/bob/file; cat /mnt/bob/file");
        assert_eq!(kept, "one\ntwo");
        server.client.run("umount /mnt");
    });
}

/// Alice gets what a login and a clone would give her, and the base image under its usual name.
fn prepare(server: &mut Machine) {
    server.fetch_package("");
    server.copy_in(&format!("{TOP}/packaging {BASE_IMAGE}"), "/home/alice");
    server.run(
        "echo alice:100000:65536 | tee /etc/subuid > /etc/subgid
         printf '%s\\n' [storage] 'driver=\"overlay\"' |
             install -D /dev/stdin /home/alice/.config/containers/storage.conf
         install -D -t /home/alice/target/package tabard_*.deb; chown -R alice: /home/alice
         printf '%s\\n' [engine] 'cgroup_manager=\"cgroupfs\"' 'events_logger=\"file\"' \
             [containers] 'log_driver=\"k8s-file\"' > /etc/containers/containers.conf",
    );
    as_alice(server, "podman import debian.tar docker.io/library/debian:stable-slim");
}

#[track_caller]
fn as_alice(server: &mut Machine, script: &str) {
    let (has_worked, said) = server.attempt("alice", &format!("set -e; {script}"));
    assert!(has_worked, "{script}\nfailed: {said}");
}

fn has_no_privileges(server: &mut Machine) {
    let status = server.run("cat /proc/$(pgrep --exact tabard)/status");
    for line in ["Uid:\t165531", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert_has(&status, line);
    }
}
