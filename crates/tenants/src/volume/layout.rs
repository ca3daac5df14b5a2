//! The shape of a volume's ext4 file system.
//!
//! `df` leaves a file system's own tables out of its size. So an image is longer than its volume by
//! just what they take, and the tenant gets every byte that was asked for.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use crate::errors::refusal;

pub(super) const BLOCK_SIZE: u32 = 4096;
pub(super) const BLOCK: u64 = BLOCK_SIZE as u64;

const MIB: u64 = 1 << 20;
pub const MIN_SIZE: u64 = 16 * MIB;
/// The host may allow less: ext4 holds no file above 16 TiB.
pub const MAX_SIZE: u64 = 256 << 40;

const BLOCKS_PER_GROUP: u64 = 8 * BLOCK;
const INODE_SIZE: u64 = 256;
/// How many groups one block of descriptors describes.
const GROUPS_PER_META_GROUP: u64 = 64;
/// mkfs.ext4 and resize2fs drop a last group that has hardly more blocks than its tables take.
const LEAST_IN_LAST_GROUP: u64 = 64;

/// Up to this size there is an inode for every block, at a cost of 6%. Above, one for every four.
const INODE_PER_BLOCK_UP_TO: u64 = 64 << 30;
/// ext4 has under 2^32 inodes. A huge volume gets fewer per group, so that it can grow this much.
const ROOM_TO_GROW: u64 = 4;

/// Listed in full, so that the host's mke2fs.conf changes nothing. With `meta_bg`, growing adds
/// groups at the end and moves nothing, however far it goes.
const FEATURES: &str = "none,has_journal,ext_attr,dir_index,filetype,meta_bg,extent,64bit,flex_bg,\
    sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum,large_dir";

/// What is fixed when a volume is made, and stays through every resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    inodes_per_group: u64,
    journal_blocks: u64,
}

impl Layout {
    pub(super) fn choose(size: u64) -> Self {
        let mut inodes_per_group =
            if size <= INODE_PER_BLOCK_UP_TO { BLOCKS_PER_GROUP } else { BLOCKS_PER_GROUP / 4 };
        let groups = size.min(MAX_SIZE) / BLOCK / BLOCKS_PER_GROUP;
        while groups * ROOM_TO_GROW * inodes_per_group > u32::MAX.into() {
            inodes_per_group /= 2;
        }
        let journal_mib = (size / 128 / MIB).clamp(8, 1024);
        Self { inodes_per_group, journal_blocks: journal_mib * MIB / BLOCK }
    }

    /// The length of the image in which `df` shows `size`, or up to 256 KiB less.
    pub(super) fn blocks_for(self, size: u64) -> io::Result<u64> {
        check_size(size)?;
        let mut groups = 1;
        let mut blocks = loop {
            let blocks = size / BLOCK + self.overhead(groups);
            if blocks <= groups * BLOCKS_PER_GROUP {
                break blocks;
            }
            groups = blocks.div_ceil(BLOCKS_PER_GROUP);
        };
        let in_last_group = blocks % BLOCKS_PER_GROUP;
        if in_last_group < self.inode_blocks() + LEAST_IN_LAST_GROUP {
            blocks -= in_last_group;
        }
        if self.inodes(blocks) > u32::MAX.into() {
            let most = u64::from(u32::MAX) / self.inodes_per_group
                * (BLOCKS_PER_GROUP - self.inode_blocks() - 3);
            return Err(refusal(format!(
                "this volume cannot grow beyond {}T, where ext4 runs out of inode numbers; \
                 export its files, and import them into a new tenant",
                (most * BLOCK) >> 40
            )));
        }
        Ok(blocks)
    }

    pub(super) fn inodes(self, blocks: u64) -> u64 {
        blocks.div_ceil(BLOCKS_PER_GROUP) * self.inodes_per_group
    }

    /// The image is new, so it reads as zeros, and nothing needs to be cleared.
    pub(super) fn mkfs_arguments(self, blocks: u64) -> String {
        format!(
            "-q -F -m 0 -b {BLOCK} -I {INODE_SIZE} -G 16 -N {} -J size={} -O {FEATURES} \
             -E nodiscard,lazy_itable_init=1,lazy_journal_init=1,no_copy_xattrs",
            self.inodes(blocks),
            self.journal_blocks * BLOCK / MIB,
        )
    }

    fn inode_blocks(self) -> u64 {
        self.inodes_per_group * INODE_SIZE / BLOCK
    }

    fn overhead(self, groups: u64) -> u64 {
        // Group 0, group 1, and the powers of 3, 5 and 7 have a copy of the superblock.
        let powers = |base| u64::from((groups - 1).checked_ilog(base).unwrap_or(0));
        let superblocks = groups.min(2) + powers(3) + powers(5) + powers(7);
        // The first, second and last group of each meta group have its descriptors.
        let descriptors =
            groups / GROUPS_PER_META_GROUP * 3 + (groups % GROUPS_PER_META_GROUP).min(2);
        let bitmaps = 2 * groups;
        self.journal_blocks + superblocks + descriptors + bitmaps + groups * self.inode_blocks()
    }
}

pub(crate) fn check_size(size: u64) -> io::Result<()> {
    let is_allowed = (MIN_SIZE..=MAX_SIZE).contains(&size);
    is_allowed.then_some(()).ok_or_else(|| refusal("a volume's size must be between 16M and 256T"))
}

/// The lengths through which to take a file system. The tables of neighbouring groups lie together,
/// and resize2fs cannot move files to where it frees some in the same run. So it shrinks in steps.
pub(super) fn steps(from: u64, to: u64) -> Vec<u64> {
    let groups = to.div_ceil(BLOCKS_PER_GROUP);
    let stops = [16, 4, 1, 0].map(|spare| (groups + spare) * BLOCKS_PER_GROUP);
    stops.into_iter().filter(|&stop| to < stop && stop < from).chain([to]).collect()
}

/// The fields are in the kernel's Documentation/filesystems/ext4/super.rst.
pub(super) struct Superblock([u8; 1024]);

impl Superblock {
    pub(super) fn read(image: &File) -> io::Result<Self> {
        let mut this = Self([0; _]);
        image.read_exact_at(&mut this.0, 1024)?;
        let magic = this.field(0x38) & 0xffff;
        if magic != 0xef53 || !(1..=BLOCKS_PER_GROUP).contains(&this.layout().inodes_per_group) {
            return Err(io::Error::new(ErrorKind::InvalidData, "it holds no volume"));
        }
        Ok(this)
    }

    pub(super) fn layout(&self) -> Layout {
        let journal_bytes = self.field(0x148) << 32 | self.field(0x14c);
        Layout { inodes_per_group: self.field(0x28), journal_blocks: journal_bytes / BLOCK }
    }

    pub(super) fn blocks(&self) -> u64 {
        self.field(0x150) << 32 | self.field(0x4)
    }

    /// Whether the kernel has found damage since the last check.
    pub(super) fn has_errors(&self) -> bool {
        self.field(0x3a) & 2 != 0
    }

    fn field(&self, offset: usize) -> u64 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index])).into()
    }
}
