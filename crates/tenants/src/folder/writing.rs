//! Writing files that only their owner can read, and that are never found half written.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, chown, fchown};
use std::path::Path;

use super::Files;
use crate::disk::sync;
use crate::errors::unless_absent;
use crate::name::FileName;

/// A file on its way to its name.
pub(super) const SPARE: &str = "spare";

pub(super) fn replace(
    folder: &Path,
    name: &str,
    bytes: &[u8],
    seal: fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let spare = folder.join(SPARE);
    unless_absent(fs::remove_file(&spare))?;
    seal(&write_new(&spare, bytes)?)?;
    fs::rename(&spare, folder.join(name))
}

pub(super) fn write_files(folder: &Path, files: &Files, owner: u32) -> io::Result<()> {
    make_folder(folder)?;
    chown(folder, Some(owner), Some(owner))?;
    let write = |(name, bytes): (&FileName, &Vec<u8>)| {
        let file = write_new(&folder.join(name.as_str()), bytes)?;
        fchown(&file, Some(owner), Some(owner)).map(|()| file)
    };
    // One commit of the journal then covers them all.
    let written: Vec<File> = files.iter().map(write).collect::<io::Result<_>>()?;
    written.iter().try_for_each(File::sync_all)?;
    sync(folder)
}

fn write_new(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes).map(|()| file)
}

pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}
