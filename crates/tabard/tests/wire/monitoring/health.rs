//! What makes `/health` fail, and the ages of snapshots.

use std::net::TcpListener;

use testkit::{Server, WebServer, isolated, wait_for};

use super::{Endpoint, FLAG, site};
use crate::site::{Host, TABARD, Tree};

#[track_caller]
fn wait_until_ill(endpoint: &Endpoint, why: &str) {
    let says = |(status, text): &(u16, String)| *status == 503 && text.contains(why);
    wait_for(why, || Some(endpoint.get("/health")).filter(says));
    assert_eq!(endpoint.scrape().sum("healthy", ""), 0.0);
}

#[track_caller]
fn wait_until_well(endpoint: &Endpoint) {
    wait_for("good health", || (endpoint.get("/health") == (200, "ok".into())).then_some(()));
    assert_eq!(endpoint.scrape().sum("healthy", ""), 1.0);
}

#[test]
fn a_server_is_ill_while_an_export_or_its_state_is_gone_but_not_for_a_refused_reload() {
    let (site, endpoint) = site("rw", "");
    let (export, state) = (site.tree.path(""), site.server.state());
    wait_until_well(&endpoint);
    for (folder, why) in [
        (&export, format!("the export {} is missing", export.display())),
        (&state, "the state folder has lost its handle.key".into()),
    ] {
        std::fs::rename(folder, folder.with_extension("away")).unwrap();
        wait_until_ill(&endpoint, &why);
        std::fs::rename(folder.with_extension("away"), folder).unwrap();
        wait_until_well(&endpoint);
    }
    site.server.write_exports("/ *(nonsense)");
    assert!(!site.server.run(&["reload"]).status.success());
    wait_until_well(&endpoint);
    assert_eq!(endpoint.scrape().sum("last_reload_failed", ""), 1.0);
    assert_eq!(endpoint.scrape().sum("skipped_entries", ""), 0.0);
    site.server.reload(&site.tree.expand("$TOP/absent 127.0.0.1(ro)"));
    assert_eq!(endpoint.scrape().sum("skipped_entries", ""), 1.0);
    wait_until_ill(&endpoint, "nothing is exported");
    assert_eq!(endpoint.scrape().sum("last_reload_failed", ""), 0.0);
    assert_eq!(endpoint.get("/").0, 404);
}

#[test]
fn a_filer_that_is_silent_is_named() {
    isolated(|| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = silent.local_addr().unwrap().port();
        let exports = format!("/far 127.0.0.1(source=nfs://127.0.0.1:{port}/vol?mountport={port})");
        let server = Host::Root.launch().exports(exports).args(FLAG).start();
        wait_until_ill(&Endpoint::in_log(&server.log()), "the export /far ");
    });
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let launch = Host::Root.launch().exports("/a *(source=mem:)").args(["--metrics", &address]);
    let refusal = launch.try_start().err().unwrap();
    assert!(refusal.code == Some(1) && refusal.log.contains("with --metrics"), "{refusal:?}");
}

#[test]
fn a_server_a_gateway_and_a_mirror_each_follow_a_snapshots_expiry() {
    let tree = Tree::new("touch file; printf 'snapshots.refresh = \"1s\"' > ../config");
    let tabard = |args: &str| tree.sh(&format!("cd ..; {TABARD} --state state {args}"));
    let name = tabard("key new key") + ".repo";
    tabard("publish export --key key --to repo --valid 2h");
    let [repo, config] = ["$TOP/repo", "$TOP/config"].map(|path| tree.expand(path));
    let (address, flags) =
        (format!("{name}@file://{repo}"), [FLAG, ["--config", &config]].concat());
    let exports = format!("/pub 127.0.0.1(source=\"{address}\")");
    let server = Server::launch(TABARD).exports(exports).args(&flags).start();
    let gateway = WebServer::tabard(TABARD, [&["gateway", &address], &flags[..]].concat());
    let mirror = WebServer::tabard(TABARD, [&["mirror", "serve", &repo], &flags[..]].concat());
    let endpoints = [server.log(), gateway.log(), mirror.log()].map(|log| Endpoint::in_log(&log));
    let label = format!("snapshot={name}");
    for endpoint in &endpoints {
        wait_until_well(endpoint);
        let page = endpoint.scrape();
        let [trusted, serial, age, left] =
            ["trusted", "serial", "age_seconds", "expires_in_seconds"]
                .map(|name| page.sum(&format!("snapshot_{name}"), &label));
        assert_eq!((trusted, serial, age + left), (1.0, 1.0, 7200.0));
        assert!(age < left);
    }
    tabard("key revoke key --to repo");
    for endpoint in &endpoints {
        wait_until_ill(endpoint, "is revoked");
        assert_eq!(endpoint.scrape().sum("snapshot_trusted", &label), 0.0);
    }

    tree.sh("rm -r ../repo");
    wait_until_ill(&endpoints[2], "cannot read the repository's root");
    let label = format!("snapshot={}.repo", tabard("key new other"));
    tabard("publish export --key other --to repo --valid 1s");
    wait_until_ill(&endpoints[2], ".repo expired at 20");
    assert!(endpoints[2].scrape().sum("snapshot_expires_in_seconds", &label) <= 0.0);
}
