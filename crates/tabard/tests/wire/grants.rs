//! `tabard grant` on the server's own host, and what its grants let a node do.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use testkit::certificates::Authority;
use testkit::client::nfs3::{Error, Handle, Nfs3};
use testkit::client::nfs4::{Nfs4, Open, Status, share};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::client::tls::{SERVER_NAME, Tls};
use testkit::{Server, isolated, shell, wait_for};

use crate::outputs::{assert_fails, done};
use crate::site::{Host, Shorthand, Site, TABARD, Tree, USER, client_by, from};
use crate::strace::Strace;

pub(crate) const EXPORTS: &str = "$TOP/export 127.0.0.0/8(rw,grants)\n";
/// Anyone may use `file`, so only the grants refuse.
pub(crate) const ONE_FILE: &str = "printf data > file; chmod 666 file";

fn site() -> Site {
    let tree = Tree::new(ONE_FILE);
    Site::start(Host::Root.launch().exports(tree.expand(EXPORTS)), tree)
}

fn run(server: &Server, args: &str) -> Output {
    server.run(&["grant"].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

#[track_caller]
fn grant(site: &Site, args: &str) -> String {
    done(run(&site.server, args))
}

pub(crate) fn jobs(server: &Server) -> Vec<String> {
    let list: Value = serde_json::from_str(&done(run(server, "list --json"))).unwrap();
    let grants = list["grants"].as_array().unwrap();
    grants.iter().map(|grant| grant["job"].as_str().unwrap().into()).collect()
}

/// Whether `uid` on the node 127.0.0.`node` can read the file.
#[track_caller]
pub(crate) fn admits(site: &Site, node: u8, uid: u32) -> bool {
    reads(&client_by(from(&format!("127.0.0.{node}"), &site.server), uid), &site.root)
}

#[track_caller]
fn reads(nfs: &Nfs3, root: &Handle) -> bool {
    let text = nfs.lookup(root, "file").and_then(|file| nfs.cat(&file.handle));
    assert!(matches!(text.as_deref(), Ok("data") | Err(Error::Acces)), "{text:?}");
    text.is_ok()
}

#[test]
fn a_grant_admits_one_uid_from_its_nodes_until_it_is_removed() {
    let site = site();
    assert!(!admits(&site, 2, 1001));
    let added = grant(&site, "add 7 --uid 1001 --client 127.0.0.2 --client localhost --for 48h");
    assert!(added.starts_with("job 7 admits uid 1001 from "), "{added}");
    assert!(admits(&site, 1, 1001) && admits(&site, 2, 1001));
    assert!(!admits(&site, 3, 1001) && !admits(&site, 2, 1002) && !admits(&site, 2, 0));
    site.server.reload(&site.tree.expand(EXPORTS));
    assert!(admits(&site, 2, 1001));

    grant(&site, "remove 7");
    assert!(!admits(&site, 1, 1001) && !admits(&site, 2, 1001));
    assert_eq!(grant(&site, "remove 7 --json"), r#"{"job":"7","removed":0}"#);
    assert_eq!(grant(&site, "list"), "no grants");
}

#[test]
fn nodes_join_and_leave_a_job_singly_and_jobs_share_them() {
    let site = site();
    grant(&site, "add 7 --uid 1001 --client 127.0.0.2 --for 1h");
    grant(&site, "add 7 --uid 1001 --client 127.0.0.3 --for 2h");
    let added = grant(&site, "add 8 --uid 1001 --client 127.0.0.3 --for 3d --json");
    let added: Value = serde_json::from_str(&added).unwrap();
    let list: Value = serde_json::from_str(&grant(&site, "list --json")).unwrap();
    let terms = json!([{ "expires_ms": added["expires_ms"], "clients": ["127.0.0.3"] }]);
    assert_eq!(list["grants"][1], json!({ "job": "8", "uid": 1001, "terms": terms }));
    let text = grant(&site, "list");
    let rows: Vec<Vec<_>> = text.lines().map(|row| row.split_whitespace().collect()).collect();
    let expected =
        [["7", "1001", "127.0.0.2"], ["7", "1001", "127.0.0.3"], ["8", "1001", "127.0.0.3"]];
    assert_eq!(rows[1..].iter().map(|row| [row[0], row[1], row[3]]).collect::<Vec<_>>(), expected);

    let stranger = run(&site.server, "add 7 --uid 1002 --client 127.0.0.4 --for 1h");
    assert_fails(stranger, 1, "job 7 is granted to uid 1001");
    assert_eq!(grant(&site, "remove 7 --client 127.0.0.3"), "job 7 has ended on 1 client");
    assert!(admits(&site, 2, 1001) && admits(&site, 3, 1001) && !admits(&site, 4, 1002));
    grant(&site, "remove 8");
    assert!(admits(&site, 2, 1001) && !admits(&site, 3, 1001));
}

#[test]
fn removal_and_expiry_reach_a_file_that_is_open() {
    let site = site();
    let endings = ["remove 7", "add 7 --uid 1001 --client 127.0.0.1 --for 1s"];
    for (minor, ending) in [0, 2].into_iter().zip(endings) {
        grant(&site, "add 7 --uid 1001 --client 127.0.0.1 --for 1h");
        let rpc = Client::new(Route::to(site.server.address()), Auth::sys(0, 0, &[]));
        let mut nfs = Nfs4::without_session(rpc, minor);
        match minor {
            0 => nfs.set_client_id("old node", 1, None).unwrap(),
            _ => nfs.start_session("new node", 1).and_then(|()| nfs.reclaim_complete()).unwrap(),
        }
        let root = nfs.mount(site.tree.path("")).unwrap();
        nfs.rpc.set_auth(Auth::sys(1001, 1001, &[]));
        let opened = nfs.open(&root, &Open::named("file", share::BOTH)).unwrap();
        assert_eq!(nfs.read_with(&opened.file, opened.id).unwrap(), "data");

        grant(&site, ending);
        wait_for("the job to end", || jobs(&site.server).is_empty().then_some(()));
        for uid in [1001, 0] {
            nfs.rpc.set_auth(Auth::sys(uid, uid, &[]));
            assert_eq!(nfs.read_with(&opened.file, opened.id), Err(Status::ACCESS));
            assert_eq!(nfs.write_with(&opened.file, opened.id, "late"), Err(Status::ACCESS));
        }
        assert_eq!(site.tree.sh("cat file"), "data");
    }
}

#[test]
fn a_grant_runs_out_with_nobody_looking() {
    let site = site();
    grant(&site, "add 7 --uid 1001 --client 127.0.0.1 --for 1h");
    let nfs = site.client(1001);
    assert!(reads(&nfs, &site.root));
    let added = grant(&site, "add 7 --uid 1001 --client 127.0.0.1 --for 1s --json");
    let end = serde_json::from_str::<Value>(&added).unwrap()["expires_ms"].as_u64().unwrap();
    wait_for("a refusal", || {
        let (before, is_admitted, after) = (grants::now(), reads(&nfs, &site.root), grants::now());
        assert!(if is_admitted { before < end } else { after >= end });
        (!is_admitted).then_some(())
    });
}

#[test]
fn changes_outlive_a_kill_and_can_be_made_while_the_server_is_down() {
    let mut site = site();
    for node in 1..=3 {
        grant(&site, &format!("add {node} --uid 1001 --client 127.0.0.{node} --for 1h"));
    }
    grant(&site, "remove 1");
    site.server.restart();
    assert_eq!([1, 2, 3, 4].map(|node| admits(&site, node, 1001)), [false, true, true, false]);

    site.server.kill();
    let removal = run(&site.server, "remove 2");
    assert!(String::from_utf8_lossy(&removal.stderr).contains("no server is running"));
    done(removal);
    grant(&site, "add 4 --uid 1001 --client 127.0.0.4 --for 1h");
    site.server.restart();
    assert_eq!([1, 2, 3, 4].map(|node| admits(&site, node, 1001)), [false, false, true, true]);
}

#[test]
fn a_change_is_synced_before_its_answer_and_a_failed_one_does_not_return() {
    let mut site = site();
    let folder = site.server.state().join("grants");
    let mut strace = Strace::watch(&site.server);
    grant(&site, "add 7 --uid 1001 --client 127.0.0.1 --for 1h");
    let first = [folder.join("journal.new"), folder.clone(), site.server.state()];
    assert_eq!(strace.synced_before_reply(), first);
    for change in ["add 8 --uid 1002 --client 127.0.0.1 --for 1h", "remove 8"] {
        grant(&site, change);
        assert_eq!(strace.synced_before_reply(), [folder.join("journal")]);
    }
    drop(strace);

    let strace = Strace::fail_syncs(&site.server, &folder.join("journal"));
    let addition = run(&site.server, "add 9 --uid 1003 --client 127.0.0.1 --for 1h");
    assert_fails(addition, 1, "cannot save the grant");
    assert!(!admits(&site, 1, 1003));
    drop(strace);
    site.server.restart();
    assert_eq!(jobs(&site.server), ["7"]);
}

#[test]
fn root_does_not_leave_files_that_an_unprivileged_server_could_not_read() {
    let mut site = Site::of_user(Host::User, Tree::new(""));
    let state = site.server.state();
    let as_root = |args: &str| {
        Command::new(TABARD).args(args.split(' ')).arg("--state").arg(&state).output().unwrap()
    };
    done(as_root("grant add 7 --uid 1001 --client 127.0.0.1 --for 1h"));
    site.server.kill();
    assert_fails(as_root("grant remove 7 --wait 0s"), 1, &format!("only user {USER} may change"));
    assert_eq!(jobs(&site.server), ["7"]);
}

#[test]
fn a_damaged_store_keeps_the_server_from_starting() {
    let mut site = site();
    grant(&site, "add 7 --uid 1001 --client 127.0.0.1 --for 1h");
    grant(&site, "remove 7");
    site.server.kill();
    let journal = site.server.state().join("grants/journal");
    shell(&format!("sed -i '$d' {journal:?}"));

    let again = Host::Root.launch().exports(site.tree.expand(EXPORTS)).state(site.server.state());
    let refusal = again.try_start().err().unwrap();
    assert!(refusal.log.contains("journal is damaged at line 3; delete it"), "{refusal:?}");
    assert_fails(run(&site.server, "list"), 1, "journal is damaged");
    fs::remove_file(journal).unwrap();
    site.server.restart();
    assert!(!admits(&site, 1, 1001));
}

#[test]
fn on_a_full_disk_nothing_is_granted_but_removal_still_bites() {
    isolated(|| {
        shell("mkdir /run/disk; mount -t tmpfs -o size=8m tmpfs /run/disk");
        let tree = Tree::new(ONE_FILE);
        let launch = Host::Root.launch().exports(tree.expand(EXPORTS)).state("/run/disk/state");
        let mut site = Site::start(launch, tree);
        // More than the slack in the journal's last page.
        let nodes: String = (1..999).map(|n| format!(" --client cert:node{n}")).collect();
        let nodes = nodes + " --client 127.0.0.1";
        grant(&site, &format!("add 7 --uid 1001 --for 1h{nodes}"));
        grant(&site, "add 9 --uid 1003 --for 1h --client 127.0.0.1");
        shell("! cat /dev/zero > /run/disk/filler");

        let addition = run(&site.server, &format!("add 8 --uid 1002 --for 1h{nodes}"));
        assert_fails(addition, 1, "No space left");
        assert_fails(run(&site.server, "remove 7"), 1, "repeat the removal");
        assert!(!admits(&site, 1, 1001) && !admits(&site, 1, 1002));
        shell("rm /run/disk/filler");
        grant(&site, "remove 7");
        site.server.restart();
        assert_eq!(jobs(&site.server), ["9"]);
    });
}

#[test]
fn a_certificate_tells_apart_nodes_that_share_an_address() {
    let (tree, authority) = (Tree::new(ONE_FILE), Authority::new("cluster"));
    let folder = tree.path("../");
    let (cert, key) = authority.issue(&[SERVER_NAME]).write(&folder, "server");
    let files =
        [("--tls-cert", cert), ("--tls-key", key), ("--tls-ca", authority.write(&folder, "ca"))];
    let flags = files.map(|(flag, file)| format!("{flag}={}", file.display()));
    let site = Site::start(Host::Root.launch().exports(tree.expand(EXPORTS)).args(flags), tree);
    let admits_as = |name: Option<&str>, uid| {
        let tls = Tls::new(&authority, name.map(|name| authority.issue(&[name])).as_ref());
        let (route, auth) = (Route::to(site.server.address()), Auth::sys(uid, uid, &[]));
        reads(&Nfs3::new(Client::over_tls(route, auth, &tls)), &site.root)
    };
    grant(&site, "add 7 --uid 1001 --client cert:N1.cluster.test --for 1h");
    assert!(admits_as(Some("n1.cluster.test"), 1001));
    assert!(!admits_as(Some("n1.cluster.test"), 1002) && !admits_as(Some("n2.cluster.test"), 1001));
    assert!(!admits_as(Some("*.cluster.test"), 1001) && !admits_as(None, 1001));
    assert!(!admits(&site, 1, 1001));
    grant(&site, "remove 7");
    assert!(!admits_as(Some("n1.cluster.test"), 1001));
}

#[test]
fn a_list_longer_than_a_page_is_whole() {
    let site = site();
    let nodes: String =
        (0..10_000).map(|n| format!(" --client=10.0.{}.{}", n / 250, n % 250)).collect();
    grant(&site, &format!("add big --uid 1001 --for 1h{nodes}"));
    grant(&site, "add small --uid 1001 --for 1h --client 127.0.0.1");
    assert_eq!(jobs(&site.server), ["big", "small"]);
}

#[test]
fn mistakes_are_named_and_grant_nothing() {
    // With no network, a name fails to resolve at once.
    isolated(|| {
        let site = site();
        for (args, code, cause) in [
            ("add 7 --uid 1001 --for 1h", 2, "--client"),
            ("add 7 --uid 1001 --client ::1 --for 48", 2, "a unit"),
            ("add 7 --uid 1001 --client ::1 --for 0s", 2, "from 1 second to 366 days"),
            ("add 7 --uid 1001 --client ::1 --for 367d", 2, "from 1 second to 366 days"),
            ("add 7 --uid 4294967295 --client ::1 --for 1h", 2, "is not a uid"),
            ("add 7 --uid 1001 --client 10.0.0.0/8 --for 1h", 2, "one machine"),
            ("add 7 --uid 1001 --client 127.1 --for 1h", 2, "one machine"),
            ("add 7 --uid 1001 --client cert:*.test --for 1h", 2, "no wildcard"),
            ("add 7\n --uid 1001 --client ::1 --for 1h", 2, "printable"),
            ("add 7 --uid 1001 --client ::1 --client n.invalid --for 1h", 1, "host n.invalid"),
            ("list --token-file token", 2, "with --server"),
            ("list --server http://127.0.0.1", 2, "https://"),
            ("list --server https://127.0.0.1", 2, "needs --token-file or --tls-cert"),
        ] {
            assert_fails(run(&site.server, args), code, cause);
        }
        assert!(jobs(&site.server).is_empty());
        let elsewhere =
            Command::new(TABARD).args(["grant", "remove", "7", "--state=/run"]).output();
        assert_fails(elsewhere.unwrap(), 1, "cannot find a server's grants");
    });
}
