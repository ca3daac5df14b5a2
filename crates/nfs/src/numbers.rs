//! Numbers that version 4 took over from version 3 and NLM.

use vfs::{Kind, Rights, Stability};

/// What ends a listing: the list's terminator and the end-of-directory flag.
pub(crate) const TRAILER_SIZE: usize = 8;

/// The bits of ACCESS.
pub(crate) mod access {
    pub(crate) const READ: u32 = 0x01;
    pub(crate) const LOOKUP: u32 = 0x02;
    pub(crate) const MODIFY: u32 = 0x04;
    pub(crate) const EXTEND: u32 = 0x08;
    pub(crate) const DELETE: u32 = 0x10;
    pub(crate) const EXECUTE: u32 = 0x20;
}

/// `ftype3` and `nfs_ftype4`
pub(crate) fn file_type(kind: Kind) -> u32 {
    match kind {
        Kind::File => 1,
        Kind::Directory => 2,
        Kind::BlockDevice => 3,
        Kind::CharDevice => 4,
        Kind::Symlink => 5,
        Kind::Socket => 6,
        Kind::Fifo => 7,
    }
}

/// `stable_how` and `stable_how4`
pub(crate) fn stability(how: u32) -> Option<Stability> {
    [Stability::Unstable, Stability::Data, Stability::File].get(how as usize).copied()
}

/// What a share reservation uses, or what it denies.
pub(crate) fn share_rights(bits: u32) -> Option<Rights> {
    let all = [Rights::empty(), Rights::READ, Rights::WRITE, Rights::READ | Rights::WRITE];
    all.get(bits as usize).copied()
}
