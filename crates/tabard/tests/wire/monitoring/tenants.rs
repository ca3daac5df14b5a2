//! A node's metrics, whatever its tenants do.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use serde_json::json;
use testkit::client::nfs3::Nfs3;
use testkit::client::nlm::{Lock, Nlm, Status};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Node, Signal, isolated, wait_for};

use super::top::while_under;
use super::{Endpoint, FLAG, whole_status};
use crate::outputs::{assert_fails, done};
use crate::site::{Shorthand, TABARD, patiently};

/// For `acme`, at 192.0.2.10, on a node that was started with [`FLAG`].
pub(crate) fn assert_is_watched(node: &Node) {
    let route = Route { source: Node::HOST.into(), ..Route::to(([192, 0, 2, 10], 2049).into()) };
    let caller = || Client::new(route, Auth::sys(0, 0, &[]));
    let nfs = Nfs3::new(caller());
    let root = nfs.mount("/").unwrap();
    let file = patiently(|| nfs.touch(&root, "file")).unwrap().handle;
    nfs.put(&file, "abc").unwrap();
    assert_eq!(Nlm::new(caller()).lock(&Lock::on(&file)), Status::Granted);

    let endpoint = Endpoint::in_log(&node.log());
    wait_for("its report", || (endpoint.get("/health/acme") == (200, "ok".into())).then_some(()));
    let page = endpoint.scrape();
    assert_eq!(page.sum("calls_total", "tenant=acme export=/ operation=write"), 1.0);
    assert_eq!(page.sum("written_bytes_total", "tenant=acme"), 3.0);
    assert_eq!(page.sum("tenant_up", "tenant=acme"), 1.0);
    assert!(page.sum("tenant_volume_available_bytes", "tenant=acme") > 0.0);
    let status = whole_status(|| node.run("status --tenant acme"));
    assert!(
        status.contains("/file: exclusive, bytes 0 to the end; uid 0 at 192.0.2.1"),
        "{status}"
    );
    let sample = || Some(done(node.run("top --tenant acme --interval 0.2")));
    let watch = || wait_for("the user to show", || sample().filter(|it| it.contains(" uid 0 ")));
    while_under(|| drop(nfs.cat(&file)), watch);
}

fn node_with(names: [&str; 2]) -> (Node, Endpoint) {
    let mut node = Node::new(TABARD);
    node.args = FLAG.join(" ");
    node.restart();
    names.into_iter().zip(10..).for_each(|(name, number)| node.board(name, number));
    let endpoint = Endpoint::in_log(&node.log());
    (node, endpoint)
}

#[test]
fn each_tenant_has_its_series_and_none_can_spoil_anothers() {
    isolated(|| {
        let (node, endpoint) = node_with(["acme", "other"]);
        assert_is_watched(&node);
        assert_eq!(endpoint.get("/health"), (200, "ok".into()));
        assert_eq!(endpoint.get("/health/nobody").0, 404);
        assert_fails(node.run("top"), 2, "--tenant");
        let ups = || {
            let page = endpoint.scrape();
            assert_eq!(page.sum("written_bytes_total", "tenant=acme"), 3.0);
            ["acme", "other"].map(|name| page.sum("tenant_up", &format!("tenant={name}")))
        };

        node.signal_tenant("other", Signal::STOP);
        assert_eq!(ups(), [1.0, 0.0]);
        let (status, why) = endpoint.get("/health");
        assert!(status == 503 && why.starts_with("other "), "{why}");
        node.signal_tenant("other", Signal::CONT);
        wait_for("it to answer again", || (ups() == [1.0, 1.0]).then_some(()));

        let socket = node.path(&node.sh("ls state/tenants/other/state/*/control"));
        std::fs::remove_file(&socket).unwrap();
        let listener = UnixListener::bind(socket).unwrap();
        let counts = json!({"calls": {}, "refusals": {"hidden": u64::MAX}});
        let names = ["!\",tenant=\"acme".into(), "!\ntabard_healthy 0".into(), "!".repeat(201)];
        let names = names.into_iter().chain((0..1000).map(|number| format!("/{number}")));
        let exports = serde_json::Map::from_iter(names.map(|name| (name, counts.clone())));
        let lie = json!({"exports": exports, "snapshots": {}, "problems": ["\x1b[2J\nok"]});
        let of_size = |size: usize| {
            let empty = json!({"exports": {}, "snapshots": {}, "problems": []}).to_string();
            " ".repeat(size - empty.len() - "\n".len()) + &empty
        };
        let (lie, longest, too_long) =
            (lie.to_string(), of_size(512 << 10), of_size((512 << 10) + 1));
        std::thread::spawn(move || {
            for answer in [&*lie, &lie, &lie, &longest, &too_long, "[]"] {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).read_line(&mut String::new()).unwrap();
                stream.write_all(format!("{answer}\n").as_bytes()).ok();
            }
        });
        let page = endpoint.scrape();
        assert_eq!(page.values("refusals_total", "tenant=other cause=hidden").len(), 18);
        let escaped = r#"refusals_total{tenant="other",export="!\",tenant=\"acme",cause="hidden"}"#;
        assert!(page.0.contains_key(escaped), "{page:#?}");
        assert_eq!(page.values("healthy", ""), [1.0, 1.0, 0.0]);
        assert_eq!(endpoint.get("/health/other"), (503, r"\u{1b}[2J ok".into()));
        assert_eq!(endpoint.get("/health").0, 200);
        assert_eq!([ups(), ups(), ups()], [[1.0, 1.0], [1.0, 0.0], [1.0, 0.0]]);

        node.tenant("suspend other");
        assert_eq!(endpoint.scrape().sum("tenant_state", "tenant=other state=suspended"), 1.0);
        assert_eq!(endpoint.get("/health").0, 200);
    });
}
