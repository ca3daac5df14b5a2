//! A repository in a local folder, open for writing.
//!
//! | Path | Holds |
//! |---|---|
//! | `root`, `objects/` | What is served |
//! | `.tabard/lock` | Held by the one writer |
//! | `.tabard/untidy` | Says that objects which no root reaches may be torn, or lack their parts |
//! | `.tabard/replaced/TIME-SERIAL` | A root that readers may still be using |

mod collect;
mod objects;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::{Malformed, ObjectId, RootFile};

pub use collect::Collected;

const OBJECTS: &str = "objects";
const OWN: &str = ".tabard";
const LOCK: &str = ".tabard/lock";
const UNTIDY: &str = ".tabard/untidy";
const REPLACED: &str = ".tabard/replaced";
const NEXT_ROOT: &str = ".tabard/root";

/// Up to so many new objects are synced one by one. More are synced with their whole file system,
/// which is quicker for each but waits for every other program's writes too.
const FEW: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum RepositoryError {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path:?} is damaged: {cause}")]
    Damaged { path: PathBuf, cause: Malformed },
    #[error("another publish or pull is writing to {0:?}")]
    Busy(PathBuf),
    #[error("{0:?} has an \"objects\" folder, but is not a repository")]
    Foreign(PathBuf),
}

impl RepositoryError {
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    /// Whether something is missing or damaged, so that trying again is of no use.
    pub(crate) fn is_lost(&self) -> bool {
        self.is_missing() || matches!(self, Self::Damaged { .. })
    }
}

type Result<T> = std::result::Result<T, RepositoryError>;

/// Put the objects, [`commit`](Self::commit) a root, then [`collect`](Self::collect). A writer
/// that stops anywhere on the way leaves the last committed snapshot whole.
pub(crate) struct Repository {
    path: PathBuf,
    /// Opened before any write, so that syncing its file system reports every failure since.
    folder: File,
    current: Option<RootFile>,
    tidy: bool,
    /// Set while the mark of untidiness is on the disk.
    marked: OnceLock<()>,
    /// The objects put since the last commit, up to one more than [`FEW`].
    unsynced: Mutex<Vec<ObjectId>>,
    _lock: File,
}

impl Repository {
    /// Makes the folder if need be, and keeps other writers out until it is dropped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed =
            |cause| RepositoryError::Io { action: "write to", path: path.to_owned(), cause };
        let [has_objects, has_own, has_root] =
            [OBJECTS, OWN, RootFile::PATH].map(|name| path.join(name).exists());
        if has_objects && !has_own && !has_root {
            return Err(RepositoryError::Foreign(path.to_owned()));
        }
        // Nothing is added to a folder whose `root` is something else.
        read_root(path)?;
        fs::create_dir_all(path).map_err(failed)?;
        let private = DirBuilder::new().recursive(true).mode(0o700).create(path.join(REPLACED));
        private.and_then(|()| fs::create_dir_all(path.join(OBJECTS))).map_err(failed)?;
        let lock = File::create(path.join(LOCK)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => RepositoryError::Busy(path.to_owned()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let mut repository = Self {
            path: path.to_owned(),
            folder: File::open(path).map_err(failed)?,
            current: read_root(path)?,
            tidy: true,
            marked: OnceLock::new(),
            unsynced: Mutex::default(),
            _lock: lock,
        };
        let is_copy = has_objects && !(has_own && has_root);
        if is_copy || path.join(UNTIDY).try_exists().map_err(failed)? {
            repository.distrust()?;
        }
        Ok(repository)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn current(&self) -> Option<&RootFile> {
        self.current.as_ref()
    }

    /// Whether the last writer finished. Only then does an object that was here at the start stand
    /// for all that it refers to.
    pub(crate) fn is_tidy(&self) -> bool {
        self.tidy
    }

    /// Makes [`Self::has`] verify what it finds, until the next collection.
    pub(crate) fn distrust(&mut self) -> Result<()> {
        self.tidy = false;
        self.mark()
    }

    /// Makes `file` the repository's `root`, once all that was put is on the disk. By now, all
    /// that those objects and `file` refer to must be here. `now` is in seconds since 1970.
    pub(crate) fn commit(&mut self, file: RootFile, now: u64) -> Result<()> {
        if let Err(error) = self.sync_objects() {
            // What failed to reach the disk may still read well from memory.
            self.abandon(now).ok();
            return Err(error);
        }
        if let Some(old) = self.current.as_ref().filter(|old| old.root != file.root) {
            self.write(&format!("{REPLACED}/{now}-{}", old.root.serial), old.root.text())?;
            self.sync(REPLACED)?;
        }
        self.write(NEXT_ROOT, &file.encode())?;
        fs::rename(self.path.join(NEXT_ROOT), self.path.join(RootFile::PATH))
            .map_err(self.failed("replace", RootFile::PATH))?;
        if self.current.replace(file).is_none() {
            // The folder itself may be new. Its parent may be unreadable, and is then no news.
            self.sync("..").ok();
        }
        self.sync(".")?;
        if self.tidy { self.unmark() } else { Ok(()) }
    }

    fn sync_objects(&mut self) -> Result<()> {
        let unsynced = std::mem::take(self.unsynced.get_mut());
        if !self.tidy || unsynced.len() > FEW {
            return rustix::fs::syncfs(&self.folder).map_err(self.failed("sync", OBJECTS));
        }
        unsynced.iter().try_for_each(|id| self.sync(&id.path()))?;
        unsynced.iter().try_for_each(|id| self.sync(&shelf(id.0[0])))?;
        self.sync(OBJECTS)?;
        self.sync(".")
    }

    /// The mark reaches the disk before any change that it warns of.
    fn mark(&self) -> Result<()> {
        if self.marked.get().is_none() {
            self.write(UNTIDY, "")?;
            self.sync(OWN)?;
            self.marked.set(()).ok();
        }
        Ok(())
    }

    fn unmark(&mut self) -> Result<()> {
        if self.marked.take().is_some() { self.remove(UNTIDY) } else { Ok(()) }
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let mut options = OpenOptions::new();
        (options.write(true).create(true).truncate(true).mode(0o644).open(self.path.join(name)))
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
            .map_err(self.failed("write", name))
    }

    fn sync(&self, name: &str) -> Result<()> {
        let synced = File::open(self.path.join(name)).and_then(|file| file.sync_all());
        synced.map_err(self.failed("sync", name))
    }

    fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(self.failed("remove", name)),
        }
    }

    fn failed<E: Into<io::Error>>(
        &self,
        action: &'static str,
        name: &str,
    ) -> impl Fn(E) -> RepositoryError {
        move |cause| RepositoryError::Io { action, path: self.path.join(name), cause: cause.into() }
    }
}

/// The folder of the objects whose ids start with `byte`.
fn shelf(byte: u8) -> String {
    format!("{OBJECTS}/{byte:02x}")
}

fn read_root(repository: &Path) -> Result<Option<RootFile>> {
    let path = repository.join(RootFile::PATH);
    match read_up_to(&path, RootFile::MAX_SIZE) {
        Err(error) if error.is_missing() => Ok(None),
        Err(error) => Err(error),
        Ok(bytes) => RootFile::parse(&bytes).map(Some).map_err(|cause| {
            if RootFile::is_newer(&bytes) {
                RepositoryError::Io { action: "use", path, cause: io::Error::other(cause) }
            } else {
                RepositoryError::Damaged { path, cause }
            }
        }),
    }
}

/// Reads one byte more than `limit`, for the decoder to refuse.
fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| RepositoryError::Io { action: "read", path: path.to_owned(), cause })?;
    Ok(bytes)
}
