//! What all encrypted volumes of the process share, since two of them may reach the same files:
//! a lock for each file in use, the ids of files and directories used lately, and torn writes.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RwLock};
use vfs::{Cx, Delta, FileKey, Node, Recent, Time};

use super::keys::Nonce;

/// Up to twice as many are kept, at about 60 bytes each.
const REMEMBERED: usize = 16_384;

static LOCKS: LazyLock<Mutex<HashMap<FileKey, Arc<RwLock<()>>>>> = LazyLock::new(Mutex::default);

/// A file's id or a directory's IV, and the change time at which that was so.
static IDS: LazyLock<Mutex<Recent<FileKey, (Nonce, Time)>>> =
    LazyLock::new(|| Mutex::new(Recent::new(REMEMBERED)));

/// Up to twice as many are kept, at up to 1 MiB each.
const INTERRUPTED_KEPT: usize = 32;

static INTERRUPTED: LazyLock<Mutex<Recent<FileKey, Arc<Interrupted>>>> =
    LazyLock::new(|| Mutex::new(Recent::new(INTERRUPTED_KEPT)));

/// A write during which the storage went away. It may have stopped inside a block, which the
/// client's retry could not mend, so it is repeated before the file is used again.
pub(super) struct Interrupted {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hold {
    Alone,
    Shared,
}

/// Runs `act` with all the locks, which are taken in one order. `act` must take no others.
pub(super) fn holding<T>(cx: &Cx, wanted: &mut [(FileKey, Hold)], act: impl FnOnce() -> T) -> T {
    wanted.sort_unstable_by_key(|(key, hold)| (key.0, *hold));
    holding_sorted(cx, wanted, act)
}

fn holding_sorted<T>(cx: &Cx, wanted: &[(FileKey, Hold)], act: impl FnOnce() -> T) -> T {
    let Some(&(key, hold)) = wanted.first() else { return act() };
    let rest = &wanted[wanted.partition_point(|(other, _)| *other == key)..];
    let lock = Arc::clone(LOCKS.lock().entry(key).or_default());
    let result = match hold {
        Hold::Alone => {
            let _held = lock.try_write().unwrap_or_else(|| waiting(cx, || lock.write()));
            holding_sorted(cx, rest, act)
        }
        Hold::Shared => {
            let _held = lock.try_read().unwrap_or_else(|| waiting(cx, || lock.read()));
            holding_sorted(cx, rest, act)
        }
    };
    let mut locks = LOCKS.lock();
    if Arc::strong_count(&lock) == 2 {
        locks.remove(&key);
    }
    // While the table is locked, so that the last user is sure to see that it is the last.
    drop(lock);
    result
}

fn waiting<T>(cx: &Cx, wait: impl FnOnce() -> T) -> T {
    (cx.will_block)();
    wait()
}

/// Nothing, if the node has been changed by anyone else since.
pub(super) fn recall(node: &Node) -> Option<Nonce> {
    IDS.lock().peek(&node.key).filter(|(_, ctime)| *ctime == node.attrs.ctime).map(|(id, _)| *id)
}

pub(super) fn remember(key: FileKey, id: Nonce, ctime: Time) {
    IDS.lock().insert(key, (id, ctime));
}

/// For a change that leaves the id as it was.
pub(super) fn carry_over(key: FileKey, delta: &Delta) {
    let mut ids = IDS.lock();
    if let Some(&(id, _)) = ids.peek(&key).filter(|(_, ctime)| *ctime == delta.before.ctime) {
        ids.insert(key, (id, delta.after.ctime));
    }
}

pub(super) fn forget(key: FileKey) {
    IDS.lock().remove(&key);
}

pub(super) fn interrupted(key: FileKey) -> Option<Arc<Interrupted>> {
    INTERRUPTED.lock().peek(&key).cloned()
}

pub(super) fn set_interrupted(key: FileKey, write: Option<Interrupted>) {
    let mut all = INTERRUPTED.lock();
    match write {
        Some(write) => all.insert(key, Arc::new(write)),
        None => all.remove(&key),
    };
}
