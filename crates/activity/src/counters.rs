//! The counters of one export, and readings of them.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::call::Notes;
use crate::{Cause, Failure, Operation, Protocol};

/// In microseconds, inclusive. A last bucket takes what is slower still.
pub const BUCKET_BOUNDS: [u64; 12] =
    [25, 100, 250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000];
const BUCKETS: usize = BUCKET_BOUNDS.len() + 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub calls: BTreeMap<Protocol, Calls>,
    pub refusals: BTreeMap<Cause, u64>,
}

/// What has never happened is left out.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    pub operations: BTreeMap<Operation, Latency>,
    pub errors: BTreeMap<Failure, u64>,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Latency {
    /// Each call is in one.
    pub buckets: [u64; BUCKETS],
    pub nanos: u64,
}

pub(crate) struct Counters {
    /// Made by the first call.
    protocols: [OnceLock<Box<CallCounters>>; Protocol::ALL.len()],
    refusals: [AtomicU64; Cause::ALL.len()],
}

#[derive(Default)]
pub(crate) struct CallCounters {
    operations: [Histogram; Operation::ALL.len()],
    errors: [AtomicU64; Failure::ALL.len()],
    bytes_read: AtomicU64,
    bytes_written: AtomicU64,
}

/// Aligned, so that a quick call writes to one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Histogram {
    nanos: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

impl Counters {
    pub(crate) const fn new() -> Self {
        Self {
            protocols: [const { OnceLock::new() }; _],
            refusals: [const { AtomicU64::new(0) }; _],
        }
    }

    pub(crate) fn of(&self, protocol: Protocol) -> &CallCounters {
        self.protocols[protocol as usize].get_or_init(Box::default)
    }

    pub(crate) fn count_refusal(&self, cause: Cause) {
        self.refusals[cause as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn add_to(&self, counts: &mut Counts) {
        self.visit(counts, |counter| counter.load(Relaxed));
    }

    pub(crate) fn reset(&self) {
        self.visit(&mut Counts::default(), |counter| counter.swap(0, Relaxed));
    }

    fn visit(&self, counts: &mut Counts, read: fn(&AtomicU64) -> u64) {
        add_all(&mut counts.refusals, Cause::ALL, self.refusals.iter().map(read));
        for (protocol, own) in Protocol::ALL.iter().zip(&self.protocols) {
            let Some(own) = own.get() else { continue };
            for (operation, histogram) in Operation::ALL.iter().zip(&own.operations) {
                let buckets = histogram.buckets.each_ref().map(read);
                if buckets != [0; BUCKETS] {
                    let calls = counts.calls.entry(*protocol).or_default();
                    let latency = calls.operations.entry(*operation).or_default();
                    latency.buckets.iter_mut().zip(buckets).for_each(|(sum, more)| *sum += more);
                    latency.nanos = latency.nanos.wrapping_add(read(&histogram.nanos));
                }
            }
            let Some(calls) = counts.calls.get_mut(protocol) else { continue };
            add_all(&mut calls.errors, Failure::ALL, own.errors.iter().map(read));
            calls.bytes_read += read(&own.bytes_read);
            calls.bytes_written += read(&own.bytes_written);
        }
    }
}

fn add_all<K: Copy + Ord>(sums: &mut BTreeMap<K, u64>, keys: &[K], all: impl Iterator<Item = u64>) {
    for (key, count) in keys.iter().zip(all).filter(|(_, count)| *count > 0) {
        *sums.entry(*key).or_default() += count;
    }
}

impl CallCounters {
    pub(crate) fn count(
        &self,
        operation: Operation,
        nanos: u64,
        failure: Option<Failure>,
        notes: &Notes,
    ) {
        let histogram = &self.operations[operation as usize];
        histogram.buckets[bucket(nanos)].fetch_add(1, Relaxed);
        histogram.nanos.fetch_add(nanos, Relaxed);
        if let Some(failure) = failure {
            self.errors[failure as usize].fetch_add(1, Relaxed);
        }
        add_any(&self.bytes_read, notes.read);
        add_any(&self.bytes_written, notes.written);
    }
}

/// Spares the counter's cache line if there is nothing to add.
pub(crate) fn add_any(counter: &AtomicU64, amount: u64) {
    if amount > 0 {
        counter.fetch_add(amount, Relaxed);
    }
}

fn bucket(nanos: u64) -> usize {
    BUCKET_BOUNDS.iter().take_while(|bound| nanos > **bound * 1000).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket() {
        let nanos = [0, 25_000, 25_001, 10_000_000_000, 10_000_000_001, u64::MAX];
        assert_eq!(nanos.map(bucket), [0, 0, 1, 11, 12, 12]);
    }
}
