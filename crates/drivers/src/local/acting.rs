//! Permission checks, and whom the thread acts as.
//!
//! The kernel decides, with this thread acting as the caller. A server that cannot change its ids
//! works out what another user may read from the mode and ACL, and lets that user change nothing.

use std::os::fd::AsFd;

use sys::credentials::{act_as, act_as_server, server};
use vfs::permission::allows;
use vfs::{AclKind, Attrs, Caller, Error, Kind, Node, Ownership, Result, Rights};

use super::acl;
use super::pinned::Pinned;

pub(super) fn as_server() -> Result<()> {
    act_as_server().map_err(|_| Error::Io)
}

/// Returns whether the kernel now takes this thread for the caller.
pub(super) fn impersonate(caller: &Caller) -> Result<bool> {
    if !server().can_switch {
        return Ok(caller.uid == server().uid);
    }
    act_as(caller.uid, caller.gid, caller.groups).map_err(|_| Error::Denied)?;
    Ok(true)
}

/// Before a change, which the kernel will check.
pub(super) fn to_change(caller: &Caller) -> Result<()> {
    if impersonate(caller)? { Ok(()) } else { Err(Error::Denied) }
}

/// Before a look-up, which the kernel will check.
pub(super) fn to_search(caller: &Caller, dir: &Node, pinned: &Pinned) -> Result<()> {
    if impersonate(caller)? { Ok(()) } else { evaluate(caller, dir, pinned, Rights::EXECUTE) }
}

pub(super) fn to_read(caller: &Caller, file: &Node, pinned: &Pinned) -> Result<()> {
    if caller.uid == file.stored().uid {
        return Ok(());
    }
    match check(caller, file, pinned, Rights::READ) {
        Err(Error::Denied) => check(caller, file, pinned, Rights::EXECUTE),
        result => result,
    }
}

/// Also acts as the caller, so that quotas apply and set-id bits are cleared.
pub(super) fn to_write(caller: &Caller, file: &Node, pinned: &Pinned) -> Result<()> {
    to_change(caller)?;
    if caller.uid == file.stored().uid {
        Ok(())
    } else {
        check(caller, file, pinned, Rights::WRITE)
    }
}

/// Unlike `to_write`, this tells even the owner of a read-only mount or an immutable file, since no
/// write follows at once to find that out.
pub(super) fn to_open(caller: &Caller, file: &Node, pinned: &Pinned, access: Rights) -> Result<()> {
    if access.contains(Rights::READ) {
        to_read(caller, file, pinned)?;
    }
    if !access.contains(Rights::WRITE) {
        return Ok(());
    }
    to_change(caller)?;
    match check(caller, file, pinned, Rights::WRITE) {
        Err(Error::Denied) if caller.uid == file.stored().uid => Ok(()),
        result => result,
    }
}

pub(super) fn rights(caller: &Caller, node: &Node, pinned: &Pinned) -> Result<Rights> {
    let mut rights = Rights::empty();
    for right in Rights::all() {
        match check(caller, node, pinned, right) {
            Ok(()) => rights |= right,
            Err(Error::Denied | Error::NotPermitted | Error::ReadOnly) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(rights)
}

/// Checks a single right.
pub(super) fn check(caller: &Caller, node: &Node, pinned: &Pinned, right: Rights) -> Result<()> {
    // The kernel would count a `noexec` mount, which says nothing about running it on a client.
    if (right == Rights::EXECUTE && pinned.kind == Kind::File) || !impersonate(caller)? {
        return evaluate(caller, node, pinned, right);
    }
    Ok(sys::file::check_access(pinned.fd.as_fd(), right.bits())?)
}

fn evaluate(caller: &Caller, node: &Node, pinned: &Pinned, right: Rights) -> Result<()> {
    let Ownership { uid, gid, mode } = node.stored();
    let mode_decides = caller.uid == uid || mode & 0o070 == 0;
    let acl = if mode_decides { None } else { acl::stored(pinned, AclKind::Access)? };
    let attrs = Attrs { uid, gid, mode, ..node.attrs };
    if allows(caller, &attrs, acl.as_ref(), right) { Ok(()) } else { Err(Error::Denied) }
}
