use std::ops::ControlFlow;

use vfs::Caller;
use vfs::conformance::Actor;

use super::tree::MAX_LINKS;
use super::*;

const ALICE: Caller = Caller { uid: 1, gid: 1, groups: &[] };
const BOB: Caller = Caller { uid: 2, gid: 2, groups: &[] };

vfs::conformance_tests!(Box::new(Memory::new(64 << 20)));

fn volume(actor: Actor) -> Volume {
    actor.fs.volume(&actor.cx, &actor.node("")).unwrap()
}

#[test]
fn space_runs_out_and_comes_back() {
    let fs = Memory::new(3 * 4096);
    let alice = Actor::new(&fs, ALICE);
    let empty = volume(alice);
    alice.file("f", 0o600);
    let partial = alice.write("f", 96, &[1; 20_000]).unwrap();
    assert_eq!((partial.count, partial.delta.after.size), (3 * 4096 - 96, 3 * 4096));
    assert_eq!((partial.delta.after.used, volume(alice).free_bytes), (3 * 4096, 0));

    assert_eq!(alice.write("f", 3 * 4096, b"x").err(), Some(Error::NoSpace));
    assert_eq!(
        alice.make("s", New::Symlink(b"f"), SetAttrs::default()).err(),
        Some(Error::NoSpace)
    );
    assert_eq!(alice.attrs("f"), partial.delta.after);
    assert_eq!(alice.write("f", 0, b"overwritten").unwrap().count, 11);

    assert_eq!(alice.truncate("f", 4097).unwrap().used, 2 * 4096);
    alice.symlink("s", "f");
    alice.rename("s", "f").unwrap();
    alice.remove("f").unwrap();
    assert_eq!(volume(alice), empty);
}

#[test]
fn reservations_acls_xattrs_and_open_files_take_space() {
    let fs = Memory::new(2 * 4096);
    let alice = Actor::new(&fs, ALICE);
    let empty = volume(alice);
    alice.file("f", 0o600);
    assert_eq!(alice.allocate("f", 0, 1 << 60, Space::Reserve), Err(Error::NoSpace));
    alice.allocate("f", 0, 4097, Space::Reserve).unwrap();
    let acl = Acl { users: vec![(BOB.uid, Rights::READ)], ..Acl::from_mode(0o600) };
    assert_eq!(alice.set_acl("f", AclKind::Access, Some(&acl)), Err(Error::NoSpace));
    assert_eq!(alice.set_xattr("f", "a", XattrEdit::Set(b"")), Err(Error::NoSpace));

    alice.allocate("f", 0, 4096, Space::Punch).unwrap();
    alice.set_acl("f", AclKind::Access, Some(&acl)).unwrap();
    alice.set_xattr("f", "a", XattrEdit::Set(&[1; 3000])).unwrap();
    alice.set_xattr("f", "a", XattrEdit::Set(&[2; 3500])).unwrap();
    let opened = alice.open("f", Rights::READ).unwrap();
    alice.remove("f").unwrap();
    assert!(volume(alice).free_bytes < 4096 - 3500);
    drop(opened);
    assert_eq!(volume(alice), empty);
}

#[test]
fn names_run_out_and_come_back() {
    let fs = Memory::new(2 << 20);
    let alice = Actor::new(&fs, ALICE);
    for name in 0..2048 {
        alice.file(&name.to_string(), 0o600);
    }
    assert_eq!(alice.make("more", New::Fifo, SetAttrs::default()).err(), Some(Error::NoSpace));
    assert_eq!(alice.link("0", "more"), Err(Error::NoSpace));
    alice.rename("1", "moved").unwrap();
    alice.rename("moved", "2").unwrap();
    alice.link("0", "more").unwrap();
    assert_eq!(volume(alice).free_files, 0);
}

#[test]
fn a_copy_stops_after_16_mib() {
    let fs = Memory::new(64 << 20);
    let alice = Actor::new(&fs, ALICE);
    alice.file("from", 0o600);
    alice.file("to", 0o600);
    alice.write("from", 16 << 20, b"x").unwrap();
    assert_eq!(alice.copy(("from", 0), ("to", 0), (16 << 20) + 1).unwrap().count, 16 << 20);
}

#[test]
fn links_have_a_limit() {
    let fs = Memory::new(1 << 30);
    let alice = Actor::new(&fs, ALICE);
    alice.file("f", 0o600);
    for name in 1..MAX_LINKS {
        alice.link("f", &name.to_string()).unwrap();
    }
    assert_eq!(alice.link("f", "more"), Err(Error::TooManyLinks));
}

#[test]
fn anothers_file_is_linked_only_if_harmless_and_writable() {
    let fs = Memory::new(0);
    let [alice, bob] = [ALICE, BOB].map(|caller| Actor::new(&fs, caller));
    alice.file("f", 0o600);
    for mode in [0o644, 0o622, 0o4666, 0o2676] {
        alice.chmod("f", mode).unwrap();
        assert_eq!(bob.link("f", "g"), Err(Error::NotPermitted), "{mode:o}");
    }
    alice.chmod("f", 0o666).unwrap();
    bob.link("f", "g").unwrap();
}

#[test]
fn every_change_raises_ctime() {
    let fs = Memory::new(1 << 20);
    let alice = Actor::new(&fs, ALICE);
    let mut times = vec![alice.file("f", 0o600).attrs.ctime];
    let mut note = |path| times.push(alice.attrs(path).ctime);
    alice.write("f", 0, b"x").unwrap();
    note("f");
    alice.chmod("f", 0o600).unwrap();
    note("f");
    alice.link("f", "g").unwrap();
    note("f");
    alice.rename("g", "h").unwrap();
    note("f");
    alice.remove("f").unwrap();
    note("h");
    assert!(times.is_sorted_by(|earlier, later| earlier < later), "{times:?}");
}

#[test]
fn a_refused_change_changes_nothing() {
    let fs = Memory::new(1 << 20);
    let alice = Actor::new(&fs, ALICE);
    alice.file("f", 0o600);
    let old = alice.write("f", 0, b"kept").unwrap().delta.after;
    let allowed = SetAttrs { size: Some(0), mode: Some(0), ..SetAttrs::default() };
    let no_time = vfs::SetTime::To(Time { secs: 0, nanos: Time::NANOS_PER_SEC });
    assert_eq!(alice.set("f", SetAttrs { uid: Some(0), ..allowed }), Err(Error::NotPermitted));
    assert_eq!(alice.set("f", SetAttrs { mtime: Some(no_time), ..allowed }), Err(Error::Invalid));
    assert_eq!((alice.attrs("f"), &*alice.cat("f").unwrap()), (old, "kept"));
}

#[test]
fn nothing_carries_over_to_another_instance() {
    let (old, new) = (Memory::new(1 << 20), Memory::new(1 << 20));
    let [before, after] = [&old, &new].map(|fs| Actor::new(fs, ALICE));
    let [file, _] = [before, after].map(|actor| actor.file("f", 0o600));
    assert_eq!(after.resolve(&file.id).err(), Some(Error::Stale));
    assert_eq!(new.access(&after.cx, &file), Err(Error::CrossDevice));
    let verifier = |actor: Actor| actor.write("f", 0, b"x").unwrap().verifier;
    assert_ne!(verifier(before), verifier(after));
}

#[test]
fn the_tree_is_unlocked_while_a_listing_is_offered() {
    let fs = Memory::new(0);
    let alice = Actor::new(&fs, ALICE);
    alice.file("f", 0o600);
    let ended = fs.list(&alice.cx, &alice.node(""), Cookie::START, Detail::Names, &mut |_| {
        assert!(!fs.tree.is_locked());
        ControlFlow::Break(())
    });
    assert_eq!(ended, Ok(false));
}
