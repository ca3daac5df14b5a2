//! The indexes of the directories in use, within a budget.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use vfs::{At, Cx, Delta, FileKey, Fs, Name, Node, Result};

use super::index::{Index, digest};

/// About one and a half million names.
const MAX_BYTES: usize = 128 << 20;
const MAX_DIRECTORIES: usize = 4096;
const CLAIMS: usize = 1024;

/// With the file system's id, because a mount that is not served shows as an empty directory.
type Key = (FileKey, u64);

/// How names are spelled on disk. One serves all stacks, so that overlapping exports agree.
pub struct Spellings {
    max_bytes: usize,
    shelf: Mutex<Shelf>,
    claims: Box<[Mutex<()>]>,
}

#[derive(Default)]
struct Shelf {
    kept: HashMap<Key, Kept>,
    bytes: usize,
}

struct Kept {
    index: Arc<Mutex<Index>>,
    bytes: usize,
    used_at: Instant,
}

/// A change to a directory whose index would not hear of it otherwise.
pub(super) struct Changing(Option<Arc<Mutex<Index>>>);

impl Default for Spellings {
    fn default() -> Self {
        Self::within(MAX_BYTES)
    }
}

impl Spellings {
    pub fn within(max_bytes: usize) -> Self {
        let claims = (0..CLAIMS).map(|_| Mutex::new(())).collect();
        Self { max_bytes, shelf: Mutex::default(), claims }
    }

    /// The other spellings of a name, hidden ones too, in ascending order.
    pub(super) fn of(&self, driver: &dyn Fs, cx: &Cx, at: At) -> Result<Vec<Arc<[u8]>>> {
        let index = self.shelf.lock().index(key(at.dir));
        let mut index = index.lock();
        let found = index.spellings(driver, cx, (at.dir, at.name), self.max_bytes);
        let bytes = index.bytes;
        drop(index);
        let _evicted = self.shelf.lock().weigh(key(at.dir), bytes, self.max_bytes);
        found
    }

    /// Keeps other clients from taking any spelling of the name.
    pub(super) fn claim(&self, at: At) -> MutexGuard<'_, ()> {
        let mixed = at.dir.key.0.iter().fold(digest(at.name.as_bytes()), |all, part| all ^ part);
        self.claims[usize::try_from(mixed % CLAIMS as u64).unwrap_or_default()].lock()
    }

    pub(super) fn changing(&self, dir: &Node) -> Changing {
        let index = self.shelf.lock().kept.get(&key(dir)).map(|kept| Arc::clone(&kept.index));
        Changing(index.filter(|index| {
            let mut index = index.lock();
            index.changing += usize::from(index.needs_notes());
            index.needs_notes()
        }))
    }
}

impl Changing {
    pub(super) fn note(&self, delta: &Delta, gone: Option<Name>, new: Option<Name>) {
        self.0.iter().for_each(|index| index.lock().note(delta, gone, new));
    }
}

impl Drop for Changing {
    fn drop(&mut self) {
        self.0.iter().for_each(|index| index.lock().changing -= 1);
    }
}

impl Shelf {
    fn index(&mut self, key: Key) -> Arc<Mutex<Index>> {
        let used_at = Instant::now();
        let new = || Kept { index: Arc::new(Mutex::new(Index::new())), bytes: 0, used_at };
        let kept = self.kept.entry(key).or_insert_with(new);
        kept.used_at = used_at;
        Arc::clone(&kept.index)
    }

    /// Returns the indexes that made room, to be dropped once the shelf is unlocked.
    fn weigh(&mut self, key: Key, bytes: usize, max_bytes: usize) -> Vec<Kept> {
        if let Some(kept) = self.kept.get_mut(&key) {
            self.bytes = self.bytes + bytes - std::mem::replace(&mut kept.bytes, bytes);
        }
        if self.bytes <= max_bytes && self.kept.len() <= MAX_DIRECTORIES {
            return Vec::new();
        }
        let others = self.kept.iter().filter(|(other, _)| **other != key);
        let mut by_age: Vec<_> = others.map(|(key, kept)| (kept.used_at, *key)).collect();
        by_age.sort_unstable_by_key(|(used_at, _)| *used_at);
        let mut evicted = Vec::new();
        for (_, key) in by_age {
            // An eighth at a time, so that sorting is rare.
            if self.bytes <= max_bytes / 8 * 7 && self.kept.len() <= MAX_DIRECTORIES / 8 * 7 {
                break;
            }
            evicted.extend(self.kept.remove(&key).inspect(|kept| self.bytes -= kept.bytes));
        }
        evicted
    }
}

fn key(dir: &Node) -> Key {
    (dir.key, dir.attrs.fs_id)
}
