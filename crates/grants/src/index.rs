//! What every call consults: who may act as whom, and until when.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::fast::RandomState;
use parking_lot::RwLock;

use crate::Moment;
use crate::names::{Client, KnownBy, MAX_NAME_BYTES};

/// Enough that calls of different machines seldom touch the same lock.
const SHARDS: usize = 128;

/// A machine, in a form that a call can make without allocating.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Holder {
    Address(IpAddr),
    /// A digest of the name in lower case.
    Name([u8; 16]),
}

impl Holder {
    pub(crate) fn address(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }

    pub(crate) fn name(name: &str) -> Self {
        // One byte more than any granted name has, so that a longer one matches none.
        let mut room = [0; MAX_NAME_BYTES + 1];
        let lower = &mut room[..name.len().min(MAX_NAME_BYTES + 1)];
        lower.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte.to_ascii_lowercase());
        let digest = blake3::hash(lower);
        Self::Name(std::array::from_fn(|at| digest.as_bytes()[at]))
    }
}

impl From<&Client> for Holder {
    fn from(client: &Client) -> Self {
        match &client.0 {
            KnownBy::Address(address) => Self::address(*address),
            KnownBy::Certificate(name) => Self::name(name),
        }
    }
}

pub(crate) struct Index {
    shards: [Shard; SHARDS],
    hasher: RandomState,
}

/// Counts the jobs that admit a uid from a machine until a moment. It is locked for one entry at a
/// time, and has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct Shard(RwLock<BTreeMap<(u32, Holder, Moment), u32>>);

impl Default for Index {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Shard::default()), hasher: RandomState::default() }
    }
}

impl Index {
    pub(crate) fn holds(&self, holder: Holder, uid: u32, now: Moment) -> bool {
        let ending_later = (uid, holder, now + 1)..=(uid, holder, Moment::MAX);
        self.shard(holder, uid).0.read().range(ending_later).next().is_some()
    }

    pub(crate) fn insert(&self, holder: Holder, uid: u32, end: Moment) {
        *self.shard(holder, uid).0.write().entry((uid, holder, end)).or_default() += 1;
    }

    pub(crate) fn remove(&self, holder: Holder, uid: u32, end: Moment) {
        let mut shard = self.shard(holder, uid).0.write();
        if let Entry::Occupied(mut jobs) = shard.entry((uid, holder, end)) {
            *jobs.get_mut() -= 1;
            if *jobs.get() == 0 {
                jobs.remove();
            }
        }
    }

    fn shard(&self, holder: Holder, uid: u32) -> &Shard {
        let [low, ..] = self.hasher.hash_one((holder, uid)).to_le_bytes();
        &self.shards[usize::from(low) % SHARDS]
    }
}
