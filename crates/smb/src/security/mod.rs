//! Security descriptors, and the access that an open is granted.
//!
//! The mode and the POSIX ACLs are the truth, since they hold for every protocol. A descriptor is
//! shown from them, and one that is set is turned into them, never granting anyone but the owner
//! more than it says. If that loses detail, the descriptor is also kept as it was set, and over SMB
//! both must then allow an access.

mod birth;
mod descriptor;
mod evaluation;
mod from_posix;
mod kept;
mod setting;
mod sid;
#[cfg(test)]
mod tests;
mod to_posix;

use bitflags::bitflags;
use vfs::mode::STICKY;
use vfs::{Node, Rights};

pub(crate) use self::birth::Birth;
use self::descriptor::{Dacl, Descriptor};
use self::evaluation::Token;
use self::from_posix::Posix;
use crate::call::Call;
use crate::opens::{Access, Open};
use crate::status::{Result, Status};
use crate::wire::Writer;

bitflags! {
    /// The parts of a descriptor that a request is about (MS-DTYP 2.4.7).
    #[derive(Clone, Copy)]
    struct Parts: u32 {
        const OWNER = 0x1;
        const GROUP = 0x2;
        const DACL = 0x4;
        const SACL = 0x8;
    }
}

/// The most that the caller may open `node` for. Without a parent, that never includes `DELETE`.
pub(crate) fn maximal_access(call: &Call, node: &Node, parent: Option<&Node>) -> Result<Access> {
    let token = Token::of(call)?;
    let (mut access, is_deletable) = own_access(call, &token, node)?;
    if let Some(parent) = parent.filter(|parent| parent.id != node.id) {
        let rights = call.fs.access(&call.cx, parent)?;
        let is_stuck = parent.attrs.mode & STICKY != 0
            && !(token.is_root || token.owns(node) || token.owns(parent));
        let may_delete = rights.contains(Rights::WRITE | Rights::EXECUTE)
            && !is_stuck
            && (is_deletable || kept_access(call, &token, parent)?.contains(Access::DELETE_CHILD));
        access.set(Access::DELETE, may_delete);
    }
    Ok(access)
}

/// What an open of an existing file gets when it asks for `desired`, which is as the client sent it.
pub(crate) fn grant(
    call: &Call,
    node: &Node,
    parent: Option<&Node>,
    desired: Access,
) -> Result<Access> {
    let wants_all = desired.contains(Access::MAXIMUM_ALLOWED);
    let named = desired.specific() - Access::MAXIMUM_ALLOWED;
    if named.contains(Access::SYSTEM_SECURITY) {
        return Err(Status::PRIVILEGE_NOT_HELD);
    }
    if !wants_all && Access::READ_ATTRIBUTES.contains(named) {
        return Ok(named);
    }
    let needs_parent = wants_all || named.contains(Access::DELETE);
    let mut most = maximal_access(call, node, parent.filter(|_| needs_parent))?;
    // Clients ask for all rights on a share's root, which has no name to delete.
    if parent.is_none_or(|parent| parent.id == node.id) && most.contains(Access::WRITE_DATA) {
        most |= Access::DELETE;
    }
    // Whoever can name a file can see its attributes in a listing.
    most |= Access::READ_ATTRIBUTES;
    match most.contains(named) {
        true if wants_all => Ok(most),
        true => Ok(named),
        false => Err(Status::ACCESS_DENIED),
    }
}

/// Writes the descriptor whole. `parts` is the request's `AdditionalInformation`.
pub(crate) fn query(call: &Call, open: &Open, parts: u32, out: &mut Writer) -> Result<()> {
    let parts = Parts::from_bits_truncate(parts);
    if parts.contains(Parts::SACL) {
        open.require(Access::SYSTEM_SECURITY)?;
    }
    if !parts.is_empty() {
        open.require(Access::READ_CONTROL)?;
    }
    let node = open.node(call)?;
    let whole = match kept::load(call, &node)? {
        Some(kept) => kept,
        None => Posix::of(call, &node)?.descriptor(&node.attrs),
    };
    let asked = Descriptor {
        owner: whole.owner.filter(|_| parts.contains(Parts::OWNER)),
        group: whole.group.filter(|_| parts.contains(Parts::GROUP)),
        dacl: whole.dacl.filter(|_| parts.contains(Parts::DACL)),
    };
    let out = &mut out.nested();
    asked.write(out);
    // An ACL's size has 16 bits, and the largest POSIX ACLs need more.
    if out.position() > u16::MAX.into() { Err(Status::INVALID_ACL) } else { Ok(()) }
}

pub(crate) fn set(call: &Call, open: &Open, parts: u32, descriptor: &[u8]) -> Result<()> {
    let parts = Parts::from_bits_truncate(parts);
    for (part, right) in [
        (Parts::OWNER | Parts::GROUP, Access::WRITE_OWNER),
        (Parts::DACL, Access::WRITE_DAC),
        (Parts::SACL, Access::SYSTEM_SECURITY),
    ] {
        if parts.intersects(part) {
            open.require(right)?;
        }
    }
    let sent = Descriptor::read(descriptor)?;
    let changes = Descriptor {
        owner: sent.owner.filter(|_| parts.contains(Parts::OWNER)),
        group: sent.group.filter(|_| parts.contains(Parts::GROUP)),
        dacl: parts
            .contains(Parts::DACL)
            .then(|| sent.dacl.unwrap_or_default())
            .map(Dacl::once_set),
    };
    setting::apply(call, &open.node(call)?, changes)
}

/// Without `DELETE`, and whether the file itself would allow that.
fn own_access(call: &Call, token: &Token, node: &Node) -> Result<(Access, bool)> {
    let rights = call.fs.access(&call.cx, node)?;
    let mut access = from_posix::access_for(rights, node.attrs.is_dir());
    // Over SMB, executing is a way of reading.
    access.set(Access::EXECUTE, rights.contains(Rights::READ) || node.attrs.is_dir());
    // Programs ask for these two without using them. Only the owner's use of them succeeds.
    if rights.contains(Rights::WRITE) {
        access |= Access::WRITE_DAC | Access::WRITE_OWNER | Access::DELETE_CHILD;
    }
    if (token.is_root || token.owns(node)) && !call.export.flavour().read_only {
        access |= from_posix::OF_OWNER | Access::DELETE_CHILD;
    }
    let kept = kept_access(call, token, node)?;
    let access = ((access | from_posix::OF_ANYONE) & kept) - Access::DELETE;
    Ok((access, kept.contains(Access::DELETE)))
}

/// What a kept descriptor allows, or everything if there is none.
fn kept_access(call: &Call, token: &Token, node: &Node) -> Result<Access> {
    let is_owner = token.owns(node);
    let kept = if token.is_root && !is_owner { None } else { kept::load(call, node)? };
    Ok(kept.map_or(Access::FILE_ALL, |kept| token.access(call, &kept, node)))
}
