//! Making files of every kind. The thread is acting as the caller.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags, makedev, mkdirat, mknodat, openat, symlinkat};
use rustix::io::Errno;
use vfs::permission::{check_values, new_owner};
use vfs::{Cx, Delta, Device, Error, Kind, New, Node, Result, SetAttrs, SetTime, mode};

use super::open_file::Use;
use super::pinned::{Entry, Found};
use super::stat::Stat;
use super::tree::Tree;
use super::{contents, descriptor, set_attrs};

pub(super) fn make(
    tree: &Tree,
    cx: &Cx,
    entry: Entry,
    new: New,
    attrs: &SetAttrs,
) -> Result<(Node, Delta)> {
    check_values(attrs)?;
    tree.require_unreserved(entry)?;
    let mode = attrs.mode.unwrap_or(new.private_mode()) & mode::ALL;
    let (uid, gid) = new_owner(&cx.caller, attrs)?;
    let changes_owner = uid.is_some() || gid.is_some();
    // What the call that makes the file cannot give it.
    let rest = SetAttrs {
        mode: Some(mode)
            .filter(|mode| changes_owner && mode & (mode::SET_UID | mode::SET_GID) != 0),
        uid,
        gid,
        size: attrs.size.filter(|size| new == New::File && *size > 0),
        atime: attrs.atime.filter(|time| *time != SetTime::Now),
        mtime: attrs.mtime.filter(|time| *time != SetTime::Now),
    };
    let mode = Mode::from_raw_mode(mode);
    let made = tree.host.changing(entry.0, || match new {
        New::File => make_file(tree, entry, mode, &rest),
        _ => make_other(tree, entry, new, mode, &rest),
    });
    let (made, delta) = made.map_err(|error| tree.unless_reserved(error, entry))?;
    // The directory's sync covers what cannot be opened.
    if matches!(new, New::File | New::Directory) {
        contents::settle(tree, cx, &made.pinned)?;
    }
    contents::settle(tree, cx, entry.0)?;
    Ok((tree.node(made), delta))
}

fn make_file(tree: &Tree, entry: Entry, mode: Mode, rest: &SetAttrs) -> Result<Found> {
    let (dir, name) = entry;
    let whole = if *rest == SetAttrs::default() { None } else { make_whole(entry, mode, rest)? };
    let was_nameless = whole.is_some();
    let fd = match whole {
        Some(fd) => fd,
        None => {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
            let fd = openat(&dir.fd, name.as_bytes(), flags, mode)?;
            set_attrs::apply(fd.as_fd(), Kind::File, rest)?;
            fd
        }
    };
    let made = tree.open_child(dir, name)?;
    if !made.pinned.is(&Stat::of(&fd)?) {
        return Err(Error::Exists); // A program on the server has replaced it already.
    }
    // Watchers of the directory hear only of writes through a descriptor that has the name.
    let named = was_nameless.then(|| descriptor::reopen(&made.pinned.fd, OFlags::RDWR).ok());
    made.pinned.open.keep(named.flatten().unwrap_or(fd), Use::Write);
    Ok(made)
}

/// Gives the file its name only once it has its attributes, if the file system can. An exclusive
/// create keeps its verifier in the times, so a crash in between would make the client's retry fail.
fn make_whole((dir, name): Entry, mode: Mode, rest: &SetAttrs) -> Result<Option<OwnedFd>> {
    match Stat::at(&dir.fd, name.as_bytes()) {
        Ok(_) => return Err(Error::Exists),
        Err(Error::NotFound) => {}
        Err(error) => return Err(error),
    }
    let fd = match openat(&dir.fd, c".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, mode) {
        Err(Errno::OPNOTSUPP) => return Ok(None),
        opened => opened?,
    };
    set_attrs::apply(fd.as_fd(), Kind::File, rest)?;
    descriptor::link(&fd, &dir.fd, name)?;
    Ok(Some(fd))
}

fn make_other(tree: &Tree, entry: Entry, new: New, mode: Mode, rest: &SetAttrs) -> Result<Found> {
    let (dir, name) = (&entry.0.fd, entry.1.as_bytes());
    let special =
        |kind, Device { major, minor }| mknodat(dir, name, kind, mode, makedev(major, minor));
    match new {
        New::File => special(FileType::RegularFile, Device::default()),
        New::Directory => mkdirat(dir, name, mode),
        New::Symlink(b"") => Err(Errno::INVAL),
        New::Symlink(target) => symlinkat(target, dir, name),
        New::BlockDevice(device) => special(FileType::BlockDevice, device),
        New::CharDevice(device) => special(FileType::CharacterDevice, device),
        New::Socket => special(FileType::Socket, Device::default()),
        New::Fifo => special(FileType::Fifo, Device::default()),
    }?;
    let mut made = tree.open_child(entry.0, entry.1)?;
    if made.pinned.kind != new.kind() {
        return Err(Error::Exists); // A program on the server has replaced it already.
    }
    if *rest != SetAttrs::default() {
        set_attrs::apply(made.pinned.fd.as_fd(), new.kind(), rest)?;
        made.stat = Stat::of(&made.pinned.fd)?;
    }
    Ok(made)
}
