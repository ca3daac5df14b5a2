//! The HTTP API, through curl. Every exchange is checked against the description that it serves.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use testkit::certificates::Authority;
use testkit::{Etcd, Member, Node, isolated, make_lan, wait_for};

use super::schema::Description;
use super::shared::{Mounted, names};
use crate::outputs::assert_fails;
use crate::site::TABARD;
use crate::strace::Strace;

const TOKEN: &str = "the-token-of-this-test-0123456789abcdef";
const FLAGS: &str = "--api 127.0.0.1:2050 --token-file token";
const ACME: &str = "/v1/tenants/acme";

struct Api {
    node: Node,
    description: Description,
    /// The `operationId` of each that has succeeded.
    seen: RefCell<BTreeSet<String>>,
}

impl Api {
    fn start() -> Self {
        Self::start_on(Node::new(TABARD))
    }

    fn start_on(mut node: Node) -> Self {
        let authority = Authority::new("ours");
        authority.write(&node.path(""), "ca");
        authority.issue(&["127.0.0.1"]).write(&node.path(""), "server");
        node.sh(&format!(
            "mkdir -p drop/in; echo text > drop/in/new; umask 077; echo {TOKEN} > token"
        ));
        node.args +=
            &format!(" {FLAGS} --tls-cert server.pem --tls-key server.key --transfer-dir drop");
        node.restart();
        let description =
            Description(curl(&node, TOKEN, "GET", "/v1/openapi.json", &Value::Null).1);
        Self { node, description, seen: RefCell::default() }
    }

    /// The status and the body, which must be as described.
    #[track_caller]
    fn ask(&self, token: &str, method: &str, path: &str, body: &Value) -> (u64, Value) {
        let (status, reply) = curl(&self.node, token, method, path, body);
        let operation = self.operation(method, path);
        let response = self.description.resolve(&operation["responses"][status.to_string()]);
        let schema = |of: &Value| of["content"]["application/json"]["schema"].clone();
        assert!(response.is_object(), "{method} {path} gave an undescribed {status}: {reply}");
        assert_eq!(self.description.check(&schema(response), &reply), Ok(()), "{method} {path}");
        if status < 300 {
            self.seen.borrow_mut().insert(operation["operationId"].as_str().unwrap().into());
            if !body.is_null() {
                assert_eq!(
                    self.description.check(&schema(&operation["requestBody"]), body),
                    Ok(())
                );
            }
        }
        (status, reply)
    }

    /// Follows a task to its end.
    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) -> (u64, Value) {
        match self.ask(TOKEN, method, path, &body) {
            (202, task) => self.finish(&task),
            answer => answer,
        }
    }

    #[track_caller]
    fn done(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.call(method, path, body);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    fn finish(&self, task: &Value) -> (u64, Value) {
        wait_for("the task", || {
            let shown = self.done("GET", &format!("/v1/tasks/{}", task["id"]), Value::Null);
            Some((shown["outcome"]["status"].as_u64()?, shown["outcome"]["body"].clone()))
        })
    }

    fn operation(&self, method: &str, path: &str) -> &Value {
        let parts: Vec<_> = path.split('?').next().unwrap().split('/').collect();
        let fits = |pattern: &str| {
            pattern.split('/').count() == parts.len()
                && pattern
                    .split('/')
                    .zip(&parts)
                    .all(|(it, part)| it == *part || it.starts_with('{'))
        };
        let found = self.operations().find(|(its, pattern, _)| its == method && fits(pattern));
        found.unwrap_or_else(|| panic!("{method} {path} is not described")).2
    }

    /// Of those that are for clusters, or of the rest.
    #[track_caller]
    fn assert_has_seen_all(&self, for_clusters: bool) {
        let wanted =
            self.operations().filter(|(.., it)| (it["tags"][0] == "cluster") == for_clusters);
        let ids = wanted.map(|(.., it)| it["operationId"].as_str().unwrap());
        let unseen: Vec<_> = ids.filter(|id| !self.seen.borrow().contains(*id)).collect();
        assert_eq!(unseen, [""; 0]);
    }

    /// Each with its method and path.
    fn operations(&self) -> impl Iterator<Item = (String, &str, &Value)> {
        self.description.0["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
            let methods = item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters");
            methods.map(|(method, operation)| (method.to_uppercase(), path.as_str(), operation))
        })
    }
}

fn curl(node: &Node, token: &str, method: &str, path: &str, body: &Value) -> (u64, Value) {
    fs::write(node.path("body"), body.to_string()).unwrap();
    let data = if body.is_null() { "" } else { "--data-binary @body" };
    let printed = node.sh(&format!(
        "curl -q --silent --noproxy '*' --cacert ca.pem --write-out '%{{http_code}}' --path-as-is \
         --oauth2-bearer {token} --request {method} {data} 'https://127.0.0.1:2050{path}'"
    ));
    let (reply, status) = printed.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(reply).unwrap())
}

#[test]
fn every_operation_works_as_described() {
    isolated(|| {
        let api = Api::start();
        let of_acme = |rest: &str| format!("{ACME}{rest}");
        let wishes = json!({
            "size": "16M", "listen": "192.0.2.10", "exports": "/ 192.0.2.1(rw,no_root_squash)",
            "bandwidth": "1G", "cpus": 2, "files": {"hosts": {"base64": "IyBub25lCg=="}},
        });
        assert_eq!(api.done("PUT", ACME, wishes)["tenant"]["terms"]["bandwidth"], 1 << 30);
        let acme = Mounted::with_a_file(10);
        assert_eq!(api.node.sh("cat state/tenants/acme/config/hosts"), "# none");
        let terms = &api.done("PATCH", ACME, json!({"bandwidth": null}))["tenant"]["terms"];
        assert_eq!((&terms["bandwidth"], &terms["cpus"]), (&Value::Null, &2.0.into()));
        assert_eq!(*terms, api.node.tenant("show acme")["terms"]);

        let held = Strace::tamper(api.node.pid(), "syncfs", "delay_enter=600s");
        let from = json!({"dir": api.node.path("drop/in")});
        let (status, task) = api.ask(TOKEN, "POST", &of_acme("/import"), &from);
        assert_eq!(status, 202);
        assert_eq!(api.done("GET", &format!("/v1/tasks/{}", task["id"]), Value::Null), task);
        drop(held);
        assert_eq!(api.finish(&task).1["copied"]["bytes"], 5);
        api.done("POST", &of_acme("/export"), json!({"dir": api.node.path("drop/out")}));
        assert_eq!(api.node.sh("cat drop/out/new drop/out/file"), "text\nof 10");

        let (user, login) =
            (of_acme("/users/J%C3%B8rn%20B"), json!({"password": "p", "uid": 5, "gid": 6}));
        let added = api.done("PUT", &user, login.clone())["added"].clone();
        assert_eq!(added, json!({"name": "Jørn B", "uid": 5, "gid": 6, "groups": []}));
        assert_eq!(api.call("PUT", &user, login).0, 409);
        assert_eq!(api.done("GET", &of_acme("/users"), Value::Null), json!({"users": [added]}));
        assert_eq!(api.done("DELETE", &user, Value::Null), json!({"removed": added}));

        api.node.crash_tenant("acme");
        let shown = api.done("GET", &of_acme("?log=2"), Value::Null);
        assert!(shown["metrics"].is_object() && shown["last_failure"].is_object(), "{shown}");
        assert_eq!(shown["log"].as_array().unwrap().len(), 2);
        let state =
            |method, rest| api.done(method, &of_acme(rest), Value::Null)["tenant"]["state"].clone();
        assert_eq!(state("POST", "/suspend"), "suspended");
        assert_eq!(state("DELETE", ""), "removed");
        assert_eq!(names(&api.done("GET", "/v1/tenants", Value::Null)), [""; 0]);
        assert_eq!(names(&api.done("GET", "/v1/tenants?all=true", Value::Null)), ["acme"]);
        assert_eq!(state("POST", "/resume"), "running");
        acme.assert_whole();
        assert_eq!(state("DELETE", "?purge=true"), Value::Null);
        api.done("GET", "/v1/openapi.json", Value::Null);

        assert_eq!(api.done("GET", "/v1/status", Value::Null)["healthy"], true);
        assert_eq!(api.call("POST", "/v1/nodes/a/drain", Value::Null).0, 400);

        api.assert_has_seen_all(false);
        api.node.wait_for_log("acme: purge done, by order of 127.0.0.1");
    });
}

#[test]
fn a_clusters_tenant_is_moved_and_taken_over_as_described() {
    isolated(|| {
        make_lan();
        let (etcd, mut node) = (Etcd::start(Node::HOST, 1), Node::new(TABARD));
        node.sh("mkdir /run/volumes; printf '#!/bin/sh\nkill -9 $(cat /run/$1.pids)' > fence");
        node.sh("chmod +x fence");
        let fence = node.path("fence");
        let cluster =
            format!("{} --volumes /run/volumes --fence-command {}", etcd.flags(), fence.display());
        node.args = format!("{cluster} --name a");
        let (api, mut b) = (Api::start_on(node), Member::new(TABARD, "b", 102, &cluster));
        b.restart();
        b.sh("echo 1 > /proc/sys/net/ipv4/ip_forward");
        api.node.sh("ip route add 192.0.2.10 via 192.0.2.102 metric 9");

        let wishes =
            json!({"size": "16M", "listen": "192.0.2.10", "allow": ["192.0.2.1"], "node": "b"});
        assert_eq!(api.done("PUT", ACME, wishes)["tenant"]["node"], "b");
        let acme = Mounted::with_a_file(10);
        assert_eq!(api.done("GET", ACME, Value::Null)["healthy"], true);
        assert_eq!(api.done("POST", "/v1/nodes/b/drain", Value::Null)["moved"], json!(["acme"]));
        acme.assert_whole();
        let to_b = || api.call("POST", &format!("{ACME}/move"), json!({"to": "b"})).0;
        assert_eq!(to_b(), 409);
        api.done("POST", "/v1/nodes/b/undrain", Value::Null);
        assert_eq!(to_b(), 200);

        b.sh(&format!("echo {} > /run/b.pids", api.node.pid_of("acme")));
        b.kill();
        wait_for("the takeover", || {
            let status = api.done("GET", "/v1/status", Value::Null);
            let tenant = &status["tenants"][0];
            (tenant["node"] == "a" && tenant["state"] == "running").then_some(())
        });
        acme.assert_whole();
        assert_eq!(api.done("DELETE", "/v1/nodes/b", Value::Null)["state"], "removed");
        api.assert_has_seen_all(true);
    });
}

#[test]
fn refusals_are_as_described() {
    isolated(|| {
        let api = Api::start();
        api.node.board("acme", 10);
        api.node.sh("mkdir private; ln -s ../private drop/link");
        for (method, pattern, _) in api.operations() {
            let path =
                pattern.replace("{name}", "acme").replace("{id}", "1").replace("{user}", "u");
            assert_eq!(api.ask(&format!("{TOKEN}0"), &method, &path, &json!({})).0, 401);
        }
        let dir = |relative| json!({"dir": api.node.path(relative)});
        for (method, path, body, status) in [
            ("PUT", "/v1/tenants/..%2Fx", json!({}), 400),
            ("PUT", ACME, json!({"size": "16M", "listen": "192.0.2.11"}), 409),
            ("PATCH", ACME, json!({"exports": "/ *(nonsense)"}), 422),
            ("PATCH", ACME, json!({"files": {"../x": ""}}), 400),
            ("PATCH", ACME, json!({"isolation": "jail"}), 400),
            ("DELETE", "/v1/tenants/acme?prge=true", Value::Null, 400),
            ("GET", "/v1/tenants/absent", Value::Null, 404),
            ("GET", "/v1/tenants/absent/users", Value::Null, 404),
            ("DELETE", "/v1/tenants/acme/users/absent", Value::Null, 404),
            (
                "PUT",
                "/v1/tenants/acme/users/a%0Ab",
                json!({"password": "p", "uid": 5, "gid": 5}),
                400,
            ),
            ("GET", "/v1/tasks/1", Value::Null, 404),
            ("POST", "/v1/tenants/acme/import", dir("private"), 403),
            ("POST", "/v1/tenants/acme/import", dir("drop/link"), 403),
            ("POST", "/v1/tenants/acme/export", dir("drop/../private/new"), 403),
        ] {
            assert_eq!(api.call(method, path, body).0, status, "{method} {path}");
        }
        assert_eq!(curl(&api.node, TOKEN, "POST", ACME, &Value::Null).0, 405);
        assert_eq!(curl(&api.node, TOKEN, "GET", "/v1/nothing", &Value::Null).0, 404);
        assert_eq!(api.node.tenant("show acme")["healthy"], true);

        // The refusal of a field lists those that are taken.
        let (_, refusal) = api.call("PATCH", ACME, json!({"sise": 1}));
        let taken = refusal["error"].as_str().unwrap().split('`').skip(3).step_by(2);
        let described =
            api.description.0["components"]["schemas"]["Wishes"]["properties"].as_object();
        let described: BTreeSet<_> = described.unwrap().keys().map(String::as_str).collect();
        assert_eq!(taken.collect::<BTreeSet<_>>(), described);
        assert!(!api.node.log().contains(TOKEN));
    });
}

#[test]
fn the_api_does_not_open_without_a_token_and_a_certificate() {
    isolated(|| {
        let node = Node::new(TABARD);
        assert_fails(node.run("node --api 127.0.0.1:2050"), 2, "--token-file");
        node.sh(&format!("echo {TOKEN} > token"));
        assert_fails(node.run(&format!("node {FLAGS}")), 2, "open to all users");
        node.sh("chmod 600 token");
        assert_fails(node.run(&format!("node {FLAGS}")), 2, "needs --tls-cert");
    });
}

#[test]
fn an_order_has_a_largest_size_and_so_has_its_head() {
    isolated(|| {
        let api = Api::start();
        let status = |flags: &str| {
            api.node.sh(&format!(
"curl -q --silent --noproxy '*' --cacert ca.pem --write-out '%{{http_code}}' -o reply \
                 --oauth2-bearer {TOKEN} {flags} https://127.0.0.1:2050{ACME} || true"
))
        };
        let with_body = |size| {
            api.node.sh(&format!("truncate -s {size} body"));
            status("-T body")
        };
        assert_eq!([24 << 20, (24 << 20) + 1].map(with_body), ["400", "413"]);
        let with_header = |len| status(&format!("-H 'A: {}'", "b".repeat(len)));
        assert_eq!([16_000, 40_000].map(with_header), ["404", "431"]);
    });
}
