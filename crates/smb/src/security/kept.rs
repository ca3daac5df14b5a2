//! A descriptor that POSIX cannot express, kept in an extended attribute.
//!
//! The value is a version, a MAC and the descriptor. Whoever may write the file can change it over
//! NFS, hence the MAC. That also covers the file's number, owners and POSIX ACLs, so after a `chmod`
//! or `chown` the attribute no longer counts.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use vfs::{Error, Node, XattrEdit, xattr};

use super::descriptor::Descriptor;
use super::from_posix::Posix;
use crate::call::Call;
use crate::status::{Result, Status};
use crate::wire::Writer;

const XATTR: &[u8] = b"smb.descriptor";
const VERSION: u8 = 1;
const MAC_LEN: usize = 16;

/// `None` too for a caller who may not read the file. POSIX alone then decides.
pub(super) fn load(call: &Call, node: &Node) -> Result<Option<Descriptor>> {
    let value = match call.fs.xattr(&call.cx, node, XATTR) {
        Err(Error::NoAttribute | Error::Unsupported | Error::Denied) => return Ok(None),
        value => value?,
    };
    let Some(([version, mac @ ..], encoded)) = value.split_first_chunk::<{ 1 + MAC_LEN }>() else {
        return Ok(None);
    };
    let due = attest(call, node, &Posix::of(call, node)?, *version, encoded);
    match verify_slices_are_equal(&due, mac) {
        Err(_) => Ok(None),
        Ok(()) if *version == VERSION => Descriptor::read(encoded).map(Some),
        Ok(()) => Err(Status::UNKNOWN_REVISION),
    }
}

/// It counts for as long as the file has `posix`. Storage without extended attributes forgets it.
pub(super) fn store(call: &Call, node: &Node, posix: &Posix, kept: &Descriptor) -> Result<()> {
    let mut encoded = Vec::new();
    kept.write(&mut Writer::new(&mut encoded));
    let value = [&[VERSION][..], &attest(call, node, posix, VERSION, &encoded), &encoded].concat();
    edit(call, node, XattrEdit::Set(&value))
}

pub(super) fn remove(call: &Call, node: &Node) -> Result<()> {
    edit(call, node, XattrEdit::Remove)
}

fn edit(call: &Call, node: &Node, edit: XattrEdit) -> Result<()> {
    if !xattr::applies_to(node.attrs.kind) {
        return Ok(());
    }
    match call.fs.set_xattr(&call.cx, node, XATTR, edit) {
        Ok(_) | Err(Error::Unsupported | Error::NoAttribute) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn attest(call: &Call, node: &Node, posix: &Posix, version: u8, encoded: &[u8]) -> [u8; MAC_LEN] {
    let mut message = Vec::new();
    let out = &mut Writer::new(&mut message);
    out.bytes(XATTR).u8(version).u64(node.attrs.file_id).u32(node.attrs.uid).u32(node.attrs.gid);
    out.len32(encoded.len()).bytes(encoded);
    for acl in [&posix.access].into_iter().chain(&posix.default) {
        out.u32(acl.mode()).u32(acl.owning_group.bits());
        for named in [&acl.users, &acl.groups] {
            out.len32(named.len());
            named.iter().for_each(|(id, rights)| _ = out.u32(*id).u32(rights.bits()));
        }
    }
    call.table.attest(&message)
}
