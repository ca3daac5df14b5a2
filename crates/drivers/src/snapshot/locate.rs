//! Finds an id's entry: in memory, else by a search, which the index may shorten.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vfs::{Cx, Error, Name, NodeId, Recent, Result};

use super::Snapshot;
use super::found::Found;
use super::id::{Id, Path};
use super::root::Root;
use super::search::{Clues, Goal, Search};

/// How long one call searches before its client is told to ask again.
const PATIENCE: Duration = Duration::from_secs(2);
const SEARCHES_KEPT: usize = 16;
const MISSES_KEPT: usize = 1024;

pub(super) struct Searches {
    unfinished: Mutex<Recent<Goal, Search>>,
    /// With the serial of the root under which each was proved gone.
    missed: Mutex<Recent<Goal, u64>>,
    pub patience: Duration,
}

impl Default for Searches {
    fn default() -> Self {
        let (unfinished, missed) = (Recent::new(SEARCHES_KEPT), Recent::new(MISSES_KEPT));
        Self { unfinished: unfinished.into(), missed: missed.into(), patience: PATIENCE }
    }
}

impl Snapshot {
    /// A directory as `root` has it, or the very version of a file.
    pub(super) fn locate(
        &self,
        cx: &Cx,
        root: &Root,
        id: Id,
        mut path: Option<Path>,
    ) -> Result<Arc<Found>> {
        if let Some(kept) = self.kept.get(&self.node_id(id)) {
            if kept.stands_under(cx, root) {
                return Ok(kept);
            }
            path = Some(kept.path.clone());
        }
        let goal = Goal { id, tag: None };
        let mut found = self.search(cx, root, goal, path)?;
        // A search that began under an earlier root may end in one that is no longer kept.
        while !found.stands_under(cx, root) {
            found = self.search(cx, root, goal, Some(found.path))?;
        }
        Ok(self.keep(found))
    }

    pub(super) fn search(
        &self,
        cx: &Cx,
        root: &Root,
        goal: Goal,
        path: Option<Path>,
    ) -> Result<Found> {
        let Searches { unfinished, missed, patience } = &self.searches;
        if missed.lock().peek(&goal) == Some(&root.serial()) {
            return Err(Error::Stale);
        }
        // What an earlier root says of a directory is of no use.
        let is_useful = |search: &Search| !goal.wants_current() || search.serial() == root.serial();
        let resumed = unfinished.lock().remove(&goal).filter(is_useful);
        let mut search = resumed.unwrap_or_else(|| {
            let clues = path.map_or_else(|| self.clues(cx, goal.id), |path| self.all_clues(path));
            Search::new(goal, clues, self.seed(), root.clone())
        });
        let began = Instant::now();
        loop {
            match search.step(cx) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) if began.elapsed() < *patience => {}
                Ok(None) => break,
                Err(Error::Stale) => {
                    missed.lock().insert(goal, search.serial());
                    return Err(Error::Stale);
                }
                Err(error) => return Err(error),
            }
        }
        let mut unfinished = unfinished.lock();
        if unfinished.peek(&goal).is_none_or(|other| other.steps < search.steps) {
            unfinished.insert(goal, search);
        }
        Err(Error::Delay)
    }

    /// Remembers `found`, which `dir` holds, for when its id comes back.
    pub(super) fn keep_child(&self, dir: &Found, found: Found) -> Arc<Found> {
        if found.is_remote
            && let Ok(name) = Name::new(&found.entry.name)
        {
            let parent = NodeId::from_pair(dir.id.stamp, dir.id.rest);
            self.host.note_place(self.index_key(found.id), &parent, name);
        }
        self.keep(found)
    }

    fn keep(&self, found: Found) -> Arc<Found> {
        let found = Arc::new(found);
        self.kept.insert(self.node_id(found.id), &found);
        found
    }

    /// Follows the index upward for as long as it knows the way.
    fn clues(&self, cx: &Cx, id: Id) -> Clues {
        (cx.will_block)();
        let (mut anchor, mut names) = (id, Vec::new());
        while let Some((parent, name)) = self.noted_place(anchor) {
            names.push(name);
            anchor = parent;
        }
        let below = |path: Path| names.iter().rev().fold(path, |path, name| path.join(name));
        match self.kept.get(&self.node_id(anchor)) {
            Some(known) => self.all_clues(below(known.path.clone())),
            None => Clues { anchor, rest: below(Path::default()) },
        }
    }

    fn all_clues(&self, path: Path) -> Clues {
        Clues { anchor: Path::default().directory_id(self.seed()), rest: path }
    }

    fn noted_place(&self, id: Id) -> Option<(Id, Box<[u8]>)> {
        let (parent, name) = self.host.noted_place(self.index_key(id))?;
        let (stamp, rest) = parent.to_pair()?;
        let parent = Id { stamp, rest };
        let fits = parent.depth() + 1 == id.depth() && id.may_pass(parent.depth(), &name);
        fits.then_some((parent, name))
    }

    fn index_key(&self, id: Id) -> (u64, u64, u64) {
        (self.seed(), id.stamp, id.rest)
    }
}
