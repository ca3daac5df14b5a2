//! Opening, writing and syncing. The caller's permission has been checked.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use sys::credentials::{Server, server};
use vfs::extent::MAX_OFFSET;
use vfs::{Cx, Error, Kind, Result, Stability, Written, mode};

use super::distributed::Distributed;
use super::host::Host;
use super::open_file::Use;
use super::pinned::Pinned;
use super::stat::Stat;
use super::tree::Tree;
use super::{acting, descriptor};

pub(super) fn write(
    host: &Host,
    cx: &Cx,
    file: &Pinned,
    offset: u64,
    data: &[u8],
    stability: Stability,
) -> Result<Written> {
    if offset.saturating_add(data.len() as u64) > MAX_OFFSET {
        return Err(Error::TooLarge);
    }
    modify(host, cx, file, stability, |fd| rustix::io::pwrite(fd, data, offset))
}

/// Runs `change` as the caller, on a descriptor that is open for writing. It returns a count.
pub(super) fn modify(
    host: &Host,
    cx: &Cx,
    file: &Pinned,
    stability: Stability,
    change: impl FnOnce(BorrowedFd) -> Result<usize, Errno>,
) -> Result<Written> {
    let fd = open_to_write(host, cx, file)?;
    // Read first: if it changes later, this write may be among the lost.
    let verifier = host.verifier();
    let (count, delta) = host.changing(file, || {
        let count = change(fd.as_fd())?;
        if cx.durable {
            file.open.mark_dirty();
        }
        Ok(count)
    })?;
    if stability != Stability::Unstable {
        sync(host, cx, file, stability)?;
        if host.verifier() != verifier {
            return Err(Error::Delay);
        }
    }
    Ok(Written { count, delta, verifier })
}

/// For regular files and directories.
pub(super) fn sync(host: &Host, cx: &Cx, file: &Pinned, stability: Stability) -> Result<()> {
    if stability == Stability::Unstable {
        return Ok(());
    }
    (cx.will_block)();
    let fd = open(host, file, Use::Read)?;
    file.open.sync(host, &fd, stability)?;
    // A client that Ceph has shut out drops the changes to attributes that it held, and then finds
    // nothing to sync.
    if file.region.distributed == Some(Distributed::Ceph) && Stat::of(&fd).is_err() {
        return Err(Error::Delay);
    }
    Ok(())
}

/// Puts a change to the file's attributes or entries on stable storage, if the call asks for that.
pub(super) fn settle(tree: &Tree, cx: &Cx, file: &Pinned) -> Result<()> {
    if !cx.durable {
        return Ok(());
    }
    if matches!(file.kind, Kind::File | Kind::Directory) {
        match sync(&tree.host, cx, file, Stability::File) {
            Err(Error::Denied) => {}
            result => return result,
        }
    }
    // Links and devices cannot be opened, nor can a server without privileges open all that it can
    // change. Their whole file system is synced.
    (cx.will_block)();
    let root = tree.root()?.pinned;
    match open(&tree.host, &root, Use::Read) {
        Ok(fd) if root.mount == file.mount => rustix::fs::syncfs(fd)?,
        _ => rustix::fs::sync(),
    }
    Ok(())
}

/// Leaves the thread acting as the caller.
pub(super) fn open_to_write(host: &Host, cx: &Cx, file: &Pinned) -> Result<Arc<OwnedFd>> {
    let fd = open(host, file, Use::Write)?;
    acting::to_change(&cx.caller)?;
    Ok(fd)
}

/// May leave the thread acting as the server.
pub(super) fn open(host: &Host, file: &Pinned, usage: Use) -> Result<Arc<OwnedFd>> {
    if let Some(fd) = file.open.get(usage) {
        return Ok(fd);
    }
    Ok(file.open.keep(open_anew(host, &file.fd, usage)?, usage))
}

/// A descriptor that nobody shares. May leave the thread acting as the server.
pub(super) fn open_anew(host: &Host, file: &OwnedFd, usage: Use) -> Result<OwnedFd> {
    let access = if usage == Use::Write { OFlags::RDWR } else { OFlags::RDONLY };
    let reopen = || descriptor::reopen(file, access);
    // Whoever the thread is acting as will usually do, and saves a switch.
    unless_denied(reopen(), || {
        acting::as_server()?;
        match usage {
            Use::Read => reopen(),
            Use::Write => unless_denied(reopen(), || despite_mode(host, file, reopen)),
        }
    })
}

fn unless_denied<T>(first: Result<T>, second: impl FnOnce() -> Result<T>) -> Result<T> {
    if matches!(first, Err(Error::Denied)) { second() } else { first }
}

/// A server without privileges can write its own read-only file only by lending itself the right
/// for a moment. Git needs this: it creates its objects read-only and then writes them.
fn despite_mode(
    host: &Host,
    file: &OwnedFd,
    open: impl Fn() -> Result<OwnedFd>,
) -> Result<OwnedFd> {
    const OWNER_READ_WRITE: u32 = 0o600;
    let _lock = host.lock(Stat::of(file)?.inode);
    let attrs = Stat::of(file)?.attrs;
    let lent = attrs.mode | OWNER_READ_WRITE;
    let Server { uid, gid, groups, .. } = server();
    let is_member = attrs.gid == *gid || groups.contains(&attrs.gid);
    let would_lose_set_gid = attrs.mode & mode::SET_GID != 0 && !is_member;
    if attrs.uid != *uid || lent == attrs.mode || would_lose_set_gid {
        return open();
    }
    descriptor::set_mode(file, lent)?;
    let fd = open();
    descriptor::set_mode(file, attrs.mode)?;
    fd
}
