//! Byte-range locks as Windows has them: each belongs to an open, they stack and never merge, and
//! they bind reads and writes (MS-FSA 2.1.4.10).

use vfs::{ByteRange, LockMode};

use crate::status::{Result, Status};

/// Every read and write of a stream is compared with each of its locks.
const MAX_PER_STREAM: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub offset: u64,
    pub len: u64,
}

impl Span {
    /// Whether it ends within the 2^64 bytes that there are.
    pub(super) fn is_valid(self) -> bool {
        self.end() <= 1 << 64
    }

    pub(super) fn bytes(self) -> Option<ByteRange> {
        Some(ByteRange {
            first: self.offset,
            last: self.offset.saturating_add(self.len.checked_sub(1)?),
        })
    }

    /// An empty span lies between two bytes, and meets one that has both.
    fn meets(self, other: Self) -> bool {
        u128::from(self.offset) < other.end() && u128::from(other.offset) < self.end()
    }

    fn end(self) -> u128 {
        u128::from(self.offset) + u128::from(self.len)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lock {
    /// The open's persistent id.
    pub owner: u64,
    pub span: Span,
    pub mode: LockMode,
}

#[derive(Default)]
pub(super) struct Locks(Vec<Lock>);

impl Locks {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn all(&self) -> &[Lock] {
        &self.0
    }

    /// A shared lock may lie on its owner's exclusive one. An exclusive lock may lie on nothing.
    pub(super) fn bar(&self, new: Lock) -> bool {
        self.over(new.span).any(|held| new.mode == LockMode::Exclusive || held.excludes(new.owner))
    }

    /// A write is `Exclusive`. A shared lock keeps even its owner from writing.
    pub(super) fn bar_io(&self, owner: u64, span: Span, mode: LockMode) -> bool {
        let forbids_write =
            |held: &Lock| (mode, held.mode) == (LockMode::Exclusive, LockMode::Shared);
        self.over(span).any(|held| held.excludes(owner) || forbids_write(held))
    }

    pub(super) fn add(&mut self, lock: Lock) -> Result<()> {
        if self.0.len() == MAX_PER_STREAM {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        self.0.push(lock);
        Ok(())
    }

    /// Returns whether there was such a lock.
    pub(super) fn remove(&mut self, lock: Lock) -> bool {
        let index = self.0.iter().rposition(|held| *held == lock);
        index.map(|index| self.0.swap_remove(index)).is_some()
    }

    pub(super) fn remove_all(&mut self, owner: u64) {
        self.0.retain(|held| held.owner != owner);
    }

    /// Cuts `span` into parts, each with the strongest mode in which `owner` holds it. That is how
    /// POSIX would have the same locks.
    pub(super) fn flattened(&self, owner: u64, span: Span) -> Vec<(ByteRange, Option<LockMode>)> {
        let (start, end) = (u128::from(span.offset), span.end());
        let mut edges = vec![(end, LockMode::Shared, 0)];
        for held in self.over(span).filter(|held| held.owner == owner && held.span.len > 0) {
            edges.push((start.max(held.span.offset.into()), held.mode, 1));
            edges.push((end.min(held.span.end()), held.mode, -1));
        }
        edges.sort_unstable_by_key(|(place, ..)| *place);
        let (mut parts, mut first, mut shared, mut exclusive) = (Vec::new(), start, 0, 0);
        for (place, mode, step) in edges {
            if let (true, Ok(first), Ok(last)) =
                (place > first, first.try_into(), place.wrapping_sub(1).try_into())
            {
                let strongest = (exclusive > 0).then_some(LockMode::Exclusive);
                parts.push((
                    ByteRange { first, last },
                    strongest.or((shared > 0).then_some(LockMode::Shared)),
                ));
            }
            first = place;
            *if mode == LockMode::Shared { &mut shared } else { &mut exclusive } += step;
        }
        parts
    }

    fn over(&self, span: Span) -> impl Iterator<Item = &Lock> {
        self.0.iter().filter(move |held| held.span.meets(span))
    }
}

impl Lock {
    fn excludes(&self, other: u64) -> bool {
        self.mode == LockMode::Exclusive && self.owner != other
    }
}

#[cfg(test)]
mod tests {
    use LockMode::{Exclusive, Shared};

    use super::*;

    fn lock(owner: u64, offset: u64, len: u64, mode: LockMode) -> Lock {
        Lock { owner, span: Span { offset, len }, mode }
    }

    #[test]
    fn an_empty_lock_is_met_only_from_both_sides() {
        let locks = Locks(vec![lock(1, 10, 0, Exclusive)]);
        let bars = |offset, len| locks.bar(lock(2, offset, len, Shared));
        assert!(bars(9, 2) && !bars(9, 1) && !bars(10, 1) && !bars(10, 0));
    }

    #[test]
    fn a_stream_has_only_so_many_locks() {
        let (mut locks, one) = (Locks::default(), lock(1, 0, 1, Shared));
        (0..16_384).try_for_each(|_| locks.add(one)).expect("room");
        assert_eq!(locks.add(one), Err(Status::INSUFFICIENT_RESOURCES));
        assert!(locks.remove(one) && locks.add(one).is_ok());
    }

    #[test]
    fn stacked_locks_flatten_to_the_strongest_up_to_the_last_byte() {
        let top = u64::MAX;
        let own = [lock(1, 2, 6, Shared), lock(1, 4, 2, Exclusive), lock(1, top, 1, Shared)];
        let locks = Locks([&own[..], &[lock(2, 0, 20, Shared)]].concat());
        let parts = locks.flattened(1, Span { offset: 1, len: top });
        let parts: Vec<_> =
            parts.iter().map(|(range, mode)| (range.first, range.last, *mode)).collect();
        let (shared, exclusive) = (Some(Shared), Some(Exclusive));
        let expected = [
            (1, 1, None),
            (2, 3, shared),
            (4, 5, exclusive),
            (6, 7, shared),
            (8, top - 1, None),
            (top, top, shared),
        ];
        assert_eq!(parts, expected);
    }
}
