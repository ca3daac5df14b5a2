//! The kernel's client, through Tabard, to a filer.

use std::path::Path;

use testkit::{Filer, Guest, wait_for};

use crate::setup::{ALICE, BOB, Folder, RANGE_MAP, mount, tabard};

crate::on_every_version!(the_view_is_mapped_and_cloaked_and_a_copy_outlasts_the_filer: none);

fn the_view_is_mapped_and_cloaked_and_a_copy_outlasts_the_filer(guest: &mut Guest, version: &str) {
    let folder = Folder::with(&format!(
        "chmod 777 .; echo hers > alices; chown {} alices; echo his > bobs; chown {} bobs",
        ALICE.on_server, BOB.on_server
    ));
    let mut filer = Filer::start(Path::new(folder.path()));
    let cloak = "no_client_cache, cloak_list = uid +000 21000 21999";
    let exports = format!("/front *(rw, source={}, {RANGE_MAP}, {cloak})", filer.source());
    let server = tabard().exports(exports).listen([]).start();
    let port = server.port();
    let older = if version == "3" { format!(",mountport={port},nolock") } else { String::new() };
    mount(guest, "/front", &format!("vers={version},proto=tcp,port={port}{older}"), "/mnt");

    let view = "cd /mnt; stat -c '%n %u:%g' *; cat *";
    assert_eq!(guest.run_as(ALICE.in_guest, view), "alices 1001:1001\nhers");
    assert_eq!(guest.run_as(BOB.in_guest, view), "bobs 1002:1002\nhis");

    // The second half is written only once the filer is down.
    guest.run("head -c 8M /dev/urandom > /tmp/big; chmod 644 /tmp/big");
    guest.run("echo 1000000 > /proc/sys/vm/dirty_background_bytes");
    let halves =
        "head -c 4M /tmp/big; until test -e /tmp/gate; do sleep 0.2; done; tail -c 4M /tmp/big";
    let copy = format!("{{ {halves}; }} | dd of=/mnt/copy bs=1M iflag=fullblock status=none");
    let copy = guest.start(ALICE.in_guest, &copy);
    let on_filer = Path::new(folder.path()).join("copy");
    wait_for("the first writes", || on_filer.metadata().ok().filter(|it| it.len() > 0));
    filer.kill();
    guest.run(": > /tmp/gate");
    server.wait_for_log("its clients must wait");
    filer.restart();
    guest.finish(copy);

    assert_eq!(folder.shell("sha256sum < copy"), guest.run("sha256sum < /tmp/big"));
    assert_eq!(folder.shell("stat -c %u:%g copy"), ALICE.on_server);
}
