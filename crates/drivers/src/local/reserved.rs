//! Keeping the server's state folder away from clients.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::stat::Inode;

pub(super) struct Reserved {
    /// As it was given, which may be through symbolic links.
    written: PathBuf,
    path: PathBuf,
    folder: Inode,
    parent: Inode,
}

impl Reserved {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let (written, path) = (std::path::absolute(folder)?, folder.canonicalize()?);
        let (folder, parent) = (inode_at(&path)?, inode_at(path.parent().unwrap_or(&path))?);
        Ok(Self { written, path, folder, parent })
    }

    pub(super) fn paths(&self) -> [&Path; 2] {
        [&self.written, &self.path]
    }

    pub(super) fn is(&self, inode: Inode) -> bool {
        self.folder == inode
    }

    /// The folder can be deleted while the server runs. Whatever then takes its place, such as a
    /// copy from a backup, is what the next start will use.
    pub(super) fn is_place(&self, dir: Inode, name: &[u8]) -> bool {
        let parent_now = || inode_at(self.path.parent()?).ok();
        self.has_name(name) && (dir == self.parent || Some(dir) == parent_now())
    }

    /// Whether a directory entry deserves a closer look.
    pub(super) fn may_be(&self, name: &[u8], number: u64) -> bool {
        number == self.folder.number || self.has_name(name)
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.path)
    }

    fn has_name(&self, name: &[u8]) -> bool {
        self.path.file_name().is_some_and(|own| own.as_bytes() == name)
    }
}

fn inode_at(path: &Path) -> io::Result<Inode> {
    path.metadata().map(|found| Inode { device: found.dev(), number: found.ino() })
}
