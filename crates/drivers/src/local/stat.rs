//! What `statx` says of a file.

use std::os::fd::AsFd;

use rustix::fs::{AtFlags, FileType, StatxAttributes, StatxFlags, StatxTimestamp, makedev, statx};
use rustix::path::Arg;
use vfs::{Attrs, Device, Error, Kind, Result, Time, mode};

/// Identifies a file for as long as it is held open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inode {
    pub device: u64,
    pub number: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stat {
    /// All but `fs_id`, which the file's region supplies.
    pub attrs: Attrs,
    pub inode: Inode,
    pub mount: u64,
    pub is_mount_point: bool,
}

impl Stat {
    pub(super) fn of(file: impl AsFd) -> Result<Self> {
        Self::at(file, c"")
    }

    /// Follows no final link, and triggers no automount.
    pub(super) fn at(dir: impl AsFd, name: impl Arg) -> Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let raw = statx(dir, name, flags, wanted)?;
        let given = StatxFlags::from_bits_retain(raw.stx_mask);
        if !given.contains(StatxFlags::MNT_ID) {
            return Err(Error::Unsupported);
        }
        let attrs = Attrs {
            kind: kind(FileType::from_raw_mode(raw.stx_mode.into()))?,
            mode: u32::from(raw.stx_mode) & mode::ALL,
            links: raw.stx_nlink,
            uid: raw.stx_uid,
            gid: raw.stx_gid,
            size: raw.stx_size,
            used: raw.stx_blocks.saturating_mul(512),
            device: Device { major: raw.stx_rdev_major, minor: raw.stx_rdev_minor },
            fs_id: 0,
            file_id: raw.stx_ino,
            atime: time(raw.stx_atime),
            mtime: time(raw.stx_mtime),
            ctime: time(raw.stx_ctime),
            birth: given.contains(StatxFlags::BTIME).then(|| time(raw.stx_btime)),
        };
        Ok(Self {
            attrs,
            inode: Inode {
                device: makedev(raw.stx_dev_major, raw.stx_dev_minor),
                number: raw.stx_ino,
            },
            mount: raw.stx_mnt_id,
            is_mount_point: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        })
    }
}

fn time(raw: StatxTimestamp) -> Time {
    Time { secs: raw.tv_sec, nanos: raw.tv_nsec }
}

fn kind(file_type: FileType) -> Result<Kind> {
    Ok(match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        FileType::BlockDevice => Kind::BlockDevice,
        FileType::CharacterDevice => Kind::CharDevice,
        FileType::Socket => Kind::Socket,
        FileType::Fifo => Kind::Fifo,
        FileType::Unknown => return Err(Error::Io),
    })
}
