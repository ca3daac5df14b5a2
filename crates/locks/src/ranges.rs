//! The byte-range locks on one file, split and merged as POSIX has it.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use vfs::{ByteRange, LockMode};

use crate::Holder;

pub(crate) type Owner = (Holder, u64);

const FIRST_OWNER: Owner = (Holder::FIRST, 0);

/// A lock that is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub range: ByteRange,
    pub mode: LockMode,
    /// `None` for a program on the server.
    pub owner: Option<(Holder, u64)>,
}

impl Conflict {
    pub(crate) fn local((range, mode): (ByteRange, LockMode)) -> Self {
        Self { range, mode, owner: None }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Lock {
    pub owner: Owner,
    pub range: ByteRange,
    pub mode: LockMode,
    /// The serial of the open that it was taken through.
    pub open: u64,
}

/// A change that has been worked out but not yet made, so that it can still be refused.
#[derive(Default)]
pub(crate) struct Edit {
    pub removed: Vec<Lock>,
    pub added: Vec<Lock>,
}

#[derive(Default)]
pub(crate) struct Ranges {
    /// By owner and first byte. One owner's locks never overlap.
    by_owner: BTreeMap<(Owner, u64), Lock>,
    by_open: BTreeSet<(u64, Owner, u64)>,
    shared: Places,
    exclusive: Places,
}

impl Ranges {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_owner.is_empty()
    }

    pub(crate) fn has_exclusive(&self) -> bool {
        !self.exclusive.0.is_empty()
    }

    pub(crate) fn conflict(
        &self,
        asker: Option<Owner>,
        range: ByteRange,
        mode: LockMode,
    ) -> Option<Conflict> {
        let among = |places: &Places, mode| {
            let (range, owner) = places.over(range).find(|(_, owner)| Some(*owner) != asker)?;
            Some(Conflict { range, mode, owner: Some(owner) })
        };
        among(&self.exclusive, LockMode::Exclusive).or_else(|| match mode {
            LockMode::Exclusive => among(&self.shared, LockMode::Shared),
            LockMode::Shared => None,
        })
    }

    /// The locks taken through `open`, by owners from `from` upward.
    pub(crate) fn through(&self, open: u64, from: Owner) -> impl Iterator<Item = Lock> {
        let keys = self.by_open.range((open, from, 0)..).take_while(move |key| key.0 == open);
        keys.filter_map(|&(_, owner, first)| self.by_owner.get(&(owner, first)).copied())
    }

    pub(crate) fn plan_unlock(&self, owner: Owner, range: ByteRange) -> Edit {
        let mut edit = Edit::default();
        self.owned_over(owner, range).for_each(|old| edit.cut(old, range));
        edit
    }

    pub(crate) fn plan_lock(&self, mut new: Lock) -> Edit {
        let asked = new.range;
        let touching =
            ByteRange { first: asked.first.saturating_sub(1), last: asked.last.saturating_add(1) };
        let mut edit = Edit::default();
        for old in self.owned_over(new.owner, touching) {
            if (old.mode, old.open) == (new.mode, new.open) {
                new.range.first = new.range.first.min(old.range.first);
                new.range.last = new.range.last.max(old.range.last);
                edit.removed.push(old);
            } else if overlap(old.range, asked).is_some() {
                edit.cut(old, asked);
            }
        }
        edit.added.push(new);
        edit
    }

    pub(crate) fn apply(&mut self, edit: &Edit) {
        for lock in &edit.removed {
            self.by_owner.remove(&(lock.owner, lock.range.first));
            self.by_open.remove(&(lock.open, lock.owner, lock.range.first));
            self.places(lock.mode).0.remove(&Places::key(lock));
        }
        for lock in &edit.added {
            self.by_owner.insert((lock.owner, lock.range.first), *lock);
            self.by_open.insert((lock.open, lock.owner, lock.range.first));
            self.places(lock.mode).0.insert(Places::key(lock), lock.range.last);
        }
    }

    /// The parts of `range` that no shared lock covers.
    pub(crate) fn unshared(&self, range: ByteRange) -> Vec<ByteRange> {
        let mut covered = Vec::new();
        for (other, _) in self.shared.over(range) {
            if overlap(other, range) == Some(range) {
                return Vec::new();
            }
            covered.push(other);
        }
        covered.sort_unstable_by_key(|other| other.first);
        let (mut gaps, mut first) = (Vec::new(), range.first);
        for other in covered {
            if other.first > first {
                gaps.push(ByteRange { first, last: other.first - 1 });
            }
            if other.last >= range.last {
                return gaps;
            }
            first = first.max(other.last + 1);
        }
        gaps.push(ByteRange { first, last: range.last });
        gaps
    }

    /// From the last to the first.
    pub(crate) fn owned_over(&self, owner: Owner, range: ByteRange) -> impl Iterator<Item = Lock> {
        let backward = self.by_owner.range((owner, 0)..=(owner, range.last)).rev();
        backward.map(|(_, lock)| *lock).take_while(move |lock| lock.range.last >= range.first)
    }

    fn places(&mut self, mode: LockMode) -> &mut Places {
        match mode {
            LockMode::Shared => &mut self.shared,
            LockMode::Exclusive => &mut self.exclusive,
        }
    }
}

impl Edit {
    /// Keeps what lies outside `hole` of `old`, which overlaps it.
    fn cut(&mut self, old: Lock, hole: ByteRange) {
        self.removed.push(old);
        if old.range.first < hole.first {
            self.added.push(Lock { range: ByteRange { last: hole.first - 1, ..old.range }, ..old });
        }
        if old.range.last > hole.last {
            self.added.push(Lock { range: ByteRange { first: hole.last + 1, ..old.range }, ..old });
        }
    }
}

pub(crate) fn overlap(one: ByteRange, other: ByteRange) -> Option<ByteRange> {
    let (first, last) = (one.first.max(other.first), one.last.min(other.last));
    (first <= last).then_some(ByteRange { first, last })
}

/// Ranges that may overlap, as last byte by reach, first byte and owner.
///
/// A range's reach is its length, rounded up to a power of two, less one. Among ranges of one
/// reach, only those that start within it can run into a given place. So a search costs one
/// descent for each reach in use, of which there are 65 at most and usually two or three.
#[derive(Default)]
struct Places(BTreeMap<(u64, u64, Owner), u64>);

impl Places {
    fn key(lock: &Lock) -> (u64, u64, Owner) {
        let span = lock.range.last - lock.range.first;
        (u64::MAX.checked_shr(span.leading_zeros()).unwrap_or(0), lock.range.first, lock.owner)
    }

    fn over(&self, range: ByteRange) -> impl Iterator<Item = (ByteRange, Owner)> {
        let reach_from = |least| Some(self.0.range((least, 0, FIRST_OWNER)..).next()?.0.0);
        iter::successors(reach_from(0), move |reach| reach_from(reach.checked_add(1)?))
            .flat_map(move |reach| {
                let near = self.0.range((reach, range.first.saturating_sub(reach), FIRST_OWNER)..);
                near.take_while(move |(key, _)| key.0 == reach && key.1 <= range.last)
            })
            .filter(move |(_, last)| **last >= range.first)
            .map(|(&(_, first, owner), &last)| (ByteRange { first, last }, owner))
    }
}
