//! The kernel's client, on a server without privileges that keeps owners, a cache and an audit log.

use testkit::Guest;

use crate::setup::{ALICE, BOB, Folder, RANGE_MAP, mount, tabard};

crate::on_every_version!(users_keep_their_own_files_and_are_recorded: none);

fn users_keep_their_own_files_and_are_recorded(guest: &mut Guest, version: &str) {
    let folder = Folder::with("mkdir -m 777 files; chown -R 700:700 .");
    let top = folder.path();
    let layers = format!("owners=xattr, dircache=1h, audit={top}/log");
    let exports = format!("/files *(rw, source={top}/files, {RANGE_MAP}, {layers})");
    let server = tabard().exports(exports).user(700, 700).listen([]).start();
    let port = server.port();
    let older = if version == "3" { format!(",mountport={port},nolock") } else { String::new() };
    mount(guest, "/files", &format!("vers={version},proto=tcp,port={port}{older}"), "/mnt");

    let make = "cd /mnt; umask 022; mkdir d; echo open > d/f; ln -s f d/l; echo hers > d/s
        chmod 600 d/s; mv d alice";
    guest.run_as(ALICE.in_guest, make);
    let look = "cd /mnt/alice; stat -c '%n %u:%g %A' *; cat l; cat s 2>&1 || rm -f f 2>&1 || true";
    assert_eq!(
        guest.run_as(BOB.in_guest, look),
        "f 1001:1001 -rw-r--r--\nl 1001:1001 lrwxrwxrwx\ns 1001:1001 -rw-------\nopen\n\
         cat: s: Permission denied\nrm: cannot remove 'f': Permission denied"
    );
    assert_eq!(folder.shell("find files ! -uid 700"), "");
    let log = folder.shell("grep '\"op\":\"rename\"' log | tail -1");
    for field in ["\"uid\":1001", "\"as_uid\":21001", "\"to\":\"/alice\"", "\"result\":\"ok\""] {
        assert!(log.contains(field), "{log}");
    }
}
