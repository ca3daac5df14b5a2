//! `xattr`, `xattr_names` and `set_xattr`.

use super::actor::{BOB, cast, settled, with_mode};
use crate::XattrEdit::{Create, Remove, Replace, Set};
use crate::xattr::{MAX_NAME_LEN, MAX_VALUE_LEN};
use crate::{Acl, AclKind, Error, Fs, New, Rights};

pub(super) fn each_edit_does_what_it_says(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    assert!(fs.volume(&alice.cx, &alice.file("f", 0o600)).unwrap().has_xattrs);
    for (edit, error, value) in [
        (Replace(b"1"), Some(Error::NoAttribute), None),
        (Remove, Some(Error::NoAttribute), None),
        (Create(b"2\0"), None, Some("2\0")),
        (Create(b"3"), Some(Error::Exists), Some("2\0")),
        (Replace(b""), None, Some("")),
        (Set(b"5"), None, Some("5")),
        (Remove, None, None),
        (Set(b"6"), None, Some("6")),
    ] {
        assert_eq!(alice.set_xattr("f", "a", edit).err(), error, "{edit:?}");
        assert_eq!(alice.xattr("f", "a"), value.map(Vec::from).ok_or(Error::NoAttribute));
    }
    let old = alice.age("f");
    let delta = alice.set_xattr("f", "a", Remove).unwrap();
    assert_eq!((delta.before, settled(delta.after)), (old.before(), settled(alice.attrs("f"))));
    assert_eq!(delta.after.mtime, old.mtime);
}

pub(super) fn no_other_namespace_is_in_reach(fs: &dyn Fs) {
    let [root, ..] = cast(fs);
    let dir = root.dir("d", 0o700);
    let acl = Acl { users: vec![(BOB.uid, Rights::READ)], ..Acl::from_mode(0o700) };
    root.set_acl("d", AclKind::Access, Some(&acl)).unwrap();
    assert_eq!(root.xattr("d", "system.posix_acl_access"), Err(Error::NoAttribute));
    let names = ["b", "system.posix_acl_access", "trusted.a", "user.a"];
    for index in [2, 0, 3, 1] {
        root.set_xattr("d", names[index], Create(b"no ACL")).unwrap();
    }
    assert_eq!(fs.xattr_names(&root.cx, &dir).unwrap(), names.map(Vec::from));
    assert_eq!(root.acl("d", AclKind::Access).unwrap().unwrap().users, acl.users);
}

pub(super) fn values_follow_the_mode(fs: &dyn Fs) {
    let [_, alice, bob, _] = cast(fs);
    let file = alice.file("f", 0o600);
    alice.set_xattr("f", "a", Set(b"1")).unwrap();
    let denied = Some(Error::Denied);
    for (mode, reading, writing) in
        [(0o601, denied, denied), (0o604, None, denied), (0o602, denied, None)]
    {
        alice.chmod("f", mode).unwrap();
        assert_eq!(bob.xattr("f", "a").err(), reading);
        assert_eq!(bob.set_xattr("f", "a", Set(b"2")).err(), writing);
        assert_eq!(fs.xattr_names(&bob.cx, &file).unwrap(), [b"a"]);
    }
    alice.dir("sticky", 0o1777);
    assert_eq!(bob.set_xattr("sticky", "a", Set(b"1")), Err(Error::NotPermitted));
    alice.set_xattr("sticky", "a", Set(b"1")).unwrap();
}

pub(super) fn only_files_and_directories_have_them(fs: &dyn Fs) {
    let [root, ..] = cast(fs);
    root.file("f", 0o600);
    root.set_xattr("f", "a", Set(b"1")).unwrap();
    for (name, new) in [("symlink", New::Symlink(b"f")), ("fifo", New::Fifo)] {
        let node = root.make(name, new, with_mode(0o777)).unwrap();
        assert_eq!(root.xattr(name, "a"), Err(Error::NoAttribute));
        assert_eq!(root.set_xattr(name, "a", Set(b"2")), Err(Error::NotPermitted));
        assert_eq!(fs.xattr_names(&root.cx, &node), Ok(vec![]));
    }
}

pub(super) fn bad_and_reserved_names_are_refused(fs: &dyn Fs) {
    let [root, ..] = cast(fs);
    let limit = fs.volume(&root.cx, &root.file("f", 0o600)).unwrap().max_xattr_name_len;
    assert!((128..=MAX_NAME_LEN).contains(&limit), "{limit}");
    let long = "x".repeat(limit + 1);
    for (name, reading, writing) in [
        ("", Error::Invalid, Error::Invalid),
        ("a\0b", Error::Invalid, Error::Invalid),
        (&long, Error::NameTooLong, Error::NameTooLong),
        ("containers.override_stat", Error::NoAttribute, Error::NotPermitted),
        ("overlay.redirect", Error::NoAttribute, Error::NotPermitted),
    ] {
        assert_eq!(root.set_xattr("f", name, Set(b"1")), Err(writing));
        assert_eq!(root.xattr("f", name), Err(reading));
    }
    root.set_xattr("f", &long[1..], Set(b"1")).unwrap();
    assert_eq!(root.set_xattr("f", "a", Set(&vec![0; MAX_VALUE_LEN + 1])), Err(Error::TooLarge));
}
