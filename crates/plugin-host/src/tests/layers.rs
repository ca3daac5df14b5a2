//! What a layer can change, and what must not go round it.

use std::fs::File;
use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use plugin::{Attrs, Call, Data, Entries, Id, Lock, Node, Plugin, Result};
use vfs::watch::Interest;
use vfs::{
    ByteRange, Content, Cookie, Detail, Error, Fs, LockMode, New, ReadSink, Rights, SetAttrs,
    Space, Stability, Watch,
};

use super::{Disk, PASSTHROUGH, built_in, compiled, memory, over, user};
use crate::{Controlled, Layer};

#[derive(Default)]
struct Splicing {
    copied: Vec<u8>,
    spliced: usize,
}

impl ReadSink for Splicing {
    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.copied
    }

    fn splice(&mut self, _: BorrowedFd, _: u64, count: usize) -> usize {
        self.spliced += count;
        count
    }
}

/// How much of a warm file of 64 KiB is spliced, and how much copied.
fn long_read(fs: &dyn Fs) -> (usize, usize) {
    let (owner, mut sink) = (user(fs, 1), Splicing::default());
    owner.file("long", 0o600);
    owner.write("long", 0, &[1; 1 << 16]).unwrap();
    owner.read("long", 0, 1 << 16).unwrap();
    assert_eq!(fs.read(&owner.cx, &owner.node("long"), 0, 1 << 17, &mut sink), Ok(true));
    (sink.spliced, sink.copied.len())
}

#[test]
fn splicing_and_the_kernels_locks_survive_a_layer_that_passes_them_on() {
    let disk = Disk::new();
    let layer = over(&disk.fs, &PASSTHROUGH);
    assert_eq!(long_read(&layer), (1 << 16, 0));

    let mirror = user(&layer, 1).open("long", Rights::WRITE).unwrap().mirror().unwrap();
    let whole = ByteRange { first: 0, last: u64::MAX };
    let program = File::options().write(true).open(disk.path().join("long")).unwrap();
    let lock =
        || rustix::fs::fcntl_lock(&program, rustix::fs::FlockOperation::NonBlockingLockExclusive);
    assert_eq!(mirror.lock(whole, LockMode::Exclusive), Ok(None));
    assert_eq!(lock(), Err(rustix::io::Errno::AGAIN));
    mirror.unlock(whole).unwrap();
    lock().unwrap();
    assert_eq!(mirror.test(whole, LockMode::Exclusive), Ok(Some((whole, LockMode::Exclusive))));
}

/// Adds each byte's offset to it. Its author has thought of nothing but `read` and `write`.
struct Scrambling;

impl Plugin for Scrambling {
    fn read(
        &self,
        call: &Call,
        file: &Node,
        mut offset: u64,
        count: usize,
        out: &Data,
    ) -> Result<()> {
        let start = offset;
        let unscramble = |bytes: &[u8]| {
            let plain =
                bytes.iter().zip(offset..).map(|(it, at)| it.wrapping_sub(at.to_le_bytes()[0]));
            offset += bytes.len() as u64;
            out.put(&Vec::from_iter(plain))
        };
        Data::with(unscramble, |own| call.below().read(file, start, count, own))
    }

    fn write(&self, call: &Call, file: &Node, offset: u64, data: &[u8]) -> Result<usize> {
        let stored = data.iter().zip(offset..).map(|(it, at)| it.wrapping_add(at.to_le_bytes()[0]));
        call.below().write(file, offset, &Vec::from_iter(stored))
    }
}

#[test]
fn nothing_goes_round_a_layer_that_changes_data() {
    let disk = Disk::new();
    let layer = over(&disk.fs, &built_in!(LAYER, |_, _| Ok(Scrambling)));
    assert_eq!(long_read(&layer), (0, 1 << 16));

    let owner = user(&layer, 1);
    owner.file("f", 0o600);
    owner.write("f", 0, b"aaa").unwrap();
    assert_eq!(user(&*disk.fs, 1).cat("f").unwrap(), "abc");
    assert_eq!(owner.copy(("f", 0), ("f", 3), 3).unwrap().count, 3);
    assert_eq!(owner.cat("f").unwrap(), "aaaaaa");
    assert_eq!(owner.allocate("f", 0, 2, Space::Punch), Err(Error::Unsupported));
    owner.truncate("f", 8 << 20).unwrap();
    assert_eq!(owner.seek("f", 0, Content::Hole), Ok(Some(8 << 20)));
    assert_eq!(user(&layer, 2).seek("f", 0, Content::Hole), Err(Error::Denied));
}

/// Shows every file as user 2's, and holds one lock of its own.
struct Pretending;

impl Plugin for Pretending {
    fn adjust(&self, _: &Call, node: &Node) -> Result<Attrs> {
        Ok(Attrs { uid: 2, file_id: 0, ..node.attrs })
    }

    fn lock(&self, _: &Call, _: &Id, _: u64, wanted: &Lock, _: bool) -> Result<Lock> {
        if wanted.first == 7 { Ok(*wanted) } else { Err(plugin::Error::DEFAULT) }
    }
}

#[test]
fn adjusted_attributes_show_everywhere_and_grant_nothing() {
    let disk = Disk::new();
    let layer = over(&disk.fs, &built_in!(LAYER, |_, _| Ok(Pretending)));
    let (owner, mut listed) = (user(&layer, 1), Vec::new());
    let file = owner.file("f", 0o600);
    assert_eq!(file.attrs.file_id, user(&*disk.fs, 1).attrs("f").file_id);
    let sink = &mut |entry: &vfs::Listed| {
        listed.push((entry.attrs.unwrap().uid, entry.id));
        ControlFlow::Continue(())
    };
    layer.list(&owner.cx, &owner.node(""), Cookie::START, Detail::Attributes, sink).unwrap();
    assert_eq!(listed, [(2, None)]);
    let shown = [
        file.stored().uid,
        owner.resolve(&file.id).unwrap().attrs.uid,
        owner.write("f", 0, b"x").unwrap().delta.after.uid,
        owner.link("f", "g").unwrap().0.uid,
    ];
    assert_eq!(shown, [2; 4]);
    assert_eq!(user(&layer, 2).cat("f"), Err(Error::Denied));

    let mirror = owner.open("f", Rights::WRITE).unwrap().mirror().unwrap();
    let lock = |first| mirror.lock(ByteRange { first, last: 9 }, LockMode::Exclusive).unwrap();
    assert_eq!((lock(7).is_some(), lock(8).is_some()), (true, false));
}

/// Syncs each write, and notes each commit in the file `log`, forgetting to pass it on.
struct Journaling;

impl Plugin for Journaling {
    fn write(&self, call: &Call, file: &Node, offset: u64, data: &[u8]) -> Result<usize> {
        let count = call.below().write(file, offset, data)?;
        call.below().commit(file).and(Ok(count))
    }

    fn commit(&self, call: &Call, _: &Node) -> Result<()> {
        let log = call.below().lookup(&call.below().root()?, b"log")?;
        call.below().write(&log, 0, b"commit").and(call.below().commit(&log))
    }
}

/// Tells of the sizes of the files whose commits reach it.
struct Synced(Mutex<Vec<u8>>);

impl Plugin for Synced {
    fn commit(&self, _: &Call, node: &Node) -> Result<()> {
        self.0.lock().push(node.attrs.size.try_into().unwrap());
        Ok(())
    }

    fn control(&self, _: &Call, _: &[u8], out: &Data) -> Result<()> {
        out.put(&std::mem::take(&mut *self.0.lock()));
        Ok(())
    }
}

#[test]
fn the_commits_that_a_layer_makes_or_owes_reach_the_storage() {
    let below = Arc::new(over(&memory(), &built_in!(LAYER, |_, _| Ok(Synced(Mutex::default())))));
    let layer = over(&(below.clone() as _), &built_in!(LAYER, |_, _| Ok(Journaling)));
    let (owner, synced) = (user(&layer, 1), || below.control(b"").unwrap().bytes);
    for (name, size) in [("f", 1), ("log", 20)] {
        owner.file(name, 0o600);
        owner.truncate(name, size).unwrap();
    }
    let file = owner.node("f");
    layer.write(&owner.cx, &file, 0, b"x", Stability::Unstable).unwrap();
    assert_eq!(synced(), [1]);
    layer.commit(&owner.cx, &file, Stability::Unstable).unwrap();
    assert_eq!(synced(), []);
    layer.commit(&owner.cx, &file, Stability::Data).unwrap();
    assert_eq!(synced(), [20, 1]);
}

struct Careless;

impl Plugin for Careless {
    fn lookup(&self, call: &Call, dir: &Node, name: &[u8]) -> Result<Node> {
        match name {
            b"invented" => Ok(Node { id: Id::new(b"invented"), ..*dir }),
            b"up" => call.below().lookup(dir, b".."),
            _ => Err(plugin::Error::DEFAULT),
        }
    }

    fn list(&self, call: &Call, dir: &Node, after: u64, _: &Entries) -> Result<()> {
        Entries::with(|_| panic!("inside a sink"), |own| call.below().list(dir, after, own))
    }

    fn read(&self, call: &Call, file: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        call.below().read(file, offset, count + 1, out)
    }
}

#[test]
fn a_careless_layers_mistakes_are_errors() {
    let layer = over(&memory(), &built_in!(LAYER, |_, _| Ok(Careless)));
    let owner = user(&layer, 1);
    owner.file("f", 0o600);
    owner.write("f", 0, b"abc").unwrap();
    assert_eq!(owner.find("invented").err(), Some(Error::Stale));
    assert_eq!(owner.find("up").err(), Some(Error::Invalid));
    assert_eq!(owner.ls(""), Err(Error::Io));
    assert_eq!(owner.read("f", 0, 2), Err(Error::Io));
    assert_eq!(owner.cat("f").unwrap(), "abc");
}

#[test]
fn the_veto_example_hides_and_refuses_names() {
    let library = compiled(include_str!("../../../../examples/veto/veto.c")).unwrap();
    assert!(Layer::open(&library, "", memory()).err().unwrap().to_string().contains("patterns"));
    let below = memory();
    let layer = Layer::open(&library, "*.exe/.DS_Store", below.clone()).unwrap();
    let (owner, watch) = (user(&layer, 1), &mut Watch::new(Interest::Names, 10, None));
    owner.file("plain", 0o600);
    assert_eq!(owner.hear("", watch).unwrap(), "");
    user(&*below, 1).file("old.exe", 0o600);
    assert_eq!(owner.hear("", watch).unwrap(), "lost");

    assert_eq!(owner.ls("").unwrap(), ["plain"]);
    assert_eq!(owner.find("old.exe").err(), Some(Error::NotFound));
    assert_eq!(owner.make(".ds_store", New::File, SetAttrs::default()).err(), Some(Error::Denied));
    assert_eq!(owner.link("plain", "A.EXE").err(), Some(Error::Denied));
    assert_eq!(owner.rename("plain", "old.exe").err(), Some(Error::Denied));
    owner.rename("plain", "exe").unwrap();
    assert_eq!(layer.control(b"refusals").unwrap().bytes, b"3");
    assert_eq!(layer.control(b"other"), None);
}
