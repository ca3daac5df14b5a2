//! Replies that are lost, late or wrong.

use std::sync::mpsc;
use std::thread;

use testkit::client::nfs3::{Error, SetAttrs, Stable};
use testkit::wait_for;
use vfs::conformance::Actor;
use vfs::{Caller, Cx, Fs, Origin, Rights, Stability};

use super::{Front, source};
use crate::bench::proxy::{Kind, Proxy, RESULTS, Trick, set_word};
use crate::site::{Shorthand, Site, patiently};

const GETATTR: Kind = Kind::V3(1);
const LOOKUP: Kind = Kind::V3(3);
const READ: Kind = Kind::V3(6);
const WRITE: Kind = Kind::V3(7);
const MKDIR: Kind = Kind::V3(9);
const RENAME: Kind = Kind::V3(14);
const READDIRPLUS: Kind = Kind::V3(17);
const FSINFO: Kind = Kind::V3(19);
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

/// The first call of this kind runs, but loses the reply to each of its transmissions.
fn losing(upstream: &Site, kind: Kind) -> u16 {
    Proxy::start(upstream.server.address(), kind, 0..3, Trick::HangUp)
}

#[test]
fn a_call_whose_reply_is_lost_does_not_run_twice() {
    let upstream = upstream();
    let front = with_trick(&upstream, MKDIR, Trick::HangUp);
    patiently(|| front.client(0).mkdir(&front.root, "d", SetAttrs::mode(0o700))).unwrap();
}

#[test]
fn the_retry_of_a_creation_that_was_given_up_is_told_from_a_new_one() {
    for is_removed_meanwhile in [false, true] {
        let upstream = upstream();
        let front = Front::at(&source(&upstream, losing(&upstream, MKDIR), ""), "rw");
        let nfs = front.client(0);
        let mkdir = || nfs.mkdir(&front.root, "d", SetAttrs::mode(0o700));
        assert_eq!(mkdir().err(), Some(Error::Jukebox));
        if is_removed_meanwhile {
            patiently(|| nfs.rmdir(&front.root, "d")).unwrap();
        }
        patiently(mkdir).unwrap();
        assert!(upstream.tree.path("d").is_dir());
    }
}

#[test]
fn an_open_file_that_was_set_aside_unheard_lasts_until_it_is_closed_and_no_longer() {
    let upstream = Site::new("rw,no_root_squash,insecure", "mkdir d; touch d/f g");
    let port = losing(&upstream, RENAME);
    let proxy = super::conformance::driver(&upstream.tree.path(""), Some(port), false);
    let root = Actor::new(&proxy, Caller::ROOT);
    let open = proxy.open(&root.cx, &root.node("d/f"), Rights::READ).unwrap();
    assert_eq!(root.remove("d/f"), Err(vfs::Error::Delay));
    wait_for("the upstream", || root.remove("g").ok());
    assert!(upstream.tree.sh("ls -A d").starts_with(".nfs"));
    drop(open);
    root.remove("d").unwrap();
}

/// As on Btrfs, where every subvolume has the same inode number.
#[test]
fn a_directory_with_the_numbers_of_the_root_is_not_taken_for_it() {
    let upstream = Site::new("rw,no_root_squash,insecure", "mkdir sub; touch sub/own other");
    let as_its_parent = |reply: &mut Vec<u8>| {
        let parents = reply.len() - 32;
        reply.copy_within(parents..parents + 8, parents - 88);
    };
    let front = with_trick(&upstream, LOOKUP, Trick::Edit(as_its_parent));
    assert_eq!(front.client(0).ls(&front.find("sub")), ["own"]);
}

#[test]
fn a_file_that_is_longer_than_the_upstream_claims_to_allow_is_read_whole() {
    let upstream = upstream();
    let front =
        with_trick(&upstream, FSINFO, Trick::Edit(|reply| reply[AFTER_ATTRS + 28..][..8].fill(0)));
    assert_eq!(front.client(0).cat(&front.find("f")).unwrap(), "data");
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

/// Killing an upstream leaves its page cache, so only its word can show what a crash would lose.
#[test]
fn a_client_that_keeps_no_copy_hears_of_no_write_that_may_be_lost() {
    let upstream = upstream();
    let unstable_before_a_restart = Trick::Edit(|reply| reply[AFTER_WCC + 4..].fill(0));
    let port = Proxy::start(upstream.server.address(), WRITE, 0..2, unstable_before_a_restart);
    let proxy = super::conformance::driver(&upstream.tree.path(""), Some(port), false);
    let file = Actor::new(&proxy, Caller::ROOT).node("f");
    let write = |origin| {
        let cx = Cx { origin, durable: true, ..Cx::new(Caller::ROOT) };
        proxy.write(&cx, &file, 0, b"kept", Stability::Unstable).err()
    };
    let smb = Origin::Smb([127, 0, 0, 1].into(), "alice");
    let again = Some(vfs::Error::Delay);
    assert_eq!([smb, Origin::Fuse, smb].map(write), [again, again, None]);
}

#[test]
fn other_calls_pass_one_that_is_unanswered() {
    let upstream = upstream();
    let mut front = with_trick(&upstream, WRITE, Trick::Send(&[]));
    let (file, writer) = (front.find("f"), front.client(0));
    let stuck = file.clone();
    let writing = thread::spawn(move || writer.put(&stuck, "late"));
    wait_for("the write", || (front.client(0).cat(&file).ok()? == "late").then_some(()));
    assert!(!writing.is_finished());
    front.server.kill();
    assert!(writing.join().unwrap().is_err());
}

#[test]
fn few_wait_for_an_upstream_that_answers_only_pings() {
    let upstream = upstream();
    let port = Proxy::start(upstream.server.address(), READ, 0..usize::MAX, Trick::Send(&[]));
    let mut front = Front::at(&source(&upstream, port, ""), "rw");
    let (file, (tell, answers)) = (front.find("f"), mpsc::channel());
    for _ in 0..12 {
        let (nfs, file, tell) = (front.client(0), file.clone(), tell.clone());
        thread::spawn(move || tell.send(nfs.cat(&file)).ok());
    }
    for _ in 0..4 {
        assert_eq!(wait_for("an answer", || answers.try_recv().ok()), Err(Error::Jukebox));
    }
    front.server.kill();
}

#[test]
fn the_upstreams_delay_is_passed_on() {
    let upstream = upstream();
    let port = Proxy::start(upstream.server.address(), GETATTR, 2..3, Trick::Refuse(10_008));
    let front = Front::at(&source(&upstream, port, ""), "rw");
    let getattr = || front.client(0).getattr(&front.root).err();
    assert_eq!([getattr(), getattr()], [Some(Error::Jukebox), None]);
}
