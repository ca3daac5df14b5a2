//! RPC over TLS: the probe, the certificate files, and their renewal.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use testkit::certificates::{Authority, Identity, until};
use testkit::client::nfs3::{Nfs3, Stable};
use testkit::client::rpc::{Auth, Call, Client, Rejection, Route};
use testkit::client::tls::{SERVER_NAME, Tls, probe};
use testkit::{Launch, Server, Signal, shell};

use crate::site::{AS_USER, Host, Shorthand, TABARD, Tree};

const FILES: &str = "--tls-cert $TOP/server.pem --tls-key $TOP/server.key --tls-ca $TOP/ca.pem";

/// A tree with the [`FILES`] beside its `export`.
struct Certified {
    tree: Tree,
    authority: Authority,
}

impl Certified {
    fn new() -> Self {
        let site = Self { tree: Tree::new("echo hello > file"), authority: Authority::new("root") };
        site.install(&site.authority.issue(&[SERVER_NAME]));
        site.authority.write(&site.tree.path("../"), "ca");
        site
    }

    fn install(&self, identity: &Identity) {
        identity.write(&self.tree.path("../"), "server");
    }

    fn launch(&self, host: Host, entry: &str, flags: &str) -> Launch {
        let exports = self.tree.expand(&format!("$TOP/export {entry}\n"));
        host.launch().exports(exports).args(self.tree.expand(flags).split_whitespace())
    }

    fn serve(&self, entry: &str) -> Server {
        self.launch(Host::Root, entry, FILES).start()
    }

    fn client(&self, server: &Server, own: Option<&Identity>) -> Nfs3 {
        let (route, tls) = (Route::to(server.address()), Tls::new(&self.authority, own));
        Nfs3::new(Client::over_tls(route, Auth::sys(0, 0, &[]), &tls))
    }

    /// `check` and `serve` must both refuse, and both say `why`.
    #[track_caller]
    fn assert_refused(&self, entry: &str, flags: &str, why: &str) {
        let refusal = self.launch(Host::Root, entry, flags).try_start().err().expect("a refusal");
        assert!(refusal.code == Some(2) && refusal.log.contains(why), "{refusal:?}");
        self.tree.sh(&self.tree.expand(&format!("echo '$TOP/export {entry}' > ../exports")));
        let args = self.tree.expand(&format!("check --exports $TOP/exports {flags}"));
        let checked = Command::new(TABARD).args(args.split_whitespace()).output().unwrap();
        let said = String::from_utf8_lossy(&checked.stderr);
        assert!(checked.status.code() == Some(2) && said.contains(why), "{checked:?}");
    }
}

fn null() -> Call {
    Call { auth: Auth::None, ..probe() }
}

/// Whether a client that trusts only `authority` gets a call answered.
fn is_vouched_for_by(server: &Server, authority: &Authority) -> bool {
    let mut connection = Route::to(server.address()).connect();
    connection.0.ask_for_tls();
    connection.0.shake_hands(&Tls::new(authority, None)).is_ok() && connection.call(&null()).is_ok()
}

#[test]
fn files_travel_over_tls_with_or_without_root() {
    for host in Host::BOTH {
        let mut site = Certified::new();
        site.tree = site.tree.given_to_user();
        let server = site.launch(host, &format!("*({AS_USER},xprtsec=tls)"), FILES).start();
        let client = site.client(&server, None);
        let root = client.mount(site.tree.path("")).unwrap();
        let file = client.touch(&root, "big").unwrap().handle;
        let data: Vec<u8> = (0..=250).cycle().take(1 << 20).collect();
        client.write(&file, 0, &data, Stable::Unstable).unwrap();
        assert!(fs::read(site.tree.path("big")).unwrap() == data);
        assert!(client.read(&file, 0, 1 << 20).unwrap().0 == data);
        assert!(crate::site::client(&server, 0).cat(&file).is_err());
    }
}

#[test]
fn the_probe_is_refused_without_a_certificate_and_within_tls() {
    let site = Certified::new();
    let plain = site.launch(Host::Root, "*(ro)", "").start();
    let mut connection = Route::to(plain.address()).connect();
    assert!(matches!(connection.call(&probe()), Err(Rejection::Auth(_))));
    connection.call(&null()).unwrap();

    let server = site.serve("*(ro)");
    let mut connection = Route::to(server.address()).connect_tls(&Tls::new(&site.authority, None));
    assert_eq!(connection.call(&probe()).err(), Some(Rejection::BAD_CREDENTIAL));
    connection.call(&null()).unwrap();

    let mut connection = Route::to(server.address()).connect();
    connection.send(&[probe().record(), null().record()].concat());
    assert!(connection.receive().is_none());
}

#[test]
fn the_log_says_why_a_handshake_failed() {
    let site = Certified::new();
    let server = site.launch(Host::Root, "*(ro)", FILES).args(["--verbose"]).start();
    let route = Route::to(server.address());
    let stranger = Authority::new("stranger").issue(&["laptop"]);
    let mut connection = route.connect_tls(&Tls::new(&site.authority, Some(&stranger)));
    assert_eq!(connection.call(&null()).err(), Some(Rejection::Closed));
    assert!(server.wait_for_log("is not from a valid authority").contains("WARN"));

    assert!(!is_vouched_for_by(&server, &Authority::new("another")));
    server.wait_for_log("the client gave up, with the alert UnknownCA");

    let mut connection = route.connect();
    connection.0.ask_for_tls();
    let hello_of_tls_1_2 = "import ssl
context = ssl.create_default_context(); context.maximum_version = ssl.TLSVersion.TLSv1_2
out = ssl.MemoryBIO()
try: context.wrap_bio(ssl.MemoryBIO(), out, server_hostname='server').do_handshake()
except ssl.SSLWantReadError: print(*out.read())";
    let hello = shell(&format!("python3 -c \"{hello_of_tls_1_2}\""));
    connection.send(&hello.split(' ').map(|byte| byte.parse().unwrap()).collect::<Vec<u8>>());
    server.wait_for_log("no TLS 1.3 in common");
}

#[test]
fn unusable_files_are_explained() {
    let site = Certified::new();
    let (own, other) = (site.authority.issue(&[SERVER_NAME]), site.authority.issue(&["other"]));
    let new_year = SystemTime::UNIX_EPOCH + Duration::from_secs(1_577_836_800);
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    let with_key = |key: &str| Identity { key: key.into(), ..own.clone() };
    let with_chain = |chain: &str| Identity { chain: chain.into(), ..own.clone() };
    for (identity, why) in [
        (with_key(&other.key), "server.key\" does not belong to the first certificate in"),
        (site.authority.issue_with(&[], until(new_year)), "expired at 2020-01-01T00:00:00Z"),
        (site.authority.issue_with(&[], |to| to.not_before = tomorrow.into()), "not valid until"),
        (with_key(&own.chain), "has no `BEGIN PRIVATE KEY` section"),
        (with_key(&own.key.replace("PRIVATE", "ENCRYPTED PRIVATE")), "has a passphrase"),
        (with_chain(""), "has no `BEGIN CERTIFICATE` section"),
        (with_chain(&own.chain[..200]), "is cut short"),
        (with_chain(&own.chain.replacen("MII", "AAA", 1)), "is damaged in certificate 1"),
    ] {
        site.install(&identity);
        site.assert_refused("*(ro)", FILES, why);
    }
    site.install(&own);
    for (script, why) in [
        ("printf -- '-----%s X509 CRL-----\\n' BEGIN END >> ../ca.pem", "revocation list"),
        ("truncate -s 5M ../ca.pem", "is larger than"),
        ("rm ../ca.pem", "ca.pem\" cannot be read: No such file"),
        ("mkfifo ../ca.pem", "is not a regular file"),
    ] {
        site.tree.sh(script);
        site.assert_refused("*(ro)", FILES, why);
    }
}

#[test]
fn an_entry_that_nobody_could_use_is_refused() {
    let site = Certified::new();
    let without_ca = FILES.split(" --tls-ca").next().unwrap();
    site.assert_refused("*(ro)", "--tls-cert $TOP/server.pem", "needs both");
    for entry in ["*(ro,xprtsec=tls)", "*(ro,xprtsec=mtls)", "cert:laptop(ro,xprtsec=mtls)"] {
        site.assert_refused(entry, "", "needs TLS, but the server has no certificate");
    }
    for entry in ["*(ro,xprtsec=mtls)", "cert:laptop(ro,xprtsec=mtls)"] {
        site.assert_refused(entry, without_ca, "help: pass --tls-ca");
    }
    let server = site.launch(Host::Root, "*(ro,xprtsec=none:tls)", "").start();
    server.write_exports(&site.tree.exports("ro,xprtsec=tls"));
    assert_eq!(server.run(&["reload"]).status.code(), Some(2));
}

#[test]
fn the_config_file_may_name_one_file_from_windows_for_both() {
    let site = Certified::new();
    let own = site.authority.intermediate("between", |_| {}).issue(&[SERVER_NAME]);
    let both = format!("\u{feff}{}\u{feff}{}", own.key, own.chain).replace('\n', "\r\n");
    fs::write(site.tree.path("../both.pem"), both).unwrap();
    fs::write(site.tree.path("../config"), "[tls]\ncert = 'both.pem'\nkey = 'both.pem'\n").unwrap();
    let server = site.launch(Host::Root, "*(ro)", "--config $TOP/config").start();
    assert!(is_vouched_for_by(&server, &site.authority));
}

#[test]
fn a_new_certificate_is_taken_up_in_place_and_a_bad_one_is_not() {
    let site = Certified::new();
    let server = site.serve("*(ro)");
    let mut early = Route::to(server.address()).connect_tls(&Tls::new(&site.authority, None));
    let [second, third, fourth] = ["second", "third", "fourth"].map(Authority::new);

    site.install(&second.issue(&[SERVER_NAME]));
    server.wait_for_log("reloaded the TLS certificates");
    assert!(is_vouched_for_by(&server, &second));

    site.install(&Identity { key: third.issue(&[]).key, ..third.issue(&[SERVER_NAME]) });
    let failed = server.run(&["reload"]);
    assert_eq!(failed.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("does not belong"), "{failed:?}");
    server.wait_for_log("the server keeps its certificates");
    assert!(is_vouched_for_by(&server, &second));

    site.install(&third.issue(&[SERVER_NAME]));
    server.signal(Signal::HUP);
    server.wait_for_log("reloaded 1 export");
    assert!(is_vouched_for_by(&server, &third));

    site.install(&fourth.issue(&[SERVER_NAME]));
    assert!(server.run(&["reload"]).status.success());
    assert!(is_vouched_for_by(&server, &fourth));
    early.call(&null()).unwrap();
}

#[test]
fn a_client_whose_authority_is_removed_is_shut_out_at_once() {
    let site = Certified::new();
    let server = site.serve("cert:laptop.example(ro,xprtsec=mtls)");
    let laptop = site.client(&server, Some(&site.authority.issue(&["Laptop.Example"])));
    let root = laptop.mount(site.tree.path("")).unwrap();
    assert_eq!(laptop.ls(&root), ["file"]);
    for own in [None, Some(&site.authority.issue(&["desktop.example"]))] {
        assert!(site.client(&server, own).getattr(&root).is_err());
    }

    let tls = Tls::new(&site.authority, Some(&site.authority.issue(&["laptop.example"])));
    let mut connection = Route::to(server.address()).connect_tls(&tls);
    connection.call(&null()).unwrap();
    Authority::new("successor").write(&site.tree.path("../"), "ca");
    assert!(server.run(&["reload"]).status.success());
    assert_eq!(connection.call(&null()).err(), Some(Rejection::Closed));
    server.wait_for_log("is not from a valid authority");
}
