//! Copies files into and out of a volume, also while its tenant runs.
//!
//! Owners, modes, ACLs, `user.` attributes, times, hard links and holes are kept. Outside the
//! volume, ids are the ones that the tenant sees. The top folder's own owner, mode and ACLs cross
//! too, as with `cp -a FROM/. TO`. What was copied is on disk when a call returns.

mod contents;
mod metadata;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rustix::fs::{Gid, Mode, OFlags, Uid, fchmod, fchown, fstatvfs, open, syncfs};
use serde::{Deserialize, Serialize};

use crate::backend::ceph_quota;
use crate::disk::by_descriptor;
use crate::errors::{Step, refusal};
use crate::ids::IdRanges;
pub(crate) use contents::copy_contents;
use metadata::{Carrier, Direction};
use tree::Tree;

/// An export ends after this many times its volume's size, which only a tenant that keeps writing
/// ahead of it can reach.
const EXPORT_ALLOWANCE: u64 = 2;

/// Is asked before each step of a copy, which ends with its error.
pub type GoOn<'a> = &'a dyn Fn() -> io::Result<()>;
pub const TO_THE_END: GoOn = &|| Ok(());

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copied {
    /// Names of every kind, folders among them.
    pub files: u64,
    /// Without holes, and once for a file with several names.
    pub bytes: u64,
    pub devices_left_out: u64,
    /// Exported programs that were set-user-id or set-group-id, and no longer are.
    pub set_id_bits_cleared: u64,
}

/// Adds what is in `folder` to the volume. Folders are merged, and other files replaced.
/// A failure leaves what has been copied so far.
pub fn import(
    volume_root: &Path,
    folder: &Path,
    ids: &IdRanges,
    go_on: GoOn,
) -> io::Result<Copied> {
    let copy = || {
        let (from, to) = (open_folder(folder)?, open_folder(volume_root)?);
        let copied = Tree::new(Carrier::new(Direction::Import, ids), to.as_fd(), u64::MAX, go_on)
            .copy(from)?;
        syncfs(to)?;
        io::Result::Ok(copied)
    };
    copy().step(format_args!("import {}", folder.display()))
}

/// Copies the volume's files to `folder`, which must be empty or not yet there.
pub fn export(
    volume_root: &Path,
    folder: &Path,
    ids: &IdRanges,
    go_on: GoOn,
) -> io::Result<Copied> {
    let copy = || {
        let from = open_folder(volume_root)?;
        let volume = fstatvfs(&from)?;
        let size = ceph_quota(volume_root).unwrap_or(volume.f_blocks * volume.f_frsize);
        let allowance = size.saturating_mul(EXPORT_ALLOWANCE);
        let to = claim(folder)?;
        let copied = Tree::new(Carrier::new(Direction::Export, ids), to.as_fd(), allowance, go_on)
            .copy(from)?;
        syncfs(to)?;
        io::Result::Ok(copied)
    };
    copy().step(format_args!("export to {}", folder.display()))
}

/// Shuts everyone else out until the export is whole, since its files will be the host's users'.
fn claim(path: &Path) -> io::Result<OwnedFd> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let folder = open_folder(path)?;
    if fs::read_dir(by_descriptor(folder.as_fd()))?.next().is_some() {
        return Err(refusal("it is not empty"));
    }
    fchown(&folder, Some(Uid::ROOT), Some(Gid::ROOT))?;
    fchmod(&folder, Mode::RWXU)?;
    Ok(folder)
}

fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    Ok(open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}
