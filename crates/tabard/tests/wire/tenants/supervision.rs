//! Tenants come back after their own crashes and the machine's, and do not notice the node's.

use testkit::client::nfs3::Stable;
use testkit::{Node, Signal, isolated, wait_for};

use super::shared::{Mounted, footprint, names, node_with_a_tenant, run, show_once};
use crate::outputs::{assert_fails, done};
use crate::site::{Shorthand, TABARD};
use crate::strace::Strace;

#[test]
fn a_tenant_that_keeps_failing_waits_ever_longer_and_says_why() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.sh("echo '/ *(nonsense)' > state/tenants/old/config/exports");
        node.signal_tenant("old", Signal::KILL);
        node.wait_for_log("trying again in 400ms");
        let log = node.log();
        let pauses: Vec<_> = log.lines().filter_map(|it| it.split("again in ").nth(1)).collect();
        assert_eq!(pauses[..3], ["100ms", "200ms", "400ms"]);
        assert!(log.contains("old: the server was killed by signal 9"), "{log}");
        let shown = node.tenant("show old");
        assert_eq!((&shown["state"], &shown["healthy"]), (&"restarting".into(), &false.into()));
        assert!(shown["failures"].as_u64() >= Some(3));
        assert!(shown["last_failure"]["why"].as_str().unwrap().contains("exports:1:5"), "{shown}");

        assert_eq!(node.tenant("set old --allow 192.0.2.1")["tenant"]["state"], "running");
        old.assert_whole();
    });
}

#[test]
fn a_restart_of_the_node_interrupts_nobody_and_the_next_node_supervises() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        // A new server would have a new verifier, and this client does not reconnect.
        let verifier = || old.nfs.write(&old.file, 0, b"of", Stable::Unstable).unwrap().verifier;
        let before = (verifier(), node.pid_of("old"), footprint(&node));
        assert!(node.terminate().success());
        assert_eq!(verifier(), before.0);
        assert_fails(run(&node, "list"), 1, "no node answers");
        assert!(done(node.run("status --tenant old")).contains("listening    192.0.2.10:2049"));
        node.restart();
        node.restart();
        assert_eq!((verifier(), node.pid_of("old"), footprint(&node)), before);

        node.crash_tenant("old");
        old.assert_whole();
    });
}

#[test]
fn everything_comes_back_after_all_processes_mounts_and_links_are_gone() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        node.board("paused", 11);
        let paused = Mounted::with_a_file(11);
        node.tenant("suspend paused");
        node.tenant("set old --memory 100M");
        let pid = node.pid_of("old");
        let cgroups = footprint(&node);
        let cgroups: Vec<_> =
            cgroups.lines().filter(|it| it.starts_with("/sys/fs/cgroup")).collect();
        node.kill();
        node.sh(&format!(
            "kill -9 {pid}; umount state/tenants/*/{{volume,state,network}}; nft flush ruleset
             ip -brief link | grep -o '^tbd-[0-9a-f]*' | xargs -rn 1 ip link delete || :"
        ));
        wait_for("all to be gone", || {
            cgroups.iter().for_each(|cgroup| drop(std::fs::remove_dir(cgroup)));
            let left = node.sh(r#"losetup --list | grep -F "$PWD" || :; ip route"#);
            (left.is_empty() && !cgroups.iter().any(|it| std::fs::exists(it).unwrap()))
                .then_some(())
        });

        node.restart();
        assert_ne!(node.pid_of("old"), pid);
        old.assert_whole();
        let shown = node.tenant("show old");
        assert!(shown["terms"]["memory"] == 100 << 20 && shown["resources"].is_object(), "{shown}");
        assert_eq!(node.tenant("show paused")["state"], "suspended");
        node.tenant("resume paused");
        paused.assert_whole();
    });
}

#[test]
fn a_filter_that_the_firewall_has_swept_away_is_put_back() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.sh("nft flush ruleset");
        node.wait_for_log("its filter was gone, and is back");
        old.assert_whole();
    });
}

#[test]
fn a_record_that_cannot_be_read_is_left_alone_and_stops_no_other_tenant() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        node.sh("cd state/tenants; mkdir later lost; touch lost/volume.img
                 echo '{\"format\": 2}' > later/record.json");
        node.restart();
        let listing = node.tenant("list");
        assert_eq!(
            (names(&listing), listing["damaged"].as_array().unwrap().len()),
            (vec!["old"], 2)
        );
        assert_fails(run(&node, "remove later --purge"), 1, "has format 2");
        assert_fails(
            run(&node, "add new --size 16M --listen 192.0.2.11"),
            1,
            "no ids can be given",
        );
        assert_eq!(node.sh("ls state/tenants/lost"), "volume.img");
        node.crash_tenant("old");
        old.assert_whole();
    });
}

#[test]
fn a_restored_tenant_comes_back_unless_another_has_its_ids() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        node.tenant("suspend old");
        node.sh("mkdir saved; cp -a state/tenants/old/{record.json,config,*.img} saved");
        node.tenant("remove old --purge");
        node.sh("for name in old twin; do cp -a saved state/tenants/$name; done");
        node.restart();
        assert_fails(run(&node, "resume twin"), 1, "twin has host ids that old has too");
        assert_eq!(names(&node.tenant("list")), [""; 0]);

        node.sh("rm -r state/tenants/twin");
        node.restart();
        node.tenant("resume old");
        old.assert_whole();
    });
}

#[test]
fn a_restored_tenant_whose_address_is_taken_can_be_removed_and_given_another() {
    isolated(|| {
        let (mut node, old) = node_with_a_tenant();
        node.board("new", 11);
        node.tenant("remove new");
        let edit = r#"s/192.0.2.11/192.0.2.10/; s/"removed"/"active"/"#;
        node.sh(&format!("sed -i '{edit}' state/tenants/new/record.json"));
        node.restart();
        node.wait_for_log("another tenant on this machine has it");
        node.tenant("set old --cpus 1");
        node.tenant("remove new");
        assert_fails(run(&node, "resume new"), 1, "old has the address");
        node.tenant("set new --listen 192.0.2.11");
        node.tenant("resume new");
        old.assert_whole();
    });
}

#[test]
fn neither_a_hung_tenant_nor_a_stuck_import_holds_up_other_work() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.board("hung", 11);
        node.sh("mkdir data; echo text > data/imported");
        node.signal_tenant("hung", Signal::STOP);
        let stuck = Strace::tamper(node.pid(), "syncfs", "delay_enter=600s");
        let mut slow = ["tenant import old data", "tenant set hung --allow 192.0.2.2"]
            .map(|args| node.command(args).spawn().unwrap());
        stuck.wait_for_call("syncfs");
        let installed = || std::fs::exists(node.path("state/tenants/hung/next")).unwrap();
        wait_for("the change to reach the tenant", || installed().then_some(()));

        let shown = node.tenant("show hung");
        assert_eq!((&shown["state"], &shown["healthy"]), (&"running".into(), &false.into()));
        assert!(shown["problems"][0].as_str().unwrap().contains("silent"), "{shown}");
        node.tenant("set old --cpus 1");
        assert_fails(run(&node, "remove old"), 1, "busy with an import");
        node.crash_tenant("old");
        assert!(slow.iter_mut().all(|command| command.try_wait().unwrap().is_none()));

        drop(stuck);
        node.signal_tenant("hung", Signal::CONT);
        slow.into_iter().for_each(|command| drop(done(command.wait_with_output().unwrap())));
        assert_eq!(Node::client(10, 0).ls(&old.root), ["file", "imported"]);
        show_once(&node, "hung", |shown| {
            shown["metrics"]["exports"][0]["clients"][0] == "192.0.2.2"
        });
    });
}

#[test]
#[ignore = "runs 18 commands at once"]
fn only_so_many_changes_wait_for_one_tenant() {
    isolated(|| {
        let node = Node::start(TABARD);
        node.board("acme", 10);
        node.signal_tenant("acme", Signal::STOP);
        let suspend = |_| {
            node.command("tenant suspend acme")
                .stderr(std::process::Stdio::piped())
                .spawn()
                .unwrap()
        };
        // One waits for the server to stop, and 16 for that one.
        let mut commands = Vec::from_iter((0..18).map(suspend));
        wait_for("a refusal", || commands.iter_mut().find_map(|it| it.try_wait().unwrap()));
        node.signal_tenant("acme", Signal::CONT);
        let said = commands
            .into_iter()
            .map(|it| String::from_utf8(it.wait_with_output().unwrap().stderr).unwrap());
        assert_eq!(said.filter(|it| it.contains("busy with another change")).count(), 1);
    });
}
