//! The reader behind mounts and gateways, called directly, so that each fetch can be counted.

use std::fs;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use snapshot::read::{Error, Library, Origin, Reader, Result, Settings, Snapshot};
use snapshot::{Address, Content, Directory, Node};
use testkit::{Conduct, wait_for};

use super::mirrored::Mirrored;
use super::trust::shift_start;

/// As a new process would, with the same state folder.
fn open(site: &Mirrored, refresh: Duration) -> (Arc<Library>, Arc<Reader>) {
    let library = Library::new(Settings { refresh, ..Settings::new(site.path("client")) });
    let origin = Origin::from(site.address().parse::<Address>().unwrap());
    (Arc::clone(&library), Reader::open(&library, origin).unwrap())
}

fn snapshot(site: &Mirrored) -> (Arc<Library>, Arc<Snapshot>) {
    let (library, reader) = open(site, Duration::from_secs(3600));
    (library, reader.current(&|| {}).unwrap())
}

fn find(snapshot: &Snapshot, name: &str) -> Result<Option<Node>> {
    let entry = snapshot.lookup(&snapshot.tree().directory, name.as_bytes(), &|| {})?;
    Ok(entry.map(|entry| entry.node))
}

fn content(snapshot: &Snapshot, name: &str) -> Content {
    let Ok(Some(Node::File { content, .. })) = find(snapshot, name) else { panic!("no {name}") };
    content
}

fn read(snapshot: &Snapshot, file: &Content, offset: usize, count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    snapshot.read(file, offset as u64, count, &mut bytes, &|| {}).map(|()| bytes)
}

fn names(snapshot: &Snapshot, directory: &Directory, from: u64) -> Vec<(u64, String)> {
    let mut names = Vec::new();
    let mut sink = |index, entry: &snapshot::Entry| {
        names.push((index, entry.name.escape_ascii().to_string()));
        ControlFlow::Continue(())
    };
    assert!(snapshot.list(directory, from, &mut sink, &|| {}).unwrap());
    names
}

#[test]
fn a_name_is_absent_only_by_proof() {
    let site = Mirrored::new();
    site.run("rm dir/file; touch dir/{1000..6999}; publish dir");
    let (_library, snapshot) = snapshot(&site);
    let top = snapshot.tree().directory;
    assert!(top.level > 0);
    site.mirror.spoil("objects/", Conduct::Withhold);
    assert!(matches!(find(&snapshot, "2500x"), Err(Error::Unavailable(_))));

    site.mirror.spoil("", Conduct::Honest);
    site.mirror.take_traffic();
    assert_eq!(find(&snapshot, "2500x"), Ok(None));
    assert_eq!(site.mirror.take_traffic().paths.len(), usize::from(top.level) + 1);
    assert_eq!((find(&snapshot, "0"), find(&snapshot, "z")), (Ok(None), Ok(None)));
    assert!((1000..7000).all(|name| find(&snapshot, &name.to_string()).unwrap().is_some()));
    for from in [0, 1, 3333, 5999, 6000, 7000] {
        let expected: Vec<_> = (from..6000).map(|at| (at, (at + 1000).to_string())).collect();
        assert_eq!(names(&snapshot, &top, from), expected);
    }
}

#[test]
fn a_reader_in_sequence_is_fetched_for_and_nothing_twice() {
    let site = Mirrored::new();
    site.run("head -c 6000000 /dev/urandom > dir/file; publish dir");
    let bytes = fs::read(site.path("dir/file")).unwrap();
    let (_library, snapshot) = snapshot(&site);
    let file = content(&snapshot, "file");
    site.mirror.take_traffic();
    assert!(read(&snapshot, &file, 0, 1 << 20).unwrap() == bytes[..1 << 20]);
    let mut fetched = 0;
    wait_for("the rest of the file", || {
        fetched += site.mirror.take_traffic().bytes;
        (fetched > bytes.len()).then_some(())
    });
    for offset in (0..bytes.len() + 400_000).step_by(333_333) {
        let expected = &bytes[offset.min(bytes.len())..(offset + 400_000).min(bytes.len())];
        assert!(read(&snapshot, &file, offset, 400_000).unwrap() == expected, "at {offset}");
    }
    assert_eq!(site.mirror.take_traffic().bytes, 0);
    assert!(fetched < bytes.len() + 4096);
}

#[test]
fn the_disk_cache_is_used_and_not_trusted() {
    let site = Mirrored::new();
    site.run("publish dir");
    let fetches = || {
        let (library, snapshot) = snapshot(&site);
        assert_eq!(read(&snapshot, &content(&snapshot, "file"), 0, 99).unwrap(), b"first\n");
        library.flush();
        site.mirror.take_traffic().paths.len()
    };
    assert_eq!((fetches(), fetches()), (3, 1));
    site.run("sed -i s/first/wrong/ $(grep -rl first client/snapshots/cache.1)");
    assert_eq!((fetches(), fetches()), (2, 1));

    // Out of reach, the mirror is not needed. A wrong answer is another matter.
    for conduct in [Conduct::HangUp, Conduct::Refuse] {
        site.mirror.spoil("", conduct);
        assert_eq!(fetches(), 1);
    }
    site.mirror.spoil("", Conduct::Withhold);
    assert!(open(&site, Duration::from_secs(3600)).1.current(&|| {}).is_err());
}

#[test]
fn a_root_that_arrives_after_its_end_ends_the_one_before() {
    let site = Mirrored::new();
    site.run("publish dir; cp repo/root first");
    let (_library, reader) = open(&site, Duration::ZERO);
    assert!(reader.current(&|| {}).is_ok());
    shift_start(&site, -7 * 24);
    let is_expired = || matches!(reader.current(&|| {}), Err(Error::Expired { .. }));
    wait_for("the expiry", || is_expired().then_some(()));

    site.mirror.spoil("root", Conduct::Replace(fs::read(site.path("first")).unwrap()));
    let is_refused =
        || reader.status().trouble.is_some_and(|it| it.to_string().contains("rollback"));
    wait_for("the first root to be offered again", || is_refused().then_some(()));
    assert!(is_expired());
}

#[test]
fn a_running_reader_follows_new_roots_and_keys_until_a_revocation() {
    let site = Mirrored::new();
    site.run("publish dir; cp repo/root first");
    let (_library, reader) = open(&site, Duration::ZERO);
    let serial = || reader.current(&|| {}).map(|snapshot| snapshot.serial());
    assert_eq!(serial(), Ok(1));
    site.run("tabard key new next; tabard key rotate key next --to repo");
    wait_for("the new root", || (serial() == Ok(2)).then_some(()));

    site.mirror.spoil("root", Conduct::Replace(fs::read(site.path("first")).unwrap()));
    let trouble = wait_for("the rollback to be seen", || reader.status().trouble);
    assert!(trouble.to_string().contains("rollback") && serial() == Ok(2), "{trouble}");

    // Another process learns of it, while this one's mirror hides it.
    site.run("tabard key revoke next --to repo; fails 1 client verify $ADDRESS");
    wait_for("the revocation", || matches!(serial(), Err(Error::Revoked(_))).then_some(()));
}
