//! Boarding gives a whole tenant, or leaves nothing.

use testkit::client::nfs3::Error;
use testkit::{Node, isolated};

use super::shared::{Mounted, assert_footprint, footprint, names, node_with_a_tenant, run};
use crate::outputs::{assert_fails, done};
use crate::site::{Shorthand, TABARD};

#[test]
fn a_new_tenant_serves_its_volume_and_shows_its_health_usage_metrics_and_log() {
    isolated(|| {
        let node = Node::start(TABARD);
        assert_eq!(done(run(&node, "list")), "no tenants");
        let flags = "--size 20M --listen 192.0.2.10 --allow 192.0.2.1 --memory 200M --cpus 1.5";
        assert_eq!(done(run(&node, &format!("add acme {flags}"))), "acme is running at 192.0.2.10");
        let acme = Mounted::with_a_file(10);
        assert_eq!(acme.nfs.fsstat(&acme.root).unwrap().bytes[0], 20 << 20);
        assert_eq!(acme.nfs.ls(&acme.root), ["file"]);
        assert_eq!(Node::client(10, 1000).touch(&acme.root, "theirs").unwrap_err(), Error::Acces);

        let shown = node.tenant("show acme");
        assert_eq!((&shown["state"], &shown["healthy"]), (&"running".into(), &true.into()));
        assert_eq!(shown["volume"]["size"], 20 << 20);
        assert!(shown["resources"]["memory"].as_u64() > Some(0));
        assert!(shown["metrics"]["calls"].as_u64() >= Some(7), "{shown}");
        assert!(shown["log"].to_string().contains("listening on 192.0.2.10:2049"), "{shown}");
        assert_eq!(node.tenant("show acme --log 1")["log"].as_array().unwrap().len(), 1);
        let text = done(run(&node, "show acme"));
        for part in ["of 20M used", "limit 200M", "limit 1.5", "export       / 192.0.2.1"] {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
        assert!(done(run(&node, "list")).contains("\nacme  running  192.0.2.10  20M"));
        assert_fails(node.run("node"), 1, "another node is using");
    });
}

#[test]
fn bad_input_is_refused_with_its_cause_and_leaves_nothing() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.sh(
            "echo '/ *(rw,nonsense)' > broken; echo '/ *(rw,map_static=../record.json)' > outward
                 echo 'state = \"/etc\"' > config; echo rubbish > rates.toml
                 echo '/ *(sec=krb5)' > kerberos",
        );
        let before = footprint(&node);
        let new = |flags: &str| format!("add new --size 16M --listen 192.0.2.11 {flags}");
        for (args, status, cause) in [
            ("add old --size 16M --listen 192.0.2.11".into(), 1, "already a tenant old"),
            ("add new --size 16M --listen 192.0.2.10".into(), 1, "old has the address"),
            ("add new --size 16M --listen ::ffff:192.0.2.10".into(), 1, "old has the address"),
            ("add new --size 16M --listen 192.0.2.1".into(), 2, "the host's own"),
            ("add ../x --size 16M --listen 192.0.2.11".into(), 2, "a tenant's name has"),
            ("add new --listen 192.0.2.11".into(), 2, "needs --size and --listen"),
            ("add new --size 1K --listen 192.0.2.11".into(), 2, "16M"),
            (new("--exports ./broken"), 2, "./broken:1:8: error"),
            (new("--exports outward"), 2, "outward:1:"),
            (new("--exports absent"), 2, "cannot read \"absent\""),
            (new("--exports kerberos --keytab broken"), 2, "keytab"),
            (new("--exports broken --allow 192.0.2.1"), 2, "either --exports or --allow"),
            (new("--allow a(rw)"), 2, "is not a host"),
            (new("--config config"), 2, "config:1:1: error: a tenant cannot set `state`"),
            (new("--file rates.toml"), 2, "a meaning of its own"),
            (new("--interface absent0"), 2, "no interface"),
            (new("--memory 1M"), 2, "at least 32M"),
            (new("--cpus 0"), 2, "number of CPUs"),
            (new("--cpus NaN"), 2, "write a number"),
            (new("--ids 0-4000000000"), 1, "no run of"),
            (new("--without user-namespace"), 2, "can only do without"),
            (new("--isolation jail"), 2, "the kinds are sandbox and vm"),
            (new("--isolation vm --memory 64M"), 2, "needs at least 384M"),
            (new("--isolation vm --without pid-namespace"), 2, "could outlive its tenant"),
        ] {
            assert_fails(run(&node, &args), status, cause);
            assert_eq!(node.sh("ls -A state/tenants"), "old", "after {args}");
        }
        assert_footprint(&node, &before, "the refusals");
        assert_fails(run(&node, "show new"), 1, "there is no tenant new");
        node.tenant("show old --log 100000");
        assert_fails(run(&node, "show old --log 100001"), 2, "at most 100000 lines");
        old.assert_whole();
    });
}

#[test]
fn of_two_at_once_only_one_gets_the_name_or_the_address() {
    isolated(|| {
        let node = Node::start(TABARD);
        let rivals = [("a", 10), ("a", 11), ("b", 12), ("c", 12)].map(|(name, number)| {
            let add = format!("tenant add {name} --size 16M --listen 192.0.2.{number}");
            node.command(&add).spawn().unwrap()
        });
        let won = rivals.map(|rival| rival.wait_with_output().unwrap().status.success());
        assert!(won[0] != won[1] && won[2] != won[3], "{won:?}");
        let listing = node.tenant("list");
        assert_eq!(names(&listing).len(), 2);
        assert_ne!(listing["tenants"][0]["host_id"], listing["tenants"][1]["host_id"]);
    });
}

#[test]
fn a_layer_that_the_machine_lacks_is_named_and_needs_a_flag() {
    isolated(|| {
        let mut node = Node::new(TABARD);
        node.sh("umount --lazy /sys/fs/cgroup");
        node.restart();
        let add = "add acme --size 16M --listen 192.0.2.10 --allow 192.0.2.1";
        assert_fails(run(&node, add), 1, "pass --without cgroups");
        assert_fails(
            run(&node, &format!("{add} --without cgroups --cpus 1")),
            2,
            "cannot be limited",
        );
        assert_eq!(node.sh("ls -A state/tenants"), "");
        node.tenant(&format!("{add} --without cgroups"));
        Mounted::with_a_file(10).assert_whole();
        assert!(done(run(&node, "show acme")).contains("without      cgroups"));
    });
}
