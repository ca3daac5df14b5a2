use drivers::Memory;
use vfs::{At, Caller, Name, New, SetAttrs, SetTime, Time, XattrEdit};

use super::*;
use crate::status::Status;
use crate::wire::{FileTime, Writer};

fn with_file(test: impl FnOnce(File)) {
    let (fs, cx) = (Memory::new(1 << 20), Cx::new(Caller::ROOT));
    let (dir, name) = (fs.root(&cx).unwrap(), Name::new(b"file").unwrap());
    let (node, _) = fs.make(&cx, At { dir: &dir, name }, New::File, &SetAttrs::default()).unwrap();
    test(File { fs: &fs, cx: &cx, node: &node });
}

fn facts_now(file: File) -> Facts {
    Facts::of(File { node: &file.fs.resolve(file.cx, &file.node.id).unwrap(), ..file })
}

fn set_ea(file: File, name: &[u8], value: &[u8]) -> Result<()> {
    let mut list = Vec::new();
    ea::Entry { name, value }.put(&mut Writer::new(&mut list));
    ea::set(file, &ea::parse(&list)?)
}

#[test]
fn only_unusual_attributes_are_stored() {
    with_file(|file| {
        file.initialize(Attributes::HIDDEN | Attributes::SPARSE).unwrap();
        assert_eq!(Facts::of(file).attributes, Attributes::HIDDEN | Attributes::ARCHIVE);
        file.initialize(Attributes::NORMAL).unwrap();
        assert_eq!(Facts::of(file).attributes, Attributes::ARCHIVE);
        assert_eq!(file.xattr_names(), Ok(Vec::new()));
    });
}

#[test]
fn a_chosen_change_time_shows_until_the_file_changes() {
    with_file(|file| {
        let changed = Some(ChosenChange::new(FileTime(7), &file.node.attrs));
        Record::update(file, |record| record.changed = changed).unwrap();
        assert_eq!(facts_now(file).changed, FileTime(7));
        let set = SetAttrs { mtime: Some(SetTime::To(Time::default())), ..SetAttrs::default() };
        let after = file.fs.set_attrs(file.cx, file.node, &set, None).unwrap().after;
        assert_eq!(facts_now(file).changed, after.ctime.into());
    });
}

#[test]
fn what_a_newer_version_stored_is_left_alone() {
    with_file(|file| {
        for name in [record::XATTR, b"smb.stream.s"] {
            file.fs.set_xattr(file.cx, file.node, name, XattrEdit::Set(&[2; 40])).unwrap();
        }
        assert_eq!(file.initialize(Attributes::HIDDEN), Err(Status::UNKNOWN_REVISION));
        assert_eq!(streams::write(file, "s", 0, b"x"), Err(Status::UNKNOWN_REVISION));
    });
}

#[test]
fn a_stream_grows_with_zeros_up_to_its_limit() {
    with_file(|file| {
        streams::create(file, "Émile").unwrap();
        assert_eq!(streams::create(file, "éMILE"), Err(Status::OBJECT_NAME_COLLISION));
        streams::write(file, "Émile", 2, b"ab").unwrap();
        for offset in [streams::MAX_LEN as u64, u64::MAX] {
            assert_eq!(streams::write(file, "Émile", offset, b"c"), Err(Status::DISK_FULL));
        }
        assert_eq!(streams::read(file, "Émile").unwrap(), b"\0\0ab");
        streams::write(file, "Émile", 65_534, b"c").unwrap();
        assert_eq!(streams::read(file, "Émile").unwrap().len(), streams::MAX_LEN);
    });
}

#[test]
fn a_file_has_only_so_many_streams() {
    with_file(|file| {
        (0..streams::MAX_COUNT).try_for_each(|n| streams::create(file, &n.to_string())).unwrap();
        assert_eq!(streams::create(file, "more"), Err(Status::DISK_FULL));
    });
}

#[test]
fn eas_ignore_case_and_cannot_reach_the_servers_own() {
    with_file(|file| {
        streams::create(file, "s").unwrap();
        set_ea(file, b"Colour", b"red").unwrap();
        set_ea(file, b"COLOUR", b"blue").unwrap();
        assert_eq!(ea::names(file).unwrap(), [b"Colour"]);
        assert_eq!(Facts::of(file).ea_size, 20);
        assert_eq!(set_ea(file, b"SMB.stream.s", b"x"), Err(Status::ACCESS_DENIED));
        set_ea(file, b"colour", b"").unwrap();
        assert_eq!(Facts::of(file).ea_size, 0);
    });
}

#[test]
fn a_list_of_eas_cannot_loop_or_lead_outside() {
    for next in [1, 9, 200] {
        let list = [next, 0, 0, 0, 0, 1, 1, 0, b'a', 0, b'v'];
        assert_eq!(ea::parse(&list).err(), Some(Status::EA_LIST_INCONSISTENT));
    }
}

#[test]
fn a_list_has_only_so_many_eas() {
    let entry = |next| [next, 0, 0, 0, 0, 1, 1, 0, b'a', 0, b'v', 0];
    let refusal =
        |count: usize| ea::parse(&[&entry(12).repeat(count - 1), &entry(0)[..]].concat()).err();
    assert_eq!([8192, 8193].map(refusal), [None, Some(Status::EA_TOO_LARGE)]);
}
