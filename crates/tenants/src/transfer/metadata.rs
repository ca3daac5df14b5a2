//! Carries owners, modes, ACLs, extended attributes and times from one file to another.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::buffer::spare_capacity;
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, Stat, Timespec, Timestamps, Uid, XattrFlags, chmod, chownat,
    getxattr, listxattr, removexattr, setxattr, utimensat,
};
use rustix::io::Errno;
use vfs::acl_tag::{NAMED_GROUP, NAMED_USER};

use crate::disk::by_descriptor;
use crate::errors::{Step, refusal};
use crate::ids::IdRanges;

const ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.posix_acl_default"];

/// The kernel's limit on one attribute, and on a file's list of them.
const XATTR_MAX: usize = 64 << 10;

const ANONYMOUS: u32 = 65_534;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Import,
    Export,
}

pub(super) struct Carrier<'a> {
    direction: Direction,
    ids: &'a IdRanges,
    names: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> Carrier<'a> {
    pub(super) fn new(direction: Direction, ids: &'a IdRanges) -> Self {
        let buffer = || Vec::with_capacity(XATTR_MAX);
        Self { direction, ids, names: buffer(), value: buffer() }
    }

    pub(super) fn set_owner(&self, stat: &Stat, to: BorrowedFd) -> io::Result<()> {
        let uid = Uid::from_raw(translate(self.direction, self.ids, stat.st_uid)?);
        let gid = Gid::from_raw(translate(self.direction, self.ids, stat.st_gid)?);
        chownat(to, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH).step("set the owner")
    }

    /// The bits of a file's mode that do not cross. A tenant must not be able to leave a program on
    /// the host that runs as one of the host's users.
    pub(super) fn withheld(&self, stat: &Stat) -> Mode {
        let mode = Mode::from_raw_mode(stat.st_mode);
        if self.direction == Direction::Import || kind(stat) != FileType::RegularFile {
            Mode::empty()
        } else if mode.contains(Mode::XGRP) {
            mode & (Mode::SUID | Mode::SGID)
        } else {
            mode & Mode::SUID
        }
    }

    /// Everything but the owner, which comes first because setting it clears set-id bits.
    pub(super) fn finish(
        &mut self,
        from: BorrowedFd,
        stat: &Stat,
        to: BorrowedFd,
    ) -> io::Result<()> {
        let to = by_descriptor(to);
        if kind(stat) != FileType::Symlink {
            self.copy_xattrs(&by_descriptor(from), &to)?;
            let mode = Mode::from_raw_mode(stat.st_mode) - self.withheld(stat);
            chmod(&to, mode).step("set the mode")?;
        }
        let time =
            |tv_sec, nanoseconds: u64| Timespec { tv_sec, tv_nsec: nanoseconds.cast_signed() };
        let times = Timestamps {
            last_access: time(stat.st_atime, stat.st_atime_nsec),
            last_modification: time(stat.st_mtime, stat.st_mtime_nsec),
        };
        utimensat(CWD, &to, &times, AtFlags::empty()).step("set the times")
    }

    /// Only ACLs and `user.` attributes cross. The others mean something to the host's kernel.
    fn copy_xattrs(&mut self, from: &str, to: &str) -> io::Result<()> {
        for inherited in ACLS {
            match removexattr(to, inherited) {
                Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => {}
                Err(error) => return Err(error).step("clear an inherited ACL"),
            }
        }
        self.names.clear();
        match listxattr(from, spare_capacity(&mut self.names)) {
            Ok(_) | Err(Errno::NOTSUP) => {}
            Err(error) => return Err(error).step("list the extended attributes"),
        }
        let names = self.names.split(|&byte| byte == 0);
        for name in names.filter(|name| name.starts_with(b"user.") || ACLS.contains(name)) {
            self.value.clear();
            let copied = match getxattr(from, name, spare_capacity(&mut self.value)) {
                Err(Errno::NODATA) => continue,
                Err(error) => Err(error),
                Ok(_) => {
                    if ACLS.contains(&name) {
                        translate_acl(self.direction, self.ids, &mut self.value)?;
                    }
                    setxattr(to, name, &self.value, XattrFlags::empty())
                }
            };
            copied.step(format_args!("copy the attribute {}", name.escape_ascii()))?;
        }
        Ok(())
    }
}

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn translate(direction: Direction, ids: &IdRanges, id: u32) -> io::Result<u32> {
    match direction {
        Direction::Import => ids.to_host(id).ok_or_else(|| {
            refusal(format!("the id {id} is not among the tenant's ids ({}); see --ids", ids.ids()))
        }),
        // That is how the tenant sees a file that the host has put in its volume.
        Direction::Export => Ok(ids.to_tenant(id).unwrap_or(ANONYMOUS)),
    }
}

/// After a version come entries of a tag, permissions and an id: see linux/posix_acl_xattr.h.
fn translate_acl(direction: Direction, ids: &IdRanges, acl: &mut [u8]) -> io::Result<()> {
    let (entries, _) = acl.get_mut(4..).unwrap_or_default().as_chunks_mut::<8>();
    for [tag, _, _, _, id @ ..] in entries.iter_mut() {
        if matches!(u32::from(*tag), NAMED_USER | NAMED_GROUP) {
            *id = translate(direction, ids, u32::from_le_bytes(*id))?.to_le_bytes();
        }
    }
    // Tools expect them in order of tag and id, which the map need not keep.
    entries.sort_by_key(|&[tag, _, _, _, id @ ..]| (tag, u32::from_le_bytes(id)));
    Ok(())
}
