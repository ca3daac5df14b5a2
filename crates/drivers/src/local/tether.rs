//! Knowing that a cached file is still inside its tree, without asking the kernel for its path.
//!
//! A file that is used again and again gets a watch on each directory from the root down to it.
//! While none of them has lost a name, the way to the file is as it was.

use std::mem;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::acting;
use super::pinned::Pinned;
use super::stat::Stat;
use super::tree::Tree;
use super::watches::{Interest, Watch};

/// Tying costs about as much as asking this often, for each directory on the way.
const ASKS_PER_DIRECTORY: usize = 3;

#[derive(Default)]
pub(super) struct Tether(Mutex<State>);

#[derive(Default)]
struct State {
    way: Box<[Watch]>,
    /// How often the kernel has been asked since the last try at tying.
    asks: usize,
}

impl Tree {
    /// False says nothing of where the file is.
    pub(super) fn is_tethered(&self, file: &Pinned) -> bool {
        if file.tether.0.lock().way.is_empty() {
            return false;
        }
        self.host.watches.catch_up();
        let way = &mut file.tether.0.lock().way;
        if !way.iter().all(Watch::is_quiet) {
            mem::take(way);
        }
        !way.is_empty()
    }

    /// Notes that the kernel has placed `file` at `path` below the root. May leave the thread acting
    /// as the server.
    pub(super) fn note_inside(&self, file: &Pinned, path: &[u8]) {
        // Another mount could be moved away unseen.
        if !file.region.is_watchable || file.region.mounted_at.is_some() {
            return;
        }
        let names = || path.split(|byte| *byte == b'/');
        let mut state = file.tether.0.lock();
        state.asks += 1;
        if state.asks > ASKS_PER_DIRECTORY * names().count() {
            state.asks = 0;
            drop(state);
            let way = self.watch_way(file, names()).unwrap_or_default();
            file.tether.0.lock().way = way.into();
        }
    }

    /// Each directory is watched before the next name is opened in it.
    fn watch_way<'a>(
        &self,
        file: &Pinned,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Vec<Watch>> {
        let root = self.root().ok()?.pinned;
        acting::as_server().ok()?;
        let (mut way, mut reached) = (Vec::new(), None::<OwnedFd>);
        for name in names {
            let dir = reached.as_ref().unwrap_or(&root.fd);
            way.push(self.host.watches.add(dir, None, Interest::Departures)?);
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let within = ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
            reached = Some(openat2(dir, name, flags, Mode::empty(), within).ok()?);
        }
        file.is(&Stat::of(reached?).ok()?).then_some(way)
    }
}
