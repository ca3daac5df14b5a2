//! Fetches and memory, for a million files in one directory and for one file of 10 GB.
//!
//! Nothing here is timed, so the steps run side by side.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread::{self, sleep};
use std::time::Duration;

use testkit::{MockMirror, shell};

use super::Desk;
use crate::report::numbers::{figure, verdict, whole};
use crate::report::table::Table;
use crate::rig::disks::Disk;

const MOST_FETCHES: usize = 6;
const MOST_MIB: f64 = 256.0;
/// The large file has a number this often, so that no two of its chunks are alike.
const STAMP_EVERY: usize = 256 << 10;
/// For fetches that a lookup has started and not waited for.
const SETTLE: Duration = Duration::from_millis(300);

pub(super) fn measure(desk: &Desk) -> String {
    let (files, bytes) = desk.run.scale((1_000_000, 10_000_000_000), (5000, 100_000_000));
    let disk = Disk::for_tiny_files(3 * files);
    let (wide, long) = (disk.root.join("wide"), desk.path("long"));
    let (many, one) = thread::scope(|scope| {
        let one = scope.spawn(|| {
            make_long_file(&long, bytes);
            peaks(desk, &long, "cat file | wc -c", bytes)
        });
        make_files(&wide.join("big"), files);
        let many = peaks(desk, &wide, "find big -type f -size 1 | wc -l", files.into());
        (many, one.join().expect("measuring the large file"))
    });
    let heads =
        ["Peak memory, MiB", "`publish`", "`mirror pull`", "`verify`", "`mount`", "Target", "Met"];
    let mut memory = Table::new(heads);
    for (what, peaks) in [
        (format!("{} files", whole(files)), many),
        (format!("One file of {} GB", bytes as f64 / 1e9), one),
    ] {
        let met = verdict(peaks.iter().all(|&peak| peak < MOST_MIB));
        let [publish, pull, verify, mount] = peaks.map(figure);
        memory.add([what, publish, pull, verify, mount, format!("< {MOST_MIB}"), met]);
    }

    let mut lookups = Table::new(["Cold lookup", "Fetches", "Target", "Met"]);
    let present = [0, files / 2, files - 1].map(|index| fetches(desk, &wide, &name(index), true));
    let absent = fetches(desk, &wide, &format!("{}x", name(files / 3)), false);
    for (what, count) in [
        (format!("A name among {}", whole(files)), present.into_iter().fold(0, usize::max)),
        ("A name that is not there".into(), absent),
    ] {
        let target = format!("≤ {MOST_FETCHES}");
        lookups.add([what, count.to_string(), target, verdict(count <= MOST_FETCHES)]);
    }
    format!("{lookups}\n{memory}")
}

/// Of publishing, pulling, verifying, and a mount in which `script` must print `expected`.
fn peaks(desk: &Desk, tree: &Path, script: &str, expected: u64) -> [f64; 4] {
    let repository = repository_of(tree);
    let publish = peak_mib(&desk.publish(tree, &repository));
    let address = desk.address(&repository, &format!("file://{}", repository.display()));
    let copy = tree.with_extension("copy");
    thread::scope(|scope| {
        let pull =
            scope.spawn(|| peak_mib(&desk.tabard(&format!("mirror pull {address} --to {copy:?}"))));
        let verify = peak_mib(&desk.tabard(&format!("verify {address}")));
        let mount = desk.mount(&address);
        assert_eq!(shell(&format!("cd {:?}; {script}", mount.path(""))), expected.to_string());
        [publish, pull.join().expect("pulling"), verify, mount.end()]
    })
}

fn peak_mib(command: &str) -> f64 {
    let report = tempfile::NamedTempFile::new().expect("making a file");
    let path = report.path();
    let kib =
        shell(&format!("/usr/bin/time -f %M -o {path:?} {command} > /dev/null; cat {path:?}"));
    kib.parse::<f64>().expect("a number") / 1024.0
}

/// All that a new mount asks of its mirror, up to and for one lookup.
fn fetches(desk: &Desk, tree: &Path, name: &str, exists: bool) -> usize {
    let repository = repository_of(tree);
    let mirror = MockMirror::start(&repository);
    let mount = desk.mount(&desk.address(&repository, &mirror.url()));
    assert_eq!(fs::exists(mount.path("big").join(name)).expect("a lookup"), exists);
    sleep(SETTLE);
    mount.end();
    mirror.take_traffic().paths.len()
}

fn repository_of(tree: &Path) -> PathBuf {
    tree.with_extension("repo")
}

/// No two are alike.
fn make_files(directory: &Path, count: u32) {
    fs::create_dir_all(directory).expect("making a directory");
    for name in (0..count).map(name) {
        fs::write(directory.join(&name), name).expect("making a file");
    }
}

fn name(index: u32) -> String {
    format!("file-{index:07}")
}

fn make_long_file(directory: &Path, size: u64) {
    fs::create_dir(directory).expect("making a directory");
    let file = File::create(directory.join("file")).expect("making a file");
    for offset in (0..size).step_by(STAMP_EVERY) {
        file.write_all_at(&offset.to_be_bytes(), offset).expect("writing");
    }
    file.set_len(size).expect("setting a size");
}
