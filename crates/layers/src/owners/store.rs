//! Reading and writing what is kept about each node.

use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use vfs::xattr::applies_to;
use vfs::{
    Acl, AclKind, Attrs, Caller, Cx, Delta, Error, Kind, Node, Result, SetAttrs, XattrEdit, mode,
};

use super::Owners;
use super::record::{self, Record};

const LOCKS: usize = 256;

/// A node of the source, as this layer's nodes pin it.
pub(super) struct Real {
    pub node: Node,
    /// What clients are shown.
    pub attrs: Attrs,
    /// Otherwise its own owner, mode and ACLs count.
    pub has_record: bool,
}

pub(super) fn real(node: &Node) -> Result<&Real> {
    node.pin()
}

impl From<Real> for Node {
    fn from(real: Real) -> Self {
        let Node { id, key, ref position, .. } = real.node;
        Self::new(id, key, real.attrs, position.clone(), Arc::new(real))
    }
}

/// Keeps others from changing the node's record, or from making an entry in it, through any volume.
pub(super) fn lock(cx: &Cx, node: &Node) -> MutexGuard<'static, ()> {
    static ALL: [Mutex<()>; LOCKS] = [const { Mutex::new(()) }; LOCKS];
    let hash = foldhash::fast::FixedState::default().hash_one(node.key);
    let lock = &ALL[usize::try_from(hash % LOCKS as u64).unwrap_or_default()];
    lock.try_lock().unwrap_or_else(|| {
        (cx.will_block)();
        lock.lock()
    })
}

/// The true mode of a node that has a record.
pub(super) fn private_mode(kind: Kind) -> u32 {
    if kind == Kind::Directory { 0o700 } else { 0o600 }
}

/// Two changes to one node as one, unless somebody else's came between them.
pub(super) fn joined(first: Option<Delta>, second: Delta) -> Delta {
    match first {
        Some(first) if first.after.before() == second.before => {
            Delta { after: second.after, ..first }
        }
        _ => second,
    }
}

fn acl_name(kind: AclKind) -> &'static [u8] {
    match kind {
        AclKind::Access => b"tabard.acl_access",
        AclKind::Default => b"tabard.acl_default",
    }
}

impl Owners {
    /// The same call, as the one user that the source knows.
    pub(super) fn below<'a>(&'a self, cx: &Cx<'a>) -> Cx<'a> {
        Cx { caller: Caller { uid: self.uid, gid: self.gid, groups: &self.groups }, ..*cx }
    }

    fn for_records<'a>(&'a self, cx: &Cx<'a>) -> Cx<'a> {
        Cx { reserved_xattrs: true, ..self.below(cx) }
    }

    fn can_hold_record(&self, real: &Attrs) -> bool {
        applies_to(real.kind) && real.uid == self.uid
    }

    /// Whoever may write to a file may set its `user.` attributes, so a record counts only where
    /// nobody else could have.
    fn record(&self, cx: &Cx, node: &Node, real: &Attrs) -> Result<Option<Record>> {
        if !self.can_hold_record(real) || real.mode & 0o022 != 0 {
            return Ok(None);
        }
        match self.inner.xattr(&self.for_records(cx), node, record::NAME) {
            Ok(value) => Ok(Record::parse(&value, real.kind).or(Some(Record::closed(real.kind)))),
            Err(Error::NoAttribute | Error::Unsupported) => Ok(None),
            Err(Error::Denied) => Ok(Some(Record::closed(real.kind))),
            Err(error) => Err(error),
        }
    }

    pub(super) fn examine(&self, cx: &Cx, node: Node) -> Result<Real> {
        let record = self.record(cx, &node, &node.attrs)?;
        let attrs = record.map_or(node.attrs, |record| record.over(&node.attrs));
        Ok(Real { node, attrs, has_record: record.is_some() })
    }

    /// As it is now. For whoever holds its [`lock`].
    pub(super) fn afresh(&self, cx: &Cx, node: &Node) -> Result<Real> {
        let cx = Cx { current: true, ..self.below(cx) };
        self.examine(&cx, self.inner.resolve(&cx, &real(node)?.node.id)?)
    }

    /// The change has been made, so a record that cannot be read now is taken to be as it was.
    pub(super) fn shown(&self, cx: &Cx, of: &Real, attrs: &Attrs) -> Attrs {
        let record = self.record(cx, &of.node, attrs).unwrap_or(Some(Record::of(&of.attrs)));
        record.map_or(*attrs, |record| record.over(attrs))
    }

    pub(super) fn shown_delta(&self, cx: &Cx, of: &Real, delta: Delta) -> Delta {
        Delta { after: self.shown(cx, of, &delta.after), ..delta }
    }

    pub(super) fn put_record(&self, cx: &Cx, node: &Node, record: Record) -> Result<Delta> {
        let value = record.to_string();
        let edit = XattrEdit::Set(value.as_bytes());
        self.inner.set_xattr(&self.for_records(cx), node, record::NAME, edit)
    }

    fn remove_record(&self, cx: &Cx, node: &Node) -> Result<()> {
        match self.inner.set_xattr(&self.for_records(cx), node, record::NAME, XattrEdit::Remove) {
            // A server that may not do this may not take the file over either.
            Err(Error::NoAttribute | Error::Unsupported | Error::Denied) => Ok(()),
            removed => removed.map(drop),
        }
    }

    /// Gives a node the owner and mode of `wanted`.
    pub(super) fn keep(&self, cx: &Cx, of: &Real, wanted: &Attrs) -> Result<Delta> {
        if of.has_record {
            return self.put_record(cx, &of.node, Record::of(wanted));
        }
        if self.can_hold_record(&of.attrs) {
            return self.adopt(cx, of, Record::of(wanted));
        }
        // Its old owner could write any record, which would count once the file is the server's.
        if self.can_hold_record(wanted) {
            self.remove_record(cx, &of.node)?;
        }
        let set = SetAttrs {
            uid: Some(wanted.uid).filter(|uid| *uid != of.attrs.uid),
            gid: Some(wanted.gid).filter(|gid| *gid != of.attrs.gid),
            mode: Some(wanted.mode),
            ..SetAttrs::default()
        };
        self.inner.set_attrs(&self.below(cx), &of.node, &set, None)
    }

    /// Gives a node its first record. It becomes private first, so that a crash opens it to nobody,
    /// and no true set-id bit stays on a file that others may come to write.
    fn adopt(&self, cx: &Cx, of: &Real, record: Record) -> Result<Delta> {
        let access = self.kept_acl(cx, of, AclKind::Access)?;
        let default = self.kept_acl(cx, of, AclKind::Default)?;
        let chmod = |mode| {
            let set = SetAttrs { mode: Some(mode), ..SetAttrs::default() };
            self.inner.set_attrs(&self.below(cx), &of.node, &set, None)
        };
        let closed = chmod(private_mode(of.attrs.kind))?;
        let kept = (self.put_acl(cx, &of.node, AclKind::Access, access.as_ref()))
            .and_then(|_| self.put_acl(cx, &of.node, AclKind::Default, default.as_ref()))
            .and_then(|_| self.put_record(cx, &of.node, record));
        if kept.is_err() {
            chmod(of.attrs.mode & mode::ALL).ok();
        }
        Ok(joined(Some(closed), kept?))
    }

    /// An access ACL only if it says more than the mode, which has the last word on what both say.
    pub(super) fn kept_acl(&self, cx: &Cx, of: &Real, kind: AclKind) -> Result<Option<Acl>> {
        let found = match of.has_record {
            _ if !kind.applies_to(of.attrs.kind) => Ok(None),
            true => (self.inner.xattr(&self.for_records(cx), &of.node, acl_name(kind)))
                .and_then(|value| Acl::from_xattr(&value).map(Some).ok_or(Error::Io)),
            false => self.inner.acl(&self.below(cx), &of.node, kind),
        };
        Ok(match (found, kind) {
            (Err(Error::NoAttribute | Error::Unsupported), _) => None,
            (found, AclKind::Default) => found?,
            (found, AclKind::Access) => found?.filter(Acl::is_extended).map(|mut acl| {
                acl.set_mode(of.attrs.mode);
                acl
            }),
        })
    }

    /// `None` if there was nothing to do.
    pub(super) fn put_acl(
        &self,
        cx: &Cx,
        node: &Node,
        kind: AclKind,
        acl: Option<&Acl>,
    ) -> Result<Option<Delta>> {
        let value = acl.map(Acl::to_xattr);
        let edit = value.as_deref().map_or(XattrEdit::Remove, XattrEdit::Set);
        match self.inner.set_xattr(&self.for_records(cx), node, acl_name(kind), edit) {
            Err(Error::NoAttribute) => Ok(None),
            done => done.map(Some),
        }
    }

    pub(super) fn is_foreign(&self, of: &Real) -> bool {
        !self.can_hold_record(&of.node.attrs)
    }
}
