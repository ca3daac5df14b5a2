//! SMB is the same in both kinds of tenant.

use std::collections::{BTreeMap, BTreeSet};

use testkit::smb::{Client, Create, Outcome, PASSWORD, smbtorture_at};

use super::{ADDRESS, add_alice, board, client, fill, node};
use crate::site::{Shorthand, patiently};
use crate::smb::claims::{Claims, EVERYTHING, HANDLES};
use crate::smb::torture::{MUST_PASS, due_in};
use crate::tenants::shares::smbclient;

for_both_kinds!(copies_signed_and_sealed, only_others_break_a_lease);

/// Makes a test of each group of smbtorture's suites. A group shares a boot.
macro_rules! groups {
    ($($name:ident: $suites:expr,)*) => {
        for_both_kinds!($($name),*);
        $(fn $name(kind: &str) {
            torture(kind, &$suites);
        })*
        const GROUPS: &[&[&str]] = &[$(&$suites),*];
    };
}

groups! {
    torture_of_files: ["delete-on-close-perms", "getinfo", "read", "rw", "setinfo", "streams", "ioctl"],
    torture_of_making: ["acls", "create"],
    torture_of_listings: ["dir"],
    torture_of_notification: ["notify"],
    torture_of_sharing: ["compound", "lock", "rename", "sharemode", "timestamps"],
    torture_of_sessions: ["connect", "credits", "durable-open", "durable-v2-open", "session"],
    torture_of_leases: ["lease"],
    torture_of_oplocks: ["oplock"],
}

fn copies_signed_and_sealed(kind: &str) {
    let node = node();
    board(&node, kind, "--allow * -o smb=data");
    fill(
        &node,
        "mkdir Dir; echo text > Dir/Old; ln -s Dir link; head -c 300K /dev/urandom > ../sent",
    );
    add_alice(&node);
    let [sent, back, short] = ["sent", "back", "given/Dir/Old"].map(|name| node.path(name));
    for (dir, flags) in [
        ("a", "-m SMB2_10 --client-protection=sign"),
        ("b", "-m SMB3_00 --client-protection=encrypt"),
        ("c", "--client-protection=encrypt"),
    ] {
        let commands = format!(
            "mkdir {dir}; cd {dir}; put {sent:?} File; scopy FILE copy; rename COPY moved; \
             hardlink moved second; setmode moved +h; put {short:?} moved:stream; rm second; du; \
             get MOVED {back:?}; cd ..; ls LINK/OLD; mkdir gone; rmdir GONE"
        );
        let args = format!("-U alice%{PASSWORD} --timeout=120 {flags} -c '{commands}'");
        assert!(smbclient("", &ADDRESS.to_string(), &args).unwrap().contains("  Old  "));
        node.sh("cmp sent back; rm back");
    }
}

fn only_others_break_a_lease(kind: &str) {
    let node = node();
    board(&node, kind, "--allow * -o smb=data");
    fill(&node, "touch file; chmod 666 file");
    add_alice(&node);
    let lease = || {
        let mut alice = Client::on_share_at((ADDRESS, 445).into(), "alice", "data");
        let (file, cached) = alice.lease(Create::to_write("file"));
        assert_eq!(cached, EVERYTHING);
        (alice, file)
    };
    let (mut alice, file) = lease();
    for _ in 0..10 {
        alice.write(file, 0, b"own").unwrap();
        // An open looks for changes at once.
        assert_eq!(alice.lease(Create::to_write("file")).1, EVERYTHING);
    }
    fill(&node, "echo new > file; chmod 666 file");
    // The name now leads to another file.
    assert_eq!(alice.hear_break() & HANDLES, 0);
    drop(alice);

    let (mut alice, nfs) = (lease().0, client(0));
    let file = nfs.walk(&nfs.mount("/").unwrap(), "file").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| patiently(|| client(0).put(&file, "newer")).unwrap());
        let kept = alice.hear_break();
        assert_ne!(kept, EVERYTHING);
        alice.acknowledge(kept);
    });
}

#[test]
fn no_suite_of_a_plain_server_is_left_out() {
    let due = BTreeSet::from_iter(MUST_PASS.lines().filter_map(|name| name.split('.').nth(1)));
    assert_eq!(BTreeSet::from_iter(GROUPS.concat()), due);
}

/// All of these suites that must pass on a plain server.
fn torture(kind: &str, suites: &[&str]) {
    let node = node();
    board(&node, kind, "--allow * -o async,smb=share");
    fill(&node, "chmod 755 .; chown 1000:1000 .");
    add_alice(&node);
    let mut missed = BTreeMap::new();
    for suite in suites.iter().map(|name| format!("smb2.{name}")) {
        let mut outcomes = smbtorture_at((ADDRESS, 445).into(), "alice", "share", &[&suite]);
        let due = due_in(&suite);
        assert!(!due.is_empty(), "{suite}");
        missed.extend(due.into_iter().map(|name| (name, outcomes.remove(name))));
    }
    missed.retain(|_, outcome| *outcome != Some(Outcome::Passed));
    assert!(missed.is_empty(), "{missed:#?}\n{:#}", node.tenant("show acme --log 100"));
}
