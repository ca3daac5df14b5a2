//! Users who take turns must each get their own view, with default mount options.

use testkit::Guest;

use super::{serve_cloaked, two_users_files};
use crate::setup::{ALICE, BOB, User, mount, start_client_daemons};

crate::on_every_version!(users_who_take_turns_get_their_own_views: v4_2);

const ABSENT: &str = "No such file or directory";

fn users_who_take_turns_get_their_own_views(guest: &mut Guest, version: &str) {
    let folder = two_users_files("{helped,unhelped}{,/common}");
    let _server = serve_cloaked(&folder);
    start_client_daemons(guest);
    for export in ["helped", "unhelped"] {
        let source = format!("{}/{export}", folder.path());
        mount(guest, &source, &format!("vers={version}"), &format!("/mnt/{export}"));
    }

    let alice_then_bob = [(ALICE, "alice"), (BOB, "bob")];
    let bob_then_alice = [(BOB, "bob"), (ALICE, "alice")];
    for dir in ["/mnt/helped", "/mnt/helped/common"] {
        for users in [alice_then_bob, bob_then_alice] {
            assert_eq!(take_turns(guest, dir, users), [], "in {dir}");
        }
    }
    tar_is_content_after_the_others_turn(guest);

    // The same turns go wrong in all three ways when the server does not help.
    let faults = take_turns(guest, "/mnt/unhelped/common", alice_then_bob);
    assert_eq!(faults, [WrongCached::Miss, WrongCached::Lookup, WrongCached::Listing]);
}

#[derive(Debug, PartialEq)]
enum WrongCached {
    /// The owner cannot find a file that the other user has just failed to find.
    Miss,
    /// The other user finds a file that its owner has just used.
    Lookup,
    /// The other user is shown the listing that the owner has just read.
    Listing,
}

/// Lets the first user fill each of the client's caches and the second read it, or the reverse.
fn take_turns(guest: &mut Guest, dir: &str, users: [(User, &str); 2]) -> Vec<WrongCached> {
    let [(owner, name), (other, other_name)] = users;
    let mut turn = |user: User, command: &str| {
        let output = guest.run_as(user.in_guest, &format!("cd {dir}; {command} 2>&1 || true"));
        eprintln!("{output}");
        output
    };
    let all_absent = |output: &str, count| {
        output.lines().count() == count && output.lines().all(|line| line.ends_with(ABSENT))
    };
    let mut faults = Vec::new();

    assert!(all_absent(&turn(other, &format!("stat {name}-missed")), 1));
    let found = turn(owner, &format!("stat -c %u {name}-missed"));
    if found != owner.in_guest.to_string() {
        faults.push(WrongCached::Miss);
    }

    let files = format!("{name}-found {name}-dir/inner");
    assert_eq!(turn(owner, &format!("cat {files}")), files.replace(' ', "\n"));
    if !all_absent(&turn(other, &format!("stat {files}")), 2) {
        faults.push(WrongCached::Lookup);
    }
    turn(owner, &format!("cat {files}"));
    let contents = turn(other, &format!("cat {files}"));
    assert!(contents.lines().all(|line| line.starts_with("cat: ")), "leaked: {contents}");
    assert!(all_absent(&contents, 2) || faults.contains(&WrongCached::Lookup), "{contents}");

    let own_files = |name| format!("{name}-dir\n{name}-found\n{name}-missed");
    assert_eq!(turn(owner, "ls --ignore=common"), own_files(name));
    if turn(other, "ls --ignore=common") != own_files(other_name) {
        faults.push(WrongCached::Listing);
    }
    faults
}

/// tar compares a directory's ctime before and after reading it, and complains of a difference.
fn tar_is_content_after_the_others_turn(guest: &mut Guest) {
    let turns = [
        (BOB, "ls -lR /mnt/helped", ALICE, "alice"),
        (BOB, "stat --cached=never /mnt/helped/common", ALICE, "alice"),
        (ALICE, "cat /mnt/helped/{.,common}/alice-found", BOB, "bob"),
    ];
    for (other, others_turn, user, name) in turns {
        guest.run_as(other.in_guest, others_turn);
        let tar = "tar -cv --sort=name -f /run/home/$UID.tar -C /mnt/helped .";
        let archived = guest.run_as(user.in_guest, tar);
        let own = |dir| {
            ["dir/", "dir/inner", "found", "missed"].map(|file| format!("{dir}{name}-{file}\n"))
        };
        let expected =
            format!("./\n{}./common/\n{}", own("./").concat(), own("./common/").concat());
        assert_eq!(archived, expected.trim_end());
    }
}
