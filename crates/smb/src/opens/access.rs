//! What an open may do, and what it lets others do.

use bitflags::bitflags;
use vfs::Rights;

bitflags! {
    /// An access mask (MS-SMB2 2.2.13.1).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Access: u32 {
        /// On a directory, listing it.
        const READ_DATA = 0x1;
        /// On a directory, adding a file.
        const WRITE_DATA = 0x2;
        /// On a directory, adding a directory.
        const APPEND_DATA = 0x4;
        const READ_EA = 0x8;
        const WRITE_EA = 0x10;
        const EXECUTE = 0x20;
        const DELETE_CHILD = 0x40;
        const READ_ATTRIBUTES = 0x80;
        const WRITE_ATTRIBUTES = 0x100;
        const DELETE = 0x1_0000;
        const READ_CONTROL = 0x2_0000;
        const WRITE_DAC = 0x4_0000;
        const WRITE_OWNER = 0x8_0000;
        const SYNCHRONIZE = 0x10_0000;
        const SYSTEM_SECURITY = 0x100_0000;
        const MAXIMUM_ALLOWED = 0x200_0000;
        const GENERIC_ALL = 0x1000_0000;
        const GENERIC_EXECUTE = 0x2000_0000;
        const GENERIC_WRITE = 0x4000_0000;
        const GENERIC_READ = 0x8000_0000;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Sharing: u32 {
        const READ = 1;
        const WRITE = 2;
        const DELETE = 4;
    }
}

impl Access {
    pub(crate) const FILE_ALL: Self = Self::from_bits_retain(0x1F_01FF);
    pub(crate) const FILE_READ: Self = Self::from_bits_retain(0x12_0089);
    pub(crate) const FILE_WRITE: Self = Self::from_bits_retain(0x12_0116);
    pub(crate) const FILE_EXECUTE: Self = Self::from_bits_retain(0x12_00A0);
    /// Either allows a READ.
    pub(crate) const READING: Self = Self::READ_DATA.union(Self::EXECUTE);
    /// Either allows a WRITE.
    pub(crate) const WRITING: Self = Self::WRITE_DATA.union(Self::APPEND_DATA);

    /// With the generic rights replaced by what they mean for a file.
    pub(crate) fn specific(self) -> Self {
        let meanings = [
            (Self::GENERIC_ALL, Self::FILE_ALL),
            (Self::GENERIC_READ, Self::FILE_READ),
            (Self::GENERIC_WRITE, Self::FILE_WRITE),
            (Self::GENERIC_EXECUTE, Self::FILE_EXECUTE),
        ];
        let meant = meanings.into_iter().filter(|(generic, _)| self.contains(*generic));
        meant.fold(self, |access, (generic, specific)| (access - generic) | specific)
    }

    /// What others must share for this access.
    fn uses(self) -> Sharing {
        let mut uses = Sharing::empty();
        uses.set(Sharing::READ, self.intersects(Self::READING));
        uses.set(Sharing::WRITE, self.intersects(Self::WRITING));
        uses.set(Sharing::DELETE, self.contains(Self::DELETE));
        uses
    }

    /// Whether it is too slight to disturb a lease. An oplock minds `READ_CONTROL` too.
    pub(super) fn is_glance(self) -> bool {
        let attributes = Self::READ_ATTRIBUTES | Self::WRITE_ATTRIBUTES;
        (attributes | Self::SYNCHRONIZE | Self::READ_CONTROL).contains(self)
    }
}

/// An open's part in the check of share modes (MS-FSA 2.1.5.1.2.2).
#[derive(Clone, Copy, Debug)]
pub(super) struct ShareMode {
    pub uses: Sharing,
    pub denies: Sharing,
}

impl ShareMode {
    /// An open that uses nothing denies nothing.
    pub(super) fn new(access: Access, sharing: Sharing) -> Self {
        let uses = access.uses();
        Self { uses, denies: if uses.is_empty() { uses } else { !sharing } }
    }

    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.uses.intersects(other.denies) || self.denies.intersects(other.uses)
    }
}

impl From<Sharing> for Rights {
    fn from(sharing: Sharing) -> Self {
        let mut rights = Self::empty();
        rights.set(Self::READ, sharing.contains(Sharing::READ));
        rights.set(Self::WRITE, sharing.contains(Sharing::WRITE));
        rights
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflict_runs_both_ways_and_spares_opens_for_attributes() {
        let reader = ShareMode::new(Access::GENERIC_READ.specific(), Sharing::READ);
        let writer = ShareMode::new(Access::APPEND_DATA, Sharing::all());
        let glance = ShareMode::new(Access::READ_ATTRIBUTES, Sharing::empty());
        assert!(reader.conflicts_with(writer) && writer.conflicts_with(reader));
        assert!(!reader.conflicts_with(reader) && !glance.conflicts_with(writer));
    }
}
