//! What is counted, and under which labels.

use std::collections::BTreeMap;
use std::net::TcpStream;

use testkit::client::nfs3::{Error, Handle};
use testkit::client::nfs4::Nfs4;
use testkit::client::rpc::{Auth, Client, Route};
use testkit::smb::{self, Create};
use testkit::{isolated, wait_for};

use super::{Endpoint, FLAG, Page, for_4, site};
use crate::fuse::Mount;
use crate::site::{Host, Shorthand, Site, Tree, USER, client, client_by, from};
use crate::smb::claims::alice;

const FILE: &str = "printf 12345 > file; chmod 666 file";

fn nfs4(site: &Site, id: u32) -> Nfs4 {
    Nfs4::new(Client::new(Route::to(site.server.address()), Auth::sys(id, id, &[])), 1)
}

#[test]
fn calls_bytes_and_errors_are_counted_by_export_and_protocol_across_a_reload() {
    let (site, endpoint) = site("rw,async,smb=share", FILE);
    let (nfs, nfs4, mut smb) = (site.client(USER), nfs4(&site, USER), alice(&site));
    let file = nfs.walk(&site.root, "file").unwrap();
    (0..3).for_each(|_| assert_eq!(nfs.cat(&file).unwrap(), "12345"));
    site.reload("rw,async,smb=share,insecure");
    nfs.put(&file, "ab").unwrap();
    assert_eq!(nfs.walk(&site.root, "absent"), Err(Error::NoEnt));
    nfs4.read(&for_4(&file), 1, 100).unwrap();
    nfs4.write(&for_4(&file), 0, b"c").unwrap();
    nfs4.walk(&for_4(&site.root), "absent").unwrap_err();
    let open = smb.create(&Create::to_write("file")).unwrap();
    smb.read(open, 2, 100).unwrap();
    smb.write(open, 0, b"defg").unwrap();
    smb.create(&Create::to_read("absent")).unwrap_err();

    let page = endpoint.scrape();
    for (protocol, expected) in [
        ("nfs3", [3.0, 1.0, 15.0, 2.0, 1.0, 1.0]),
        ("nfs4", [1.0, 1.0, 4.0, 1.0, 1.0, 1.0]),
        ("smb", [1.0, 1.0, 3.0, 4.0, 1.0, 1.0]),
    ] {
        let labels = site.tree.expand(&format!("export=$TOP/export protocol={protocol}"));
        let found = [
            ("calls_total", "operation=read"),
            ("calls_total", "operation=write"),
            ("read_bytes_total", ""),
            ("written_bytes_total", ""),
            ("errors_total", "error=not_found"),
            ("errors_total", ""),
        ];
        let found = found.map(|(name, more)| page.sum(name, &format!("{labels} {more}")));
        assert_eq!(found, expected, "{protocol}");
    }
    let reads = |name, le| page.sum(name, &format!("protocol=nfs3 operation=read {le}"));
    assert_eq!(reads("call_duration_seconds_count", ""), 3.0);
    assert_eq!(reads("call_duration_seconds_bucket", "le=+Inf"), 3.0);
    assert!(reads("call_duration_seconds_sum", "") > 0.0);
    assert_eq!(page.sum("calls_total", "protocol=mount"), 1.0);
    assert_eq!(page.sum("refusals_total", ""), 0.0);
    assert!(page.sum("connections", "") >= 3.0);

    site.server.reload("/other 127.0.0.1(source=mem:)");
    drop(smb);
    let export = site.tree.expand("export=$TOP/export");
    wait_for("its series to go", || {
        endpoint.scrape().values("calls_total", &export).is_empty().then_some(())
    });
}

fn refusals(page: &Page) -> BTreeMap<String, f64> {
    let mut causes = BTreeMap::new();
    for (series, count) in page.0.iter().filter(|(it, _)| it.starts_with("refusals_total")) {
        *causes.entry(series.rsplit('"').nth(1).unwrap().to_owned()).or_default() += count;
    }
    causes
}

/// Fails unless `attempt` adds one to that cause, and nothing to any other.
#[track_caller]
fn assert_refused<T, E>(endpoint: &Endpoint, cause: &str, attempt: impl FnOnce() -> Result<T, E>) {
    let mut expected = refusals(&endpoint.scrape());
    assert!(attempt().is_err(), "it was not refused");
    *expected.get_mut(cause).unwrap() += 1.0;
    assert_eq!(refusals(&endpoint.scrape()), expected, "{cause}");
}

#[test]
fn a_refusal_over_nfs_is_counted_once_under_its_real_cause() {
    let (site, endpoint) =
        site("rw", &format!("{FILE}; touch hers private; chown 7 hers; chmod 600 private"));
    let (nfs, nfs4, root, endpoint) = (site.client(USER), nfs4(&site, USER), &site.root, &endpoint);
    let [file, hers, private] = ["file", "hers", "private"].map(|it| nfs.walk(root, it).unwrap());
    let stranger = client_by(from("127.0.0.9", &site.server), USER);
    assert_refused(endpoint, "not_listed", || stranger.cat(&file));
    assert_refused(endpoint, "not_listed", || stranger.mount(site.tree.path("")));
    let unprivileged = Route { reserved: false, ..Route::to(site.server.address()) };
    assert_refused(endpoint, "insecure_port", || client_by(unprivileged, USER).cat(&file));
    assert_refused(endpoint, "bad_handle", || nfs.cat(&Handle(vec![1; 32])));
    assert_refused(endpoint, "permission", || nfs.cat(&private));

    for (options, cause, target) in [
        ("ro", "read_only", &file),
        ("rw,sec=none", "wrong_flavour", &file),
        ("rw,grants", "no_grant", &file),
        ("rw,unmapped=deny,range_map=id 5 map 6", "unmapped_id", &file),
        ("rw,cloak_list=uid +000 7", "hidden", &hers),
    ] {
        site.reload(options);
        assert_refused(endpoint, cause, || nfs.put(target, "x"));
        assert_refused(endpoint, cause, || nfs4.write(&for_4(target), 0, b"x"));
    }
    assert_refused(endpoint, "hidden", || nfs.walk(root, "hers"));
    assert_eq!(nfs.ls(root), ["file", "private"]);
    let page = endpoint.scrape();
    let export = site.tree.expand("export=$TOP/export");
    assert_eq!(page.sum("refusals_total", &format!("{export} cause=hidden")), 3.0);
    assert_eq!(page.sum("refusals_total", &format!("{export} cause=not_listed")), 2.0);
    assert_eq!(page.sum("calls_total", &format!("{export} protocol=nfs4 operation=write")), 5.0);
}

#[test]
fn so_is_one_over_smb() {
    let options = "ro,smb=share,cloak_list=uid +000 7";
    let (site, endpoint) =
        site(options, &format!("{FILE}; touch hers private; chown 7 hers; chmod 600 private"));
    let (mut smb, endpoint) = (alice(&site), &endpoint);
    assert_refused(endpoint, "hidden", || smb.create(&Create::to_read("hers")));
    assert_refused(endpoint, "permission", || smb.create(&Create::to_read("private")));
    assert_refused(endpoint, "read_only", || smb.create(&Create::to_write("file")));
    assert_refused(endpoint, "read_only", || smb.create(&Create::to_write("new")));
    let unless_zero = |status| if status == 0 { Ok(()) } else { Err(status) };
    assert_refused(endpoint, "not_listed", || unless_zero(smb.tree_connect("other")));
    let mut guesser = smb::Client::connect(site.server.smb_address());
    guesser.negotiate(&[0x0311]);
    assert_refused(endpoint, "failed_login", || unless_zero(guesser.log_in("alice", "a guess")));
}

#[test]
fn a_limit_is_a_cause_and_a_name_stays_inside_its_label() {
    let tree = Tree::new("printf 'metrics = \"127.0.0.1:0\"\\nlimits.connections = 1' > ../config");
    let launch = Host::Root.launch().exports(r"/a\042b\012c\134 127.0.0.1(source=mem:)");
    let server = launch.args(["--config".as_ref(), tree.path("../config").as_os_str()]).start();
    let first = client(&server, 0);
    first.mount("/a\"b\nc\\").unwrap();
    let _second = TcpStream::connect(server.address()).unwrap();
    let endpoint = Endpoint::in_log(&server.log());
    let counted = || {
        Some(endpoint.scrape())
            .filter(|it| it.sum("refusals_total", "cause=connection_limit") == 1.0)
    };
    let page = wait_for("the limit to be counted", counted);
    assert_eq!(page.sum("calls_total", r"export=/a\\042b\\012c\\134"), 1.0);
}

#[test]
fn a_mount_counts_too() {
    isolated(|| {
        let tree = Tree::new(FILE);
        let command = format!("$TABARD mount . ../mnt {} 2> ../log", FLAG.join(" "));
        let mount = Mount::start(&tree, &command);
        assert_eq!(mount.sh("cat file; printf abc > new"), "12345");
        let endpoint = Endpoint::in_log(&tree.sh("cat ../log"));
        let (page, labels) = (endpoint.scrape(), tree.expand("export=$TOP/mnt protocol=fuse"));
        assert_eq!(page.sum("calls_total", &format!("{labels} operation=create")), 1.0);
        assert_eq!(page.sum("written_bytes_total", &labels), 3.0);
        assert_eq!(endpoint.get("/health"), (200, "ok".into()));
    });
}
