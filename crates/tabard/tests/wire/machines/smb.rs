//! SMB is the same in both kinds of tenant.

use std::collections::BTreeMap;

use testkit::smb::{Outcome, PASSWORD, smbtorture_at};

use super::{ADDRESS, add_alice, board, fill, node};
use crate::smb::torture::MUST_PASS;
use crate::tenants::shares::smbclient;

for_both_kinds!(copies_signed_and_sealed, torture_of_files, torture_of_sharing);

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

fn torture_of_files(kind: &str) {
    let suites =
        ["connect", "delete-on-close-perms", "getinfo", "read", "rw", "setinfo", "streams"];
    torture(kind, &suites);
}

fn torture_of_sharing(kind: &str) {
    torture(kind, &["compound", "lock", "rename", "sharemode"]);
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
        let is_due = |name: &&str| *name == suite || name.starts_with(&format!("{suite}."));
        let due = Vec::from_iter(MUST_PASS.lines().filter(is_due));
        assert!(!due.is_empty(), "{suite}");
        missed.extend(due.into_iter().map(|name| (name, outcomes.remove(name))));
    }
    missed.retain(|_, outcome| *outcome != Some(Outcome::Passed));
    assert!(missed.is_empty(), "{missed:#?}");
}
