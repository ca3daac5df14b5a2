//! SMB in front of a filer that has none.

use std::thread;

use testkit::smb::smbclient;
use testkit::{Filer, isolated, wait_for};

use super::Front;
use crate::site::Tree;

const OPTIONS: &str =
    "rw,smb=front,range_map = id 1000 1999 map 21000,cloak_list = uid +000 21000 21999";
const FILES: &str = "echo mine > alices; chown 21001 alices; echo his > bobs; chown 21002 bobs";

#[test]
fn smbclient_sees_the_cloaked_view_and_its_copy_outlasts_a_restart() {
    isolated(|| {
        let tree = Tree::new(&format!("{FILES}; head -c 24M /dev/urandom > ../big"));
        let mut filer = Filer::start(&tree.path(""));
        let front = Front::at(&filer.source(), OPTIONS);
        front.server.add_user("alice", 21001, 21001);
        let alice = |commands: &str| smbclient(&front.server, "alice", "front", &[], commands);

        let listing = alice("ls").unwrap();
        assert!(listing.contains("alices") && !listing.contains("bobs"), "{listing}");
        assert!(alice("get bobs -").unwrap_err().contains("NT_STATUS_OBJECT_NAME_NOT_FOUND"));
        assert!(alice("get ALICES -").unwrap().contains("mine"));
        let acl = alice("showacls; ls alices").unwrap();
        assert!(acl.contains("S-1-22-1-1001") && !acl.contains("21001"), "{acl}");
        alice("mkdir d; rename alices d/moved; del d/moved; rmdir d").unwrap();

        // The rest of the file comes only once the filer is down.
        tree.sh("mkfifo ../feed");
        let gate = "timeout 60 sh -c 'until test -e ../gate; do sleep 0.1; done'";
        let feed = format!("{{ head -c 20M ../big; {gate}; tail -c 4M ../big; }} > ../feed");
        thread::scope(|scope| {
            scope.spawn(|| tree.sh(&feed));
            let copy = scope.spawn(|| alice(&tree.expand("put $TOP/feed copy")));
            wait_for("the copy", || tree.path("copy").metadata().ok().filter(|it| it.len() > 0));
            filer.kill();
            tree.sh(": > ../gate");
            front.server.wait_for_log("its clients must wait");
            filer.restart();
            copy.join().unwrap().unwrap();
        });
        tree.sh("cmp copy ../big");
        assert_eq!(tree.sh("ls -A; stat -c %u copy"), "bobs\ncopy\n21001");
    });
}
