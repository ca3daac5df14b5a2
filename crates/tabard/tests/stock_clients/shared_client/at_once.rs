//! Users who work at the same moment. On one mount they may see each other's names, though never
//! contents; with a mount each they see neither. docs/shared-clients.md quotes the counts printed.

use std::env;

use testkit::Guest;

use super::{serve_cloaked, two_users_files};
use crate::setup::{ALICE, BOB, mount, start_client_daemons};

crate::on_every_version!(racing_users_never_read_each_others_files: v3);

const RACE: &str = include_str!("race.sh");

#[derive(Debug, Default)]
struct Tally {
    answers: u32,
    wrong: u32,
    leaks: u32,
}

fn racing_users_never_read_each_others_files(guest: &mut Guest, version: &str) {
    let folder = two_users_files("unhelped helped helped/{0..39}");
    let _server = serve_cloaked(&folder);
    start_client_daemons(guest);
    let export = format!("{}/helped", folder.path());
    mount(guest, &export, &format!("vers={version}"), "/mnt/shared");
    for own in ["/mnt/alice", "/mnt/bob"] {
        mount(guest, &export, &format!("vers={version},nosharecache"), own);
    }

    for contest in ["race_to_stat_and_read", "race_into_quiet_directories", "race_to_list"] {
        let together = race(guest, contest, ["/mnt/shared", "/mnt/shared"]);
        eprintln!("{contest} on one mount: {together:?}");
        assert_eq!(together.leaks, 0);

        let apart = race(guest, contest, ["/mnt/alice", "/mnt/bob"]);
        eprintln!("{contest} on a mount each: {apart:?}");
        assert_eq!(apart.wrong, 0);
    }

    // Version 4 answers an overlap only in part. The client can be told not to cache names.
    if version != "3" {
        mount(guest, &export, &format!("vers={version},lookupcache=none"), "/mnt/uncached");
        let together = race(guest, "race_to_stat_and_read", ["/mnt/uncached"; 2]);
        eprintln!("race_to_stat_and_read with lookupcache=none: {together:?}");
        assert_eq!((together.wrong, together.leaks), (0, 0));
    }
}

fn race(guest: &mut Guest, contest: &str, mounts: [&str; 2]) -> Tally {
    let seconds = env::var("TABARD_TEST_RACE_SECONDS").unwrap_or_else(|_| "3".into());
    let racers = [(ALICE, mounts[0], "alice bob"), (BOB, mounts[1], "bob alice")];
    let jobs = racers.map(|(user, mount, names)| {
        let script = format!("{RACE}cd {mount}/0; {contest} {names} {seconds}");
        guest.start(user.in_guest, &script)
    });
    let mut tally = Tally::default();
    for job in jobs {
        let counts: Vec<u32> = guest.finish(job).split(' ').map(|n| n.parse().unwrap()).collect();
        assert!(counts[0] > 0, "a racer never ran");
        tally.answers += counts[0];
        tally.wrong += counts[1];
        tally.leaks += counts[2];
    }
    tally
}
