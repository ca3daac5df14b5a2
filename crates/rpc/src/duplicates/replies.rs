//! One address's kept replies, which leave in the order in which they came.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::mem;
use std::time::Instant;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::Key;

/// What an entry costs beside its reply.
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Replies {
    /// Oldest first.
    kept: VecDeque<Kept>,
    /// How many have left.
    dropped: usize,
    /// From a key's hash to how many came before it. Steady turnover makes a hash table double
    /// long after it has filled, so its rows are kept small.
    serials: HashMap<u64, usize>,
    hasher: RandomState,
    bytes: usize,
    /// The buffer of the last short reply that was dropped, for the next one.
    spare: Vec<u8>,
}

struct Kept {
    key: Key,
    expiry: Instant,
    reply: Vec<u8>,
}

impl Replies {
    pub(super) fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    #[cfg(test)]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, key: &Key) -> Option<&[u8]> {
        let serial = self.serials.get(&self.hasher.hash_one(key))?;
        let kept = self.kept.get(serial.wrapping_sub(self.dropped))?;
        (kept.key == *key).then_some(&kept.reply)
    }

    /// Returns the bytes added.
    pub(super) fn insert(&mut self, key: Key, expiry: Instant, reply: &[u8]) -> usize {
        let mut copy = mem::take(&mut self.spare);
        copy.clear();
        copy.extend_from_slice(reply);
        let bytes = ENTRY_BYTES + copy.capacity();
        self.serials.insert(self.hasher.hash_one(key), self.dropped.wrapping_add(self.kept.len()));
        self.kept.push_back(Kept { key, expiry, reply: copy });
        self.bytes += bytes;
        bytes
    }

    /// Drops the oldest replies while they are expired or too many. Returns the bytes freed.
    pub(super) fn trim(&mut self, now: Instant, allowed: usize) -> usize {
        let before = self.bytes;
        while let Some(Kept { key, reply, .. }) =
            self.kept.pop_front_if(|oldest| oldest.expiry <= now || self.bytes > allowed)
        {
            self.serials.remove(&self.hasher.hash_one(key));
            self.dropped = self.dropped.wrapping_add(1);
            self.bytes -= ENTRY_BYTES + reply.capacity();
            if reply.capacity() <= ENTRY_BYTES {
                self.spare = reply;
            }
        }
        if self.kept.len() < self.kept.capacity() / 4 {
            self.kept.shrink_to_fit();
            self.serials.shrink_to_fit();
        }
        before - self.bytes
    }
}
