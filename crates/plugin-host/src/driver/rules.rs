//! Who may do what, as on Linux.

use plugin::Event;
use vfs::extent::MAX_OFFSET;
use vfs::mode::{self, SET_GID, SET_UID, STICKY};
use vfs::permission::{self, require_dir, require_file};
use vfs::{AclKind, Caller, Cx, Error, Kind, Node, Result, Rights, SetAttrs, SetTime, Time};

use super::Driver;
use crate::convert::{node_out, set_out, stored};

const GROUP_EXECUTE: u32 = 0o010;

impl Driver {
    pub(super) fn allows(&self, cx: &Cx, node: &Node, wanted: Rights) -> Result<bool> {
        self.own(node)?;
        let acl = if obeys(cx, node) { None } else { self.stored_acl(cx, node, AclKind::Access)? };
        Ok(permission::allows(&cx.caller, &stored(node), acl.as_ref(), wanted))
    }

    pub(super) fn require(&self, cx: &Cx, node: &Node, wanted: Rights) -> Result<()> {
        if self.allows(cx, node, wanted)? { Ok(()) } else { Err(Error::Denied) }
    }

    pub(super) fn require_of_dir(&self, cx: &Cx, dir: &Node, wanted: Rights) -> Result<()> {
        require_dir(&dir.attrs)?;
        self.require(cx, dir, wanted)
    }

    pub(super) fn require_readable_file(&self, cx: &Cx, file: &Node) -> Result<()> {
        require_file(&file.attrs)?;
        let is_allowed = obeys(cx, file) || self.allows(cx, file, Rights::READ)?;
        if is_allowed { Ok(()) } else { self.require(cx, file, Rights::EXECUTE) }
    }

    pub(super) fn require_writable_file(&self, cx: &Cx, file: &Node) -> Result<()> {
        require_file(&file.attrs)?;
        self.require_writable()?;
        if obeys(cx, file) { Ok(()) } else { self.require(cx, file, Rights::WRITE) }
    }

    pub(super) fn require_unlinkable(&self, cx: &Cx, node: &Node, dir: &Node) -> Result<()> {
        self.require(cx, dir, Rights::WRITE)?;
        let is_protected = dir.attrs.mode & STICKY != 0 && !obeys(cx, dir) && !obeys(cx, node);
        if is_protected { Err(Error::NotPermitted) } else { Ok(()) }
    }

    /// As with `protected_hardlinks`, nobody may keep alive another's file that they could not have
    /// rewritten, or that carries privilege.
    pub(super) fn require_linkable(&self, cx: &Cx, node: &Node) -> Result<()> {
        let has = |bits| node.attrs.mode & bits == bits;
        let harmless =
            node.attrs.kind == Kind::File && !has(SET_UID) && !has(SET_GID | GROUP_EXECUTE);
        let may =
            obeys(cx, node) || harmless && self.allows(cx, node, Rights::READ | Rights::WRITE)?;
        if may && !node.attrs.is_dir() { Ok(()) } else { Err(Error::NotPermitted) }
    }

    /// Judges all of `set`, then has it done in one call.
    pub(super) fn set(&self, cx: &Cx, node: &Node, set: &SetAttrs) -> Result<Option<Event>> {
        if *set == SetAttrs::default() {
            return Ok(None);
        }
        let (caller, old) = (&cx.caller, &node.attrs);
        if set.size.is_some() {
            self.require_writable_file(cx, node)?;
        }
        let times = [set.atime, set.mtime];
        let for_owner = set.mode.or(set.uid).or(set.gid).is_some()
            || times.iter().any(|time| matches!(time, Some(SetTime::To(_))));
        let for_root = set.uid.is_some_and(|uid| uid != old.uid)
            || set.gid.is_some_and(|gid| gid != old.gid && !caller.in_group(gid));
        if for_owner && !obeys(cx, node) || for_root && !caller.is_root() {
            return Err(Error::NotPermitted);
        }
        if times.contains(&Some(SetTime::Now)) && !obeys(cx, node) {
            self.require(cx, node, Rights::WRITE)?;
        }
        check_values(set)?;

        let drops_set_id = set.size.is_some() && !caller.is_root()
            || set.uid.or(set.gid).is_some() && !old.is_dir();
        let mode = match set.mode {
            _ if old.kind == Kind::Symlink => None,
            Some(mode) => Some(settable_mode(caller, set.gid.unwrap_or(old.gid), mode)),
            None => without_set_id(caller, node).filter(|_| drops_set_id),
        };
        let mtime = set.mtime.or(set.size.map(|_| SetTime::Now));
        self.store(cx, node, &SetAttrs { mode, mtime, ..*set })?;
        Ok(Some(if mtime.is_some() { Event::DATA } else { Event::ATTRIBUTES }))
    }

    /// Before its data changes.
    pub(super) fn drop_set_id(&self, cx: &Cx, file: &Node) -> Result<()> {
        match without_set_id(&cx.caller, file).filter(|_| !cx.caller.is_root()) {
            Some(mode) => self.store_mode(cx, file, mode),
            None => Ok(()),
        }
    }

    pub(super) fn store_mode(&self, cx: &Cx, node: &Node, mode: u32) -> Result<()> {
        self.store(cx, node, &SetAttrs { mode: Some(mode), ..SetAttrs::default() })
    }

    fn store(&self, cx: &Cx, node: &Node, set: &SetAttrs) -> Result<()> {
        self.ask(cx, |call| call.set_attrs(&node_out(node), &set_out(set)))
    }
}

/// Whether the caller is the owner or root.
pub(super) fn obeys(cx: &Cx, node: &Node) -> bool {
    cx.caller.is_root() || cx.caller.uid == node.stored().uid
}

/// Only a member of a file's group may make it set-group-id.
pub(super) fn settable_mode(caller: &Caller, gid: u32, asked: u32) -> u32 {
    let may_set_gid = caller.is_root() || caller.in_group(gid);
    asked & if may_set_gid { mode::ALL } else { mode::ALL & !SET_GID }
}

/// `None` if that is the mode that it has. Set-group-id without group execute grants nothing, and
/// stays if `caller` could set it.
fn without_set_id(caller: &Caller, node: &Node) -> Option<u32> {
    let mode = settable_mode(caller, node.attrs.gid, node.attrs.mode) & !SET_UID;
    let mode = if mode & GROUP_EXECUTE == 0 { mode } else { mode & !SET_GID };
    (mode != node.attrs.mode).then_some(mode)
}

/// A driver must not be made to store what it could not give back.
pub(super) fn check_values(set: &SetAttrs) -> Result<()> {
    let is_impossible = |time| match time {
        Some(SetTime::To(Time { nanos, .. })) => nanos >= Time::NANOS_PER_SEC,
        _ => false,
    };
    let names_nobody = [set.uid, set.gid].contains(&Some(u32::MAX));
    if set.size.is_some_and(|size| size > MAX_OFFSET) {
        Err(Error::TooLarge)
    } else if is_impossible(set.atime) || is_impossible(set.mtime) || names_nobody {
        Err(Error::Invalid)
    } else {
        Ok(())
    }
}
