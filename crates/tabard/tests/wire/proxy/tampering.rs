//! Replies that are lost, late or wrong.

use std::thread;

use testkit::client::nfs3::{Error, SetAttrs, Stable};

use super::{Front, source};
use crate::bench::proxy::{Kind, Proxy, RESULTS, Trick};
use crate::site::{Shorthand, Site, patiently};

const GETATTR: Kind = Kind::V3(1);
const READ: Kind = Kind::V3(6);
const WRITE: Kind = Kind::V3(7);
const MKDIR: Kind = Kind::V3(9);
const READDIRPLUS: Kind = Kind::V3(17);
/// What follows a status and a `post_op_attr`, and a status and `wcc_data`.
const AFTER_ATTRS: usize = RESULTS + 4 + 88;
const AFTER_WCC: usize = AFTER_ATTRS + 28;

fn with_trick(upstream: &Site, kind: Kind, trick: Trick) -> Front {
    let port = Proxy::start(upstream.server.address(), kind, 0..1, trick);
    Front::at(&source(upstream, port, ""), "rw,no_root_squash")
}

fn upstream() -> Site {
    Site::new("rw,no_root_squash,insecure", "printf data > f")
}

fn set_word(reply: &mut [u8], at: usize, word: u32) {
    reply[at..at + 4].copy_from_slice(&word.to_be_bytes());
}

#[test]
fn a_call_whose_reply_is_lost_does_not_run_twice() {
    let upstream = upstream();
    let front = with_trick(&upstream, MKDIR, Trick::HangUp);
    patiently(|| front.client(0).mkdir(&front.root, "d", SetAttrs::mode(0o700))).unwrap();
}

#[test]
fn a_wrong_reply_is_an_error_for_its_call_alone() {
    let upstream = upstream();
    type Edit = fn(&mut Vec<u8>);
    let edits: [(Kind, Edit); 7] = [
        (READ, |reply| reply.truncate(RESULTS + 10)),
        (READ, |reply| set_word(reply, RESULTS, 12_345)),
        (READ, |reply| set_word(reply, RESULTS + 8, 99)),
        (READ, |reply| set_word(reply, AFTER_ATTRS + 8, u32::MAX)),
        (WRITE, |reply| set_word(reply, AFTER_WCC, 5)),
        (WRITE, |reply| set_word(reply, AFTER_WCC, 0)),
        // No entries, and not the end.
        (READDIRPLUS, |reply| reply[AFTER_ATTRS + 8..].fill(0)),
    ];
    for (kind, edit) in edits {
        let front = with_trick(&upstream, kind, Trick::Edit(edit));
        let (nfs, file) = (front.client(0), front.find("f"));
        let call = || match kind {
            READ => nfs.cat(&file).map(drop),
            WRITE => nfs.put(&file, "data"),
            _ => nfs.readdirplus(&front.root, Default::default(), 4096, 8192).map(drop),
        };
        assert_eq!([patiently(call), patiently(call)], [Err(Error::Io), Ok(())], "{kind:?}");
    }
}

#[test]
fn a_reply_that_is_too_long_ends_the_connection_and_the_call_is_sent_again() {
    let upstream = upstream();
    let front = with_trick(&upstream, READ, Trick::Send(&[0xff; 4]));
    assert_eq!(patiently(|| front.client(0).cat(&front.find("f"))).unwrap(), "data");
}

#[test]
fn a_short_write_is_completed() {
    let upstream = upstream();
    let front = with_trick(&upstream, WRITE, Trick::Edit(|reply| set_word(reply, AFTER_WCC, 1)));
    let written = front.client(0).write(&front.find("f"), 0, b"longer", Stable::FileSync);
    assert_eq!((written.unwrap().count, &*upstream.tree.sh("cat f")), (6, "longer"));
}

#[test]
fn other_calls_pass_one_that_is_unanswered() {
    let upstream = upstream();
    let mut front = with_trick(&upstream, WRITE, Trick::Send(&[]));
    let (file, writer) = (front.find("f"), front.client(0));
    let stuck = file.clone();
    let writing = thread::spawn(move || writer.put(&stuck, "late"));
    testkit::wait_for("the write", || (front.client(0).cat(&file).ok()? == "late").then_some(()));
    assert!(!writing.is_finished());
    front.server.kill();
    assert!(writing.join().unwrap().is_err());
}

#[test]
fn the_upstreams_delay_is_passed_on() {
    let upstream = upstream();
    let port = Proxy::start(upstream.server.address(), GETATTR, 2..3, Trick::Refuse(10_008));
    let front = Front::at(&source(&upstream, port, ""), "rw");
    let getattr = || front.client(0).getattr(&front.root).err();
    assert_eq!([getattr(), getattr()], [Some(Error::Jukebox), None]);
}
