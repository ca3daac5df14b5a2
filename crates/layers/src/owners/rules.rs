//! Who may do what. The source cannot tell, since to it every call is the server's.

use vfs::mode::STICKY;
use vfs::permission::{
    allows, check_setter, check_values, is_harmless_to_link, obeys, require_dir, require_file,
};
use vfs::{Acl, AclKind, Cx, Error, Result, Rights, SetAttrs};

use super::Owners;
use super::store::Real;

impl Owners {
    fn deciding_acl(&self, cx: &Cx, of: &Real) -> Result<Option<Acl>> {
        let mode_decides = obeys(&of.attrs, &cx.caller) || of.attrs.mode & 0o070 == 0;
        if mode_decides { Ok(None) } else { self.kept_acl(cx, of, AclKind::Access) }
    }

    pub(super) fn rights(&self, cx: &Cx, of: &Real, asked: Rights) -> Result<Rights> {
        let acl = self.deciding_acl(cx, of)?;
        Ok(asked.iter().filter(|&it| allows(&cx.caller, &of.attrs, acl.as_ref(), it)).collect())
    }

    /// One entry must grant all that is wanted. Those of several groups do not add up (acl(5)).
    fn permits(&self, cx: &Cx, of: &Real, wanted: Rights) -> Result<bool> {
        Ok(allows(&cx.caller, &of.attrs, self.deciding_acl(cx, of)?.as_ref(), wanted))
    }

    pub(super) fn require(&self, cx: &Cx, of: &Real, wanted: Rights) -> Result<()> {
        if self.permits(cx, of, wanted)? { Ok(()) } else { Err(Error::Denied) }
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

    pub(super) fn require_linkable(&self, cx: &Cx, node: &Real) -> Result<()> {
        let (attrs, both) = (&node.attrs, Rights::READ | Rights::WRITE);
        let is_allowed = obeys(attrs, &cx.caller)
            || is_harmless_to_link(attrs) && self.permits(cx, node, both)?;
        if is_allowed && !attrs.is_dir() { Ok(()) } else { Err(Error::NotPermitted) }
    }

    /// Also finds what the source would refuse only after the record had changed.
    pub(super) fn require_settable(&self, cx: &Cx, node: &Real, set: &SetAttrs) -> Result<()> {
        check_values(set)?;
        if set.size.is_some() {
            self.require_writable(cx, node)?;
        }
        self.require(cx, node, check_setter(&node.attrs, &cx.caller, set)?)
    }
}
