//! Changing a file's owners and permissions to those of a descriptor.

use vfs::{AclKind, Error, Node, Rights, SetAttrs};

use super::descriptor::{Ace, Dacl, Descriptor};
use super::evaluation::{Token, allowed};
use super::from_posix::Posix;
use super::kept;
use super::sid::Sid;
use crate::call::Call;
use crate::opens::Access;
use crate::status::{Result, Status};

/// What `changes` leaves out stays as it is.
pub(super) fn apply(call: &Call, node: &Node, changes: Descriptor) -> Result<()> {
    let (token, was_kept) = (Token::of(call)?, kept::load(call, node)?);
    let old = Posix::of(call, node)?;
    let before = was_kept.clone().unwrap_or_else(|| old.descriptor(&node.attrs));
    let after = Descriptor {
        owner: changes.owner.or(before.owner.clone()),
        group: changes.group.or(before.group.clone()),
        dacl: changes.dacl.clone().or(before.dacl.clone()),
    };
    if after == before {
        return Ok(());
    }
    if !token.is_root && !token.owns(node) {
        return Err(Status::ACCESS_DENIED);
    }
    let aces = changes.dacl.as_ref().map_or(&[][..], Dacl::listed);
    check_denials(aces)?;
    let node = &change_owners(call, &token, node, &before, &after)?;
    if let Some(mode) = aces.iter().find_map(|ace| ace.sid.mode()) {
        let mut access = old.access.clone();
        access.set_mode(mode);
        return replace(
            call,
            node,
            &old,
            Posix { access, ..old.clone() },
            None,
            was_kept.is_some(),
        );
    }
    let has_unix_owners =
        matches!((&after.owner, &after.group), (Some(Sid::User(_)), Some(Sid::Group(_))));
    let Some(dacl) = &after.dacl else { return Ok(()) };
    if changes.dacl.is_none() && was_kept.is_none() && has_unix_owners {
        return Ok(());
    }
    let mut new = Posix::within(dacl, &node.attrs);
    let is_exact = new.descriptor(&node.attrs) == after;
    if !is_exact {
        make_room_for_owner(&mut new, dacl, |sid| token.has(call, sid), node);
    }
    replace(call, node, &old, new, (!is_exact).then_some(&after), was_kept.is_some())
}

/// A denial that cannot be enforced must not seem to be.
pub(super) fn check_denials(aces: &[Ace]) -> Result<()> {
    let is_futile = |ace: &Ace| !ace.allows && ace.sid.is_indistinct();
    if aces.iter().any(is_futile) { Err(Status::NONE_MAPPED) } else { Ok(()) }
}

/// A SID that is no Unix id is only shown, and the file stays whose it is. As on Windows, only root
/// may name an owner that is not the caller or one of its groups.
fn change_owners(
    call: &Call,
    token: &Token,
    node: &Node,
    before: &Descriptor,
    after: &Descriptor,
) -> Result<Node> {
    let mut set = SetAttrs::default();
    match after.owner.as_ref().filter(|_| after.owner != before.owner) {
        Some(Sid::User(uid)) => set.uid = Some(*uid).filter(|uid| *uid != node.attrs.uid),
        Some(sid) if !token.is_root && !token.has(call, sid) => return Err(Status::INVALID_OWNER),
        _ => {}
    }
    if let Some(Sid::Group(gid)) = after.group {
        set.gid = Some(gid).filter(|gid| *gid != node.attrs.gid);
    }
    if set == SetAttrs::default() {
        return Ok(node.clone());
    }
    match call.fs.set_attrs(&call.cx, node, &set, None) {
        Err(Error::NotPermitted | Error::Invalid) if set.uid.is_some() => {
            Err(Status::INVALID_OWNER)
        }
        Err(Error::NotPermitted | Error::Invalid) => Err(Status::INVALID_PRIMARY_GROUP),
        Err(error) => Err(error.into()),
        Ok(_) => Ok(call.fs.resolve(&call.cx, &node.id)?),
    }
}

/// The owner must be able to read the kept descriptor, and to use the fine rights that it grants.
/// POSIX lets an owner take any right, so this gives nothing away.
fn make_room_for_owner(
    posix: &mut Posix,
    dacl: &Dacl,
    is_callers: impl Fn(&Sid) -> bool,
    node: &Node,
) {
    let counts = |ace: &&Ace| {
        let is_owners = [Sid::User(node.attrs.uid), Sid::OwnerRights].contains(&ace.sid);
        ace.is_effective() && (is_owners || is_callers(&ace.sid))
    };
    let access = allowed(dacl.listed().iter().filter(counts));
    let owner = &mut posix.access.owner;
    *owner |= if node.attrs.is_dir() { Rights::all() } else { Rights::READ };
    if access.intersects(Access::WRITING | Access::WRITE_EA) {
        *owner |= Rights::WRITE;
    }
    if let Some(default) = &mut posix.default {
        default.owner = Rights::all();
    }
}

/// Goes back to `old` if a step fails.
fn replace(
    call: &Call,
    node: &Node,
    old: &Posix,
    new: Posix,
    keep: Option<&Descriptor>,
    was_kept: bool,
) -> Result<()> {
    let attempt = || {
        if keep.is_none() && !was_kept {
            return store(call, node, &new);
        }
        // Changing an extended attribute takes write permission.
        let mut writable = new.clone();
        writable.access.owner |= Rights::WRITE;
        store(call, node, &writable)?;
        if let Some(descriptor) = keep {
            let mut stored = Posix::of(call, &call.fs.resolve(&call.cx, &node.id)?)?;
            stored.access.owner = new.access.owner;
            kept::store(call, node, &stored, descriptor)?;
        } else {
            kept::remove(call, node)?;
        }
        if writable == new { Ok(()) } else { store(call, node, &new) }
    };
    attempt().inspect_err(|_| _ = store(call, node, old))
}

fn store(call: &Call, node: &Node, posix: &Posix) -> Result<()> {
    let Call { fs, cx, .. } = call;
    let needs_acls =
        posix.access.is_extended() || posix.default.as_ref().is_some_and(|it| it.is_extended());
    if !call.export.options().acl || !fs.volume(cx, node)?.has_acls {
        if needs_acls {
            return Err(Status::NOT_SUPPORTED);
        }
        let mode = Some(node.attrs.mode & !0o777 | posix.access.mode());
        fs.set_attrs(cx, node, &SetAttrs { mode, ..SetAttrs::default() }, None)?;
        return Ok(());
    }
    fs.set_acl(cx, node, AclKind::Access, Some(&posix.access))?;
    if node.attrs.is_dir() {
        fs.set_acl(cx, node, AclKind::Default, posix.default.as_ref())?;
    }
    Ok(())
}
