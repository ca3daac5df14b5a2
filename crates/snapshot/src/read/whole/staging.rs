//! A hidden folder that a copy is made in, so that its destination gets all of it or nothing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

/// Dropping it deletes whatever is still in it.
pub(super) struct Staging {
    path: PathBuf,
    destination: PathBuf,
    /// A destination that exists stays: it may be a mount point, or somebody's working directory.
    is_inside: bool,
}

impl Staging {
    /// The destination must be absent, or an empty directory.
    pub(super) fn new(destination: &Path) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let is_inside = match fs::read_dir(&destination).map(|mut entries| entries.next()) {
            Ok(None) => true,
            Ok(Some(entry)) => {
                let name = entry?.file_name();
                return Err(io::Error::other(format!("it is not empty: it holds {name:?}")));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        let parent = destination.parent().filter(|_| !is_inside).unwrap_or(&destination);
        fs::create_dir_all(parent)?;
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let path = parent.join(format!(".tabard-get-{:016x}", u64::from_ne_bytes(random)));
        fs::create_dir(&path)?;
        Ok(Self { path, destination, is_inside })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// Returns the destination.
    pub(super) fn finish(self) -> io::Result<File> {
        if self.is_inside {
            // Some file systems skip names in a listing while others are being removed.
            while fs::remove_dir(&self.path).is_err() {
                let mut moved = 0;
                for entry in fs::read_dir(&self.path)? {
                    let entry = entry?;
                    rename_to_free(&entry.path(), &self.destination.join(entry.file_name()))?;
                    moved += 1;
                }
                if moved == 0 {
                    fs::remove_dir(&self.path)?;
                    break;
                }
            }
        } else {
            rename_to_free(&self.path, &self.destination)?;
        }
        File::open(&self.destination)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // It follows no link.
        fs::remove_dir_all(&self.path).ok();
    }
}

fn rename_to_free(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS has no such flag.
        Err(Errno::INVAL) if to.symlink_metadata().is_err() => fs::rename(from, to),
        renamed => Ok(renamed?),
    }
}
