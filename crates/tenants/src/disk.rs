//! Small steps on the node's files that several of its parts take.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::str::FromStr;

/// Never found half written, and durable when this returns. `draft` is in the same folder.
pub(crate) fn write_durably(path: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_parent(path)
}

pub(crate) fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    sync(&path.with_file_name("."))
}

/// With those above it, where they are missing. Only root can enter them.
pub(crate) fn make_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Passes over names that are no `N`, such as an administrator's editor leaves.
pub(crate) fn names_in<N: FromStr>(folder: &Path) -> io::Result<Vec<N>> {
    let entries: Vec<_> = fs::read_dir(folder)?.collect::<io::Result<_>>()?;
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// A path that leads to the very file that is open, even if that is a symbolic link.
pub(crate) fn by_descriptor(file: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
