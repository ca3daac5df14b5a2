//! The large-file and small-file benchmarks of the LFS paper, as the FIFS paper ran them.

use std::time::Instant;

use super::files::{Files, Flush};
use crate::rig::process::milliseconds;

const LARGE_BYTES: usize = 8 << 20;
const SMALL_BYTES: usize = 1 << 10;
const SMALL_FILES: usize = 1000;
const DIRECTORIES: usize = 10;

pub(super) const PHASES: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Benchmark {
    Large { io_kib: usize },
    Small,
}

impl Benchmark {
    pub(super) const ALL: [Self; 3] =
        [Self::Large { io_kib: 256 }, Self::Large { io_kib: 8 }, Self::Small];

    pub(super) fn name(self) -> String {
        match self {
            Self::Large { io_kib } => format!("Large file, {io_kib}K"),
            Self::Small => "Small files".into(),
        }
    }

    pub(super) fn phases(self) -> [&'static str; PHASES] {
        match self {
            Self::Large { .. } => ["write", "read", "random write", "random read", "read again"],
            Self::Small => ["create", "read", "write", "write and flush", "delete"],
        }
    }

    /// Each phase's milliseconds. It checks all that it reads, and leaves nothing behind.
    pub(super) fn run(self, files: &impl Files) -> [f64; PHASES] {
        match self {
            Self::Large { io_kib } => large_file(files, io_kib << 10),
            Self::Small => small_files(files),
        }
    }
}

fn large_file(files: &impl Files, io_bytes: usize) -> [f64; PHASES] {
    let mut random = fastrand::Rng::with_seed(1);
    let [first, second] = [(); 2].map(|()| noise(&mut random, LARGE_BYTES));
    let in_order = Vec::from_iter((0..LARGE_BYTES).step_by(io_bytes));
    let mut shuffled = in_order.clone();
    random.shuffle(&mut shuffled);

    let write = |offsets: &[usize], contents: &[u8]| {
        let file = files.open("large");
        timed(offsets, |&at| files.write(&file, at, &contents[at..][..io_bytes], Flush::Yes))
    };
    let read = |offsets: &[usize], contents: &[u8]| {
        let file = files.open("large");
        timed(offsets, |&at| {
            assert!(files.read(&file, at, io_bytes) == contents[at..][..io_bytes], "wrong data");
        })
    };
    files.create("large");
    let times = [
        write(&in_order, &first),
        read(&in_order, &first),
        write(&shuffled, &second),
        read(&shuffled, &second),
        read(&in_order, &second),
    ];
    files.remove("large");
    times
}

fn small_files(files: &impl Files) -> [f64; PHASES] {
    let mut random = fastrand::Rng::with_seed(1);
    let directories = Vec::from_iter((0..DIRECTORIES).map(|index| format!("dir{index}")));
    let all = Vec::from_iter((0..SMALL_FILES).map(|index| {
        let path = format!("{}/file{index}", directories[index * DIRECTORIES / SMALL_FILES]);
        (path, noise(&mut random, SMALL_BYTES))
    }));

    let write = |flush| timed(&all, |(path, data)| files.write(&files.open(path), 0, data, flush));
    directories.iter().for_each(|path| files.make_directory(path));
    let times = [
        timed(&all, |(path, data)| files.write(&files.create(path), 0, data, Flush::No)),
        timed(&all, |(path, data)| {
            assert!(files.read(&files.open(path), 0, SMALL_BYTES) == *data, "wrong data");
        }),
        write(Flush::No),
        write(Flush::Yes),
        timed(&all, |(path, _)| files.remove(path)),
    ];
    directories.iter().for_each(|path| files.remove_directory(path));
    times
}

fn noise(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

fn timed<T>(items: &[T], step: impl FnMut(&T)) -> f64 {
    let start = Instant::now();
    items.iter().for_each(step);
    milliseconds(start.elapsed())
}
