//! The acceptance script for macOS, on Linux's mounts.

use testkit::smb::PASSWORD;
use testkit::{assert_has, with_guest};

use crate::TOP;
use crate::setup::{Folder, start_client_daemons, usual_server};

#[test]
fn the_script_passes_on_nfs_and_smb_and_notices_damage() {
    with_guest(|guest| {
        let folder = Folder::with("chmod 777 .");
        let export = folder.path();
        let server = usual_server(&format!("{export} *(rw,smb=try)")).smb_port(445).start();
        server.add_user("alice", 1000, 1000);
        start_client_daemons(guest);
        guest.run(&format!("cp {TOP}/contrib/acceptance/macos.sh /run"));
        let mut run_on = |mount: &str| {
            guest.run(&format!("mount {mount} /mnt"));
            let said = guest.run_as(1000, "dash /run/macos.sh /mnt || echo status $?");
            guest.run("umount /mnt");
            eprintln!("{said}");
            said
        };

        for mount in [
            format!("-t nfs -o vers=3 server:{export}"),
            format!("-t nfs -o vers=4.2 server:{export}"),
            format!("-t cifs -o 'user=alice,pass={PASSWORD},uid=1000' //server/try"),
        ] {
            assert!(run_on(&mount).ends_with("\n0 failed"));
            folder.shell("mv tabard-acceptance/many/7 .");
            let said = run_on(&mount);
            assert_has(&said, "FAILED   many_files_kept: expected '300', found '299'");
            assert!(said.ends_with("\n1 failed\nstatus 1"));
            folder.shell("mv 7 tabard-acceptance/many");
            assert!(run_on(&mount).ends_with("\n0 failed"));
            assert_eq!(folder.shell("ls -A"), "");
        }
    });
}
