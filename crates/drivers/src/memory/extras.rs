//! What a node has beside its attributes and contents: ACLs and extended attributes.

use std::collections::BTreeMap;

use vfs::mode::STICKY;
use vfs::permission::settable_mode;
use vfs::xattr::{check_edit, check_read, is_reserved};
use vfs::{Acl, AclKind, Caller, Cx, Error, Kind, Result, Rights, Time, XattrEdit};

use super::inode::Inode;
use super::tree::Budget;

/// What an extended attribute is charged beyond its name and value.
const XATTR_OVERHEAD: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Extras {
    /// Only one that says more than the mode, with which it is kept in step.
    pub(super) access: Option<Acl>,
    default: Option<Acl>,
    xattrs: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Extras {
    /// What a new node inherits from this directory. That may take bits from its `mode`.
    pub(super) fn hand_down(&self, kind: Kind, mode: &mut u32) -> Self {
        let Some(default) = self.default.as_ref().filter(|_| kind != Kind::Symlink) else {
            return Self::default();
        };
        *mode &= default.mode() | !0o777;
        let mut access = default.clone();
        access.set_mode(*mode);
        Self {
            access: access.is_extended().then_some(access),
            default: (kind == Kind::Directory).then(|| default.clone()),
            xattrs: BTreeMap::new(),
        }
    }

    /// Bytes of storage taken.
    pub(super) fn used(&self) -> u64 {
        let xattrs = self.xattrs.iter().map(|(name, value)| xattr_cost(name, value));
        acl_cost(self.access.as_ref()) + acl_cost(self.default.as_ref()) + xattrs.sum::<u64>()
    }
}

impl Inode {
    pub(super) fn acl(&self, kind: AclKind) -> Option<Acl> {
        match kind {
            AclKind::Access => self.extras.access.clone().or(Some(Acl::from_mode(self.attrs.mode))),
            AclKind::Default => self.extras.default.clone(),
        }
    }

    pub(super) fn set_acl(
        &mut self,
        caller: &Caller,
        kind: AclKind,
        acl: Option<&Acl>,
        space: &mut Budget,
        now: Time,
    ) -> Result<()> {
        let acl = acl.map(|acl| acl.to_store(kind, self.attrs.kind)).transpose()?;
        if !kind.applies_to(self.attrs.kind) {
            return Ok(());
        }
        if !self.obeys(caller) {
            return Err(Error::NotPermitted);
        }
        let (slot, mode, acl) = match kind {
            AclKind::Access => {
                (&mut self.extras.access, acl.as_ref().map(Acl::mode), acl.filter(Acl::is_extended))
            }
            AclKind::Default => (&mut self.extras.default, None, acl),
        };
        space.exchange(acl_cost(slot.as_ref()), acl_cost(acl.as_ref()))?;
        *slot = acl;
        if let Some(mode) = mode {
            self.attrs.mode =
                settable_mode(caller, self.attrs.gid, self.attrs.mode & !0o777 | mode);
        }
        self.attrs.ctime = now;
        Ok(())
    }

    pub(super) fn xattr(&self, cx: &Cx, name: &[u8]) -> Result<Vec<u8>> {
        if !cx.reserved_xattrs {
            check_read(self.attrs.kind, name)?;
        }
        self.require(&cx.caller, Rights::READ)?;
        self.extras.xattrs.get(name).cloned().ok_or(Error::NoAttribute)
    }

    pub(super) fn xattr_names(&self) -> Vec<Vec<u8>> {
        self.extras.xattrs.keys().filter(|name| !is_reserved(name)).cloned().collect()
    }

    pub(super) fn set_xattr(
        &mut self,
        cx: &Cx,
        name: &[u8],
        edit: XattrEdit,
        space: &mut Budget,
        now: Time,
    ) -> Result<()> {
        if !cx.reserved_xattrs {
            check_edit(self.attrs.kind, name, edit)?;
        }
        let caller = &cx.caller;
        if self.attrs.is_dir() && self.attrs.mode & STICKY != 0 && !self.obeys(caller) {
            return Err(Error::NotPermitted);
        }
        self.require(caller, Rights::WRITE)?;
        let xattrs = &mut self.extras.xattrs;
        let old_cost = xattrs.get(name).map(|value| xattr_cost(name, value));
        match (edit, old_cost) {
            (XattrEdit::Create(_), Some(_)) => return Err(Error::Exists),
            (XattrEdit::Replace(_) | XattrEdit::Remove, None) => return Err(Error::NoAttribute),
            (XattrEdit::Remove, Some(cost)) => {
                space.give_back(cost);
                xattrs.remove(name);
            }
            (XattrEdit::Set(value) | XattrEdit::Create(value) | XattrEdit::Replace(value), _) => {
                space.exchange(old_cost.unwrap_or(0), xattr_cost(name, value))?;
                xattrs.insert(name.to_vec(), value.to_vec());
            }
        }
        self.attrs.ctime = now;
        Ok(())
    }
}

fn acl_cost(acl: Option<&Acl>) -> u64 {
    acl.map_or(0, |acl| size_of_val(&*acl.users) + size_of_val(&*acl.groups)) as u64
}

fn xattr_cost(name: &[u8], value: &[u8]) -> u64 {
    (XATTR_OVERHEAD + name.len() + value.len()) as u64
}
