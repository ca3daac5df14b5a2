//! Issuing grants over HTTPS: with `tabard grant --server`, and with curl.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::process::{Command, Output, Stdio};

use testkit::certificates::Authority;
use testkit::client::rpc::Route;
use testkit::{Launch, PATIENCE, isolated, wait_for};

use crate::grants::{EXPORTS, ONE_FILE, admits, jobs};
use crate::outputs::{assert_fails, done};
use crate::site::{Host, Site, TABARD, Tree, from};

const TOKEN: &str = "the-token-of-this-test-0123456789abcdef";
const TLS: &str = "--tls-cert $TOP/server.pem --tls-key $TOP/server.key";
const BY_TOKEN: &str = "listen = '127.0.0.1:0'\ntoken_file = 'token'";
const ADD: &str = "add 7 --uid 1001 --client 127.0.0.2 --for 1h";

/// Beside the export lie certificates, a `token` and a `wrong` one.
fn tree() -> Tree {
    let tree = Tree::new(ONE_FILE);
    let (folder, ours, theirs) =
        (tree.path("../"), Authority::new("ours"), Authority::new("theirs"));
    ours.write(&folder, "ca");
    theirs.write(&folder, "other-ca");
    ours.issue(&["127.0.0.1"]).write(&folder, "server");
    ours.issue(&["head.test"]).write(&folder, "head");
    ours.issue(&["node.test"]).write(&folder, "node");
    theirs.issue(&["head.test"]).write(&folder, "foreign");
    tree.sh(&format!("cd ..; umask 077; echo {TOKEN} > token; echo {TOKEN}0 > wrong"));
    tree
}

fn launch(tree: &Tree, table: &str, flags: &str) -> Launch {
    fs::write(tree.path("../config"), format!("[grant_endpoint]\n{table}\n")).unwrap();
    let flags = tree.expand(&format!("--config $TOP/config {flags}"));
    Host::Root.launch().exports(tree.expand(EXPORTS)).args(flags.split_whitespace())
}

struct Endpoint {
    site: Site,
    url: String,
}

impl Endpoint {
    fn start(table: &str) -> Self {
        let tree = tree();
        let site = Site::start(launch(&tree, table, &format!("{TLS} --tls-ca $TOP/ca.pem")), tree);
        let line = site.server.wait_for_log("taking grants at ");
        Self { url: line.rsplit(' ').next().unwrap().into(), site }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(TABARD);
        command.args(["grant", "--server", &self.url]).args(args.split(' '));
        command
            .current_dir(self.site.tree.path("../"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn grant(&self, args: &str) -> Output {
        self.command(&format!("{args} --tls-ca ca.pem")).output().unwrap()
    }

    /// The body, a newline and the status.
    fn curl(&self, path: &str, flags: &str) -> String {
        let curl = "curl -q --silent --noproxy '*' --cacert ca.pem --write-out '%{http_code}'";
        self.site.tree.sh(&format!("cd ..; {curl} {flags} {}{path}", self.url))
    }
}

#[test]
fn a_token_issues_lists_and_removes() {
    let endpoint = Endpoint::start(BY_TOKEN);
    done(endpoint.grant(&format!("{ADD} --token-file token")));
    assert!(admits(&endpoint.site, 2, 1001));
    assert!(done(endpoint.grant("list --token-file token")).ends_with(" 127.0.0.2"));
    assert_fails(endpoint.grant("remove 7 --token-file wrong"), 1, "accepts neither");
    assert_fails(endpoint.grant("list --token-file wrong"), 1, "accepts neither");
    assert!(admits(&endpoint.site, 2, 1001));
    done(endpoint.grant("remove 7 --token-file token"));
    assert!(!admits(&endpoint.site, 2, 1001));

    let log = endpoint.site.server.log();
    assert!(log.contains("job 7 has ended on 1 client, by order of 127.0.0.1"), "{log}");
    assert_eq!(log.matches("its token is not in").count(), 1, "{log}");
    assert!(!log.contains(TOKEN));
}

#[test]
fn tokens_are_exchanged_without_a_restart() {
    let endpoint = Endpoint::start(BY_TOKEN);
    let accepted = || {
        ["old", "new"]
            .map(|file| endpoint.grant(&format!("list --token-file {file}")).status.success())
    };
    endpoint.site.tree.sh("cd ..; cp -p token old; cp -p wrong new; cat new >> token");
    assert_eq!(accepted(), [true, true]);
    endpoint.site.tree.sh("cd ..; cat new > token");
    assert_eq!(accepted(), [false, true]);
    endpoint.site.tree.sh("cd ..; : > token");
    assert_eq!(accepted(), [false, false]);
}

#[test]
fn of_certificates_only_an_issuers_will_do() {
    let endpoint = Endpoint::start("listen = '127.0.0.1:0'\nissuers = ['Head.test']");
    let add_as = |who| endpoint.grant(&format!("{ADD} --tls-cert {who}.pem --tls-key {who}.key"));
    assert_fails(add_as("node"), 1, "accepts neither");
    assert_fails(add_as("foreign"), 1, "UnknownCA");
    assert_fails(endpoint.grant(&format!("{ADD} --token-file token")), 1, "accepts neither");
    assert!(jobs(&endpoint.site.server).is_empty());
    done(add_as("head"));
    assert!(admits(&endpoint.site, 2, 1001));
}

#[test]
fn the_command_checks_the_server_and_its_own_arguments() {
    let endpoint = Endpoint::start(BY_TOKEN);
    let mut distrustful =
        endpoint.command(&format!("{ADD} --token-file token --tls-ca other-ca.pem"));
    assert_fails(distrustful.output().unwrap(), 1, "invalid peer certificate");
    let own_name = "add 7 --uid 1001 --client localhost --for 1h --token-file token";
    assert_fails(endpoint.grant(own_name), 1, "is the server itself");
    endpoint.site.tree.sh("install -m 644 ../token ../public");
    assert_fails(endpoint.grant(&format!("{ADD} --token-file public")), 2, "open to all users");
    assert!(jobs(&endpoint.site.server).is_empty());
}

#[test]
fn system_uids_are_granted_only_if_the_administrator_says_so() {
    let granted = |table: &str| {
        let endpoint = Endpoint::start(table);
        for uid in [0, 999, 1000, 65_534, 65_536, u32::MAX - 1] {
            let add = format!("add {uid} --uid {uid} --client ::1 --for 1h --token-file token");
            let output = endpoint.grant(&add);
            if !output.status.success() {
                assert_fails(output, 1, &format!("uid {uid} is not among the `uids`"));
            }
        }
        jobs(&endpoint.site.server)
    };
    assert_eq!(granted(BY_TOKEN), ["1000", "65536"]);
    assert_eq!(granted(&format!("{BY_TOKEN}\nuids = [[0, 0], [900, 999]]")), ["0", "999"]);
}

#[test]
fn version_1_of_the_routes_as_another_program_sees_it() {
    let endpoint = Endpoint::start(BY_TOKEN);
    let bearer = format!("-H 'Authorization: bearer {TOKEN}'");
    let post =
        |verb, body| endpoint.curl(&format!("/v1/grants/{verb}"), &format!("{bearer} -d '{body}'"));
    let add = r#"{"job":"7","uid":1001,"clients":["127.0.0.2","cert:n1"],"seconds":600}"#;
    let added = post("add", add);
    let end = added.strip_prefix(r#"{"job":"7","uid":1001,"clients":2,"expires_ms":"#);
    let end = end.and_then(|rest| rest.strip_suffix("}\n200")).unwrap_or_else(|| panic!("{added}"));
    let terms = format!(r#"[{{"expires_ms":{end},"clients":["127.0.0.2","cert:n1"]}}]"#);
    let page = format!(r#"{{"grants":[{{"job":"7","uid":1001,"terms":{terms}}}],"next":null}}"#);
    assert_eq!(post("list", "{}"), page.clone() + "\n200");

    endpoint.site.tree.sh("truncate -s 4194304 ../largest; truncate -s 4194305 ../large");
    let (other_user, by_name) = (add.replace("1001", "1002"), add.replace("127.0.0.2", "n2"));
    let removal = r#"-d '{"job":"7"}'"#;
    for (answer, status) in [
        (endpoint.curl("/v1/grants/remove", removal), "401"),
        (
            endpoint.curl("/v1/grants/remove", &format!("-H 'Authorization: Bearer ' {removal}")),
            "401",
        ),
        (endpoint.curl("/v1/grants/add", "--data-binary @large"), "401"),
        (endpoint.curl("/v1/grants/add", &format!("{bearer} --data-binary @large")), "413"),
        (endpoint.curl("/v1/grants/add", &format!("{bearer} --data-binary @largest")), "400"),
        (endpoint.curl("/v2/grants/remove", &format!("{bearer} {removal}")), "404"),
        (endpoint.curl("/v1/grants/remove", &format!("{bearer} -X GET {removal}")), "405"),
        (post("add", &other_user), "409"),
        (post("add", &by_name), "400"),
        (post("add", &add[..20]), "400"),
        (post("remove", r#"{"job":"7","client":["cert:n1"]}"#), "400"),
    ] {
        assert!(answer.starts_with(r#"{"error":""#) && answer.ends_with(status), "{answer}");
    }
    assert_eq!(post("list", "{}"), page + "\n200");
    assert_eq!(post("remove", r#"{"job":"7"}"#), "{\"job\":\"7\",\"removed\":2}\n200");
}

#[test]
fn silent_connections_are_limited_and_closed_and_keep_no_other_host_out() {
    let endpoint = Endpoint::start(BY_TOKEN);
    let server = endpoint.url.strip_prefix("https://").unwrap().parse().unwrap();
    let route = Route { server, reserved: false, ..from("127.0.0.9", &endpoint.site.server) };
    let silent: Vec<TcpStream> = (0..300).map(|_| route.connect().into_stream()).collect();
    done(endpoint.grant(&format!("{ADD} --token-file token --wait 0s")));
    for mut connection in silent {
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_removal_waits_for_a_server_that_is_restarting() {
    isolated(|| {
        let mut endpoint = Endpoint::start(&BY_TOKEN.replace(":0", ":2050"));
        done(endpoint.grant(&format!("{ADD} --token-file token")));
        endpoint.site.server.kill();
        assert_fails(endpoint.grant("remove 7 --token-file token --wait 0s"), 1, "no answer from");

        let mut patient =
            endpoint.command("remove 7 --token-file token --tls-ca ca.pem --wait 1m -v");
        let log = endpoint.site.tree.path("../log");
        let waiting = patient.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        wait_for("a first try", || fs::read_to_string(&log).unwrap().find("no answer from"));
        endpoint.site.server.restart();
        assert_eq!(done(waiting.wait_with_output().unwrap()), "job 7 has ended on 1 client");
    });
}

#[test]
fn an_endpoint_that_would_be_unsafe_or_useless_is_refused() {
    let tree = tree();
    tree.sh("cd ..; install -m 644 token public; (umask 077; echo secret > short)");
    for (table, flags, cause) in [
        ("token_file = 'token'", "", "it needs --tls-cert"),
        ("", TLS, "it needs `token_file` or `issuers`"),
        ("issuers = ['head.test']", TLS, "`issuers` needs --tls-ca"),
        ("token_file = 'public'", TLS, "open to all users"),
        ("token_file = 'short'", TLS, "32 to 1024 characters"),
        ("token_file = 'token'\nuids = [[9, 1]]", TLS, "runs backwards"),
    ] {
        let table = format!("listen = '127.0.0.1:0'\n{table}");
        let refusal = launch(&tree, &table, flags).try_start().err().unwrap();
        assert!(refusal.code == Some(2) && refusal.log.contains(cause), "{refusal:?}");
    }
}
