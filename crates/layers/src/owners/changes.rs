//! Changing owners, modes and ACLs.

use vfs::mode::{SET_GID, SET_UID};
use vfs::permission::{obeys, settable_mode, without_set_id};
use vfs::{Acl, AclKind, Attrs, Cx, Delta, Error, Kind, Node, Result, SetAttrs, Time};

use super::Owners;
use super::store::{Real, joined, lock, real};

impl Owners {
    pub(super) fn change_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let _lock = lock(cx, node);
        let node = &self.afresh(cx, node)?;
        let (old, caller) = (node.attrs, &cx.caller);
        if if_ctime.is_some_and(|ctime| ctime != old.ctime) {
            return Err(Error::Changed);
        }
        self.require_settable(cx, node, set)?;

        let mut new = old;
        let changes_owner = set.uid.or(set.gid).is_some();
        if (set.size.is_some() && !caller.is_root()) || (changes_owner && !old.is_dir()) {
            new.mode = without_set_id(&old, caller);
        }
        (new.uid, new.gid) = (set.uid.unwrap_or(old.uid), set.gid.unwrap_or(old.gid));
        if let Some(mode) = set.mode.filter(|_| old.kind != Kind::Symlink) {
            new.mode = settable_mode(caller, new.gid, mode);
        }
        let is_touched = changes_owner || set.mode.is_some() || new != old;
        let kept = is_touched.then(|| self.keep(cx, node, &new)).transpose()?;

        let rest = SetAttrs { uid: None, gid: None, mode: None, ..*set };
        let delta = match kept {
            Some(delta) if rest == SetAttrs::default() => delta,
            _ => joined(kept, self.inner.set_attrs(&self.below(cx), &node.node, &rest, None)?),
        };
        Ok(self.shown_delta(cx, node, delta))
    }

    pub(super) fn change_acl(
        &self,
        cx: &Cx,
        node: &Node,
        kind: AclKind,
        acl: Option<&Acl>,
    ) -> Result<Delta> {
        let _lock = lock(cx, node);
        let node = &self.afresh(cx, node)?;
        let old = node.attrs;
        let acl = acl.map(|acl| acl.to_store(kind, old.kind)).transpose()?;
        if !kind.applies_to(old.kind) {
            return Ok(Delta { before: old.before(), after: old });
        }
        if !obeys(&old, &cx.caller) {
            return Err(Error::NotPermitted);
        }
        if self.is_foreign(node) {
            return self.inner.set_acl(&self.below(cx), &node.node, kind, acl.as_ref());
        }
        let mut new = old;
        if let Some(acl) = acl.as_ref().filter(|_| kind == AclKind::Access) {
            new.mode = settable_mode(&cx.caller, old.gid, old.mode & !0o777 | acl.mode());
        }
        // The mode is the ACL's mask. Between the steps, it grants only what both ACLs do.
        let meanwhile = Attrs { mode: old.mode & new.mode, ..old };
        let mut delta = self.keep(cx, node, &meanwhile)?;
        let node = &Real { node: node.node.clone(), attrs: meanwhile, has_record: true };
        let acl = acl.filter(|acl| kind == AclKind::Default || acl.is_extended());
        let stored = self.put_acl(cx, &node.node, kind, acl.as_ref());
        if let Some(stored) = stored.inspect_err(|_| _ = self.keep(cx, node, &old))? {
            delta = joined(Some(delta), stored);
        }
        if new != meanwhile {
            delta = joined(Some(delta), self.keep(cx, node, &new)?);
        }
        Ok(self.shown_delta(cx, node, delta))
    }

    /// To be called before a file's data changes.
    pub(super) fn prepare_write<'n>(&self, cx: &Cx, file: &'n Node) -> Result<&'n Real> {
        let held = real(file)?;
        self.require_writable(cx, held)?;
        if held.attrs.mode & (SET_UID | SET_GID) != 0 && !cx.caller.is_root() {
            let _lock = lock(cx, file);
            let now = self.afresh(cx, file)?;
            let new = Attrs { mode: without_set_id(&now.attrs, &cx.caller), ..now.attrs };
            if new != now.attrs {
                self.keep(cx, &now, &new)?;
            }
        }
        Ok(held)
    }
}
