//! `tabard top`.

use std::thread;
use std::time::Duration;

use serde_json::Value;
use testkit::smb::Create;
use testkit::wait_for;

use super::{json, site};
use crate::outputs::{assert_fails, done};
use crate::site::{Shorthand, TABARD, client_by, from};
use crate::smb::claims::alice;

/// Calls `load` again and again while `watch` runs.
pub(super) fn while_under<T: Send>(mut load: impl FnMut(), watch: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        while !watcher.is_finished() {
            load();
            thread::sleep(Duration::from_millis(10));
        }
        watcher.join().unwrap()
    })
}

#[test]
fn it_shows_who_calls_and_who_is_only_connected() {
    let (site, _) = site("rw,smb=share", "printf 12345 > file");
    let (nfs, mut smb) = (site.client(7), alice(&site));
    let idle = client_by(from("127.0.0.9", &site.server), 0);
    idle.null().unwrap();
    let file = nfs.walk(&site.root, "file").unwrap();
    let open = smb.create(&Create::to_read("file")).unwrap();
    let load = || {
        nfs.cat(&file).unwrap();
        smb.read(open, 0, 2).unwrap();
    };
    let server = &site.server;
    let is_busy = |top: &Value| top["clients"][1]["calls_per_second"].as_f64() > Some(0.0);
    let sample =
        || Some(json(&server.run(&["top", "--json", "--interval", "0.2"]))).filter(is_busy);
    let top = while_under(load, || wait_for("both users to show", sample));

    let rows = top["clients"].as_array().unwrap();
    for (user, protocol, bytes) in [("uid 7", "nfs3", 5.0), ("alice", "smb", 2.0)] {
        let row = rows.iter().find(|row| row["user"] == user).expect(user);
        assert!(row["client"] == "127.0.0.1" && row["protocol"] == protocol, "{row}");
        assert_eq!(row["export"].as_str(), site.tree.path("").to_str());
        let count =
            |name: &str| (row[name].as_f64().unwrap() * top["seconds"].as_f64().unwrap()).round();
        // A call may be half counted at either end.
        let (calls, read) = (count("calls_per_second"), count("read_bytes_per_second"));
        assert!(read > 0.0 && (read - calls * bytes).abs() <= bytes, "{row}");
    }
    assert!(rows[2]["client"] == "127.0.0.9" && rows[2]["user"].is_null(), "{top}");

    let text = done(server.run(&["top", "--interval", "0.1", "--count", "2"]));
    assert_eq!(
        (text.matches("CLIENT ").count(), text.matches(" alice ").count()),
        (2, 2),
        "{text}"
    );
    assert!(!text.contains('\x1b'));
    assert_fails(server.run(&["top", "--interval", "0"]), 2, "from 0.1 to 60");
}

const ON_A_TERMINAL: &str = r#"
import fcntl, os, pty, struct, subprocess, sys, termios
ours, theirs = pty.openpty()
fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 3, 30, 0, 0))
before = termios.tcgetattr(theirs)
for quit in [lambda top: os.write(ours, b"q"), lambda top: top.terminate()]:
    top, shown = subprocess.Popen(sys.argv[1:], stdin=theirs, stdout=theirs), b""
    while shown.count(b"1 more line") < 2:
        shown += os.read(ours, 4096)
    assert b"PROTOCOL" not in shown and b"CLIENT" in shown, shown
    assert termios.tcgetattr(theirs) != before
    quit(top)
    while not shown.endswith(b"\x1b[?1049l"):
        shown += os.read(ours, 4096)
    assert top.wait() == 0 and termios.tcgetattr(theirs) == before
"#;

#[test]
fn on_a_terminal_it_redraws_within_the_screen_and_leaves_it_as_it_was() {
    let (site, _) = site("rw", "");
    let nfs = site.client(0);
    nfs.null().unwrap();
    std::fs::write(site.tree.path("script"), ON_A_TERMINAL).unwrap();
    let top = format!("{TABARD} top --interval 0.1 --state {:?}", site.server.state());
    site.tree.sh(&format!("timeout 30 python3 -IS script {top}"));
}
