//! Extended attributes. Clients reach only the `user.` namespace.

use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, getxattr, listxattr, removexattr, setxattr};
use rustix::io::Errno;
use vfs::xattr::{MAX_VALUE_LEN, applies_to, check_edit, check_read, is_reserved};
use vfs::{Cx, Delta, Error, Node, Result, Rights, XattrEdit};

use super::pinned::Pinned;
use super::tree::Tree;
use super::{acting, contents, descriptor};

const NAMESPACE: &[u8] = b"user.";

/// The most bytes of names that Linux lists.
const MAX_LIST_LEN: usize = 65_536;

/// The kernel allocates as much as it is offered, and for a value clears it too.
const FIRST_OFFER: usize = 512;

pub(super) fn is_supported(file: impl AsFd) -> bool {
    is_known(file, "user.tabard.probe")
}

/// Whether the file system could hold an attribute of this name.
pub(super) fn is_known(file: impl AsFd, full_name: &str) -> bool {
    getxattr(descriptor::path_to(file), full_name, &mut [0u8; 0]) != Err(Errno::OPNOTSUPP)
}

pub(super) fn get(cx: &Cx, node: &Node, file: &Pinned, name: &[u8]) -> Result<Vec<u8>> {
    if !cx.reserved_xattrs {
        check_read(file.kind, name)?;
    }
    if file.region.sealed || is_an_order(file, name) {
        return Err(Error::NoAttribute);
    }
    acting::check(&cx.caller, node, file, Rights::READ)?;
    read(&file.fd, &[NAMESPACE, name].concat())
}

pub(super) fn read(file: impl AsFd, full_name: &[u8]) -> Result<Vec<u8>> {
    let path = descriptor::path_to(file);
    fetch(MAX_VALUE_LEN, |value| getxattr(&path, full_name, spare_capacity(value)))
}

pub(super) fn names(file: &Pinned) -> Result<Vec<Vec<u8>>> {
    if file.region.sealed || !applies_to(file.kind) {
        return Ok(Vec::new());
    }
    let path = descriptor::path_to(&file.fd);
    let list = fetch(MAX_LIST_LEN, |list| listxattr(&path, spare_capacity(list)))?;
    let served = list.split(|byte| *byte == 0).filter_map(|name| name.strip_prefix(NAMESPACE));
    let served = served.filter(|name| !is_reserved(name) && !is_an_order(file, name));
    let mut names: Vec<_> = served.map(<[u8]>::to_vec).collect();
    names.sort_unstable();
    Ok(names)
}

/// Offers `call` a small buffer, and one of `most` bytes if that was too small.
fn fetch(most: usize, call: impl Fn(&mut Vec<u8>) -> Result<usize, Errno>) -> Result<Vec<u8>> {
    let offer = |len| {
        let mut bytes = Vec::with_capacity(len);
        call(&mut bytes).map(|_| bytes)
    };
    match offer(FIRST_OFFER) {
        Err(Errno::RANGE) => offer(most),
        first => first,
    }
    .map_err(failure)
}

pub(super) fn set(
    tree: &Tree,
    cx: &Cx,
    file: &Pinned,
    name: &[u8],
    edit: XattrEdit,
) -> Result<Delta> {
    if !cx.reserved_xattrs {
        check_edit(file.kind, name, edit)?;
    }
    if is_an_order(file, name) {
        return Err(Error::NotPermitted);
    }
    acting::to_change(&cx.caller)?;
    let (path, name) = (descriptor::path_to(&file.fd), [NAMESPACE, name].concat());
    let ((), delta) = tree.host.changing(file, || {
        match edit {
            XattrEdit::Set(value) => setxattr(path, name, value, XattrFlags::empty()),
            XattrEdit::Create(value) => setxattr(path, name, value, XattrFlags::CREATE),
            XattrEdit::Replace(value) => setxattr(path, name, value, XattrFlags::REPLACE),
            XattrEdit::Remove => removexattr(path, name),
        }
        .map_err(failure)
    })?;
    contents::settle(tree, cx, file)?;
    Ok(delta)
}

fn is_an_order(file: &Pinned, name: &[u8]) -> bool {
    file.region.distributed.is_some_and(|storage| storage.heeds(name))
}

pub(super) fn failure(errno: Errno) -> Error {
    match errno {
        Errno::NODATA => Error::NoAttribute,
        Errno::TOOBIG | Errno::RANGE => Error::TooLarge,
        _ => errno.into(),
    }
}
