//! Nodes, etcd and volumes that fail.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use testkit::{Etcd, Member, Node, Signal, assert_has, isolated, wait_for};

use super::{Site, picture, wait_for_picture};

/// After the usual lease and the calm that must follow it, whatever was going to happen has.
const WELL_OVER_A_LEASE: Duration = Duration::from_secs(12);

fn cut_off_from_etcd(node: &Member) {
    node.sh("nft 'add table ip cut; add chain ip cut out { type filter hook output priority 0; }'
        nft add rule ip cut out tcp dport 2379-2381 drop");
}

#[test]
fn a_frozen_node_falls_silent_is_fenced_first_and_does_not_serve_when_it_thaws() {
    isolated(|| {
        let mut site = Site::start(3);
        let (one, two) = (site.board("one", 10, "--node a"), site.board("two", 11, "--node a"));
        let [a, b, c] = &site.nodes[..] else { unreachable!() };
        let server = a.json("tenant show one")["pid"].clone();
        site.sh("touch slow broken");
        a.signal(Signal::STOP);
        one.wait_for_silence();
        site.sh(&format!("grep -q 'State:.S' /proc/{server}/status"));
        site.sh("ip neighbour flush dev lan");
        assert!(!one.answers());
        assert!(!site.sh("ip neighbour show 192.0.2.10").contains("lladdr"), "it answers ARP");

        let stranded = "a:fencing b:up c:up | one:unreachable@a two:unreachable@a";
        wait_for_picture(c, stranded);
        assert_has(&c.refusal("tenant suspend one"), "node a is fencing");
        assert_eq!(c.json("tenant show one")["healthy"], false);
        site.sh("rm slow");
        b.wait_for_log("the switch is broken");
        assert_eq!(picture(c), stranded);
        assert_has(b.json("status")["nodes"][0]["problem"].as_str().unwrap(), "switch is broken");

        site.sh("rm broken");
        wait_for_picture(c, "a:fenced b:up c:up | one:running@b two:running@c");
        assert_eq!(site.fenced(), "a");
        one.assert_whole();
        two.assert_whole();

        a.signal(Signal::CONT);
        a.wait_for_log("it has been fenced");
        assert_eq!(a.lodgers(), [""; 0]);
        assert_eq!(a.sh("ip -brief link | grep -c tb || :"), "0");
        assert_has(&c.refusal("tenant move one --to a"), "node a is fenced");
        assert_eq!(a.json("status")["healthy"], false);
        site.sh("mkdir -p volumes/letters/a/7; echo a-secret > volumes/letters/a/7/order");
        c.json("node remove a");
        assert!(!site.path("volumes/letters/a").exists());
        a.wait_for_log("it has been removed");
        site.nodes[0].restart();
        site.nodes[2].json("tenant move one --to a");
        one.assert_whole();
    });
}

#[test]
fn a_node_that_restarts_in_time_keeps_its_servers_and_one_that_is_late_ends_them() {
    isolated(|| {
        let mut site = Site::start(2);
        let one = site.board("one", 10, "--node a");
        let server = site.nodes[0].json("tenant show one")["pid"].clone();
        site.nodes[0].restart();
        wait_for_picture(&site.nodes[1], "a:up b:up | one:running@a");
        assert_eq!(site.nodes[1].json("tenant show one")["pid"], server);

        site.sh("touch idle");
        site.nodes[0].kill();
        // Boardings that were cut short, and more of them than one transaction moves.
        site.etcd.ctl(
            r#"txn < <(echo; for n in $(seq 60); do
                echo put /tabard/homes/ghost$n '"\"a\""'; echo put /tabard/placed/a/ghost$n null
            done; echo; echo)"#,
        );
        site.nodes[1].wait_for_log("one: goes from a to b");
        site.nodes[1].wait_for_log("ghost60: goes from a to b");
        let keys = || site.etcd.ctl("get --prefix --keys-only /tabard/");
        wait_for("what is left of them to go", || (!keys().contains("ghost")).then_some(()));
        assert_eq!(site.nodes[0].lodgers(), ["one"]);
        site.nodes[0].restart();
        assert_eq!(site.nodes[0].lodgers(), [""; 0]);
        site.sh(&format!("! grep -qs 'State:.[^Z]' /proc/{server}/status"));
        one.assert_whole();
    });
}

#[test]
fn without_a_fence_command_only_the_administrator_takes_tenants_away() {
    isolated(|| {
        let site = Site::start_with(2, || Etcd::start(Node::HOST, 1), false);
        let one = site.board("one", 10, "--node a");
        let [a, b] = &site.nodes[..] else { unreachable!() };
        cut_off_from_etcd(a);
        wait_for("a to stop its tenant", || a.lodgers().is_empty().then_some(()));
        b.wait_for_log("there is no --fence-command");
        assert_eq!(picture(b), "a:down b:up | one:unreachable@a");
        a.sh("nft delete table ip cut");
        wait_for_picture(b, "a:up b:up | one:running@a");
        one.assert_whole();

        a.signal(Signal::KILL);
        wait_for_picture(b, "a:down b:up | one:unreachable@a");
        assert_has(&b.refusal("node remove a"), "node remove a --fenced");
        site.sh("./fence a");
        b.json("node remove a --fenced");
        wait_for_picture(b, "b:up | one:running@b");
        one.assert_whole();
    });
}

#[test]
fn an_outage_of_etcd_stops_the_tenants_and_fences_nobody() {
    isolated(|| {
        let mut site = Site::start(3);
        let all =
            [("one", 10), ("three", 12), ("two", 11)].map(|(name, at)| site.board(name, at, ""));
        let before = picture(&site.nodes[0]);
        let wait_for_all_to_stop = |site: &Site| {
            let is_empty = |node: &Member| node.lodgers().is_empty();
            wait_for("the tenants to stop", || site.nodes.iter().all(is_empty).then_some(()));
        };
        site.etcd.kill();
        wait_for_all_to_stop(&site);
        assert_has(&site.nodes[0].json("status")["problems"].to_string(), "etcd is out of reach");
        assert_has(&site.nodes[0].refusal("tenant suspend one"), "is not serving");
        site.etcd.restart();
        wait_for_picture(&site.nodes[0], &before);

        // This time the leases run out, and one node is back long before the others.
        site.nodes.iter().for_each(cut_off_from_etcd);
        wait_for_all_to_stop(&site);
        site.nodes[0].sh("nft delete table ip cut");
        sleep(WELL_OVER_A_LEASE);
        site.nodes[1..].iter().for_each(|node| drop(node.sh("nft delete table ip cut")));
        wait_for_picture(&site.nodes[0], &before);
        all.iter().for_each(|tenant| tenant.assert_whole());
        assert_eq!(site.fenced(), "");
    });
}

#[test]
fn the_loss_of_etcds_leader_disturbs_no_tenant() {
    isolated(|| {
        let mut site = Site::start_with(2, || Etcd::start(Node::HOST, 3), true);
        // The nodes begin with the first endpoint, which is to be the one that hangs.
        let leader = site.etcd.leader();
        let mut urls: Vec<_> = site.etcd.urls().split(',').map(String::from).collect();
        urls.swap(0, leader);
        for node in &mut site.nodes {
            node.args = node.args.replace(&site.etcd.urls(), &urls.join(","));
            node.restart();
        }
        let one = site.board("one", 10, "");
        let server = site.nodes[1].json("tenant show one")["pid"].clone();
        site.etcd.signal(leader, Signal::STOP);
        sleep(WELL_OVER_A_LEASE);
        assert_eq!(site.nodes[1].json("tenant show one")["pid"], server);
        site.etcd.signal(leader, Signal::CONT);
        site.nodes[1].json("tenant move one");
        one.assert_whole();
        assert_eq!(site.fenced(), "");
    });
}

#[test]
fn a_node_that_cannot_write_is_taken_over_unless_none_can() {
    isolated(|| {
        let site = Site::start(2);
        let (one, _two) = (site.board("one", 10, "--node a"), site.board("two", 11, "--node b"));
        let [a, b] = &site.nodes[..] else { unreachable!() };
        let spoil = |name| {
            site.sh(&format!("mount -o bind,ro volumes/probes/{name} volumes/probes/{name}"))
        };
        wait_for("the probes", || (site.sh("ls volumes/probes") == "a\nb").then_some(()));
        spoil("a");
        spoil("b");
        wait_for_picture(b, "a:ailing b:ailing | one:unreachable@a two:unreachable@b");
        sleep(WELL_OVER_A_LEASE * 3 / 2);
        assert_eq!(site.fenced(), "");
        site.sh("umount --lazy volumes/probes/b");
        wait_for_picture(b, "a:fenced b:up | one:running@b two:running@b");
        wait_for("a to stop its tenant", || a.lodgers().is_empty().then_some(()));
        one.assert_whole();
    });
}

#[test]
fn a_node_is_not_fenced_while_no_other_would_take_its_tenants() {
    isolated(|| {
        let site = Site::start(2);
        let one = site.board("one", 10, "--node a");
        let [a, b] = &site.nodes[..] else { unreachable!() };
        b.json("node drain b");
        a.signal(Signal::STOP);
        b.wait_for_log("no node takes tenants");
        assert_eq!(picture(b), "a:down b:up | one:unreachable@a");
        a.signal(Signal::CONT);
        wait_for_picture(b, "a:up b:up | one:running@a");
        one.assert_whole();
        assert_eq!(site.fenced(), "");
    });
}

#[test]
fn an_import_keeps_a_purge_away_and_ends_with_its_nodes_lease() {
    isolated(|| {
        let site = Site::start(2);
        site.board("one", 10, "--node a");
        let [a, b] = &site.nodes[..] else { unreachable!() };
        site.sh("mkdir -p in/many; cd in/many; seq 50000 | xargs touch");
        let mut import = b.command(&format!("tenant import one {}", site.path("in").display()));
        let import = import.stderr(Stdio::piped()).spawn().unwrap();
        let many = site.path("volumes/tenants/one/volume/files/many");
        let copied = || std::fs::read_dir(&many).map_or(0, Iterator::count);
        wait_for("the import to begin", || (copied() > 0).then_some(()));
        b.signal(Signal::STOP);
        assert_has(&a.refusal("tenant remove one --purge"), "busy with an import");
        wait_for_picture(a, "a:up b:down | one:running@a");

        let before = copied();
        b.signal(Signal::CONT);
        let said = import.wait_with_output().unwrap().stderr;
        assert_has(&String::from_utf8_lossy(&said), "the node has lost its lease");
        assert!(copied() <= before + 1, "it went on from {before} to {}", copied());
        a.json("tenant remove one --purge");
    });
}

#[test]
fn no_server_starts_on_a_new_mount_until_the_node_does_and_then_none_stays_on_the_old() {
    isolated(|| {
        let mut site = Site::start(1);
        site.board("one", 10, "");
        site.board("two", 11, "");
        let server =
            |site: &Site, name| site.nodes[0].json(&format!("tenant show {name}"))["pid"].clone();
        let (one, two) = (server(&site, "one"), server(&site, "two"));
        site.sh(&format!(
            "mkdir new; mount -t tmpfs new new; cp -a volumes/. new; mount --bind new volumes
            kill -9 {one}"
        ));
        site.nodes[0].wait_for_log("one: the volumes are no longer on the mount");
        wait_for_picture(&site.nodes[0], "a:ailing | one:unreachable@a two:unreachable@a");

        site.nodes[0].restart();
        wait_for_picture(&site.nodes[0], "a:up | one:running@a two:running@a");
        assert_ne!(server(&site, "two"), two);
    });
}
