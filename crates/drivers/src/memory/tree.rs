//! All the inodes, the room that they take, and the clock that stamps them.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use vfs::extent::MAX_OFFSET;
use vfs::watch::Change;
use vfs::{Delta, Error, Name, Result, Time, Volume};

use super::feeds::Feeds;
use super::inode::Inode;

/// An inode's number. None is used twice.
pub(super) type Number = u64;

pub(super) const ROOT: Number = 1;

/// The most names that a file may have, as on ext4.
pub(super) const MAX_LINKS: u32 = 65_000;

/// Names are limited rather than inodes, because a hard link takes memory too. The limit is one
/// for every so many bytes of capacity, which is about what a name and its inode can take.
const BYTES_PER_NAME: u64 = 1024;
const MIN_NAMES: u64 = 1024;
/// Keeps a directory's link count within its 32 bits.
const MAX_NAMES: u64 = 1 << 31;

#[derive(Debug)]
pub(super) struct Tree {
    pub(super) inodes: HashMap<Number, Inode>,
    pub(super) last_number: Number,
    /// In bytes, for the contents of files and symbolic links, ACLs and extended attributes.
    pub(super) space: Budget,
    pub(super) names: Budget,
    pub(super) feeds: Feeds,
    last_change: Time,
}

impl Tree {
    pub(super) fn new(capacity_bytes: u64, fs_id: u64) -> Self {
        let now = Time::now();
        Self {
            inodes: HashMap::from_iter([(ROOT, Inode::root(ROOT, fs_id, now))]),
            last_number: ROOT,
            space: Budget::new(capacity_bytes),
            names: Budget::new((capacity_bytes / BYTES_PER_NAME).clamp(MIN_NAMES, MAX_NAMES)),
            feeds: Feeds::default(),
            last_change: now,
        }
    }

    pub(super) fn get(&self, number: Number) -> Result<&Inode> {
        self.inodes.get(&number).ok_or(Error::Stale)
    }

    pub(super) fn get_mut(&mut self, number: Number) -> Result<&mut Inode> {
        self.inodes.get_mut(&number).ok_or(Error::Stale)
    }

    pub(super) fn free_if_unused(&mut self, number: Number) {
        if let Entry::Occupied(inode) = self.inodes.entry(number)
            && (inode.get().attrs.links, inode.get().opens) == (0, 0)
        {
            self.space.give_back(inode.remove().used());
        }
    }

    /// Runs `change` on one inode, with the space that it may take and the time to record.
    pub(super) fn change(
        &mut self,
        number: Number,
        change: impl FnOnce(&mut Inode, &mut Budget, Time) -> Result<()>,
    ) -> Result<Delta> {
        let now = self.tick();
        let inode = self.inodes.get_mut(&number).ok_or(Error::Stale)?;
        let before = inode.attrs.before();
        change(inode, &mut self.space, now)?;
        let after = inode.attrs;
        if after.ctime != before.ctime {
            let is_data = (after.size, after.mtime) != (before.size, before.mtime);
            let change = if is_data { Change::Data } else { Change::Attributes };
            self.feeds.changed(number, &change, after.is_dir());
        }
        Ok(Delta { before, after })
    }

    /// The time of a change. Clients compare these, so each is later than the last, whatever the
    /// system's clock does.
    pub(super) fn tick(&mut self) -> Time {
        let Time { secs, nanos } = self.last_change;
        let next = match nanos + 1 {
            Time::NANOS_PER_SEC => Time { secs: secs + 1, nanos: 0 },
            nanos => Time { secs, nanos },
        };
        self.last_change = Time::now().max(next);
        self.last_change
    }

    pub(super) fn volume(&self) -> Volume {
        Volume {
            total_bytes: self.space.total,
            free_bytes: self.space.free,
            available_bytes: self.space.free,
            total_files: self.names.total,
            free_files: self.names.free,
            max_file_size: MAX_OFFSET,
            max_links: MAX_LINKS,
            max_name_len: u32::try_from(Name::MAX_LEN).unwrap_or(u32::MAX),
            max_target_len: vfs::New::MAX_TARGET_LEN,
            max_xattr_name_len: vfs::xattr::MAX_NAME_LEN,
            has_acls: true,
            has_xattrs: true,
            can_clone: false,
            immutable: false,
        }
    }
}

/// Something that can run out.
#[derive(Debug)]
pub(super) struct Budget {
    total: u64,
    free: u64,
}

impl Budget {
    fn new(total: u64) -> Self {
        Self { total, free: total }
    }

    pub(super) fn take(&mut self, amount: u64) -> Result<()> {
        self.free = self.free.checked_sub(amount).ok_or(Error::NoSpace)?;
        Ok(())
    }

    /// Gives back `old` and takes `new`, or does neither.
    pub(super) fn exchange(&mut self, old: u64, new: u64) -> Result<()> {
        self.free = (self.free + old).checked_sub(new).ok_or(Error::NoSpace)?;
        Ok(())
    }

    pub(super) fn give_back(&mut self, amount: u64) {
        self.free += amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_on_when_the_clock_is_set_back() {
        let mut tree = Tree::new(0, 0);
        let secs = Time::now().secs + 1_000_000;
        tree.last_change = Time { secs, nanos: Time::NANOS_PER_SEC - 2 };
        assert_eq!(tree.tick(), Time { secs, nanos: Time::NANOS_PER_SEC - 1 });
        assert_eq!(tree.tick(), Time { secs: secs + 1, nanos: 0 });
    }
}
