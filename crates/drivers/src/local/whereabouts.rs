//! Whether a cached file is still inside its tree.
//!
//! The kernel can give the file's path, but that is slow. So a file that is used again and again is
//! *tethered*: each directory from the root down to it gets a watch. While none of them has lost a
//! name, the way to the file is as it was.

use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use vfs::Result;

use super::freshness::Moment;
use super::host::Host;
use super::pinned::Pinned;
use super::stat::Stat;
use super::tree::Tree;
use super::watches::{Interest, Watch};
use super::{acting, descriptor};

/// Tethering costs about as much as asking this often, for each directory on the way.
const ASKS_PER_DIRECTORY: usize = 3;

#[derive(Default)]
pub(super) struct Whereabouts(Mutex<State>);

#[derive(Default)]
struct State {
    /// Empty unless the file is tethered.
    way: Box<[Watch]>,
    /// How often the kernel has been asked since the last try at tethering.
    asks: usize,
    /// The last look that found the file inside, and when that began.
    seen: Option<(Moment, Stat)>,
}

/// Where a cached file turned out to be.
pub(super) enum Sighting {
    Inside(Stat),
    Outside(Stat),
    /// The name by which it was opened is gone, or its path is too long to tell.
    Unplaced(Stat),
}

impl Whereabouts {
    /// Whether there is a tether, and nothing has moved it.
    fn holds(&self) -> bool {
        let way = &mut self.0.lock().way;
        if !way.iter().all(Watch::is_quiet) {
            *way = Box::default();
        }
        !way.is_empty()
    }
}

impl Tree {
    /// As of some time after `horizon`. May leave the thread acting as the server.
    pub(super) fn sight(&self, file: &Pinned, horizon: Moment) -> Result<Sighting> {
        let Host { watches, clock, .. } = &*self.host;
        let state = file.whereabouts.0.lock();
        if let Some((_, stat)) = state.seen.as_ref().filter(|(began, _)| *began > horizon) {
            return Ok(Sighting::Inside(*stat));
        }
        let is_tethered = !state.way.is_empty();
        drop(state);
        let began = clock.now();
        let vouched_from = is_tethered.then(|| watches.catch_up_with(horizon, clock)).flatten();
        let vouched_from = vouched_from.filter(|_| file.whereabouts.holds());
        let is_inside = if vouched_from.is_some() { Some(true) } else { self.ask(file)? };
        let stat = Stat::of(&file.fd)?;
        Ok(match is_inside {
            Some(true) => {
                let began = vouched_from.unwrap_or(began).min(began);
                file.whereabouts.0.lock().seen = Some((began, stat));
                Sighting::Inside(stat)
            }
            Some(false) => Sighting::Outside(stat),
            None => Sighting::Unplaced(stat),
        })
    }

    /// Whether the kernel places the file below the root, if it can tell.
    fn ask(&self, file: &Pinned) -> Result<Option<bool>> {
        descriptor::with_location(&file.fd, |path| {
            Some(self.below_root(path?).inspect(|below| self.tether_if_due(file, below)).is_some())
        })
    }

    fn tether_if_due(&self, file: &Pinned, path: &[u8]) {
        // Another mount could be moved away unseen.
        if !file.region.is_watchable || file.region.mounted_at.is_some() {
            return;
        }
        let names = || path.split(|byte| *byte == b'/');
        let mut state = file.whereabouts.0.lock();
        state.asks += 1;
        if state.asks > ASKS_PER_DIRECTORY * names().count() {
            state.asks = 0;
            drop(state);
            // Whoever the thread is acting as will usually do, and saves two switches.
            let watch = || self.watch_way(file, names());
            let way = watch().or_else(|| acting::as_server().ok().and_then(|()| watch()));
            file.whereabouts.0.lock().way = way.unwrap_or_default().into();
        }
    }

    /// Each directory is watched before the next name is opened in it.
    fn watch_way<'a>(
        &self,
        file: &Pinned,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Vec<Watch>> {
        let root = self.root().ok()?.pinned;
        let (mut way, mut reached) = (Vec::new(), None::<OwnedFd>);
        for name in names {
            let dir = reached.as_ref().unwrap_or(&root.fd);
            way.push(self.host.watches.add(dir, Interest::Departures)?);
            reached = Some(descriptor::open_within_mount(dir, name).ok()?);
        }
        file.is(&Stat::of(reached?).ok()?).then_some(way)
    }
}
