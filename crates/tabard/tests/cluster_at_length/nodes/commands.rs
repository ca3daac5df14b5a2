//! Tenants' commands from any node, moving and draining.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Stdio;

use testkit::{assert_has, isolated};

use super::{Site, add, picture, wait_for_picture};

#[test]
fn every_command_works_from_another_node_and_no_secret_reaches_etcd() {
    isolated(|| {
        let site = Site::start(2);
        let [a, b] = &site.nodes[..] else { unreachable!() };
        a.sh("echo a-great-secret > key; mkdir in; echo text > in/new; chown 7:8 in/new");
        let one = site.board("one", 10, "--node b --file key");
        assert_eq!((a.lodgers(), b.lodgers()), (vec![], vec!["one".into()]));
        let shown = a.json("tenant show one");
        assert_eq!((&shown["node"], &shown["healthy"]), (&"b".into(), &true.into()));
        assert!(!shown["log"].as_array().unwrap().is_empty());

        assert_eq!(a.json("tenant set one --cpus 2")["tenant"]["terms"]["cpus"], 2.0);
        a.sh("echo '/ x(nonsense)' > bad");
        let refused = a.run("tenant set one --exports bad");
        assert_eq!(refused.status.code(), Some(2));
        assert_has(&String::from_utf8_lossy(&refused.stderr), "bad:1:");
        let address = "tenant set one --listen";
        assert_has(&a.refusal(&format!("{address} 192.0.2.102")), "it is the host's own");
        one.assert_whole();

        assert_eq!(a.json("status --tenant one")["exports"][0]["path"], "/");
        assert_eq!(a.json("reload --tenant one")["exports"], 1);
        a.json("grant add job --uid 5 --client 192.0.2.1 --for 1h --tenant one");
        assert_has(&b.json("grant list --tenant one").to_string(), "job");
        let mut user = a.command("user add alice --uid 5 --gid 5 --tenant one");
        let mut user = user.stdin(Stdio::piped()).spawn().unwrap();
        user.stdin.take().unwrap().write_all(b"a-password\n").unwrap();
        assert!(user.wait().unwrap().success());
        assert_eq!(b.json("user list --tenant one")["users"][0]["name"], "alice");
        assert_has(&a.refusal("status --tenant none"), "there is no tenant none");

        assert_eq!(a.json("tenant import one in")["copied"]["bytes"], 5);
        a.json("tenant export one out");
        assert_eq!(a.sh("cat out/new out/file; stat -c ' %u:%g' out/new"), "text\none 7:8");
        let inside = site.path("volumes/tenants");
        assert_has(&a.refusal(&format!("tenant import one {}", inside.display())), "overlaps");

        let stored = site.etcd.ctl("get --prefix ''");
        assert_has(&stored, "/tabard/tenants/one");
        assert_eq!(site.sh("grep -rl a-great-secret volumes"), "volumes/tenants/one/config/key");
        assert!(!stored.contains("a-great-secret") && !stored.contains("YS1ncmVhdC1zZWNyZXQ"));

        assert_eq!(a.json("tenant suspend one")["tenant"]["state"], "suspended");
        assert_eq!(a.json("tenant remove one")["tenant"]["state"], "removed");
        assert_has(&a.refusal(&add("one", 11)), "was removed and still has its data");
        assert_eq!(a.json("tenant resume one")["tenant"]["state"], "running");
        one.assert_whole();
        a.json("tenant remove one --purge");
        assert_eq!(
            site.etcd.ctl("get --prefix --keys-only '' | grep -c 'one$\\|addresses' || :"),
            "0"
        );
        assert_eq!(site.sh("find volumes/tenants volumes/letters/* -mindepth 1"), "");
        assert_eq!(b.lodgers(), [""; 0]);
        assert_eq!(b.sh("nft list ruleset | grep -c tbd- || :"), "0");
    });
}

#[test]
fn names_addresses_and_ids_are_given_out_once_though_all_nodes_are_asked_at_once() {
    isolated(|| {
        let site = Site::start(3);
        let race = |order: &dyn Fn(u8) -> String| {
            let start = |(node, index): (&testkit::Member, u8)| {
                let mut command = node.command(&format!("{} --node {}", order(index), node.name));
                command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
            };
            let children: Vec<_> = site.nodes.iter().zip(0..).map(start).collect();
            children
                .into_iter()
                .filter_map(|mut it| it.wait().unwrap().success().then_some(()))
                .count()
        };
        assert_eq!(race(&|index| add("same", 10 + index)), 1);
        assert_eq!(race(&|index| add(&format!("rival{index}"), 20)), 1);
        assert_eq!(race(&|index| add(&format!("own{index}"), 30 + index)), 3);
        let a = &site.nodes[0];
        let listing = a.json("tenant list");
        let ids = listing["tenants"].as_array().unwrap().iter().map(|it| it["host_id"].as_u64());
        assert_eq!(ids.collect::<BTreeSet<_>>().len(), 5);
        for kind in ["homes", "ids", "addresses", "tenants", "placed"] {
            assert_eq!(
                site.etcd.ctl(&format!("get --prefix --keys-only /tabard/{kind}/ | grep -c .")),
                "5"
            );
        }

        assert_has(&a.refusal("tenant set own1 --listen 192.0.2.32"), "own2 has the address");
        a.json("tenant set own2 --listen 192.0.2.40");
        a.json("tenant set own1 --listen 192.0.2.32");
    });
}

#[test]
fn tenants_spread_move_and_are_drained_with_their_handles() {
    isolated(|| {
        let mut site = Site::start(3);
        let all =
            [("one", 10), ("three", 12), ("two", 11)].map(|(name, at)| site.board(name, at, ""));
        let [a, b, c] = &site.nodes[..] else { unreachable!() };
        assert_eq!(picture(c), "a:up b:up c:up | one:running@a three:running@b two:running@c");
        assert_eq!(c.json("tenant move one --to b")["tenant"]["node"], "b");
        assert_eq!(a.lodgers(), [""; 0]);
        all[0].assert_whole();
        assert_has(&c.refusal("tenant move one --to d"), "there is no node d");

        a.sh("ip link set eth0 down; ip link set eth0 name other; ip link set other up");
        assert_has(&c.refusal("tenant move one --to a"), "did not start on a, and is on b");
        all[0].assert_whole();
        a.sh("ip link set other down; ip link set other name eth0; ip link set eth0 up");

        c.json("tenant suspend three");
        assert_eq!(b.json("node drain b")["moved"].to_string(), r#"["one","three"]"#);
        assert_eq!(picture(b), "a:up b:up c:up | one:running@a three:suspended@a two:running@c");
        assert_has(&c.refusal("tenant move one --to b"), "is drained");
        assert_has(&c.refusal("node remove b"), "is running");
        c.json("tenant resume three");
        all.iter().for_each(|tenant| tenant.assert_whole());

        site.nodes[1].kill();
        let tenants = "one:running@a three:running@a two:running@c";
        wait_for_picture(&site.nodes[0], &format!("a:up b:down c:up | {tenants}"));
        assert_eq!(site.nodes[0].json("status")["healthy"], true);
        site.nodes[1].restart();
        assert_has(&site.nodes[0].refusal("tenant move one --to b"), "is drained");
        site.nodes[0].json("node undrain b");
        assert_eq!(site.nodes[0].json("tenant move one")["tenant"]["node"], "b");
        assert_eq!(site.fenced(), "");
        let printed = String::from_utf8(site.nodes[0].run("status").stdout).unwrap();
        assert_has(&printed, "health   good\nnode     a\n");
        assert_has(&printed, "\nNODE  STATE  TENANTS  NOTE\na     up     1\n");
        assert_has(&printed, "FAILURES  NODE\none    running  192.0.2.10  16M");
    });
}
