//! Ranges that may overlap, flattened so that one look-up answers for all of them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::id::Span;

/// About 30 MiB of them, which is enough for 100,000 ranges. With more, look-ups search.
const MAX_BLOCKS: usize = 1 << 19;

/// The ids cut into disjoint stretches, with a value for each.
#[derive(Debug)]
pub(crate) struct Segments<T> {
    /// Ascending. A stretch ends where the next begins.
    starts: Vec<u32>,
    values: Vec<Option<T>>,
    /// The ids from `first` on, in blocks of `1 << block_bits`. Evenly spread stretches then take
    /// no search, however many they are.
    blocks: Vec<Block<T>>,
    first: u32,
    block_bits: u32,
}

#[derive(Clone, Copy, Debug)]
enum Block<T> {
    /// Up to three stretches: the end of a range, a gap, and the start of the next.
    Plain {
        edges: [u32; 2],
        values: [Option<T>; 3],
    },
    Crowded,
}

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), values: Vec::new(), blocks: Vec::new(), first: 0, block_bits: 0 }
    }
}

impl<T: Copy + PartialEq> Segments<T> {
    /// `summarize` gives a stretch its value, from the distinct keys of the spans that cover it, in
    /// ascending order. No span may pass [`crate::MAX_ID`].
    pub(crate) fn new<K: Ord>(
        spans: impl Iterator<Item = (Span, K)>,
        mut summarize: impl FnMut(&mut dyn Iterator<Item = &K>) -> Option<T>,
    ) -> Self {
        let spans: Vec<_> = spans.collect();
        let mut edges: Vec<(u32, i64, &K)> = spans
            .iter()
            .flat_map(|(span, key)| [(span.low, 1, key), (span.high + 1, -1, key)])
            .collect();
        edges.sort_unstable_by_key(|&(id, ..)| id);

        let mut segments = Self::default();
        let mut open = BTreeMap::new();
        for edges in edges.chunk_by(|one, next| one.0 == next.0) {
            let mut keys_changed = false;
            for &(_, step, key) in edges {
                keys_changed |= count(&mut open, key, step);
            }
            if keys_changed {
                segments.push(edges[0].0, summarize(&mut open.keys().copied()));
            }
        }
        segments.cut_into_blocks();
        segments
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<T> {
        // The last stretch has no value, since every span ends. So neither has an id past the blocks.
        let block = id.checked_sub(self.first)? >> self.block_bits;
        match *self.blocks.get(block as usize)? {
            Block::Plain { edges: [low, high], values } => {
                values[usize::from(id >= low) + usize::from(id >= high)]
            }
            Block::Crowded => self.search(id),
        }
    }

    #[inline(never)]
    fn search(&self, id: u32) -> Option<T> {
        self.values[self.starts.partition_point(|&start| start <= id).checked_sub(1)?]
    }

    /// The ids at which the value changes.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().copied()
    }

    fn cut_into_blocks(&mut self) {
        let (Some(&first), Some(&last)) = (self.starts.first(), self.starts.last()) else { return };
        let width = u64::from(last - first) / self.starts.len().min(MAX_BLOCKS / 2) as u64;
        (self.first, self.block_bits) = (first, width.checked_ilog2().unwrap_or(0));
        let lows = (first..=last).step_by(1 << self.block_bits);
        self.blocks = lows.map(|low| self.block_from(low)).collect();
    }

    fn block_from(&self, low: u32) -> Block<T> {
        let high = low.saturating_add((1 << self.block_bits) - 1);
        let begun_by = |id| self.starts.partition_point(|&start| start <= id);
        let edges = match self.starts[begun_by(low)..begun_by(high)] {
            [] => [low, low],
            [only] => [only, only],
            [one, other] => [one, other],
            _ => return Block::Crowded,
        };
        Block::Plain { edges, values: [low, edges[0], edges[1]].map(|id| self.search(id)) }
    }

    fn push(&mut self, start: u32, value: Option<T>) {
        if self.values.last() != Some(&value) {
            self.starts.push(start);
            self.values.push(value);
        }
    }
}

/// Returns whether the key came or went.
fn count<K: Ord>(open: &mut BTreeMap<K, i64>, key: K, step: i64) -> bool {
    match open.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(step);
            true
        }
        Entry::Occupied(entry) if entry.get() + step == 0 => {
            entry.remove();
            true
        }
        Entry::Occupied(mut entry) => {
            *entry.get_mut() += step;
            false
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform2;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::MAX_ID;

    proptest! {
        #[test]
        fn an_id_gets_the_first_span_that_holds_it(
            ends in vec(uniform2(prop_oneof![0..200_u32, 0..=MAX_ID, MAX_ID - 9..=MAX_ID]), 0..40),
            others in vec(any::<u32>(), 20),
        ) {
            let spans = ends.iter().map(|&[a, b]| Span { low: a.min(b), high: a.max(b) });
            let spans: Vec<Span> = spans.collect();
            let segments = Segments::new(spans.iter().copied().zip(0..), |keys| keys.next().copied());
            let near = ends.as_flattened().iter().flat_map(|&id| [id.wrapping_sub(1), id, id + 1]);
            for id in near.chain(others) {
                prop_assert_eq!(segments.get(id), spans.iter().position(|span| span.contains(id)));
            }
        }
    }
}
