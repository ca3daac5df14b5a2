//! Reporting a directory as changed must not make the client read it over and over.

use testkit::Guest;

use super::serve_cloaked;
use crate::setup::{ALICE, BOB, Folder, User, mount, start_client_daemons};

crate::on_every_version!(listings_take_calls_in_proportion_to_their_size: none);

/// Each user's files in the large directory.
const ENTRIES: usize = 2000;

/// Long names leave room for few entries in a small reply.
const DIGITS: usize = 200;

/// What an entry adds to a reply, at most: its name, attributes, handle and cookie.
const ENTRY_BYTES: usize = DIGITS + 200;

const DEFAULT_REPLY_BYTES: usize = 1 << 20;

/// The client starts with small requests and widens them.
const WARM_UP_CALLS: usize = 20;

/// Of a reply that reports a change, the client keeps only the first page of its cache.
const ENTRIES_PER_CACHE_PAGE: usize = 127;

fn listings_take_calls_in_proportion_to_their_size(guest: &mut Guest, version: &str) {
    let folder = Folder::with(&format!(
        "mkdir -p helped/many unhelped; cd helped/many
        seq -f a-%0{DIGITS}g {ENTRIES} | xargs touch; chown {} a-*
        seq -f b-%0{DIGITS}g {ENTRIES} | xargs touch; chown {} b-*",
        ALICE.on_server, BOB.on_server
    ));
    let _server = serve_cloaked(&folder);
    start_client_daemons(guest);

    let export = format!("{}/helped", folder.path());
    for reply_bytes in [DEFAULT_REPLY_BYTES, 32768, 4096] {
        mount(guest, &export, &format!("vers={version},rsize={reply_bytes}"), "/mnt");
        let alone = calls_to_list(guest, ALICE, 'a');
        let in_turn = calls_to_list(guest, BOB, 'b');
        eprintln!("rsize={reply_bytes}: {alone} calls alone, {in_turn} in turn");
        assert!(alone.max(in_turn) <= 2 * ENTRIES * ENTRY_BYTES / reply_bytes + WARM_UP_CALLS);

        // Alice is left on her way in as Bob arrives, which the server takes for an overlap.
        guest.run_as(ALICE.in_guest, "cd /mnt/many");
        let after_overlap = calls_to_list(guest, BOB, 'b');
        eprintln!("rsize={reply_bytes}: {after_overlap} calls after an overlap");
        let entries_per_call = ENTRIES_PER_CACHE_PAGE.min(reply_bytes / ENTRY_BYTES);
        let limit = 2 * ENTRIES / entries_per_call + WARM_UP_CALLS;
        assert!(after_overlap <= limit);

        if reply_bytes == DEFAULT_REPLY_BYTES {
            let contended = calls_to_list_while_bob_meddles(guest);
            eprintln!("rsize={reply_bytes}: {contended} calls contended");
            assert!(contended <= limit);
        }
        guest.run("umount /mnt");
    }
}

fn calls_to_list_while_bob_meddles(guest: &mut Guest) -> usize {
    let meddle = "until [[ -e /run/stop ]]; do [[ ! -e /mnt/many/absent ]]; done";
    let meddler = guest.start(BOB.in_guest, meddle);
    let calls = calls_to_list(guest, ALICE, 'a');
    guest.run(": > /run/stop");
    guest.finish(meddler);
    calls
}

/// Checks that the user's listing is whole, and returns how many calls it took.
fn calls_to_list(guest: &mut Guest, user: User, initial: char) -> usize {
    let before = listing_calls(guest);
    let listing = guest.run_as(user.in_guest, "ls /mnt/many");
    let expected = (1..=ENTRIES).map(|n| format!("{initial}-{n:0DIGITS$}"));
    assert!(listing.lines().eq(expected), "a wrong listing, of {} names", listing.lines().count());
    let calls = listing_calls(guest) - before;
    assert!(calls > 0, "the listing's calls were not counted");
    calls
}

/// How many READDIR and READDIRPLUS calls the guest's one mount has made.
fn listing_calls(guest: &mut Guest) -> usize {
    let statistics = guest.run("echo \"$(</proc/self/mountstats)\"");
    let rows = statistics.lines().filter(|row| row.trim_start().starts_with("READDIR"));
    rows.map(|row| row.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()).sum()
}
