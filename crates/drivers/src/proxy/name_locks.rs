//! NFSv3 removes and renames by name alone. These locks keep a name from changing hands, at least
//! through this driver, between the check of what it leads to and the call.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard};
use vfs::{Cx, Error, FileKey, Result};

use super::glimpses::MOMENT;
use super::link::PATIENCE;

const LOCKS: usize = 1024;

pub(super) struct NameLocks {
    hasher: RandomState,
    slots: Box<[Slot]>,
}

#[derive(Default)]
struct Slot {
    lock: Mutex<()>,
    /// How often it has been released.
    turns: AtomicU64,
}

pub(super) struct NameLock<'a> {
    slot: &'a Slot,
    _guard: MutexGuard<'a, ()>,
}

/// How and when a file was looked up.
pub(super) struct Sighting {
    dir: FileKey,
    pub name: Arc<[u8]>,
    turn: u64,
    at: Instant,
}

impl NameLocks {
    pub(super) fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            slots: (0..LOCKS).map(|_| Slot::default()).collect(),
        }
    }

    pub(super) fn lock(&self, cx: &Cx, names: &[(FileKey, &[u8])]) -> Result<Vec<NameLock<'_>>> {
        let mut indices = Vec::from_iter(names.iter().map(|(dir, name)| self.index(*dir, name)));
        indices.sort_unstable();
        indices.dedup();
        let lock = |index: usize| {
            let slot = &self.slots[index];
            let guard = slot.lock.try_lock().or_else(|| {
                (cx.will_block)();
                slot.lock.try_lock_for(PATIENCE)
            });
            Ok(NameLock { slot, _guard: guard.ok_or(Error::Delay)? })
        };
        indices.into_iter().map(lock).collect()
    }

    /// To be taken before the look-up is sent.
    pub(super) fn sighting(&self, dir: FileKey, name: &[u8]) -> Sighting {
        Sighting { dir, name: name.into(), turn: self.turn(dir, name), at: Instant::now() }
    }

    /// Whether looking the name up again, under its lock, would be no safer.
    pub(super) fn still_holds(&self, sighting: &Sighting, dir: FileKey, name: &[u8]) -> bool {
        (sighting.dir, &*sighting.name, sighting.turn) == (dir, name, self.turn(dir, name))
            && sighting.at.elapsed() < MOMENT
    }

    fn turn(&self, dir: FileKey, name: &[u8]) -> u64 {
        self.slots[self.index(dir, name)].turns.load(SeqCst)
    }

    /// Some filers ignore case.
    fn index(&self, dir: FileKey, name: &[u8]) -> usize {
        let hash = self.hasher.hash_one((dir, String::from_utf8_lossy(name).to_lowercase()));
        usize::try_from(hash % LOCKS as u64).unwrap_or_default()
    }
}

impl Drop for NameLock<'_> {
    fn drop(&mut self) {
        self.slot.turns.fetch_add(1, SeqCst);
    }
}
