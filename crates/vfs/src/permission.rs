//! POSIX permissions, for drivers that have no kernel to ask.

use crate::extent::MAX_OFFSET;
use crate::mode::{self, SET_GID, SET_UID};
use crate::{Acl, Attrs, Caller, Error, Kind, New, Ownership, Result, SetAttrs, SetTime, Time};

const GROUP_EXECUTE: u32 = 0o010;

bitflags::bitflags! {
    /// The values are those of one octal digit of a mode.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Rights: u32 {
        const READ = 4;
        const WRITE = 2;
        /// For a directory, the right to search it.
        const EXECUTE = 1;
    }
}

/// Whether `caller` has all of `wanted` at once, by the algorithm of acl(5). The mode
/// stands for the entries that it repeats: the owner, the mask and the others.
pub fn allows(caller: &Caller, attrs: &Attrs, acl: Option<&Acl>, wanted: Rights) -> bool {
    let digit = |shift: u32| Rights::from_bits_truncate(attrs.mode >> shift);
    if caller.is_root() {
        return !wanted.contains(Rights::EXECUTE) || attrs.is_dir() || attrs.mode & 0o111 != 0;
    }
    if caller.uid == attrs.uid {
        return digit(6).contains(wanted);
    }
    // Linux does not consult an ACL whose mask is empty.
    let Some(acl) = acl.filter(|_| !digit(3).is_empty()) else {
        return digit(if caller.in_group(attrs.gid) { 3 } else { 0 }).contains(wanted);
    };
    let grants = |rights: Rights| (rights & digit(3)).contains(wanted);
    if let Some(&(_, rights)) = acl.users.iter().find(|(uid, _)| *uid == caller.uid) {
        return grants(rights);
    }
    let groups = acl.groups.iter().copied().chain([(attrs.gid, acl.owning_group)]);
    let mut own = groups.filter(|(gid, _)| caller.in_group(*gid)).peekable();
    match own.peek() {
        Some(_) => own.any(|(_, rights)| grants(rights)),
        None => digit(0).contains(wanted),
    }
}

/// The owner and group, if any, that a new node gets in place of the usual ones.
///
/// Only root gives a file away. A group that the caller is not in is passed over rather than
/// refused, because BSD clients ask for the directory's group on every create.
pub fn new_owner(caller: &Caller, asked: &SetAttrs) -> Result<(Option<u32>, Option<u32>)> {
    let uid = asked.uid.filter(|uid| *uid != caller.uid);
    if uid.is_some() && !caller.is_root() {
        return Err(Error::NotPermitted);
    }
    Ok((uid, asked.gid.filter(|gid| caller.is_root() || caller.in_group(*gid))))
}

/// The owner, group and mode of a node that `caller` makes in `dir`, before a default ACL has its
/// say. Refuses an impossible link, and a device from anyone but root.
pub fn new_ownership(
    caller: &Caller,
    dir: &Attrs,
    new: New,
    asked: &SetAttrs,
) -> Result<Ownership> {
    let (uid, gid) = new_owner(caller, asked)?;
    let handed_down = dir.mode & SET_GID;
    let gid = gid.unwrap_or(if handed_down == 0 { caller.gid } else { dir.gid });
    let mode = settable_mode(caller, gid, asked.mode.unwrap_or(new.private_mode()));
    let mode = match new {
        New::Directory => mode | handed_down,
        New::Symlink(target) => New::check_target(target).and(Ok(0o777))?,
        New::BlockDevice(_) | New::CharDevice(_) if !caller.is_root() => {
            return Err(Error::NotPermitted);
        }
        _ => mode,
    };
    Ok(Ownership { uid: uid.unwrap_or(caller.uid), gid, mode })
}

/// Whether `caller` is the owner or root.
pub fn obeys(attrs: &Attrs, caller: &Caller) -> bool {
    caller.is_root() || caller.uid == attrs.uid
}

/// Only a member of a file's group may make it set-group-id.
pub fn settable_mode(caller: &Caller, gid: u32, asked: u32) -> u32 {
    let may_set_gid = caller.is_root() || caller.in_group(gid);
    asked & if may_set_gid { mode::ALL } else { mode::ALL & !SET_GID }
}

/// The mode after a change of data or owner. Set-group-id without group execute grants nothing, and
/// stays if `caller` could set it.
pub fn without_set_id(attrs: &Attrs, caller: &Caller) -> u32 {
    let mode = settable_mode(caller, attrs.gid, attrs.mode) & !SET_UID;
    if mode & GROUP_EXECUTE == 0 { mode } else { mode & !SET_GID }
}

/// Whether others who may read and write it may link it. As with Linux's `protected_hardlinks`,
/// nobody may keep alive another's file that carries privilege.
pub fn is_harmless_to_link(attrs: &Attrs) -> bool {
    let has = |bits| attrs.mode & bits == bits;
    attrs.kind == Kind::File && !has(SET_UID) && !has(SET_GID | GROUP_EXECUTE)
}

/// Refuses what only the owner, or only root, may set. Returns the rights that setting the times
/// takes besides. The size is for whoever may write.
pub fn check_setter(attrs: &Attrs, caller: &Caller, set: &SetAttrs) -> Result<Rights> {
    let (times, is_obeyed) = ([set.atime, set.mtime], obeys(attrs, caller));
    let for_owner = set.mode.or(set.uid).or(set.gid).is_some()
        || times.iter().any(|time| matches!(time, Some(SetTime::To(_))));
    let for_root = set.uid.is_some_and(|uid| uid != attrs.uid)
        || set.gid.is_some_and(|gid| gid != attrs.gid && !caller.in_group(gid));
    if for_owner && !is_obeyed || for_root && !caller.is_root() {
        return Err(Error::NotPermitted);
    }
    let takes_writing = times.contains(&Some(SetTime::Now)) && !is_obeyed;
    Ok(if takes_writing { Rights::WRITE } else { Rights::empty() })
}

/// Refuses values that no file can have. The kernel would take some for "no change" or "now".
pub fn check_values(set: &SetAttrs) -> Result<()> {
    let is_bad = |time| matches!(time, Some(SetTime::To(t)) if t.nanos >= Time::NANOS_PER_SEC);
    if [set.uid, set.gid].contains(&Some(u32::MAX)) || is_bad(set.atime) || is_bad(set.mtime) {
        Err(Error::Invalid)
    } else if set.size > Some(MAX_OFFSET) {
        Err(Error::TooLarge)
    } else {
        Ok(())
    }
}

/// Only regular files have data.
pub fn require_file(attrs: &Attrs) -> Result<()> {
    match attrs.kind {
        Kind::File => Ok(()),
        Kind::Directory => Err(Error::IsDirectory),
        _ => Err(Error::Invalid),
    }
}

pub fn require_dir(attrs: &Attrs) -> Result<()> {
    if attrs.is_dir() { Ok(()) } else { Err(Error::NotDirectory) }
}

#[cfg(test)]
mod tests;
