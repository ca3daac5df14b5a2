use std::fs;

use serde_json::{Value, json};
use testkit::client::nfs3::Error;
use testkit::smb::smbclient;
use testkit::{Signal, isolated, wait_for};

use super::run;
use crate::fuse::Mount;
use crate::site::{Host, Shorthand, Site, Tree};

fn records(tree: &Tree, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(tree.path(file)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Who made this call, and how it ended.
fn story(tree: &Tree, file: &str, op: &str, path: &str) -> Value {
    let all = records(tree, file);
    let last = all.iter().rfind(|it| it["op"] == op && it["path"] == path);
    let last = last.unwrap_or_else(|| panic!("no {op} of {path} in {all:#?}"));
    json!(["protocol", "client", "login", "uid", "as_uid", "result"].map(|key| &last[key]))
}

#[test]
fn nfs_and_smb_are_recorded_and_the_log_is_rotated() {
    isolated(|| {
        let options = "rw,smb=data,audit=$TOP/log,range_map=id 100 199 map 1100";
        let site = Site::new(options, "mkdir closed");
        let (tree, client) = (&site.tree, site.client(105));
        client.touch(&site.root, "f").unwrap();
        let closed = client.walk(&site.root, "closed").unwrap();
        assert_eq!(client.touch(&closed, "g").err(), Some(Error::Acces));
        let by_nfs = |result| json!(["nfs", "127.0.0.1", null, 105, 1105, result]);
        assert_eq!(story(tree, "../log", "create", "/f"), by_nfs("ok"));
        assert_eq!(story(tree, "../log", "create", "/closed/g"), by_nfs("denied"));
        assert_eq!((tree.owner("../log"), tree.mode("../log")), ((0, 0), 0o600));

        // Not even a mistake in the exports stops the rotation.
        tree.sh("mv ../log ../log.1");
        site.server.write_exports("nonsense(");
        site.server.signal(Signal::HUP);
        site.server.wait_for_log("nothing was reloaded");
        let rotated = records(tree, "../log.1");
        site.server.add_user("alice", 1107, 1107);
        smbclient(&site.server, "alice", "data", &[], "mkdir d").unwrap();
        let by_smb = json!(["smb", "127.0.0.1", "alice", 1107, 1107, "ok"]);
        assert_eq!(story(tree, "../log", "mkdir", "/d"), by_smb);
        assert_eq!(records(tree, "../log.1"), rotated);
    });
}

#[test]
fn a_mount_is_recorded_and_outlives_its_rotation() {
    isolated(|| {
        let tree = Tree::new("");
        let mount = Mount::start(&tree, "$TABARD mount mem: ../mnt -o audit=../log");
        mount.sh("mkdir d; mv ../log ../log.1");
        mount.python("import os, signal, sys; os.kill(int(sys.argv[2]), signal.SIGHUP)");
        wait_for("a new log", || tree.path("../log").exists().then_some(()));
        mount.sh("echo text > d/f");
        let by_root = json!(["fuse", null, null, 0, 0, "ok"]);
        assert_eq!(story(&tree, "../log.1", "mkdir", "/d"), by_root);
        assert_eq!(story(&tree, "../log", "write", "/d/f"), by_root);
    });
}

#[test]
fn a_full_disk_stops_changes_until_there_is_room_and_tears_no_line() {
    isolated(|| {
        let script = "mkdir ../small; mount -t tmpfs -o size=8k none ../small
            head -c 4096 /dev/zero > ../small/filler; echo text > old";
        let site = Site::new("rw,audit=$TOP/small/log", script);
        let (tree, client) = (&site.tree, site.client(7));
        let made =
            (0..100).take_while(|n| client.touch(&site.root, &n.to_string()).is_ok()).count();
        assert_eq!(client.touch(&site.root, "refused").err(), Some(Error::Io));
        let begun = records(tree, "../small/log").into_iter().filter(|it| it["result"] == "begun");
        assert_eq!((begun.count(), tree.sh("ls | wc -l")), (made, (made + 1).to_string()));
        assert_eq!(client.cat(&client.walk(&site.root, "old").unwrap()).unwrap(), "text\n");
        site.server.wait_for_log("cannot write to the audit log");

        tree.sh("rm ../small/filler");
        client.touch(&site.root, "later").unwrap();
        assert!(records(tree, "../small/log").iter().any(|it| it["lost"].as_u64() > Some(1)));
        tree.sh("umount -l ../small");
    });
}

#[test]
fn a_log_that_clients_could_reach_or_that_cannot_be_opened_stops_the_load() {
    let tree = Tree::new("ln -s export/log ../into; touch log; ln -s .. out");
    for (file, why) in [
        ("export/new", "which is served"),
        ("into", "which is served"),
        ("export/out/log", "which is served"),
        ("missing/log", "No such file"),
    ] {
        let exports = tree.exports(&format!("audit=$TOP/{file}"));
        fs::write(tree.path("../exports"), &exports).unwrap();
        let (status, said) = run(&tree, "check --exports ../exports");
        assert!(status == "2" && said.contains(why) && said.contains("exports:1:"), "{said}");
        let refusal = format!("{:?}", Host::Root.launch().exports(exports).try_start().err());
        assert!(refusal.contains(why), "{refusal}");
    }
    assert_eq!(tree.sh("ls | xargs"), "log out");
}
