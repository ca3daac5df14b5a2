//! Reaching etcd, and being the right node for it.

use testkit::{Etcd, Member, Node, Signal, assert_has, isolated, wait_for};

use super::{Site, add, picture, wait_for_picture};
use crate::TABARD;

#[test]
fn tls_and_a_password_are_used_and_a_lost_token_is_replaced() {
    isolated(|| {
        let mut site = Site::start_with(1, || Etcd::start_secure(Node::HOST), true);
        let one = site.board("one", 10, "");
        // etcd forgets its tokens when it restarts, and when a password is set.
        site.etcd.ctl("--user root:root user passwd tabard --interactive=false <<< sesame");
        assert_eq!(picture(&site.nodes[0]), "a:up | one:running@a");
        site.etcd.restart();
        wait_for_picture(&site.nodes[0], "a:up | one:running@a");
        one.assert_whole();

        let good = site.nodes[0].args.clone();
        let mut b = Member::new(TABARD, "b", 102, "");
        b.sh("echo wrong > password");
        let [ca, cert, key, password] = ["ca.pem", "client.pem", "client.key", "password"]
            .map(|name| site.etcd.path(name).display().to_string());
        for (right, wrong, complaint) in [
            (password.as_str(), "password", "invalid user ID or password"),
            (&password, "absent", "cannot read \"absent\""),
            (&format!("--etcd-ca {ca}"), "", "UnknownIssuer"),
            (&format!("--etcd-cert {cert} --etcd-key {key}"), "", "etcd is out of reach"),
            ("--etcd-user", "--etcd-prefix /other --etcd-user", "permission denied"),
            ("https:", "http:", "has no TLS, so it is given no credentials"),
        ] {
            b.args = good.replace(right, wrong);
            b.spawn();
            b.wait_for_log(complaint);
        }
        assert_eq!(picture(&site.nodes[0]), "a:up | one:running@a");
    });
}

#[test]
fn strangers_twins_and_later_formats_are_refused() {
    isolated(|| {
        let mut site = Site::start(1);
        let good = site.nodes[0].args.clone();
        let b = Member::new(TABARD, "b", 102, "");
        let volumes = site.path("volumes").display().to_string();
        b.sh("mkdir unmounted");
        let elsewhere = good.replace(&volumes, "unmounted");
        assert_has(&b.refusal(&format!("node --name b {elsewhere}")), "is it mounted?");
        for no_program in ["/absent", "/volumes"] {
            let unfenced = format!("node --name b {}", good.replace("/fence", no_program));
            assert_has(&b.refusal(&unfenced), "cannot run the fence command");
        }

        let mut twin = b;
        twin.args = format!("{good} --etcd-prefix /other");
        twin.spawn();
        twin.wait_for_log("belong to a cluster that this etcd does not know");
        twin.kill();
        // Not even with a copy of that node's state folder.
        twin.sh(&format!("rm state/machine; cp -a {:?} state", site.path("a/machine")));
        let log = std::fs::File::create(twin.path("said")).unwrap();
        let mut child = twin.command(&format!("node --name a {good}")).stderr(log).spawn().unwrap();
        let has_said = || twin.sh("cat said").contains("is the node a").then_some(());
        wait_for("the twin's complaint", has_said);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_has(&twin.refusal("node"), "belongs to a node of a cluster");

        site.etcd.ctl(r#"put /tabard/cluster '{"format":2}'"#);
        site.nodes[0].spawn();
        site.nodes[0].wait_for_log("the cluster has format 2, and this version reads only 1");
    });
}

#[test]
fn tenants_outlast_the_loss_of_etcds_data() {
    isolated(|| {
        let mut site = Site::start(1);
        let (one, _two) = (site.board("one", 10, ""), site.board("two", 11, ""));
        site.etcd.ctl("del --prefix ''");
        site.nodes[0].wait_for_log("belong to a cluster that this etcd does not know");
        one.wait_for_silence();
        site.sh("rm volumes/cluster.json; cp -a volumes/tenants/one volumes/tenants/copy");
        site.nodes[0].restart();
        let a = &site.nodes[0];
        assert_has(&a.refusal(&add("one", 12)), "`tenant resume one` brings it back");
        a.json("tenant resume one");
        a.json("tenant resume two");
        one.assert_whole();
        assert_has(&a.refusal("tenant resume copy"), "has host ids that another tenant has");
        assert_has(&a.refusal(&add("three", 10)), "one has the address");

        site.nodes[0].kill();
        site.sh("mv volumes/tenants/two lost");
        site.nodes[0].restart();
        let a = &site.nodes[0];
        assert_has(&a.refusal("tenant show two"), "is missing; restore it");
        assert_eq!(a.json("status")["healthy"], false);
        a.json("tenant remove two --purge");
        wait_for_picture(a, "a:up | one:running@a");
        assert_eq!(a.json("status")["healthy"], true);
    });
}

#[test]
fn a_snapshot_of_etcd_that_is_restored_under_running_nodes_stops_them() {
    isolated(|| {
        let mut site = Site::start(2);
        // Their leases outlast the restoring.
        site.restart_with("--node-lease 30");
        let one = site.board("one", 10, "--node a");
        let data = site.etcd.path("0.etcd");
        site.etcd.signal(0, Signal::STOP);
        site.sh(&format!("cp -a {data:?} snapshot"));
        site.etcd.signal(0, Signal::CONT);
        site.nodes[0].json("tenant move one --to b");

        site.etcd.kill();
        site.sh(&format!("rm -r {data:?}; mv snapshot {data:?}"));
        site.etcd.restart();
        for node in &site.nodes {
            node.wait_for_log("etcd has lost changes, or was restored");
            assert_eq!(node.lodgers(), [""; 0]);
        }
        site.nodes.iter_mut().for_each(Member::restart);
        wait_for_picture(&site.nodes[1], "a:up b:up | one:running@a");
        one.assert_whole();
    });
}
