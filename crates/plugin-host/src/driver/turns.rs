//! One change to a node at a time.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use vfs::{Cx, Node};

const STRIPES: u16 = 256;

pub(super) struct Turns {
    /// Held while a directory gets a new parent, so that two such moves cannot make a loop. It is
    /// taken before any stripe.
    pub moving: Mutex<()>,
    stripes: Box<[Mutex<()>]>,
    hasher: RandomState,
}

impl Default for Turns {
    fn default() -> Self {
        let stripes = (0..STRIPES).map(|_| Mutex::new(())).collect();
        Self { moving: Mutex::new(()), stripes, hasher: RandomState::default() }
    }
}

impl Turns {
    /// Stripes are taken in ascending order.
    pub(super) fn take<'n>(
        &self,
        cx: &Cx,
        nodes: impl IntoIterator<Item = &'n Node>,
    ) -> SmallVec<[MutexGuard<'_, ()>; 4]> {
        let stripe = |node: &Node| self.hasher.hash_one(node.id) % u64::from(STRIPES);
        let mut stripes: SmallVec<[u64; 4]> = nodes.into_iter().map(stripe).collect();
        stripes.sort_unstable();
        stripes.dedup();
        let stripes = stripes.into_iter().flat_map(usize::try_from).map(|it| &self.stripes[it]);
        let wait_for = |stripe| {
            (cx.will_block)();
            Mutex::lock(stripe)
        };
        stripes.map(|stripe| stripe.try_lock().unwrap_or_else(|| wait_for(stripe))).collect()
    }
}
