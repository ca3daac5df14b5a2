//! The numbers by which the kernel knows nodes.
//!
//! A number is a digest of the node's id, so it is the same at every mount and needs no second
//! table to be found by. If another node has it, the next free one is taken.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use vfs::{Attrs, NodeId};

pub(crate) const ROOT: u64 = 1;

/// How far a number may be from its digest.
const MAX_DISPLACEMENT: u64 = 1024;

#[derive(Default)]
pub(crate) struct Inodes {
    /// The kernel may hold millions. Unlike a hash table, a tree never doubles, and it shrinks.
    known: BTreeMap<u64, Inode>,
    removed: HashMap<u64, Removed>,
}

struct Inode {
    id: NodeId,
    /// How often the kernel was told of it, and has yet to forget. The largest count sticks.
    lookups: u32,
    is_retired: bool,
}

/// A node as it was when it lost a name.
#[derive(Clone, Copy)]
pub(crate) struct Removed {
    pub by: u32,
    pub attrs: Attrs,
}

/// What `stat` shows as the node's inode number.
pub(crate) fn number_of(id: &NodeId) -> u64 {
    digest(blake3::Hasher::new().update(id.as_bytes()))
}

/// A number for the node that only this user is given.
pub(crate) fn private_number_of(id: &NodeId, uid: u32) -> u64 {
    digest(blake3::Hasher::new().update(id.as_bytes()).update(&uid.to_be_bytes()))
}

/// Above the root's number, and far from overflowing.
fn digest(hasher: &blake3::Hasher) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *hasher.finalize().as_bytes();
    (u64::from_be_bytes([a, b, c, d, e, f, g, h]) >> 2) + ROOT + 1
}

fn near(number: u64) -> Range<u64> {
    number..number + MAX_DISPLACEMENT
}

impl Inodes {
    pub(crate) fn id(&self, number: u64) -> Option<NodeId> {
        self.known.get(&number).map(|inode| inode.id)
    }

    /// The node's number, at or just after `wanted`, without counting that the kernel has it.
    pub(crate) fn place(&self, id: &NodeId, wanted: u64) -> Option<u64> {
        let mut neighbours = self.known.range(near(wanted));
        let own = neighbours.find(|(_, inode)| inode.id == *id && !inode.is_retired);
        let free = || near(wanted).find(|number| !self.known.contains_key(number));
        own.map(|(number, _)| *number).or_else(free)
    }

    /// Counts that the kernel is told of the node, by the number that `place` has just given.
    pub(crate) fn remember(&mut self, id: &NodeId, number: u64) {
        let inode =
            self.known.entry(number).or_insert(Inode { id: *id, lookups: 0, is_retired: false });
        inode.lookups = inode.lookups.saturating_add(1);
    }

    pub(crate) fn forget(&mut self, number: u64, lookups: u64) {
        let Some(inode) = self.known.get_mut(&number).filter(|it| it.lookups < u32::MAX) else {
            return;
        };
        inode.lookups = inode.lookups.saturating_sub(lookups.try_into().unwrap_or(u32::MAX));
        if inode.lookups == 0 {
            self.known.remove(&number);
            self.removed.remove(&number);
        }
    }

    /// From now on the node gets another number, and with it another cache in the kernel.
    pub(crate) fn retire(&mut self, number: u64) {
        self.known.entry(number).and_modify(|inode| inode.is_retired = true);
    }

    pub(crate) fn note_removed(&mut self, id: &NodeId, removed: Removed) {
        let own = self.known.range(near(number_of(id))).filter(|(_, inode)| inode.id == *id);
        self.removed.extend(own.map(|(number, _)| (*number, removed)));
    }

    pub(crate) fn removed(&self, number: u64) -> Option<Removed> {
        self.removed.get(&number).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_up(inodes: &mut Inodes, id: &NodeId) -> u64 {
        let number = inodes.place(id, 100).unwrap();
        inodes.remember(id, number);
        number
    }

    #[test]
    fn nodes_with_one_digest_keep_their_own_numbers_until_forgotten() {
        let (mut inodes, [a, b]) = (Inodes::default(), [1, 2].map(|n| NodeId::from_pair(n, 0)));
        assert_eq!([&a, &b, &a].map(|id| look_up(&mut inodes, id)), [100, 101, 100]);
        inodes.forget(100, 1);
        assert_eq!(inodes.id(100), Some(a));
        inodes.forget(100, 1);
        assert_eq!(inodes.id(100), None);
        assert_eq!(look_up(&mut inodes, &b), 101);
    }

    #[test]
    fn a_retired_number_still_leads_to_its_node_but_is_not_given_out() {
        let (mut inodes, id) = (Inodes::default(), NodeId::from_pair(1, 0));
        for expected in near(100) {
            assert_eq!(look_up(&mut inodes, &id), expected);
            inodes.retire(expected);
        }
        assert_eq!(inodes.id(100), Some(id));
        assert_eq!(inodes.place(&id, 100), None);
    }
}
