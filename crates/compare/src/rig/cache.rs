//! Taking our own files out of the page cache, and nobody else's.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{Advice, fadvise, syncfs};

/// Set to the root of a disk, it makes this program evict that and exit.
pub(crate) const EVICT: &str = "TABARD_BENCHMARK_EVICT";

/// Drops the data of every file on a [disk](super::disks::Disk), and all of the image beneath it.
/// Inodes and directories stay in memory.
pub(crate) fn evict(root: &Path) {
    // Dirty pages would stay. This reaches the image too, as a flush of the loop device.
    syncfs(File::open(root).expect("opening a folder")).expect("syncfs");
    drop_clean_pages(root.parent().expect("the folder with the image"));
}

fn drop_clean_pages(folder: &Path) {
    for entry in fs::read_dir(folder).expect("listing a folder") {
        let path = entry.expect("listing a folder").path();
        if path.is_dir() {
            drop_clean_pages(&path);
        } else {
            let file = File::open(path).expect("opening a file");
            fadvise(file, 0, None, Advice::DontNeed).expect("fadvise");
        }
    }
}
