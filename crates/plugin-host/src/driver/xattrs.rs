//! Extended attributes, and the ACLs that are kept in two of them.

use plugin::{Edit, Event, flags};
use vfs::mode::STICKY;
use vfs::permission::settable_mode;
use vfs::xattr::{MAX_VALUE_LEN, applies_to};
use vfs::{Acl, AclKind, Cx, Error, Node, Result, Rights, XattrEdit};

use super::Driver;
use super::rules::obeys;
use crate::convert::{USER, edit_out, node_out};

impl Driver {
    pub(super) fn stored_acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        if !self.has(flags::XATTRS) || !kind.applies_to(node.attrs.kind) {
            return Ok(None);
        }
        let (asked, name) = (self.own(node)?, kind.xattr_name().as_bytes());
        let mut acl =
            self.plugin.acl(|out| self.ask(cx, |call| call.get_xattr(&asked, name, out)))?;
        // `chmod` leaves what is stored alone.
        if let (Some(acl), AclKind::Access) = (&mut acl, kind) {
            acl.set_mode(asked.attrs.mode);
        }
        Ok(acl)
    }

    pub(super) fn replace_acl(
        &self,
        cx: &Cx,
        node: &Node,
        kind: AclKind,
        acl: Option<&Acl>,
    ) -> Result<Option<Event>> {
        let acl = acl.map(|acl| acl.to_store(kind, node.attrs.kind)).transpose()?;
        if !kind.applies_to(node.attrs.kind) {
            return Ok(None);
        }
        if !obeys(cx, node) {
            return Err(Error::NotPermitted);
        }
        let is_access = kind == AclKind::Access;
        self.store_acl(cx, node, kind, acl.as_ref().filter(|acl| !is_access || acl.is_extended()))?;
        if let Some(acl) = acl.filter(|_| is_access) {
            let mode = node.attrs.mode & !0o777 | acl.mode();
            self.store_mode(cx, node, settable_mode(&cx.caller, node.attrs.gid, mode))?;
        }
        Ok(Some(Event::ATTRIBUTES))
    }

    /// Gives a new node its directory's default ACL, and what that leaves of `mode`.
    pub(super) fn inherit(&self, cx: &Cx, made: &Node, acl: &Acl, mode: u32) -> Result<Node> {
        if acl.is_extended() {
            self.store_acl(cx, made, AclKind::Access, Some(acl))?;
        }
        if made.attrs.is_dir() {
            self.store_acl(cx, made, AclKind::Default, Some(acl))?;
        }
        self.store_mode(cx, made, mode & (acl.mode() | !0o777))?;
        self.fresh(cx, made)
    }

    fn store_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<()> {
        let name = kind.xattr_name().as_bytes();
        match acl {
            Some(acl) => self.store_xattr(cx, node, name, &acl.to_xattr(), Edit::SET),
            None if self.stored_acl(cx, node, kind)?.is_none() => Ok(()),
            None => self.store_xattr(cx, node, name, b"", Edit::REMOVE),
        }
    }

    pub(super) fn user_xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        let (node, name) = (self.own(node)?, [USER, name].concat());
        if !self.has(flags::XATTRS) {
            return Err(Error::NoAttribute);
        }
        self.plugin
            .gather(MAX_VALUE_LEN, |out| self.ask(cx, |call| call.get_xattr(&node, &name, out)))
    }

    pub(super) fn user_xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        if !self.has(flags::XATTRS) || !applies_to(node.attrs.kind) {
            return Ok(Vec::new());
        }
        let node = self.own(node)?;
        self.plugin.xattr_names(|out| self.ask(cx, |call| call.list_xattrs(&node, out)))
    }

    pub(super) fn edit_xattr(
        &self,
        cx: &Cx,
        node: &Node,
        name: &[u8],
        edit: XattrEdit,
    ) -> Result<Option<Event>> {
        if node.attrs.is_dir() && node.attrs.mode & STICKY != 0 && !obeys(cx, node) {
            return Err(Error::NotPermitted);
        }
        self.require(cx, node, Rights::WRITE)?;
        let (value, edit) = edit_out(edit);
        if edit != Edit::SET {
            match (self.user_xattr(cx, node, name), edit == Edit::CREATE) {
                (Ok(_), true) => return Err(Error::Exists),
                (Ok(_), false) | (Err(Error::NoAttribute), true) => {}
                (Err(error), _) => return Err(error),
            }
        }
        let edit = if edit == Edit::REMOVE { edit } else { Edit::SET };
        self.store_xattr(cx, node, &[USER, name].concat(), value, edit)?;
        Ok(Some(Event::ATTRIBUTES))
    }

    fn store_xattr(
        &self,
        cx: &Cx,
        node: &Node,
        name: &[u8],
        value: &[u8],
        edit: Edit,
    ) -> Result<()> {
        if !self.has(flags::XATTRS) {
            return Err(Error::Unsupported);
        }
        self.ask(cx, |call| call.set_xattr(&node_out(node), name, value, edit))
    }
}
