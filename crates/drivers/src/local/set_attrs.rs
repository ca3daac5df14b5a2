//! Changing a file's owner, size, mode and times.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{AtFlags, Gid, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, Uid};
use vfs::permission::{check_values, require_file};
use vfs::{Cx, Delta, Error, Kind, Node, Result, SetAttrs, SetTime, Time, mode};

use super::pinned::Pinned;
use super::tree::Tree;
use super::{acting, contents, descriptor};

pub(super) fn set_attrs(
    tree: &Tree,
    cx: &Cx,
    node: &Node,
    file: &Pinned,
    set: &SetAttrs,
    if_ctime: Option<Time>,
) -> Result<Delta> {
    check_values(set)?;
    acting::to_change(&cx.caller)?;
    let writer = if set.size.is_some() {
        require_file(&node.attrs)?;
        acting::to_write(&cx.caller, node, file)?;
        // The kernel would refuse these only after the data has gone.
        let picks_time = [set.atime, set.mtime].iter().any(|t| matches!(t, Some(SetTime::To(_))));
        let may_pick = cx.caller.is_root() || cx.caller.uid == node.stored().uid;
        if (set.mode.is_some() || picks_time) && !may_pick {
            return Err(Error::NotPermitted);
        }
        Some(contents::open_to_write(&tree.host, cx, file)?)
    } else {
        None
    };
    let ((), delta) = tree.host.changing(file, || {
        if if_ctime.is_some() && if_ctime != Some(file.attrs()?.ctime) {
            return Err(Error::Changed);
        }
        apply(writer.as_deref().unwrap_or(&file.fd).as_fd(), file.kind, set)
    })?;
    if *set != SetAttrs::default() {
        contents::settle(tree, cx, file)?;
    }
    Ok(delta)
}

/// To set the size, `file` must be open for writing.
///
/// The owner goes first, so that its refusal costs no data. The mode follows both, because either
/// clears set-id bits. The times go last, because a new size changes them.
pub(super) fn apply(file: BorrowedFd, kind: Kind, set: &SetAttrs) -> Result<()> {
    if set.uid.is_some() || set.gid.is_some() {
        let (uid, gid) = (set.uid.map(Uid::from_raw), set.gid.map(Gid::from_raw));
        rustix::fs::chownat(file, c"", uid, gid, AtFlags::EMPTY_PATH)?;
    }
    if let Some(size) = set.size {
        rustix::fs::ftruncate(file, size)?;
    }
    if let Some(bits) = set.mode.filter(|_| kind != Kind::Symlink) {
        descriptor::set_mode(file, bits & mode::ALL)?;
    }
    // Clients send "modified now" with a new size. Setting only that is reserved to the owner, and
    // the truncation has done it.
    let is_done = set.size.is_some() && set.atime.is_none() && set.mtime == Some(SetTime::Now);
    if !is_done && (set.atime.is_some() || set.mtime.is_some()) {
        let times =
            Timestamps { last_access: timespec(set.atime), last_modification: timespec(set.mtime) };
        rustix::fs::utimensat(file, c"", &times, AtFlags::EMPTY_PATH)?;
    }
    Ok(())
}

fn timespec(time: Option<SetTime>) -> Timespec {
    match time {
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(SetTime::Now) => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(SetTime::To(time)) => Timespec { tv_sec: time.secs, tv_nsec: time.nanos.into() },
    }
}
