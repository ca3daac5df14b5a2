//! The tar example, on archives that no honest program makes.

use std::io::Write;

use tar::{EntryType, Header};
use vfs::conformance::Actor;
use vfs::{Caller, Error, Fs, Kind};

use super::{example, user};
use crate::{Driver, LoadError};

/// The header is written as it is given, which `tar::Builder` would refuse.
fn member(kind: EntryType, path: &str, link: &str, data: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
    header.set_entry_type(kind);
    header.set_size(data.len() as u64);
    header.set_mode(0o6755);
    header.set_mtime(0);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(path: &str, text: &str) -> Vec<u8> {
    member(EntryType::Regular, path, "", text.as_bytes())
}

fn open(archive: &[u8]) -> Result<Driver, LoadError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(archive).unwrap();
    example("tar", file.path().to_str().unwrap())
}

#[test]
fn members_stay_inside_and_carry_no_privilege() {
    let members = [
        file("../up", "x"),
        file("/etc/passwd", "absolute"),
        member(EntryType::Symlink, "link", "/etc", b""),
        file("link/through", "x"),
        file("twice", "first"),
        member(EntryType::Link, "hard", "twice", b""),
        file("twice", "second"),
        file("etc", "in place of a directory"),
        member(EntryType::Link, "loop", ".", b""),
        member(EntryType::Link, "dangling", "absent", b""),
        member(EntryType::Char, "device", "", b""),
    ];
    let driver = open(&members.concat()).unwrap();
    let reader = user(&driver, 1);
    assert_eq!(reader.ls("").unwrap(), ["etc", "hard", "link", "twice"]);
    assert_eq!(reader.cat("etc/passwd").unwrap(), "absolute");
    assert_eq!([reader.cat("hard").unwrap(), reader.cat("twice").unwrap()], ["first", "second"]);
    assert_eq!((reader.attrs("hard").links, reader.attrs("hard").mode), (1, 0o755));
    assert_eq!(reader.attrs("link").kind, Kind::Symlink);
    assert_eq!(driver.read_link(&reader.cx, &reader.node("link")).unwrap(), b"/etc");
    assert_eq!(Actor::new(&driver, Caller::ROOT).remove("twice"), Err(Error::ReadOnly));

    let other = open(&file("other", "x")).unwrap();
    assert_eq!(user(&other, 1).resolve(&reader.node("etc").id).err(), Some(Error::Stale));
}

#[test]
fn a_global_header_that_is_too_long_to_read_does_not_shift_what_follows() {
    let long = member(EntryType::XGlobalHeader, "global", "", &vec![b'x'; 2 << 20]);
    let driver = open(&[long, file("a", "one"), file("b", "two")].concat()).unwrap();
    assert_eq!(user(&driver, 1).ls("").unwrap(), ["a", "b"]);
    assert_eq!(user(&driver, 1).cat("b").unwrap(), "two");
}

#[test]
fn damaged_archives_are_refused_with_the_cause() {
    let endless_name = member(EntryType::GNULongName, "name", "", &vec![b'x'; 2 << 20]);
    let deep = |top| {
        let path = format!("{top}/{}f", "d/".repeat(2000));
        [member(EntryType::GNULongName, "name", "", path.as_bytes()), file("f", "")].concat()
    };
    for (archive, cause) in [
        (&(0..6).flat_map(deep).collect::<Vec<_>>()[..], "names"),
        (&file("f", &"x".repeat(2000))[..1000], "cut short"),
        (&[0x1f; 1024], "not a whole tar archive"),
        (&[endless_name, file("f", "")].concat(), "headers are too long"),
    ] {
        let refusal = open(archive).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
