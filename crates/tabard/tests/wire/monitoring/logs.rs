//! `--log-format json`.

use serde_json::Value;

use crate::site::{Host, Tree, client_by, from};

fn entries(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn every_line_is_an_object_and_a_refusal_has_fields() {
    let launch = Host::Root.launch().exports("/a 127.0.0.1(source=mem:)");
    let mut server = launch.args(["--log-format", "json"]).start();
    client_by(from("127.0.0.9", &server), 0).mount("/a/\"\n\x1b").unwrap_err();
    server.write_exports("/ *(nonsense)");
    server.run(&["reload"]);
    server.terminate();
    let entries = entries(&server.log());
    let refusal = entries.iter().find(|entry| entry["cause"] == "not_listed").unwrap();
    let fields = ["level", "client", "export"].map(|name| refusal[name].as_str().unwrap());
    assert_eq!(fields, ["warn", "127.0.0.9", "/a"]);
    assert!(refusal["time"].as_str().unwrap().ends_with('Z'));
    let error = entries.iter().find(|entry| entry["level"] == "error").unwrap();
    assert!(error["message"].as_str().unwrap().contains("\nnothing was reloaded"));
}

#[test]
fn the_file_can_ask_for_it_and_it_covers_a_failed_start() {
    let tree = Tree::new("echo 'log_format = \"json\"' > config");
    let launch = Host::Root.launch().exports("/ *(nonsense)");
    let refusal = launch.args(["--config".as_ref(), tree.path("config").as_os_str()]).try_start();
    let [entry] = &entries(&refusal.err().unwrap().log)[..] else { panic!("not one entry") };
    assert!(entry["level"] == "error" && entry["message"].as_str().unwrap().contains("nonsense"));
}
