//! What only `encrypt` has to get right. The tests of the binary compare it with gocryptfs.

mod crashes;
mod damage;
mod interruptions;
mod setup;

use std::sync::Arc;
use std::thread;

use drivers::Memory;
use layers::encrypted::{COSTS, Encrypted, Passphrase, prepare};
use vfs::conformance::Actor;
use vfs::watch::Interest;
use vfs::{Caller, Content, Error, Fs, New, SetAttrs, Space, Watch};

use crate::disk::Disk;
use crate::{memory, user};

const HEADER: u64 = 18;
const SEALED: u64 = 4128;

fn passphrase() -> Passphrase {
    Passphrase::new(b"open sesame").unwrap()
}

fn open(below: &Arc<dyn Fs>) -> Encrypted {
    Encrypted::open(below.clone(), &passphrase()).unwrap()
}

fn encrypted(below: &Arc<dyn Fs>) -> Encrypted {
    prepare(&**below, Caller::ROOT, &passphrase(), *COSTS.start()).unwrap();
    open(below)
}

fn root(fs: &dyn Fs) -> Actor<'_> {
    Actor::new(fs, Caller::ROOT)
}

fn pattern(len: usize) -> Vec<u8> {
    (1..=251).cycle().take(len).collect()
}

fn contents(actor: Actor, path: &str) -> vfs::Result<Vec<u8>> {
    actor.read(path, 0, 1 << 30).map(|(data, _)| data)
}

/// The name under which an entry of the root is stored.
fn stored_name(below: &dyn Fs, fs: &dyn Fs, name: &str) -> String {
    let (id, names) = (root(fs).node(name).id, root(below).ls("").unwrap());
    names.into_iter().find(|stored| root(below).node(stored).id == id).unwrap()
}

#[test]
fn it_conforms_over_memory() {
    crate::conforms_but_for(&[], || encrypted(&memory()));
}

#[test]
fn it_conforms_over_a_disk() {
    for case in vfs::conformance::CASES {
        eprintln!("{}", case.name);
        let disk = Disk::new();
        (case.run)(&encrypted(&disk.fs));
    }
}

#[test]
fn changes_at_the_edges_of_blocks_match_a_plain_file() {
    let (plain, fs) = (memory(), encrypted(&memory()));
    let both = [root(&*plain), root(&fs)];
    both.iter().for_each(|actor| drop(actor.file("f", 0o600)));
    let mut random = fastrand::Rng::with_seed(1);
    let mut near_an_edge = || (random.u64(0..6) * 4096 + random.u64(0..5)).saturating_sub(2);
    let data = pattern(30_000);
    for step in 0..2000 {
        let (a, b) = (near_an_edge(), near_an_edge());
        let len = usize::try_from(b).unwrap();
        let [expected, got] = both.map(|actor| {
            let delta = match step % 7 {
                0 | 1 => actor.write("f", a, &data[step..][..len]).map(|it| it.delta.after),
                2 | 3 => actor.truncate("f", a),
                4 => actor.allocate("f", a, b, Space::Punch).map(|it| it.after),
                5 => actor.allocate("f", a, b, Space::Reserve).map(|it| it.after),
                _ => actor.copy(("f", a), ("f", a + b), b).map(|it| it.delta.after),
            };
            (delta.map(|it| it.size), actor.read("f", a, len), contents(actor, "f").unwrap())
        });
        assert!(expected == got, "step {step}, {a} and {b}");
        let data = both[1].seek("f", 0, Content::Data).unwrap().unwrap_or(u64::MAX);
        assert!((0..data).zip(&got.2).all(|(_, byte)| *byte == 0), "step {step}");
    }
}

#[test]
fn writers_in_one_block_keep_each_others_bytes_even_through_two_volumes() {
    let below = memory();
    let volumes = [encrypted(&below), open(&below)];
    root(&volumes[0]).file("f", 0o600);
    thread::scope(|scope| {
        for (writer, fs) in (0..4).zip(volumes.iter().cycle()) {
            scope.spawn(move || {
                for offset in (4000..4400).skip(writer).step_by(4) {
                    root(fs).write("f", offset, b"x").unwrap();
                    assert_eq!(root(fs).read("f", offset, 1).unwrap().0, b"x");
                }
            });
        }
    });
    assert_eq!(root(&volumes[1]).read("f", 4000, 999), Ok((vec![b'x'; 400], true)));
}

#[test]
fn a_full_disk_costs_nothing_that_was_written() {
    let data = pattern(80_000);
    for (old, offset) in [(0, 0), (0, 9000), (100, 100), (4000, 0), (4000, 4000), (4096, 20_000)] {
        for (free, is_sparse) in (0..4).flat_map(|free| [(free, false), (free, true)]) {
            let below: Arc<dyn Fs> = Arc::new(Memory::new(256 << 10));
            let fs = encrypted(&below);
            let actor = root(&fs);
            actor.file("f", 0o600);
            actor.write("f", 0, &data[7..][..old]).unwrap();
            if is_sparse {
                actor.truncate("f", 1 << 17).unwrap();
            }
            let mut model = contents(actor, "f").unwrap();
            root(&*below).file("ballast", 0o600);
            let taken = root(&*below).write("ballast", 0, &vec![1; 256 << 10]).unwrap().count;
            root(&*below).truncate("ballast", (taken - free * 4096) as u64).unwrap();

            let count = match actor.write("f", offset as u64, &data) {
                Err(Error::NoSpace) => 0,
                written => written.unwrap().count,
            };
            if count > 0 {
                model.resize(model.len().max(offset + count), 0);
                model[offset..][..count].copy_from_slice(&data[..count]);
            }
            let kept = contents(actor, "f").unwrap();
            assert_eq!(kept.len(), model.len(), "{old} {offset} {free} {is_sparse}");
            // A write that fails may have been done in part.
            let is_right = |at: usize| {
                kept[at] == model[at] || (at >= offset && kept[at] == data[at - offset])
            };
            assert!((0..kept.len()).all(is_right), "{old} {offset} {free} {is_sparse}");
        }
    }
}

#[test]
fn side_files_are_out_of_reach_and_in_nobodys_way() {
    let (disk, long) = (Disk::new(), "x".repeat(200));
    let fs = encrypted(&disk.fs);
    let [alice, bob, carol] = [1, 2, 3].map(|id| Actor::new(&fs, user(id, id)));
    for name in ["gocryptfs.conf", "gocryptfs.diriv"] {
        assert_eq!(root(&fs).find(name).err(), Some(Error::NotFound));
        alice.file(name, 0o600);
        alice.remove(name).unwrap();
    }

    // Alice made the side file in a sticky directory, but the file has become Bob's.
    alice.file(&long, 0o600);
    root(&fs).chown(&long, 2).unwrap();
    assert_eq!(carol.remove(&long), Err(Error::NotPermitted));
    assert_eq!(alice.make(&long, New::File, SetAttrs::default()).err(), Some(Error::Exists));
    assert_eq!(root(&open(&disk.fs)).ls("").unwrap(), [&*long]);
    bob.remove(&long).unwrap();

    // Removing an empty directory takes no right to it, and a refusal leaves it untouched.
    alice.dir("shared", 0o777);
    alice.chmod("shared", 0o2777).unwrap();
    for mode in [0, 0o100, 0o500, 0o1777] {
        let made = bob.dir("shared/d", mode).attrs;
        assert_eq!((made.mode, made.gid), (mode | 0o2000, 1));
        alice.chmod("shared", 0o2755).unwrap();
        assert_eq!(carol.remove("shared/d"), Err(Error::Denied));
        assert_eq!(alice.attrs("shared/d").ctime, made.ctime);
        alice.chmod("shared", 0o2777).unwrap();
        carol.dir("shared/e", 0o700);
        carol.rename("shared/e", "shared/d").unwrap();
        alice.remove("shared/d").unwrap();
    }
    alice.remove("shared").unwrap();
    assert_eq!(root(&*disk.fs).ls("").unwrap(), ["gocryptfs.conf", "gocryptfs.diriv"]);
}

#[test]
fn a_watcher_hears_long_names_and_no_side_files() {
    let (fs, [a, b]) = (encrypted(&memory()), ["a", "b"].map(|name| name.repeat(200)));
    let (actor, watch) = (root(&fs), &mut Watch::new(Interest::Everything, 100, None));
    actor.hear("", watch).unwrap();
    actor.file(&a, 0o600);
    actor.rename(&a, &b).unwrap();
    actor.remove(&b).unwrap();
    assert_eq!(actor.hear("", watch).unwrap(), format!("added {a}, renamed {a} {b}, removed {b}"));
}

#[test]
fn targets_and_attributes_have_less_room_than_in_the_clear() {
    let (plain, encrypted) = (memory(), encrypted(&memory()));
    for (fs, target, name, value) in [(&*plain, 4095, 250, 65_536), (&encrypted, 3039, 170, 65_504)]
    {
        let root = root(fs);
        let link = |len| root.make("s", New::Symlink(&vec![b'x'; len]), SetAttrs::default()).err();
        assert_eq!([target + 1, target].map(link), [Some(Error::NameTooLong), None]);
        root.file("f", 0o600);
        let set = |name, value| {
            root.set_xattr("f", &"n".repeat(name), vfs::XattrEdit::Set(&vec![0; value])).err()
        };
        let outcomes = [set(name, value), set(name + 1, value), set(name, value + 1)];
        assert_eq!(outcomes, [None, Some(Error::NameTooLong), Some(Error::TooLarge)]);
    }
}
