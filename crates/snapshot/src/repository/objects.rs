//! Finding, reading and adding objects.

use std::fs::File;
use std::io::{self, Write};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use super::{FEW, Repository, RepositoryError, Result, read_up_to, shelf};
use crate::{History, Malformed, Object, ObjectId, Root, Salt};

impl Repository {
    /// Whether the object is here, and whole.
    pub(crate) fn has(&self, object: &Object, salt: &Salt) -> Result<bool> {
        let found = if self.tidy {
            let name = object.id.path();
            match statat(&self.folder, &name, AtFlags::empty()) {
                Err(Errno::NOENT) => return Ok(false),
                found => found.map(drop).map_err(self.failed("read", &name)),
            }
        } else {
            self.read(object, salt).map(drop)
        };
        match found {
            Err(error) if error.is_lost() => Ok(false),
            found => found.map(|()| true),
        }
    }

    /// The object's plain bytes, verified.
    pub(crate) fn read(&self, object: &Object, salt: &Salt) -> Result<Vec<u8>> {
        let stored = read_up_to(&self.path.join(object.id.path()), object.stored_limit())?;
        object.open(salt, &stored).map_err(self.damaged(object.id))
    }

    pub(crate) fn history(&self, root: &Root) -> Result<History> {
        let plain = self.read(&root.history_object(), &root.salt)?;
        History::decode(&plain, root).map_err(self.damaged(root.history))
    }

    /// Adds or replaces an object, from any thread. `stored` is taken on trust.
    pub(crate) fn put(&self, id: ObjectId, stored: &[u8]) -> Result<()> {
        self.mark()?;
        let name = id.path();
        // Beside its place, since renames between folders take turns across the file system.
        let draft = format!("{name}.{}", rustix::thread::gettid().as_raw_nonzero());
        let written = (self.create(&draft, id).and_then(|mut file| file.write_all(stored)))
            .and_then(|()| Ok(renameat(&self.folder, &draft, &self.folder, &name)?));
        if written.is_err() {
            unlinkat(&self.folder, &draft, AtFlags::empty()).ok();
        }
        written.map_err(self.failed("write", &name))?;
        let mut unsynced = self.unsynced.lock();
        if unsynced.len() <= FEW {
            unsynced.push(id);
        }
        Ok(())
    }

    fn create(&self, name: &str, id: ObjectId) -> io::Result<File> {
        let flags =
            OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let create = || openat(&self.folder, name, flags, Mode::from_raw_mode(0o644));
        let file = match create() {
            Err(Errno::NOENT) => {
                match mkdirat(&self.folder, shelf(id.0[0]), Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => create(),
                    Err(error) => Err(error),
                }
            }
            created => created,
        };
        Ok(file?.into())
    }

    pub(super) fn damaged(&self, id: ObjectId) -> impl Fn(Malformed) -> RepositoryError {
        move |cause| RepositoryError::Damaged { path: self.path.join(id.path()), cause }
    }
}
