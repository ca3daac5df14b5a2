//! Data, listings and what Windows keeps with a file.

use testkit::smb::command::{IOCTL, QUERY_DIRECTORY};
use testkit::smb::status::{
    ACCESS_DENIED, NO_MORE_FILES, OBJECT_NAME_NOT_FOUND, SUCCESS, UNEXPECTED_IO_ERROR,
};
use testkit::smb::{Client, Create, Fields, Handle, Reply, number, smbclient, utf16};

use super::claims::{Claims, DELETE, WRITE_THROUGH, alice, context, set_info};
use crate::site::{Site, USER};
use crate::strace::Strace;

const INVALID_EA_NAME: u32 = 0x8000_0013;
const REQUEST_RESUME_KEY: u32 = 0x0014_0078;
const COPYCHUNK: u32 = 0x0014_40F2;

fn site(options: &str, script: &str) -> Site {
    let site = Site::new(&format!("{options},smb=share"), script);
    site.server.add_user("alice", USER, USER);
    site
}

fn control(client: &mut Client, file: Handle, code: u32, input: &[u8]) -> Result<Reply, u32> {
    let body = Fields::new().u16(57).u16(0).u32(code).bytes(&file).u32(120).len32(input.len());
    client.call(IOCTL, &body.zeros(12).u32(1024).u32(1).u32(0).bytes(input)).ok()
}

/// The names and sizes in the root that match, fetched a few at a time.
fn list(client: &mut Client, pattern: &str) -> Vec<(String, usize)> {
    let (dir, pattern) = (client.create(&Create::to_read("")).unwrap(), utf16(pattern));
    let body = Fields::new().u16(33).u8(1).u8(0).u32(0).bytes(&dir).u16(96).len16(pattern.len());
    let (body, mut entries) = (body.u32(256).bytes(&pattern), Vec::new());
    loop {
        let reply = client.call(QUERY_DIRECTORY, &body);
        if reply.status == NO_MORE_FILES {
            entries.sort();
            return entries;
        }
        assert_eq!(reply.status, SUCCESS);
        let mut next = Some(reply.output());
        while let Some(entry) = next {
            let (units, _) = entry[64..][..number(entry, 60, 4)].as_chunks();
            let units: Vec<_> = units.iter().map(|unit| u16::from_le_bytes(*unit)).collect();
            entries.push((String::from_utf16(&units).unwrap(), number(entry, 40, 8)));
            next = Some(&entry[number(entry, 0, 4)..]).filter(|rest| rest.len() < entry.len());
        }
    }
}

#[test]
fn data_is_synced_when_the_client_asks_and_the_export_agrees() {
    for (options, is_sync) in [("rw", true), ("rw,async", false)] {
        let site = site(options, "touch file; chown 1000 file");
        let client = &mut alice(&site);
        let plain = client.create(&Create::to_write("file")).unwrap();
        let through = Create { options: WRITE_THROUGH, ..Create::to_write("file") };
        let through = client.create(&through).unwrap();
        let mut strace = Strace::watch(&site.server);
        let mut was_synced = || strace.synced_before_reply().contains(&site.tree.path("file"));
        client.write(through, 0, b"data").unwrap();
        assert_eq!(was_synced(), is_sync, "write-through with {options}");
        assert_eq!(client.flush(plain), Ok(()));
        assert_eq!(was_synced(), is_sync, "a flush with {options}");
    }
}

#[test]
fn a_name_is_synced_with_its_data_and_only_once() {
    let site = site("rw", "mkdir -m 777 old new");
    let client = &mut alice(&site);
    let file = client.create(&Create::to_write(r"old\file")).unwrap();
    let mover = client.create(&Create { access: DELETE, ..Create::to_read(r"old\file") }).unwrap();
    let mut strace = Strace::watch(&site.server);
    let mut was_synced = |dir| strace.synced_before_reply().contains(&site.tree.path(dir));
    for is_first in [true, false] {
        assert_eq!((client.flush(file), was_synced("old")), (Ok(()), is_first));
    }
    assert_eq!((client.rename(mover, r"new\file"), was_synced("new")), (Ok(()), false));
    assert_eq!((client.write_through(file, 0, b"x"), was_synced("new")), (Ok(()), true));
}

#[test]
fn an_overwrite_that_fails_leaves_the_data() {
    let site = site("rw,async", "printf old > file; chown 1000 file");
    // No attribute can have so long a name.
    let ea = Fields::new().u32(0).u8(0).u8(255).u16(1).bytes(&[b'a'; 255]).u8(0).u8(b'x');
    let create =
        Create { disposition: 5, contexts: context(b"ExtA", &ea), ..Create::to_write("file") };
    assert_eq!(alice(&site).create(&create), Err(INVALID_EA_NAME));
    assert_eq!(site.tree.sh("cat file"), "old");
}

#[test]
fn a_smaller_allocation_cuts_only_whole_clusters() {
    let site = site("rw,async", "truncate -s 10000 file; chown 1000 file");
    let client = &mut alice(&site);
    let file = client.create(&Create::to_write("file")).unwrap();
    for (allocation, size) in [(9000, 10_000), (1, 4096), (0, 0)] {
        set_info(client, 19, file, &u64::to_le_bytes(allocation)).unwrap();
        assert_eq!(site.tree.stat("file").len(), size);
    }
}

#[test]
fn a_flush_reports_a_write_that_was_lost_in_the_background() {
    let site = site("rw", "touch file; chown 1000 file");
    let client = &mut alice(&site);
    let file = client.create(&Create::to_write("file")).unwrap();
    let failing = Strace::fail_syncs(&site.server, &site.tree.path("file"));
    client.write(file, 0, b"data").unwrap();
    site.server.wait_for_log("a sync failed");
    drop(failing);
    assert_eq!([(); 2].map(|()| client.flush(file)), [Err(UNEXPECTED_IO_ERROR), Ok(())]);
}

#[test]
fn every_name_is_listed_in_a_spelling_that_opens_it() {
    let site =
        site("rw,async", r"for name in a:b 'c\d' e. $'f\xff' Plain.txt; do echo >$name; done");
    let client = &mut alice(&site);
    let names = ["Plain.txt", "a\u{F022}b", "c\u{F026}d", "e\u{F029}", "f\u{EFFF}"];
    assert_eq!(list(client, "*")[2..], names.map(|name| (name.into(), 1)));
    for name in names {
        let file = client.create(&Create::to_read(name)).unwrap();
        assert_eq!(client.read(file, 0, 9), Ok(b"\n".into()), "{name}");
    }
    for pattern in ["plain.TXT", "*.TXT"] {
        assert_eq!(list(client, pattern), [("Plain.txt".into(), 1)], "{pattern}");
    }
}

#[test]
fn a_listing_tells_only_names_to_one_who_may_not_search() {
    let site = site("rw,async", "echo secret > file; chown 0:0 .; chmod 744 .");
    assert_eq!(list(&mut alice(&site), "f*"), [("file".into(), 0)]);
}

#[test]
fn attributes_and_streams_outlast_the_server() {
    let mut site = site("rw,async", "echo text > file; echo note > ../note; chown 1000 file");
    let note = site.tree.path("../note");
    let commands = format!("put {} file:Note; setmode file +h", note.display());
    smbclient(&site.server, "alice", "share", &[], &commands).unwrap();
    site.server.restart();
    let told = smbclient(&site.server, "alice", "share", &[], "ls file; get file:NOTE -").unwrap();
    assert!(told.contains(" AH        5 ") && told.contains("note\n"), "{told}");
    let stored = site.tree.sh("cat file; getfattr file");
    assert_eq!(stored, "text\n# file: file\nuser.smb.attributes\nuser.smb.stream.Note");
}

#[test]
fn a_copy_takes_its_source_only_from_its_own_session_and_under_the_present_rules() {
    let site = site("rw,async", "printf text > source; chmod 777 .");
    let (client, other) = (&mut alice(&site), &mut alice(&site));
    let source = client.create(&Create::to_read("source")).unwrap();
    let key = control(client, source, REQUEST_RESUME_KEY, &[]).unwrap();
    let chunk = Fields::new().bytes(&key.body()[48..72]).u32(1).u32(0).u64(1).u64(0).u32(3).u32(0);
    let copy = |client: &mut Client, name| {
        let target = client.create(&Create::to_write(name)).unwrap();
        control(client, target, COPYCHUNK, &chunk.0).and_then(|_| client.read(target, 0, 9))
    };
    assert_eq!(copy(client, "ours"), Ok(b"ext".into()));
    assert_eq!(copy(other, "theirs"), Err(OBJECT_NAME_NOT_FOUND));
    site.tree.sh("chmod 600 source");
    assert_eq!(copy(client, "later"), Err(ACCESS_DENIED));
}
