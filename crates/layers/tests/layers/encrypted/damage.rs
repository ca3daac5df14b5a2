//! Storage that has been altered behind the layer's back.

use vfs::{Error, New, SetAttrs, XattrEdit};

use super::{HEADER, SEALED, contents, encrypted, open, pattern, root, stored_name};
use crate::memory;

#[test]
fn altered_contents_are_an_error() {
    let below = memory();
    let (fs, raw) = (encrypted(&below), root(&*below));
    let (actor, data) = (root(&fs), pattern(2 * 4096 + 100));
    let [name, other] = ["f", "other"].map(|name| {
        actor.file(name, 0o600);
        actor.write(name, 0, &data).unwrap();
        stored_name(&*below, &fs, name)
    });
    let [good, foreign] = [&name, &other].map(|name| contents(raw, name).unwrap());
    let [first, second, last] = [0, 1, 2].map(|n| usize::try_from(HEADER + n * SEALED).unwrap());

    let flipped =
        (0..first + 20).chain(second - 20..second + 20).chain(last..good.len()).map(|at| {
            let mut bad = good.clone();
            bad[at] ^= 1;
            bad
        });
    let cut = [1, 17, first + 1, first + 32, second - 1, second + 16, good.len() - 1];
    let spliced = [
        [&good[..first], &good[second..last], &good[first..second], &good[last..]].concat(),
        [&good[..second], &foreign[second..last], &good[last..]].concat(),
        [&foreign[..first], &good[first..]].concat(),
        [&good[..second], &good[last..]].concat(),
        [&good[..last], &[0; 132]].concat(),
        [&good[..], &[0; 40]].concat(),
    ];
    for (case, bad) in flipped.chain(cut.map(|len| good[..len].to_vec())).chain(spliced).enumerate()
    {
        raw.truncate(&name, 0).unwrap();
        raw.write(&name, 0, &bad).unwrap();
        let mut out = b"kept".to_vec();
        let read = vfs::Fs::read(&fs, &actor.cx, &actor.node("f"), 0, 1 << 20, &mut out);
        assert_eq!((read, &*out), (Err(Error::Io), &b"kept"[..]), "case {case}");
        assert!(actor.attrs("f").size > 0, "case {case}: nobody would read it");
    }

    // Damage stays within its block, and is never sealed anew as if it were data.
    raw.truncate(&name, 0).unwrap();
    raw.write(&name, 0, &good).unwrap();
    raw.write(&name, second as u64 + 50, b"damage").unwrap();
    assert_eq!(actor.read("f", 8192, 100).unwrap().0, data[8192..]);
    assert_eq!(actor.write("f", 5000, b"x").err(), Some(Error::Io));
    assert_eq!(actor.truncate("f", 5000), Err(Error::Io));
    actor.write("f", 4096, &data[4096..8192]).unwrap();
    assert_eq!(contents(actor, "f").unwrap(), data);
}

#[test]
fn no_guess_makes_a_last_block_longer() {
    let below = memory();
    let (fs, raw) = (encrypted(&below), root(&*below));
    let actor = root(&fs);
    actor.file("f", 0o600);
    actor.write("f", 0, &pattern(200)).unwrap();
    let name = stored_name(&*below, &fs, "f");
    // As it was written, and as it is after a cut.
    for size in [200, 100] {
        actor.truncate("f", size).unwrap();
        let end = raw.attrs(&name).size;
        for guess in 0..=u8::MAX {
            raw.write(&name, end, &[guess]).unwrap();
            assert_eq!(contents(actor, "f"), Err(Error::Io), "{size} {guess}");
        }
        raw.truncate(&name, end).unwrap();
    }
}

#[test]
fn altered_targets_and_values_are_errors() {
    let below = memory();
    let (fs, raw) = (encrypted(&below), root(&*below));
    let actor = root(&fs);
    actor.symlink("link", "target");
    let name = stored_name(&*below, &fs, "link");
    let mut target = below.read_link(&raw.cx, &raw.node(&name)).unwrap();
    target[9] = if target[9] == b'A' { b'B' } else { b'A' };
    for bad in [&target[..], b"/etc/passwd"] {
        raw.remove(&name).unwrap();
        raw.make(&name, New::Symlink(bad), SetAttrs::default()).unwrap();
        assert_eq!(actor.fs.read_link(&actor.cx, &actor.node("link")), Err(Error::Io));
    }

    actor.set_xattr("", "a", XattrEdit::Set(b"value")).unwrap();
    let name =
        String::from_utf8(below.xattr_names(&raw.cx, &raw.node("")).unwrap().concat()).unwrap();
    raw.set_xattr("", &name, XattrEdit::Set(&[1; 37])).unwrap();
    assert_eq!(actor.xattr("", "a"), Err(Error::Io));
}

#[test]
fn strays_are_left_out_and_a_lost_iv_is_an_error() {
    let below = memory();
    let (fs, raw) = (encrypted(&below), root(&*below));
    let actor = root(&fs);
    actor.dir("d", 0o700);
    actor.file("d/kept", 0o600);
    let dir = stored_name(&*below, &fs, "d");
    for stray in ["plain", "AAAA", "gocryptfs.longname.x", &"A".repeat(255)] {
        raw.file(&format!("{dir}/{stray}"), 0o600);
    }
    assert_eq!(actor.ls("d").unwrap(), ["kept"]);

    raw.remove(&format!("{dir}/gocryptfs.diriv")).unwrap();
    assert_eq!(actor.ls("d"), Err(Error::Io));
    assert_eq!(actor.make("d/new", New::File, SetAttrs::default()).err(), Some(Error::Io));
    assert_eq!(actor.remove("d"), Err(Error::NotEmpty));
}

#[test]
fn a_folder_that_was_prepared_anew_is_not_written_with_the_old_key() {
    let below = memory();
    let old = encrypted(&below);
    for name in ["gocryptfs.conf", "gocryptfs.diriv"] {
        root(&*below).remove(name).unwrap();
    }
    assert_eq!(root(&old).make("f", New::File, SetAttrs::default()).err(), Some(Error::Io));
    encrypted(&below);
    assert_eq!(root(&old).make("f", New::File, SetAttrs::default()).err(), Some(Error::Io));
    root(&open(&below)).file("f", 0o600);
}
