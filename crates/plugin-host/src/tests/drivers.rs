//! Drivers that make mistakes, have locks of their own, or change by themselves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use plugin::{
    Attrs, Call, Change, Data, Entries, Entry, Event, Host, Id, Kind, Lock, Node, Plugin, Result,
    flags,
};
use vfs::watch::Interest;
use vfs::{ByteRange, Error, Fs, LockMode, Rights, Stability, Watch};

use super::{built_in, user};
use crate::{Answer, Controlled, Driver};

/// One file, `f`, which holds `abcd`. The configuration names a mistake for it to make.
struct Fixture {
    mistake: String,
    host: &'static Host,
    locks: Mutex<Vec<(u64, Lock)>>,
    has_bad_disk: AtomicBool,
}

fn fixture(mistake: &str) -> Driver {
    let library = built_in!(DRIVER, |mistake, host| {
        let (locks, has_bad_disk) = Default::default();
        Ok(Fixture { mistake: mistake.into(), host, locks, has_bad_disk })
    });
    Driver::open(&library, mistake).unwrap()
}

impl Fixture {
    fn node(&self, number: u64) -> Node {
        let (kind, mode) = if number == 1 { (Kind::DIRECTORY, 0o755) } else { (Kind::FILE, 0o640) };
        let attrs =
            Attrs { kind, mode, uid: 7, gid: 7, size: 4, file_id: number, ..Attrs::default() };
        let mut node = Node { id: Id::from_pair(number, 0), attrs };
        match (number, &*self.mistake) {
            (2, "id") => node.id = Id::NONE,
            (2, "kind") => node.attrs.kind = Kind(3),
            (2, "mode") => node.attrs.mode = 0o100_644,
            (2, "owner") => node.attrs.uid = u32::MAX,
            (2, "size") => node.attrs.size = u64::MAX,
            (2, "time") => node.attrs.mtime.nanos = 1_000_000_000,
            _ => {}
        }
        node
    }
}

impl Plugin for Fixture {
    const FLAGS: u32 = flags::WRITABLE | flags::TELLS_ALL;

    fn root(&self, _: &Call) -> Result<Node> {
        Ok(self.node(1))
    }

    fn resolve(&self, _: &Call, id: &Id) -> Result<Node> {
        Ok(self.node(id.number(0).unwrap_or(2)))
    }

    fn lookup(&self, _: &Call, _: &Node, name: &[u8]) -> Result<Node> {
        match name {
            b"f" => Ok(self.node(2)),
            b"panic" => panic!("as asked"),
            _ => Err(plugin::Error(String::from_utf8_lossy(name).parse().unwrap())),
        }
    }

    fn list(&self, _: &Call, _: &Node, _: u64, out: &Entries) -> Result<()> {
        let name = self.mistake.strip_prefix("name ").unwrap_or("f").as_bytes().into();
        let entry = Entry { name, cookie: 1, node: self.node(2) };
        while out.put(&entry) && self.mistake == "endless" {}
        Ok(())
    }

    fn read(&self, _: &Call, _: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        let count = count + usize::from(self.mistake == "count");
        out.put(&b"abcdSECRET"[usize::try_from(offset).unwrap()..][..count]);
        if self.mistake == "late" { Err(plugin::Error::IO) } else { Ok(()) }
    }

    fn write(&self, _: &Call, _: &Node, _: u64, data: &[u8]) -> Result<usize> {
        Ok(data.len() + usize::from(self.mistake == "count"))
    }

    fn commit(&self, _: &Call, _: &Node) -> Result<()> {
        if self.has_bad_disk.swap(false, Relaxed) { Err(plugin::Error::IO) } else { Ok(()) }
    }

    /// Any two owners' locks conflict.
    fn lock(&self, _: &Call, _: &Id, owner: u64, wanted: &Lock, only_test: bool) -> Result<Lock> {
        let mut locks = self.locks.lock().unwrap();
        if wanted.mode == plugin::LockMode::UNLOCKED {
            locks.retain(|(holder, _)| *holder != owner);
        } else if let Some((_, lock)) = locks.iter().find(|(holder, _)| *holder != owner) {
            return Ok(*lock);
        } else if !only_test {
            locks.push((owner, *wanted));
        }
        Ok(Lock::default())
    }

    fn control(&self, _: &Call, request: &[u8], out: &Data) -> Result<()> {
        let (node, dir) = (Id::from_pair(2, 0), Id::from_pair(1, 0));
        let tell = |event, name: &[u8]| {
            self.host.changed(&Change { event, node, dir, name: name.into(), ..Change::default() });
        };
        match request {
            b"write" => tell(Event::DATA, b""),
            b"link" => tell(Event::ADDED, b"g"),
            b"nonsense" => tell(Event::ADDED, b"../g"),
            b"fail the disk" => self.has_bad_disk.store(true, Relaxed),
            b"ramble" => while out.put(&[b'x'; 4096]) {},
            b"1 MiB" => _ = out.put(&vec![b'x'; 1 << 20]),
            b"a byte more" => _ = out.put(&vec![b'x'; (1 << 20) + 1]),
            _ => return Err(plugin::Error::DEFAULT),
        }
        Ok(())
    }
}

#[test]
fn impossible_answers_are_errors() {
    for mistake in ["id", "kind", "mode", "owner", "size", "time"] {
        let driver = fixture(mistake);
        assert_eq!(user(&driver, 7).find("f").err(), Some(Error::Io), "{mistake}");
        assert_eq!(user(&driver, 7).ls(""), Err(Error::Io), "{mistake}");
    }
    for mistake in ["name ..", "name a/b", "name ", "endless"] {
        assert_eq!(user(&fixture(mistake), 7).ls(""), Err(Error::Io), "{mistake}");
    }
    for mistake in ["count", "late"] {
        let (driver, mut data) = (fixture(mistake), b"kept".to_vec());
        let owner = user(&driver, 7);
        assert_eq!(driver.read(&owner.cx, &owner.node("f"), 0, 2, &mut data), Err(Error::Io));
        assert_eq!(data, b"kept");
    }
    assert_eq!(user(&fixture("count"), 7).write("f", 0, b"x").err(), Some(Error::Io));

    let driver = fixture("");
    for number in ["0", "-2", "4000", "70000"] {
        assert_eq!(user(&driver, 7).find(number).err(), Some(Error::Io), "{number}");
    }
    let half_an_id = vfs::NodeId::new(&2u64.to_be_bytes()).unwrap();
    assert_eq!(user(&driver, 7).resolve(&half_an_id).err(), Some(Error::Stale));
    assert_eq!(driver.control(b"ramble").unwrap().outcome, Err(Error::Io));
    assert_eq!(driver.control(b"1 MiB").unwrap().outcome, Ok(()));
    assert_eq!(driver.control(b"a byte more").unwrap().outcome, Err(Error::Io));
}

#[test]
fn a_panic_fails_only_its_own_call() {
    let driver = fixture("");
    assert_eq!(user(&driver, 7).find("panic").err(), Some(Error::Io));
    assert_eq!(user(&driver, 7).cat("f").unwrap(), "abcd");
}

#[test]
fn a_driver_that_checks_nothing_gives_nothing_away() {
    let driver = fixture("");
    assert_eq!(user(&driver, 8).cat("f"), Err(Error::Denied));
    assert_eq!(user(&driver, 8).write("f", 0, b"x").err(), Some(Error::Denied));
    assert_eq!(user(&driver, 7).read("f", 2, 6), Ok((b"cd".into(), true)));
    assert_eq!(user(&driver, 7).read("f", 5, 2), Ok((Vec::new(), true)));
    assert_eq!(user(&driver, 7).remove("f"), Err(Error::Unsupported));
}

#[test]
fn a_failed_commit_changes_the_verifier() {
    let driver = fixture("");
    let owner = user(&driver, 7);
    let commit = || driver.commit(&owner.cx, &owner.node("f"), Stability::File);
    let verifier = owner.write("f", 0, b"x").unwrap().verifier;
    assert_eq!(commit(), Ok(verifier));
    driver.control(b"fail the disk");
    assert_eq!(commit(), Err(Error::Io));
    assert_ne!(commit().unwrap(), verifier);

    driver.control(b"fail the disk");
    let stable = driver.write(&owner.cx, &owner.node("f"), 0, b"x", Stability::Data);
    assert_eq!(stable.err(), Some(Error::Io));
}

#[test]
fn locks_reach_the_driver_and_end_with_their_owner() {
    let driver = fixture("");
    let opened = user(&driver, 7).open("f", Rights::READ).unwrap();
    let (first, second) = (opened.mirror().unwrap(), opened.mirror().unwrap());
    let range = ByteRange { first: 5, last: 9 };
    assert_eq!(second.test(range, LockMode::Shared), Ok(None));
    assert_eq!(first.lock(range, LockMode::Exclusive), Ok(None));
    assert_eq!(second.lock(range, LockMode::Shared), Ok(Some((range, LockMode::Exclusive))));
    drop(first);
    assert_eq!(second.lock(range, LockMode::Shared), Ok(None));
}

#[test]
fn reported_changes_reach_watches_and_end_leases() {
    let (driver, (recall, recalls)) = (fixture(""), mpsc::channel());
    let (owner, watch) = (user(&driver, 7), &mut Watch::new(Interest::Everything, 10, None));
    let opened = owner.open("f", Rights::READ).unwrap();
    let lease = opened.lease(Box::new(move || recall.send(()).unwrap())).unwrap();
    assert_eq!(owner.hear("", watch).unwrap(), "");
    assert!(watch.hears_all());

    for (request, heard) in [
        ("write", "data f"),
        ("link", "added g"),
        ("write", "data f, data g"),
        ("nonsense", "lost"),
    ] {
        let done = Answer { bytes: Vec::new(), outcome: Ok(()) };
        assert_eq!(driver.control(request.as_bytes()), Some(done));
        assert_eq!((&*owner.hear("", watch).unwrap(), recalls.try_iter().count()), (heard, 1));
    }
    drop(lease);
    assert_eq!(owner.hear("", watch).unwrap(), "");
    driver.control(b"write");
    assert_eq!((&*owner.hear("", watch).unwrap(), recalls.try_iter().count()), ("data f", 0));
    assert_eq!(driver.control(b"unknown"), None);
}
