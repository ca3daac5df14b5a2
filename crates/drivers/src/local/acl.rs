//! POSIX ACLs, which Linux keeps in two extended attributes.

use std::os::fd::AsFd;

use rustix::fs::{XattrFlags, removexattr, setxattr};
use rustix::io::Errno;
use vfs::{Acl, AclKind, Cx, Delta, Error, Result};

use super::pinned::Pinned;
use super::tree::Tree;
use super::{acting, contents, descriptor, xattr};

pub(super) fn is_supported(file: impl AsFd) -> bool {
    xattr::is_known(file, AclKind::Access.xattr_name())
}

pub(super) fn get(file: &Pinned, kind: AclKind) -> Result<Option<Acl>> {
    let stored = if file.region.sealed { None } else { stored(file, kind)? };
    match (stored, kind) {
        (None, AclKind::Access) => Ok(Some(Acl::from_mode(file.attrs()?.mode))),
        (stored, _) => Ok(stored),
    }
}

pub(super) fn stored(file: &Pinned, kind: AclKind) -> Result<Option<Acl>> {
    match xattr::read(&file.fd, kind.xattr_name().as_bytes()) {
        Ok(bytes) => Acl::from_xattr(&bytes).map(Some).ok_or(Error::Io),
        Err(Error::NoAttribute | Error::Unsupported) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn set(
    tree: &Tree,
    cx: &Cx,
    file: &Pinned,
    kind: AclKind,
    acl: Option<&Acl>,
) -> Result<Delta> {
    let acl = acl.map(|acl| acl.to_store(kind, file.kind)).transpose()?;
    acting::to_change(&cx.caller)?;
    let (path, name) = (descriptor::path_to(&file.fd), kind.xattr_name());
    let ((), delta) = tree.host.changing(file, || match &acl {
        None if !kind.applies_to(file.kind) => Ok(()),
        None => match removexattr(&path, name) {
            Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        },
        Some(acl) => match setxattr(&path, name, &acl.to_xattr(), XattrFlags::empty()) {
            // A file system without ACLs can still hold one that is no more than a mode.
            Err(Errno::OPNOTSUPP) if kind == AclKind::Access && !acl.is_extended() => {
                descriptor::set_mode(&file.fd, file.attrs()?.mode & !0o777 | acl.mode())
            }
            result => result.map_err(xattr::failure),
        },
    })?;
    contents::settle(tree, cx, file)?;
    Ok(delta)
}
