//! The names that have been looked up in directories that list no others.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included};

use parking_lot::Mutex;
use vfs::{Cookie, Time};

use super::clock::tick;
use super::id::hash;

/// In all directories together. Past that, the earliest are no longer listed.
pub(super) const MAX_NAMES: usize = 8192;

/// Every cookie from here has this bit, and no other cookie does.
const MARK: u64 = 1 << 62;

/// A directory's number, and the cookie of a name in it.
type Key = (u64, Cookie);

#[derive(Default)]
pub(super) struct LookedUp(Mutex<State>);

#[derive(Default)]
struct State {
    names: BTreeMap<Key, Box<[u8]>>,
    arrivals: VecDeque<Key>,
    changed: Time,
}

impl LookedUp {
    pub(super) fn gave(cookie: Cookie) -> bool {
        cookie.0 & MARK != 0
    }

    pub(super) fn note(&self, dir: u64, name: &[u8]) {
        // It depends on the name alone, so it stays good whatever else comes and goes.
        let key = (dir, Cookie(MARK | hash(name) >> 3));
        let state = &mut *self.0.lock();
        if state.names.contains_key(&key) {
            return;
        }
        if state.arrivals.len() == MAX_NAMES
            && let Some(earliest) = state.arrivals.pop_front()
        {
            state.names.remove(&earliest);
        }
        state.names.insert(key, name.into());
        state.arrivals.push_back(key);
        state.changed = tick();
    }

    /// When any listing last changed.
    pub(super) fn changed(&self) -> Time {
        self.0.lock().changed
    }

    /// Holds no lock between names.
    pub(super) fn after(
        &self,
        dir: u64,
        mut after: Cookie,
    ) -> impl Iterator<Item = (Cookie, Box<[u8]>)> {
        std::iter::from_fn(move || {
            let rest = (Excluded((dir, after)), Included((dir, Cookie(u64::MAX))));
            let state = self.0.lock();
            let ((_, cookie), name) = state.names.range(rest).next()?;
            after = *cookie;
            Some((after, name.clone()))
        })
    }
}
