//! Ranges that may overlap, flattened so that one look-up answers for all of them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::id::Span;

/// At least, so that most blocks lie within one stretch.
const BLOCKS_PER_STRETCH: u64 = 2;

/// The ids cut into disjoint stretches, with a value for each.
#[derive(Debug)]
pub(crate) struct Segments<T> {
    /// Ascending. A stretch ends where the next begins.
    starts: Vec<u32>,
    values: Vec<Option<T>>,
    /// The ids from the first start on, in blocks of `1 << block_bits`. For each block, the stretch
    /// in which it begins. Evenly spread stretches then take no search, however many they are.
    blocks: Vec<u32>,
    block_bits: u32,
}

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), values: Vec::new(), blocks: Vec::new(), block_bits: 0 }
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
        let block = (id.checked_sub(*self.starts.first()?)? >> self.block_bits) as usize;
        // The last stretch has no value, since every span ends.
        let &[first, last] = self.blocks.get(block..)?.first_chunk()?;
        if first == last {
            return self.values[first as usize];
        }
        let later = &self.starts[first as usize + 1..=last as usize];
        self.values[first as usize + later.partition_point(|&start| start <= id)]
    }

    /// The ids at which the value changes.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().copied()
    }

    fn cut_into_blocks(&mut self) {
        let (Some(&first), Some(&last)) = (self.starts.first(), self.starts.last()) else { return };
        let width = u64::from(last - first) / (self.starts.len() as u64 * BLOCKS_PER_STRETCH);
        self.block_bits = width.checked_ilog2().unwrap_or(0);
        let stretch_of = |block: u64| {
            let id = u64::from(first) + (block << self.block_bits);
            let begun = self.starts.partition_point(|&start| u64::from(start) <= id);
            u32::try_from(begun - 1).unwrap_or(u32::MAX)
        };
        let last_block = u64::from((last - first) >> self.block_bits);
        self.blocks = (0..=last_block + 1).map(stretch_of).collect();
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
