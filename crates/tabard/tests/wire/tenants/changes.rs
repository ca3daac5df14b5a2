//! `tenant set`, `suspend`, `resume`, `remove`, `import` and `export`, and `--tenant`.

use std::time::{Duration, Instant};

use testkit::client::nfs3::{Error, Stable};
use testkit::{Node, isolated};

use super::shared::{Mounted, assert_footprint, footprint, names, node_with_a_tenant, run};
use crate::outputs::{assert_fails, done};
use crate::site::Shorthand;

#[test]
fn exports_and_limits_change_in_the_running_server_and_a_refused_change_changes_nothing() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        let pid = node.pid_of("old");
        node.sh("echo '/ 192.0.2.1(ro)' > read-only; echo '/ *(rw,nonsense)' > broken");
        node.tenant("set old --exports read-only --memory 64M --processes none --bandwidth 5M");
        assert_eq!(old.nfs.put(&old.file, "x"), Err(Error::RoFs));
        let cgroups = footprint(&node);
        let cgroups: Vec<_> = cgroups.lines().filter(|it| it.starts_with("/sys/")).collect();
        let limits = node.sh(&format!(
            "find {} -name memory.max -o -name memory.limit_in_bytes -o -name pids.max | xargs sort",
            cgroups.join(" ")
        ));
        assert_eq!(limits, "67108864\nmax");

        let kept = || node.sh("cd state/tenants/old; ls; cat record.json config/*");
        let before = kept();
        assert!(before.contains("bandwidth = \"5M\""), "{before}");
        for (flags, cause) in [
            ("--exports broken --memory 128M", "broken:1:8"),
            ("--allow 192.0.2.1 --size 1M", "16M"),
            ("--allow 192.0.2.1 --cpus 0", "number of CPUs"),
            ("--allow 192.0.2.1 --directory-server 192.0.2.9:0", "needs a port"),
        ] {
            assert_fails(run(&node, &format!("set old {flags}")), 2, cause);
            assert_eq!(kept(), before, "after {flags}");
            assert_eq!(old.nfs.put(&old.file, "x"), Err(Error::RoFs));
        }
        assert_eq!(node.pid_of("old"), pid);
    });
}

#[test]
fn rates_hold_for_a_tenant_and_for_an_export() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        let data = "x".repeat(1 << 10);
        for flags in [
            "--operations 25",
            "--operations none --bandwidth 25K",
            "--bandwidth none --allow 192.0.2.1 -o operations=25",
        ] {
            node.tenant(&format!("set old {flags}"));
            let began = Instant::now();
            for _ in 0..16 {
                old.nfs.write(&old.file, 0, data.as_bytes(), Stable::Unstable).unwrap();
            }
            // Less a burst and the last call. No machine is too slow for a lower bound.
            assert!(began.elapsed() > Duration::from_millis(400), "with {flags}");
        }
    });
}

#[test]
fn size_settings_ids_and_address_change_and_handles_stay_good() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        for megabytes in [128, 24] {
            node.tenant(&format!("set old --size {megabytes}M"));
            assert_eq!(Node::client(10, 0).fsstat(&old.root).unwrap().bytes[0], megabytes << 20);
        }
        assert!(node.sh("df -m --output=size state/tenants/old/state").ends_with(" 33"));
        node.sh("echo 'lease = 30' > config");
        let changed = node.tenant("set old --config config --ids 5000000 --listen 192.0.2.11");
        assert_eq!(changed["tenant"]["ids"], "0-1048575,5000000-5000000");
        assert!(done(node.run("status --tenant old")).contains("lease        30 s"));
        old.assert_whole_at(11);

        assert_fails(run(&node, "set old --listen 192.0.2.1"), 2, "the host's own");
        old.assert_whole_at(11);
        node.tenant("set old --remove-file config.toml");
        assert!(done(node.run("status --tenant old")).contains("lease        90 s"));
    });
}

#[test]
fn a_removed_tenant_keeps_its_data_and_ids_until_it_is_purged() {
    isolated(|| {
        let (mut node, _) = node_with_a_tenant();
        let alone = footprint(&node);
        node.board("acme", 11);
        let (acme, ids) = (Mounted::with_a_file(11), node.tenant("show acme")["host_id"].clone());
        assert_eq!(done(run(&node, "suspend acme")), "acme is suspended at 192.0.2.11");
        assert!(std::net::TcpStream::connect("192.0.2.11:2049").is_err());
        assert_fails(
            run(&node, "add next --size 16M --listen 192.0.2.11"),
            1,
            "acme has the address",
        );

        assert!(done(run(&node, "remove acme")).contains("`tenant resume acme` brings it back"));
        node.tenant("export acme copy");
        assert_eq!(node.sh("cat copy/file"), "of 11");
        assert_footprint(&node, &format!("acme\n{alone}"), "the removal");
        node.restart();
        assert_eq!(names(&node.tenant("list")), ["old"]);
        assert_eq!(names(&node.tenant("list --all")), ["acme", "old"]);
        assert_fails(
            run(&node, "add acme --size 16M --listen 192.0.2.12"),
            1,
            "still has its data",
        );
        node.board("next", 11);
        assert_ne!(node.tenant("show next")["host_id"], ids);

        assert_fails(run(&node, "resume acme"), 1, "next has the address");
        assert_eq!(node.tenant("set acme --listen 192.0.2.12")["tenant"]["state"], "removed");
        node.tenant("resume acme");
        acme.assert_whole_at(12);
        Node::client(11, 0).null().unwrap();

        node.tenant("remove acme");
        assert_eq!(done(run(&node, "remove acme --purge")), "acme is purged");
        node.tenant("remove next --purge");
        assert_footprint(&node, &alone, "the purge");
    });
}

#[test]
fn data_goes_in_and_out_with_its_owners_and_an_export_of_it_comes_alive() {
    isolated(|| {
        let (node, _) = node_with_a_tenant();
        node.sh("mkdir -p in/home; echo text > in/home/notes; chown 1000:1001 in/home/notes
                 setfacl -m u:1002:r in/home/notes; echo '/home 192.0.2.1(ro)' > home");
        let warned = run(&node, "set old --exports home");
        assert!(warned.stderr.starts_with(b"home:1:1: warning"), "{warned:?}");
        assert!(done(run(&node, "import old in")).ends_with("files, with 5 of data"));
        let nfs = Node::client(10, 1000);
        let notes = nfs.walk(&nfs.mount("/home").unwrap(), "notes").unwrap();
        assert_eq!(nfs.getattr(&notes).map(|it| (it.uid, it.gid)), Ok((1000, 1001)));

        node.tenant("export old out");
        let described = |top| node.sh(&format!("cd {top}; getfacl -nR home; cat home/notes"));
        assert_eq!(described("out"), described("in"));
        assert_fails(run(&node, "export old out"), 2, "not empty");
        assert_fails(run(&node, "import old absent"), 2, "absent");
        assert_fails(run(&node, "import old ."), 2, "overlaps the node's state");
    });
}

#[test]
fn status_reload_and_grant_can_be_aimed_at_a_tenant() {
    isolated(|| {
        let (node, old) = node_with_a_tenant();
        node.sh("echo '/ 192.0.2.1(rw,grants)' > state/tenants/old/config/exports");
        assert_eq!(done(node.run("reload --tenant old")), "reloaded 1 export");
        let user = Node::client(10, 1001);
        assert!(user.cat(&old.file).is_err());
        done(node.run("grant --tenant old add 7 --uid 1001 --client 192.0.2.1 --for 1h"));
        assert_eq!(user.cat(&old.file), Ok("of 10".into()));
        assert!(done(node.run("grant list --tenant old")).ends_with("192.0.2.1"));

        assert_fails(node.run("status --tenant absent"), 1, "cannot find a tenant absent");
        node.tenant("suspend old");
        assert_fails(
            node.run("grant remove 7 --tenant old --wait 0s"),
            1,
            "no answer from the tenant",
        );
    });
}
