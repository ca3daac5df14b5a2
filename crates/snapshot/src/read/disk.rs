//! Objects in the state folder, as a mirror sent them. They are trusted no more than a mirror's,
//! so none is synced, and any may be deleted at any time.
//!
//! Processes that share the folder keep one count of its size, in the locked file `usage`.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};
use sys::credentials::act_as_server;
use web::Bytes;

use crate::{Object, ObjectId};

/// Bytes that wait to be written. When a mirror outruns the disk, the rest is not cached.
const MAX_WAITING: u64 = 24 << 20;
/// The least that a file takes.
const BLOCK: u64 = 4096;
const MAX_FLUSH: Duration = Duration::from_secs(5);
/// The writer yields to those who wait for data.
const NICENESS: i32 = 10;

pub(super) struct Disk(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    budget: u64,
    queue: Mutex<Queue>,
    is_drained: Condvar,
}

#[derive(Default)]
struct Queue {
    objects: Vec<(ObjectId, Bytes)>,
    /// Of those, and of the ones that are being written.
    bytes: u64,
    has_writer: bool,
    has_warned: bool,
}

impl Disk {
    pub(super) fn new(folder: PathBuf, budget: u64) -> Self {
        let (queue, is_drained) = Default::default();
        Self(Arc::new(Shared { folder, budget, queue, is_drained }))
    }

    /// Not verified.
    pub(super) fn get(&self, object: &Object) -> Option<Vec<u8>> {
        act_as_server().ok().filter(|()| self.0.budget > 0)?;
        let file = File::open(self.0.folder.join(object.id.path())).ok()?;
        let size = usize::try_from(file.metadata().ok()?.len()).ok()?.min(object.stored_limit());
        let mut stored = Vec::with_capacity(size);
        (&file).take(size as u64).read_to_end(&mut stored).ok()?;
        file.set_modified(SystemTime::now()).ok();
        Some(stored)
    }

    /// Returns at once.
    pub(super) fn put(&self, id: ObjectId, stored: Bytes) {
        let mut queue = self.0.queue.lock();
        let bytes = queue.bytes + room(stored.len() as u64);
        if bytes > MAX_WAITING.min(self.0.budget) {
            return;
        }
        queue.bytes = bytes;
        queue.objects.push((id, stored));
        if !queue.has_writer {
            let shared = Arc::clone(&self.0);
            let writer = thread::Builder::new().name("cache".into()).spawn(move || shared.drain());
            queue.has_writer = writer.is_ok();
        }
    }

    pub(super) fn flush(&self) {
        let mut queue = self.0.queue.lock();
        self.0.is_drained.wait_while_for(&mut queue, |queue| queue.has_writer, MAX_FLUSH);
    }
}

impl Shared {
    fn drain(&self) {
        // On Linux this is the thread's alone.
        rustix::process::nice(NICENESS).ok();
        let mut queue = self.queue.lock();
        while !queue.objects.is_empty() {
            let (objects, bytes) = (mem::take(&mut queue.objects), queue.bytes);
            drop(queue);
            let outcome = self.write(objects, bytes);
            queue = self.queue.lock();
            queue.bytes -= bytes;
            if let Err(error) = outcome
                && !mem::replace(&mut queue.has_warned, true)
            {
                tracing::warn!("cannot write to the cache {:?}: {error}", self.folder);
            }
        }
        queue.has_writer = false;
        self.is_drained.notify_all();
    }

    fn write(&self, objects: Vec<(ObjectId, Bytes)>, bytes: u64) -> io::Result<()> {
        act_as_server()?;
        let make_folder = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        make_folder(&self.folder.join("objects"))?;
        let usage = (File::options().read(true).write(true).create(true).truncate(false))
            .open(self.folder.join("usage"))?;
        usage.lock()?;
        let mut count = [0; 8];
        let counted = usage.read_exact_at(&mut count, 0).map(|()| u64::from_be_bytes(count));
        let used = match counted {
            Ok(used) if used <= self.budget - bytes => used,
            // A quarter at a time, since each sweep looks at every file.
            _ => self.shrink_to((self.budget - bytes).min(self.budget / 4 * 3))?,
        };
        // Counted first: a crash then leaves the count too high, which the next sweep mends.
        usage.write_all_at(&(used + bytes).to_be_bytes(), 0)?;
        for (id, stored) in objects {
            let path = self.folder.join(id.path());
            fs::write(&path, &stored).or_else(|_| {
                make_folder(path.parent().unwrap_or(&self.folder))?;
                fs::write(&path, &stored)
            })?;
        }
        Ok(())
    }

    /// Deletes what was used longest ago, and returns the size of the rest.
    fn shrink_to(&self, target: u64) -> io::Result<u64> {
        let last_use = |file: &Metadata| (file.mtime(), file.mtime_nsec());
        let mut files = Vec::new();
        self.for_each(|_, file| files.push((last_use(file), room(file.len()))))?;
        files.sort_unstable();
        let mut used = 0;
        let newest_to_go = files.into_iter().rev().find(|(_, bytes)| {
            used += bytes;
            used > target
        });
        let Some((cutoff, _)) = newest_to_go else { return Ok(used) };
        let mut left = 0;
        self.for_each(|path, file| {
            if last_use(file) > cutoff || fs::remove_file(path).is_err() {
                left += room(file.len());
            }
        })?;
        Ok(left)
    }

    fn for_each(&self, mut visit: impl FnMut(&Path, &Metadata)) -> io::Result<()> {
        for folder in fs::read_dir(self.folder.join("objects"))? {
            for file in fs::read_dir(folder?.path()).into_iter().flatten().flatten() {
                if let Ok(metadata) = file.metadata() {
                    visit(&file.path(), &metadata);
                }
            }
        }
        Ok(())
    }
}

fn room(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(BLOCK)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    fn object(number: u8) -> Object {
        Object { kind: Kind::Chunk, id: ObjectId([number; 32]), limit: 5000 }
    }

    #[test]
    fn users_of_one_folder_stay_within_one_budget_and_keep_what_is_used() {
        let folder = tempfile::tempdir().unwrap();
        let disks = [0, 1].map(|_| Disk::new(folder.path().into(), 20 * BLOCK));
        for number in 0..100 {
            let disk = &disks[usize::from(number % 2)];
            disk.put(object(number).id, vec![number; 5000].into());
            while disk.0.queue.lock().has_writer {
                disk.flush();
            }
            assert_eq!(disk.get(&object(number)), Some(vec![number; 5000]));
            assert!(disk.get(&object(0)).is_some());
            let mut used = 0;
            disk.0.for_each(|_, file| used += room(file.len())).unwrap();
            assert!(used <= 20 * BLOCK, "{used}");
        }
        assert_eq!(disks[0].get(&object(1)), None);
    }
}
