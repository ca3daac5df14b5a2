//! The arbiter over mock storage, and recovery over a temporary folder.

#![cfg(test)]

mod caching;
mod delegations;
mod limits;
mod model;
mod promises;
mod recovery;
mod storage;
mod summaries;
mod waiters;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use locks::Holder;
use vfs::ByteRange;

const ALL: ByteRange = bytes(0, u64::MAX);

const fn bytes(first: u64, last: u64) -> ByteRange {
    ByteRange { first, last }
}

fn holder_at(host: u8) -> Holder {
    Holder::new([192, 0, 2, host].into())
}

/// Counts the calls of its callbacks.
#[derive(Default)]
struct Calls(Arc<AtomicUsize>);

impl Calls {
    fn callback(&self) -> Box<dyn Fn() + Send + Sync> {
        let count = Arc::clone(&self.0);
        Box::new(move || _ = count.fetch_add(1, Ordering::SeqCst))
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}
