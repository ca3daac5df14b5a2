use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use layers::{AuditLog, Audited, RangeMap};
use serde_json::{Value, json};
use tempfile::TempDir;
use vfs::conformance::Actor;
use vfs::{At, Caller, Cx, Error, Fs, Name, New, Origin, SetAttrs};

use crate::matrix::unmapped;
use crate::range_map::shifted;
use crate::{Disk, Scene, listed, memory, user};

const JOE: Caller = user(1, 1);

struct Log(TempDir);

impl Log {
    fn new() -> Self {
        sys::credentials::act_as_server().unwrap();
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("log")
    }

    fn text(&self) -> String {
        sys::credentials::act_as_server().unwrap();
        fs::read_to_string(self.path()).unwrap()
    }

    fn records(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Those that say how a call ended, as `OP PATH RESULT`.
    fn summary(&self) -> Vec<String> {
        let ended = self.records().into_iter().filter(|record| record["result"] != "begun");
        ended
            .map(|it| ["op", "path", "result"].map(|key| it[key].as_str().unwrap()).join(" "))
            .collect()
    }
}

fn audited(map: RangeMap, file: &Path) -> Audited {
    Audited::new(map, Arc::new(AuditLog::open(file).unwrap()), Path::new("/home"), true)
}

#[test]
fn a_change_has_two_records_with_both_identities() {
    let log = Log::new();
    let fs = audited(RangeMap::new(memory(), shifted(), None), &log.path());
    let origin = Origin::Nfs("::ffff:192.0.2.7".parse().unwrap(), None);
    Actor { fs: &fs, cx: Cx { origin, ..Cx::new(user(105, 106)) } }.dir("d", 0o750);
    let mut records = log.records();
    for (record, result) in records.iter_mut().zip(["begun", "ok"]) {
        humantime::parse_rfc3339(record["time"].take().as_str().unwrap()).unwrap();
        let expected = json!({
            "time": null, "protocol": "nfs", "client": "192.0.2.7", "login": null,
            "uid": 105, "gid": 106, "as_uid": 1105, "as_gid": 2106, "call": 1, "export": "/home",
            "op": "mkdir", "path": "/d", "mode": "0750", "result": result, "version": 1,
        });
        assert_eq!(*record, expected);
    }
    assert_eq!(records.len(), 2);
}

#[test]
fn paths_follow_renames_and_refusals_are_recorded() {
    let disk = Disk::new();
    for driver in [memory(), disk.fs.clone()] {
        let log = Log::new();
        let fs = audited(unmapped(driver), &log.path());
        let (joe, ezk) = (Actor::new(&fs, JOE), Actor::new(&fs, user(2, 2)));
        joe.dir("a", 0o755);
        let id = joe.file("a/f", 0o600).id;
        joe.rename("a", "b").unwrap();
        let file = ezk.resolve(&id).unwrap();
        assert_eq!(fs.read(&ezk.cx, &file, 0, 1, &mut Vec::new()), Err(Error::Denied));
        assert_eq!(ezk.remove("b/f"), Err(Error::Denied));
        let expected = [
            "mkdir /a ok",
            "create /a/f ok",
            "lookup /b not_found",
            "rename /a ok",
            "read /b/f denied",
            "remove /b/f denied",
        ];
        assert_eq!(log.summary(), expected);
    }
}

#[test]
fn a_path_that_is_not_known_is_marked() {
    let (log, store) = (Log::new(), memory());
    let dir = Actor::new(&*store, JOE).dir("d", 0o700);
    let fs = audited(unmapped(store), &log.path());
    fs.make(&Cx::new(JOE), crate::at(&dir, "f"), New::File, &SetAttrs::default()).unwrap();
    assert_eq!(log.summary(), ["create ?/f ok"]);
}

#[test]
fn names_stay_text_and_can_be_had_back() {
    let log = Log::new();
    let fs = audited(unmapped(memory()), &log.path());
    let (cx, odd) = (Cx::new(JOE), "\"},\n{\\ %41 é \x1b[2J\x7f\u{9b}\u{2028}\u{202e}");
    let dir = &fs.root(&cx).unwrap();
    for name in [odd.as_bytes(), b"a\xff"] {
        assert!(fs.lookup(&cx, At { dir, name: Name::new(name).unwrap() }).is_err());
    }
    let records = log.records();
    assert_eq!(
        (&records[0]["path"], records[0].get("path_hex")),
        (&json!(format!("/{odd}")), None)
    );
    assert_eq!([&records[1]["path"], &records[1]["path_hex"]], ["/a\u{fffd}", "2f61ff"]);
    let is_plain = |c: char| matches!(c, ' '..='~' | '\n' | 'é' | '\u{fffd}');
    assert!(log.text().chars().all(is_plain) && records.len() == 2);
}

#[test]
fn without_its_record_no_change_is_made_and_all_else_goes_on() {
    let store = memory();
    let owner = Actor::new(&*store, JOE);
    let scene = Scene::new(owner);
    let before = [listed(owner, ""), listed(owner, "dir")];
    let fs = audited(unmapped(store.clone()), Path::new("/dev/full"));
    assert_eq!(
        scene.methods_open_to(Actor::new(&fs, JOE), Error::Io).join(", "),
        "resolve, resolve a file, lookup, parent, access, read_link, list, read, commit, volume, \
         acl, xattr, xattr_names, seek, open, open to read, open to write, watch"
    );
    assert_eq!([listed(owner, ""), listed(owner, "dir")], before);
}

#[test]
fn a_line_that_a_crash_cut_short_spoils_no_other() {
    let log = Log::new();
    fs::write(log.path(), "{\"time\":").unwrap();
    Actor::new(&audited(unmapped(memory()), &log.path()), JOE).ls("").unwrap();
    let last: Value = serde_json::from_str(log.text().lines().nth(1).unwrap()).unwrap();
    assert_eq!(last["op"], "list");
}

#[test]
fn a_path_of_more_than_256_directories_is_cut_short() {
    let log = Log::new();
    let (fs, cx) = (audited(unmapped(memory()), &log.path()), Cx::new(JOE));
    (0..258).fold(fs.root(&cx).unwrap(), |dir, _| {
        fs.make(&cx, crate::at(&dir, "d"), New::Directory, &SetAttrs::default()).unwrap().0
    });
    let path = "/d".repeat(257);
    assert_eq!(log.summary()[256..], [format!("mkdir {path} ok"), format!("mkdir ?{path} ok")]);
}
