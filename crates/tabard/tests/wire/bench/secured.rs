//! `tabard bench` under Kerberos and TLS.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use testkit::certificates::Authority;
use testkit::{Kdc, isolated};

use super::proxy::Kind::V3;
use super::proxy::Proxy;
use super::proxy::Trick::{Edit, Send};
use super::{VERSIONS, WORKLOADS, assert_fails, reports, run, site_in_memory};
use crate::site::{Host, Site, TABARD, Tree};

const GETATTR: u32 = 1;

const TLS: &str = "--xprtsec tls --tls-ca ca.pem";
const MTLS: &str = "--xprtsec mtls --tls-ca ca.pem --tls-cert client.pem --tls-key client.key";

const CONFIG: &str = r#"identity.rules = [{ principal = "alice@TEST", uid = 1000, gid = 1000 }]"#;

/// A server by the name of `server`, whose export only alice may write to.
struct Secured {
    site: Site,
    tickets: PathBuf,
    _kdc: Kdc,
}

impl Secured {
    fn start() -> Self {
        let tree = Tree::within("/run".as_ref(), "chown 1000 .; chmod 755 .");
        tree.sh("echo '127.0.0.1 server' > ../hosts; mount --bind ../hosts /etc/hosts");
        let (kdc, authority, top) = (Kdc::start(), Authority::new("root"), tree.path("../"));
        authority.write(&top, "ca");
        for name in ["server", "client"] {
            authority.issue(&[name]).write(&top, name);
        }
        let stranger = Authority::new("stranger");
        stranger.write(&top, "other-ca");
        stranger.issue(&["client"]).write(&top, "other");
        fs::write(top.join("config.toml"), CONFIG).unwrap();
        let flags = "--tls-cert $TOP/server.pem --tls-key $TOP/server.key --tls-ca $TOP/ca.pem \
                     --config $TOP/config.toml --keytab";
        let launch = Host::Root.launch().args(tree.expand(flags).split_whitespace());
        let launch = launch.args([kdc.keytab()]).state(top.join("state"));
        let site = Site::start(launch.exports(tree.exports("rw")), tree);
        Self { site, tickets: kdc.kinit("alice"), _kdc: kdc }
    }

    fn command(&self, host: &str, port: u16, args: &str) -> Command {
        let (tree, mount_port) = (&self.site.tree, self.site.server.port());
        let fixed = format!(
            "bench {host}:$TOP/export --port {port} --mount-port {mount_port} --json --warmup 0 \
             --file-size 1M --files 3 --depth 2 {args}"
        );
        let mut command = Command::new(TABARD);
        command.args(tree.expand(&fixed).split_whitespace());
        command.current_dir(tree.path("../")).env("KRB5CCNAME", &self.tickets);
        command
    }

    fn run(&self, args: &str) -> Output {
        let args = format!("{args} --operations 3");
        self.command("server", self.site.server.port(), &args).output().unwrap()
    }
}

#[test]
fn every_workload_runs_where_only_its_flavour_and_transport_are_admitted() {
    isolated(|| {
        let secured = Secured::start();
        for (sec, xprtsec, flags) in [
            ("krb5", "none", ""),
            ("krb5i", "none", ""),
            ("krb5p", "none", ""),
            ("sys", "tls", &format!("{TLS} --uid 1000")),
            ("sys", "mtls", &format!("{MTLS} --uid 1000")),
            ("krb5i", "mtls", MTLS),
        ] {
            secured.site.reload(&format!("rw,xprtsec={xprtsec},sec={sec}"));
            for version in VERSIONS {
                let args = format!("--nfs-version {version} --connections 2");
                let reports = reports(&secured.run(&format!("{args} --sec {sec} {flags}")));
                assert_eq!(reports.len(), WORKLOADS.len());
                assert!(
                    reports.iter().all(|line| line["sec"] == sec && line["xprtsec"] == xprtsec)
                );
                assert_fails(&secured.run(&format!("{args} --uid 1000")), &["the server"]);
            }
        }
        assert_eq!(secured.site.tree.sh("ls -A"), "");
    });
}

#[test]
fn an_altered_reply_fails_the_check_of_its_flavour() {
    isolated(|| {
        let secured = Secured::start();
        secured.site.reload("rw,sec=krb5:krb5i:krb5p");
        let verifier = Edit(|reply| reply[40] ^= 1);
        // Under krb5i this is in the file's times, which nothing else checks.
        let body = Edit(|reply| *reply.iter_mut().nth_back(35).unwrap() ^= 1);
        for (sec, trick) in [("krb5", verifier), ("krb5i", body), ("krb5p", body)] {
            let port = Proxy::start(secured.site.server.address(), V3(GETATTR), 1..2, trick);
            let output = secured
                .command("server", port, &format!("getattr --operations 3 --sec {sec}"))
                .output();
            assert_fails(&output.unwrap(), &["GETATTR: the reply fails Kerberos's check"]);
        }
    });
}

/// Otherwise the second slot would keep the connection busy for the whole hour.
#[test]
fn no_call_pushes_an_unanswered_one_out_of_the_sequence_window() {
    isolated(|| {
        let secured = Secured::start();
        secured.site.reload("rw,sec=krb5");
        let port = Proxy::start(secured.site.server.address(), V3(GETATTR), 1..2, Send(&[]));
        let args = "getattr --sec krb5 --duration 1h --timeout 1s";
        let output = secured.command("server", port, args).output().unwrap();
        assert_fails(&output, &["GETATTR: no reply within 1s"]);
    });
}

#[test]
fn a_missing_ticket_or_a_bad_certificate_is_named() {
    isolated(|| {
        let secured = Secured::start();
        let port = secured.site.server.port();
        let mut without_ticket = secured.command("server", port, "--sec krb5");
        let output = without_ticket.env("KRB5CCNAME", "nothing").output().unwrap();
        assert_fails(&output, &["Kerberos: No Kerberos credentials"]);

        let by_address = secured.command("127.0.0.1", port, TLS).output().unwrap();
        assert_fails(&by_address, &["TLS: invalid peer certificate", "not valid for name"]);
        assert_fails(&secured.run(&TLS.replace("ca.pem", "other-ca.pem")), &["UnknownIssuer"]);
        let refused = secured.run(&MTLS.replace("client", "other"));
        assert_fails(&refused, &["TLS: received fatal alert"]);

        let misfit = secured.run(&MTLS.replace("client.key", "other.key"));
        assert!(String::from_utf8_lossy(&misfit.stderr).contains("does not go with"), "{misfit:?}");
        assert_eq!(misfit.status.code(), Some(2));
    });
}

#[test]
fn a_server_without_tls_is_not_measured_in_the_clear() {
    site_in_memory(|site| {
        let ca = Authority::new("root").write(&site.tree.path("../"), "ca");
        let output = run(site, &format!("--xprtsec tls --tls-ca {}", ca.display()));
        assert_fails(&output, &["the server does not offer TLS"]);
    });
}
