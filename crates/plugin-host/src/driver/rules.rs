//! Who may do what, as on Linux.

use plugin::Event;
use vfs::mode::STICKY;
use vfs::permission::{
    self, check_setter, check_values, is_harmless_to_link, require_dir, require_file, settable_mode,
};
use vfs::{AclKind, Caller, Cx, Error, Kind, Node, Result, Rights, SetAttrs, SetTime};

use super::Driver;
use crate::convert::{node_out, set_out, stored};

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

    pub(super) fn require_linkable(&self, cx: &Cx, node: &Node) -> Result<()> {
        let harmless = is_harmless_to_link(&node.attrs);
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
        let needed = check_setter(old, caller, set)?;
        if !needed.is_empty() {
            self.require(cx, node, needed)?;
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

/// `None` if that is the mode that it has.
fn without_set_id(caller: &Caller, node: &Node) -> Option<u32> {
    Some(permission::without_set_id(&node.attrs, caller)).filter(|mode| *mode != node.attrs.mode)
}
