//! The way back from an id to its entry, in the current root or in one that is still kept.
//!
//! A search can be set aside and taken up again, so no call waits for a long one. It ends without
//! its entry only when every root that could hold it has been shown not to.

use std::ops::ControlFlow;

use snapshot::{Directory, Entry, ObjectId};
use vfs::{Cx, Error, Recent, Result};

use super::found::Found;
use super::id::{Id, Path};
use super::list::tag_of;
use super::root::Root;

/// One step reads at most this many names of a directory, and takes at most this many leads.
const NAMES_PER_STEP: u64 = 4096;
const LEADS_PER_STEP: usize = 16;

/// Roots share most of their directories. This many that led nowhere are remembered.
const DEAD_ENDS_KEPT: usize = 256;

/// A directory that cannot be fetched may be a false lead, so a search goes on past this many.
const MAX_FAILURES: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Goal {
    pub id: Id,
    /// For a directory: the version whose cookies have this tag, in place of the current one.
    pub tag: Option<u64>,
}

impl Goal {
    /// Whether only the current root can hold it.
    pub(super) fn wants_current(self) -> bool {
        self.id.is_dir() && self.tag.is_none()
    }
}

/// What is known of the path.
pub(super) struct Clues {
    /// The goal or a directory above it, whose route stands in for the first names.
    pub anchor: Id,
    /// The names below the anchor.
    pub rest: Path,
}

pub(super) struct Search {
    goal: Goal,
    clues: Clues,
    seed: u64,
    root: Root,
    roots_begun: usize,
    /// Directories to read, each from this index on.
    pending: Vec<(Found, u64)>,
    begun: Recent<(Id, ObjectId), ()>,
    failures: u32,
    pub steps: u64,
}

impl Search {
    pub(super) fn new(goal: Goal, clues: Clues, seed: u64, root: Root) -> Self {
        let (pending, begun) = (Vec::new(), Recent::new(DEAD_ENDS_KEPT));
        Self { goal, clues, seed, root, roots_begun: 0, pending, begun, failures: 0, steps: 0 }
    }

    /// The root that was current when it began.
    pub(super) fn serial(&self) -> u64 {
        self.root.serial()
    }

    /// `None` while there is more to do. `Stale` is proof that the goal is gone.
    pub(super) fn step(&mut self, cx: &Cx) -> Result<Option<Found>> {
        self.steps += 1;
        let Some((dir, from)) = self.pending.pop() else {
            let top = self.next_top(cx)?;
            return Ok(self.meet(top));
        };
        let Ok((leads, resume)) = self.leads(cx, &dir, from) else {
            self.failures += 1;
            return if self.failures > MAX_FAILURES { Err(Error::Io) } else { Ok(None) };
        };
        let leads = Vec::from_iter(leads.into_iter().map(|entry| dir.child(self.seed, entry)));
        self.pending.extend(resume.map(|index| (dir, index)));
        Ok(leads.into_iter().find_map(|lead| self.meet(lead)))
    }

    fn next_top(&mut self, cx: &Cx) -> Result<Found> {
        let is_over = self.roots_begun > 0 && self.goal.wants_current();
        let next = if is_over { None } else { self.root.kept(cx, self.roots_begun)? };
        let (serial, top) =
            next.ok_or(if self.failures == 0 { Error::Stale } else { Error::Io })?;
        self.roots_begun += 1;
        Ok(Found::top(self.seed, serial, top))
    }

    /// Returns `found` if it is the goal, and notes it for later if it may lead there.
    fn meet(&mut self, found: Found) -> Option<Found> {
        let (Goal { id, tag }, anchor) = (self.goal, self.clues.anchor);
        if found.id == id {
            let has_tag = |tag| found.directory().is_ok_and(|it| tag_of(it) == tag);
            return tag.is_none_or(has_tag).then_some(found);
        }
        let (page, depth) = (found.directory().ok()?.id, found.id.depth());
        let is_on_the_way = depth < id.depth() && (depth != anchor.depth() || found.id == anchor);
        if is_on_the_way && self.begun.insert((found.id, page), ()).is_none() {
            self.pending.push((found, 0));
        }
        None
    }

    /// Entries of `dir` that may be on the path, and where to go on if there may be more.
    fn leads(&self, cx: &Cx, dir: &Found, from: u64) -> Result<(Vec<Entry>, Option<u64>)> {
        let (directory, level) = (dir.directory()?, dir.id.depth());
        let Some(below) = level.checked_sub(self.clues.anchor.depth()) else {
            return self.scan(cx, directory, level, from);
        };
        let name = self.clues.rest.names().nth(below as usize).ok_or(Error::Io)?;
        Ok((Vec::from_iter(self.root.lookup(cx, directory, name)?), None))
    }

    fn scan(
        &self,
        cx: &Cx,
        directory: &Directory,
        level: u32,
        from: u64,
    ) -> Result<(Vec<Entry>, Option<u64>)> {
        let (mut leads, mut next) = (Vec::new(), from);
        self.root.list(cx, directory, from, |entry| {
            next += 1;
            if self.clues.anchor.may_pass(level, &entry.name) {
                leads.push(entry.clone());
            }
            let is_enough = leads.len() == LEADS_PER_STEP || next - from == NAMES_PER_STEP;
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((leads, (next < directory.entries).then_some(next)))
    }
}
