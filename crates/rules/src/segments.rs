//! Ranges that may overlap, flattened so that one binary search answers for all of them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::id::Span;

const GUESSES: usize = 256;

thread_local! {
    /// Where recent searches ended. Calls and listings keep meeting the same few ids, so trying
    /// that first makes their cost independent of the number of rules.
    static FOUND_AT: [Cell<usize>; GUESSES] = const { [const { Cell::new(0) }; GUESSES] };
}

/// The ids cut into disjoint stretches, with a value for each.
#[derive(Debug)]
pub(crate) struct Segments<T> {
    /// Ascending. A stretch ends where the next begins.
    starts: Vec<u32>,
    values: Vec<Option<T>>,
}

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), values: Vec::new() }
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
        segments
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<T> {
        self.values[self.starts_up_to(id).checked_sub(1)?]
    }

    /// How many stretches start at or below `id`.
    #[inline]
    fn starts_up_to(&self, id: u32) -> usize {
        let starts = &self.starts[..];
        let is_right = |count: usize| {
            starts.split_at_checked(count).is_some_and(|(below, above)| {
                below.last().is_none_or(|&start| start <= id)
                    && above.first().is_none_or(|&start| start > id)
            })
        };
        FOUND_AT.with(|guesses| {
            let guess = &guesses[(id as usize ^ (std::ptr::from_ref(self).addr() / 8)) % GUESSES];
            if !is_right(guess.get()) {
                guess.set(starts.partition_point(|&start| start <= id));
            }
            guess.get()
        })
    }

    /// The ids at which the value changes.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().copied()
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
