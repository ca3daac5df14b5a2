//! `make` and `read_link`.

use super::actor::{
    ALICE, BOB, CAROL, LONG_AGO, STAFF, assert_modified, cast, settled, with_mode, with_times,
};
use crate::{Cx, Device, Error, Fs, Kind, New, SetAttrs, SetTime};

/// What an ordinary user may make.
const KINDS: [(&str, New); 5] = [
    ("file", New::File),
    ("dir", New::Directory),
    ("symlink", New::Symlink(b"nowhere")),
    ("fifo", New::Fifo),
    ("socket", New::Socket),
];

fn with_owner(uid: Option<u32>, gid: Option<u32>) -> SetAttrs {
    SetAttrs { uid, gid, ..SetAttrs::default() }
}

pub(super) fn every_kind_can_be_made(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    for (name, new) in KINDS {
        let made = alice.make(name, new, with_mode(0o777)).unwrap();
        let attrs = made.attrs;
        assert_eq!((attrs.kind, attrs.mode), (new.kind(), 0o777));
        assert_eq!((attrs.uid, attrs.gid), (ALICE.uid, ALICE.gid));
        assert!(attrs.is_dir() || attrs.links == 1);
        assert_eq!(alice.node(name).id, made.id);
        assert_eq!(settled(alice.resolve(&made.id).unwrap().attrs), settled(attrs));
    }
}

pub(super) fn only_root_makes_devices(fs: &dyn Fs) {
    let [root, alice, ..] = cast(fs);
    // A major number set aside for local use, so that it names no real device.
    let device = Device { major: 240, minor: 70_000 };
    for (name, new) in [("block", New::BlockDevice(device)), ("char", New::CharDevice(device))] {
        assert_eq!(alice.make(name, new, SetAttrs::default()).err(), Some(Error::NotPermitted));
        let attrs = root.make(name, new, SetAttrs::default()).unwrap().attrs;
        assert_eq!((attrs.kind, attrs.device, attrs.mode), (new.kind(), device, 0o600));
        assert_eq!(root.read(name, 0, 1), Err(Error::Invalid));
    }
}

pub(super) fn without_a_mode_a_node_is_private(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    for ((name, new), mode) in KINDS.into_iter().zip([0o600, 0o700, 0o777, 0o600, 0o600]) {
        assert_eq!(alice.make(name, new, SetAttrs::default()).unwrap().attrs.mode, mode, "{name}");
    }
}

pub(super) fn attributes_are_set_as_asked(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let asked = SetAttrs { gid: Some(STAFF), ..with_times(SetTime::To(LONG_AGO)) };
    for (name, new, mode, size) in [
        ("closed", New::File, 0, Some(5)),
        ("set-id", New::File, 0o6755, None),
        ("sticky", New::Directory, 0o1777, None),
    ] {
        let attrs =
            alice.make(name, new, SetAttrs { mode: Some(mode), size, ..asked }).unwrap().attrs;
        assert_eq!((attrs.mode, attrs.gid), (mode, STAFF), "{name}");
        assert_eq!((attrs.atime, attrs.mtime), (LONG_AGO, LONG_AGO), "{name}");
    }
    assert_eq!(alice.cat("closed").unwrap(), "\0\0\0\0\0");
}

pub(super) fn a_taken_name_is_left_alone(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    for (name, holder) in KINDS {
        let old = alice.make(name, holder, SetAttrs::default()).unwrap().attrs;
        for (_, new) in KINDS {
            assert_eq!(alice.make(name, new, with_mode(0o777)).err(), Some(Error::Exists));
        }
        assert_eq!(settled(alice.attrs(name)), settled(old));
    }
    assert_eq!(alice.find("nowhere").err(), Some(Error::NotFound));

    alice.write("file", 0, b"kept").unwrap();
    let emptied = SetAttrs { size: Some(0), ..SetAttrs::default() };
    assert_eq!(alice.make("file", New::File, emptied).err(), Some(Error::Exists));
    assert_eq!(alice.cat("file").unwrap(), "kept");
}

pub(super) fn only_root_makes_files_for_others(fs: &dyn Fs) {
    let [root, alice, ..] = cast(fs);
    let for_bob = with_owner(Some(BOB.uid), Some(CAROL.gid));
    for (name, new) in KINDS {
        assert_eq!(alice.make(name, new, for_bob).err(), Some(Error::NotPermitted));
        let attrs = root.make(name, new, for_bob).unwrap().attrs;
        assert_eq!((attrs.uid, attrs.gid), (BOB.uid, CAROL.gid));
    }
    let own = alice.make("own", New::File, with_owner(Some(ALICE.uid), None));
    assert_eq!(own.unwrap().attrs.uid, ALICE.uid);
}

pub(super) fn a_foreign_group_is_passed_over(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let made = alice.make("f", New::File, with_owner(None, Some(CAROL.gid)));
    assert_eq!(made.unwrap().attrs.gid, ALICE.gid);
}

pub(super) fn a_set_group_id_directory_hands_down_its_group(fs: &dyn Fs) {
    let [_, alice, bob, carol] = cast(fs);
    alice.dir("d", 0o777);
    alice.chgrp("d", STAFF).unwrap();
    assert_eq!(carol.file("d/before", 0o644).attrs.gid, CAROL.gid);
    alice.chmod("d", 0o2777).unwrap();
    for (made, mode) in [
        (carol.file("d/file", 0o644), 0o644),
        (carol.dir("d/dir", 0o755), 0o2755),
        (bob.file("d/of-a-member", 0o2755), 0o2755),
        (carol.file("d/of-a-stranger", 0o2755), 0o755),
    ] {
        assert_eq!((made.attrs.gid, made.attrs.mode), (STAFF, mode));
    }
}

pub(super) fn making_reports_the_directorys_delta(fs: &dyn Fs) {
    let [root, alice, ..] = cast(fs);
    let cx = Cx { durable: true, ..alice.cx };
    for (name, new) in KINDS {
        let old = root.age("");
        let (_, delta) = alice.at(name, |at| fs.make(&cx, at, new, &SetAttrs::default())).unwrap();
        assert_modified(old, delta, alice.attrs(""));
        // Some file systems do not count subdirectories, and always say 1.
        let counted = new == New::Directory && old.links > 1;
        assert_eq!(delta.after.links, old.links + u32::from(counted));
    }
}

pub(super) fn symlinks_hold_any_bytes_up_to_the_limit(fs: &dyn Fs) {
    let [_, alice, _, carol] = cast(fs);
    let symlink = |target: &[u8]| alice.make("s", New::Symlink(target), SetAttrs::default());
    let limit = fs.volume(&alice.cx, &alice.node("")).unwrap().max_target_len;
    assert!((1024..=New::MAX_TARGET_LEN).contains(&limit), "{limit}");
    assert_eq!(symlink(&vec![b'x'; limit + 1]).err(), Some(Error::NameTooLong));
    assert_eq!(symlink(b"a\0b").err(), Some(Error::Invalid));
    assert!(matches!(symlink(b""), Err(Error::Invalid | Error::NotFound)));

    for target in [&b"/a//../b/"[..], b"\xff\n", &vec![b'x'; limit]] {
        let node = symlink(target).unwrap();
        assert_eq!((node.attrs.kind, node.attrs.size), (Kind::Symlink, target.len() as u64));
        assert_eq!(fs.read_link(&carol.cx, &node).unwrap(), target);
        alice.remove("s").unwrap();
    }
    for other in [alice.file("f", 0o777), alice.dir("d", 0o777)] {
        assert_eq!(fs.read_link(&alice.cx, &other), Err(Error::Invalid));
    }
}
