//! What `tabard bench` makes of a server that is wrong, slow or hostile.

use std::ops::Range;
use std::process::Output;

use super::proxy::Kind::{V3, V4};
use super::proxy::Trick::{Edit, HangUp, Refuse, Send};
use super::proxy::{Kind, Proxy, RESULTS, Trick, set_word, word};
use super::{assert_fails, bench, reports, site_in_memory};
use crate::site::Site;

const JUKEBOX: u32 = 10008;
const GRACE: u32 = 10013;

/// In NFSv3, what follows the status, and the size of a `post_op_attr`.
const BODY: usize = RESULTS + 4;
const ATTRIBUTES: usize = 88;
/// In NFSv4.1, the result of SEQUENCE, and that of the operation after PUTFH.
const SEQUENCE: usize = RESULTS + 20;
const THIRD: usize = SEQUENCE + 36 + 16;

fn tampered(site: &Site, args: &str, kind: Kind, victims: Range<usize>, trick: Trick) -> Output {
    let port = Proxy::start(site.server.address(), kind, victims, trick);
    let version = if matches!(kind, V3(_)) { "3" } else { "4.1" };
    let args = format!("{args} --nfs-version {version} --depth 2");
    let args = if args.contains("--files") { args } else { args + " --files 3" };
    bench(site, port, &args).output().unwrap()
}

/// Spoils the fifth call of a kind, by when the three listed files have been made.
#[track_caller]
fn assert_caught(site: &Site, workload: &str, kind: Kind, trick: Trick, message: &[&str]) {
    let output = tampered(site, &format!("{workload} --operations 200"), kind, 4..5, trick);
    assert_fails(&output, message);
    assert_eq!(site.tree.sh("ls -A"), "", "after {message:?}");
}

fn flip(reply: &mut [u8], at: usize) {
    reply[at] ^= 1;
}

fn flip_from_end(reply: &mut [u8], back: usize) {
    flip(reply, reply.len() - back);
}

fn find(reply: &[u8], text: &str) -> usize {
    reply.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

fn rename(reply: &mut [u8], from: &str, to: &str) {
    let at = find(reply, from);
    reply[at..at + to.len()].copy_from_slice(to.as_bytes());
}

/// Ends a listing where the first file's entry begins, `before` bytes before its name.
fn cut_listing(reply: &mut Vec<u8>, before: usize, at_end: bool) {
    reply.truncate(find(reply, "file-") - before);
    reply.extend([0, 0, 0, 0, 0, 0, 0, at_end.into()]);
}

#[test]
fn wrong_replies_of_version_3_are_caught() {
    site_in_memory(|site| {
        let caught = |workload, procedure, edit: fn(&mut Vec<u8>), message: &[&str]| {
            assert_caught(site, workload, V3(procedure), Edit(edit), message);
        };
        caught("null", 0, |r| r.extend([0; 4]), &["null: NULL: the reply goes on after"]);
        caught("null", 0, |r| set_word(r, 20, 4), &["NULL", "could not decode the arguments"]);
        caught("getattr", 1, |r| set_word(r, RESULTS, 70), &["getattr: GETATTR", "STALE (70)"]);
        caught("getattr", 1, |r| set_word(r, BODY, 2), &["GETATTR: it is a directory"]);
        caught("getattr", 1, |r| flip(r, BODY + 27), &["GETATTR: it is a regular file of 1 bytes"]);
        caught("getattr", 1, |r| flip(r, BODY + 59), &["GETATTR", "file id"]);
        caught("getattr", 1, |r| r.truncate(60), &["GETATTR: the reply is malformed"]);
        caught("lookup", 3, |r| flip(r, BODY + 9), &["LOOKUP of file-000", "the handle is not"]);
        caught("mix", 5, |r| rename(r, "list/", "lost/"), &["READLINK: the target is wrong"]);
        caught(
            "read4k",
            6,
            |r| flip_from_end(r, 2000),
            &["READ at offset", "not what was written"],
        );
        caught("read4k", 6, |r| flip(r, BODY + ATTRIBUTES + 3), &["the count is 4097 for 4096"]);
        caught("create", 7, |r| flip_from_end(r, 1), &["WRITE", "the write verifier changed"]);
        caught("create", 7, |r| flip_from_end(r, 13), &["1025 bytes of 1024 were written"]);
        let twice = |r: &mut Vec<u8>| rename(r, "file-0001", "file-0002");
        caught("readdirplus", 17, twice, &["READDIRPLUS from cookie 0: entry \"file-0002\""]);
        let stranger = |r: &mut Vec<u8>| rename(r, "file-0001", "\x1b[2J");
        caught("readdirplus", 17, stranger, &["entry \"\\x1b[2J-0001\": no such file was made"]);
        caught("readdirplus", 17, |r| cut_listing(r, 16, true), &["the listing has 0 of 3 files"]);
    });
}

#[test]
fn wrong_replies_of_version_4_are_caught() {
    site_in_memory(|site| {
        let caught = |workload, operation, edit: fn(&mut Vec<u8>), message: &[&str]| {
            assert_caught(site, workload, V4(operation), Edit(edit), message);
        };
        let refused = |r: &mut Vec<u8>| set_word(r, THIRD - 4, 13);
        caught("getattr", 9, refused, &["getattr: GETATTR", "ACCES (13) to GETATTR"]);
        for edit in [|r: &mut Vec<u8>| flip(r, SEQUENCE), |r: &mut Vec<u8>| flip(r, SEQUENCE + 19)]
        {
            caught("getattr", 9, edit, &["SEQUENCE names another session, slot or sequence id"]);
        }
        caught("getattr", 9, |r| flip(r, THIRD - 5), &["the result for GETATTR is that of"]);
        caught("getattr", 9, |r| flip(r, THIRD + 7), &["attributes that were not asked for"]);
        caught("getattr", 9, |r| set_word(r, THIRD, u32::MAX), &["GETATTR"]);
        caught("getattr", 9, |r| set_word(r, RESULTS + 8, 2), &["no result for GETATTR"]);
        caught("lookup", 15, |r| flip(r, THIRD + 20), &["LOOKUP of file-000", "the handle is not"]);
        caught("read4k", 25, |r| flip_from_end(r, 1), &["READ at offset", "not what was written"]);
        caught("create", 38, |r| flip(r, THIRD + 8), &["WRITE", "the write verifier changed"]);
        caught("readdirplus", 26, |r| cut_listing(r, 16, true), &["the listing has 0 of 3 files"]);
        caught("readdirplus", 26, |r| cut_listing(r, 16, false), &["a page is empty"]);
    });
}

#[test]
fn what_was_written_must_be_committed_and_read_back() {
    site_in_memory(|site| {
        let args = "write1m --operations 2";
        let commit = tampered(site, args, V3(21), 0..1, Edit(|r| flip_from_end(r, 1)));
        assert_fails(&commit, &["write1m: COMMIT: the write verifier changed"]);
        let read = tampered(site, args, V3(6), 0..1, Edit(|r| flip_from_end(r, 1)));
        assert_fails(&read, &["write1m: reading back: READ at offset 0: byte 1048575 is not"]);
    });
}

#[test]
fn a_broken_connection_ends_the_run_and_another_removes_the_files() {
    site_in_memory(|site| {
        for kind in [V3(1), V4(9)] {
            let caught = |trick, message| assert_caught(site, "getattr", kind, trick, &[message]);
            caught(Edit(|r| flip(r, 0)), "GETATTR: a reply has xid");
            caught(Send(&[0xff; 4]), "GETATTR: a reply is longer than");
            caught(Send(&[0x80, 0, 0, 0]), "GETATTR: the reply is malformed");
            caught(HangUp, "GETATTR: ");
        }
        let args = "null --operations 9 --timeout 1s";
        assert_fails(&tampered(site, args, V3(0), 4..5, Send(&[])), &["NULL: no reply within 1s"]);
    });
}

#[test]
fn a_short_read_is_continued() {
    site_in_memory(|site| {
        let halve = Edit(|reply| {
            let count = BODY + ATTRIBUTES;
            assert_eq!(word(reply, count), 4096);
            set_word(reply, count, 2048);
            set_word(reply, count + 8, 2048);
            reply.truncate(reply.len() - 2048);
        });
        let report = &reports(&tampered(site, "read4k --operations 9", V3(6), 4..5, halve))[0];
        assert_eq!((&report["operations"], &report["calls"]), (&9.into(), &10.into()));
    });
}

#[test]
fn operations_are_split_at_the_sizes_that_the_server_states() {
    const SIZE: u32 = 32 << 10;
    let fsinfo = Edit(|reply| {
        for field in [0, 12, 24] {
            set_word(reply, BODY + ATTRIBUTES + field, SIZE);
        }
    });
    let maxread_and_maxwrite = Edit(|reply| {
        for at in [reply.len() - 12, reply.len() - 4] {
            set_word(reply, at, SIZE);
        }
    });
    site_in_memory(|site| {
        for (kind, trick) in [(V3(19), fsinfo), (V4(9), maxread_and_maxwrite)] {
            let args = "read1m write1m readdirplus --operations 1 --files 250";
            let reports = reports(&tampered(site, args, kind, 0..1, trick));
            let calls: Vec<_> = reports.iter().map(|report| &report["calls"]).collect();
            assert_eq!(calls, [32, 33, 2], "{kind:?}");
        }
    });
}

#[test]
fn calls_that_are_put_off_are_made_again() {
    site_in_memory(|site| {
        // The last two are refused after SEQUENCE, so their slots must move on.
        let delay = Edit(|reply| set_word(reply, THIRD - 4, JUKEBOX));
        let grace = Edit(|reply| set_word(reply, THIRD - 4, GRACE));
        for (kind, trick) in
            [(V3(3), Refuse(JUKEBOX)), (V4(15), Refuse(JUKEBOX)), (V4(15), delay), (V4(15), grace)]
        {
            let report = &reports(&tampered(site, "lookup --operations 9", kind, 4..9, trick))[0];
            let counts = ["operations", "retries", "calls"].map(|name| report[name].as_u64());
            assert_eq!(counts, [9, 5, 14].map(Some), "{kind:?}");
        }
        let args = "lookup --operations 9 --timeout 1s";
        let for_ever = tampered(site, args, V3(3), 0..usize::MAX, Refuse(JUKEBOX));
        assert_fails(&for_ever, &["LOOKUP", "still answered JUKEBOX or DELAY (10008) after 1s"]);
    });
}
