//! Extended attributes: those of the `user.` namespace, and the two that stand for ACLs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fuser::{Errno, INodeNo, ReplyXattr};
use vfs::{Acl, AclKind, Cx, Node, XattrEdit};

use crate::refusal::Outcome;
use crate::replies::Reply;
use crate::tree::Tree;

const NAMESPACE: &[u8] = b"user.";
const ACL_KINDS: [AclKind; 2] = [AclKind::Access, AclKind::Default];

pub(crate) enum Attribute {
    User(Vec<u8>),
    Acl(AclKind),
}

/// A reply with room for so many bytes. With no room, it is asking how much it would take.
pub(crate) struct Bounded(pub ReplyXattr, pub u32);

impl Tree {
    /// `None` for one that no file here can have.
    pub(crate) fn attribute_named(&self, name: &OsStr) -> Option<Attribute> {
        if let Some(rest) = name.as_bytes().strip_prefix(NAMESPACE) {
            return Some(Attribute::User(rest.into()));
        }
        let kind = ACL_KINDS.into_iter().find(|kind| name == kind.xattr_name());
        kind.filter(|_| self.settings.acls).map(Attribute::Acl)
    }

    pub(crate) fn xattr(&self, cx: &Cx, inode: INodeNo, which: &Attribute) -> Outcome<Vec<u8>> {
        let node = self.node(cx, inode)?;
        Ok(match which {
            Attribute::User(name) => self.fs.xattr(cx, &node, name)?,
            Attribute::Acl(kind) => self.acl(cx, &node, *kind)?.ok_or(Errno::ENODATA)?.to_xattr(),
        })
    }

    pub(crate) fn xattr_names(&self, cx: &Cx, inode: INodeNo) -> Outcome<Vec<u8>> {
        let (node, mut list) = (self.node(cx, inode)?, Vec::new());
        for kind in ACL_KINDS.into_iter().filter(|_| self.settings.acls) {
            if self.acl(cx, &node, kind)?.is_some() {
                list.extend([kind.xattr_name().as_bytes(), b"\0"].concat());
            }
        }
        for name in self.fs.xattr_names(cx, &node)? {
            list.extend([NAMESPACE, &name, b"\0"].concat());
        }
        Ok(list)
    }

    pub(crate) fn edit_xattr(
        &self,
        cx: &Cx,
        inode: INodeNo,
        which: &Attribute,
        edit: XattrEdit,
    ) -> Outcome<()> {
        use XattrEdit::{Create, Remove, Replace, Set};
        let node = self.node(cx, inode)?;
        match (which, edit) {
            (Attribute::User(name), _) => self.fs.set_xattr(cx, &node, name, edit),
            (Attribute::Acl(kind), Remove) => self.fs.set_acl(cx, &node, *kind, None),
            (Attribute::Acl(kind), Set(value) | Create(value) | Replace(value)) => {
                let acl = Acl::from_xattr(value).ok_or(Errno::EINVAL)?;
                self.fs.set_acl(cx, &node, *kind, Some(&acl))
            }
        }?;
        Ok(())
    }

    /// Linux shows no ACL that only repeats the mode.
    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Outcome<Option<Acl>> {
        if !kind.applies_to(node.attrs.kind) {
            return Ok(None);
        }
        Ok(self.fs.acl(cx, node, kind)?.filter(|acl| kind == AclKind::Default || acl.is_extended()))
    }
}

pub(crate) fn setting(value: &[u8], flags: i32) -> Outcome<XattrEdit<'_>> {
    match flags {
        0 => Ok(XattrEdit::Set(value)),
        libc::XATTR_CREATE => Ok(XattrEdit::Create(value)),
        libc::XATTR_REPLACE => Ok(XattrEdit::Replace(value)),
        _ => Err(Errno::EINVAL.into()),
    }
}

impl Reply<Vec<u8>> for Bounded {
    fn send(self, result: Result<Vec<u8>, Errno>) {
        let Self(reply, room) = self;
        match result.map(|bytes| (u32::try_from(bytes.len()), bytes)) {
            Ok((Ok(len), _)) if room == 0 => reply.size(len),
            Ok((Ok(len), bytes)) if len <= room => reply.data(&bytes),
            Ok(_) => reply.error(Errno::ERANGE),
            Err(errno) => reply.error(errno),
        }
    }
}
