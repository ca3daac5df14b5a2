//! Who may do what. The source cannot tell, since to it every call is the server's.

use vfs::mode::{self, SET_GID, SET_UID, STICKY};
use vfs::permission::{allows, require_dir, require_file};
use vfs::{AclKind, Attrs, Caller, Cx, Error, Kind, Result, Rights, SetAttrs, SetTime, Time};

use super::Owners;
use super::store::Real;

const GROUP_EXECUTE: u32 = 0o010;

/// Whether `caller` is the owner or root.
pub(super) fn obeys(attrs: &Attrs, caller: &Caller) -> bool {
    caller.is_root() || caller.uid == attrs.uid
}

/// Only a member of a file's group may make it set-group-id.
pub(super) fn settable_mode(caller: &Caller, gid: u32, asked: u32) -> u32 {
    let may_set_gid = caller.is_root() || caller.in_group(gid);
    asked & if may_set_gid { mode::ALL } else { mode::ALL & !SET_GID }
}

/// Set-group-id without group execute grants nothing, and stays if `caller` could set it.
pub(super) fn without_set_id(attrs: &Attrs, caller: &Caller) -> u32 {
    let mode = settable_mode(caller, attrs.gid, attrs.mode) & !SET_UID;
    if mode & GROUP_EXECUTE == 0 { mode } else { mode & !SET_GID }
}

impl Owners {
    pub(super) fn rights(&self, cx: &Cx, of: &Real, asked: Rights) -> Result<Rights> {
        let mode_decides = obeys(&of.attrs, &cx.caller) || of.attrs.mode & 0o070 == 0;
        let acl = if mode_decides { None } else { self.kept_acl(cx, of, AclKind::Access)? };
        Ok(asked.iter().filter(|&it| allows(&cx.caller, &of.attrs, acl.as_ref(), it)).collect())
    }

    pub(super) fn require(&self, cx: &Cx, of: &Real, wanted: Rights) -> Result<()> {
        if self.rights(cx, of, wanted)? == wanted { Ok(()) } else { Err(Error::Denied) }
    }

    pub(super) fn require_in(&self, cx: &Cx, dir: &Real, wanted: Rights) -> Result<()> {
        require_dir(&dir.attrs)?;
        self.require(cx, dir, wanted)
    }

    pub(super) fn require_readable(&self, cx: &Cx, file: &Real) -> Result<()> {
        require_file(&file.attrs)?;
        let is_allowed = obeys(&file.attrs, &cx.caller)
            || !self.rights(cx, file, Rights::READ | Rights::EXECUTE)?.is_empty();
        if is_allowed { Ok(()) } else { Err(Error::Denied) }
    }

    pub(super) fn require_writable(&self, cx: &Cx, file: &Real) -> Result<()> {
        require_file(&file.attrs)?;
        if obeys(&file.attrs, &cx.caller) { Ok(()) } else { self.require(cx, file, Rights::WRITE) }
    }

    pub(super) fn require_unlinkable(&self, cx: &Cx, node: &Real, dir: &Real) -> Result<()> {
        self.require_in(cx, dir, Rights::WRITE | Rights::EXECUTE)?;
        let is_owner = obeys(&dir.attrs, &cx.caller) || obeys(&node.attrs, &cx.caller);
        if dir.attrs.mode & STICKY == 0 || is_owner { Ok(()) } else { Err(Error::NotPermitted) }
    }

    /// As with Linux's `protected_hardlinks`, nobody may keep alive another's file that they could
    /// not have rewritten, or that carries privilege.
    pub(super) fn require_linkable(&self, cx: &Cx, node: &Real) -> Result<()> {
        let (attrs, both) = (&node.attrs, Rights::READ | Rights::WRITE);
        let has = |bits| attrs.mode & bits == bits;
        let harmless = attrs.kind == Kind::File && !has(SET_UID) && !has(SET_GID | GROUP_EXECUTE);
        let is_allowed =
            obeys(attrs, &cx.caller) || harmless && self.rights(cx, node, both)? == both;
        if is_allowed && !attrs.is_dir() { Ok(()) } else { Err(Error::NotPermitted) }
    }

    pub(super) fn require_settable(&self, cx: &Cx, node: &Real, set: &SetAttrs) -> Result<()> {
        let (attrs, caller, times) = (&node.attrs, &cx.caller, [set.atime, set.mtime]);
        validate(set)?;
        if set.size.is_some() {
            self.require_writable(cx, node)?;
        }
        let for_owner = set.mode.or(set.uid).or(set.gid).is_some()
            || times.iter().any(|time| matches!(time, Some(SetTime::To(_))));
        let for_root = set.uid.is_some_and(|uid| uid != attrs.uid)
            || set.gid.is_some_and(|gid| gid != attrs.gid && !caller.in_group(gid));
        if for_owner && !obeys(attrs, caller) || for_root && !caller.is_root() {
            return Err(Error::NotPermitted);
        }
        if times.contains(&Some(SetTime::Now)) && !obeys(attrs, caller) {
            self.require(cx, node, Rights::WRITE)?;
        }
        Ok(())
    }
}

/// Finds what the source would refuse only after the record had changed.
pub(super) fn validate(set: &SetAttrs) -> Result<()> {
    let is_bad = |time| matches!(time, Some(SetTime::To(t)) if t.nanos >= Time::NANOS_PER_SEC);
    if [set.uid, set.gid].contains(&Some(u32::MAX)) || is_bad(set.atime) || is_bad(set.mtime) {
        Err(Error::Invalid)
    } else if set.size > Some(vfs::extent::MAX_OFFSET) {
        Err(Error::TooLarge)
    } else {
        Ok(())
    }
}
