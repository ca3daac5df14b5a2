//! Making, finding and listing nodes.
//!
//! A node cannot be made together with its record. So it is made with a mode that nobody would
//! choose, and loses that last. Whoever finds such a node waits for its maker, and removes it if a
//! crash has left it so. No client was told of it, and its client's next try finds the name free.

use std::ops::ControlFlow;

use vfs::mode::SET_GID;
use vfs::permission::{check_values, new_ownership};
use vfs::{
    Acl, AclKind, At, Cookie, Cx, Delta, Detail, Device, Error, Kind, ListSink, Listed, Name, New,
    Node, Position, Result, Rights, SetAttrs, Stability,
};

use super::Owners;
use super::record::Record;
use super::store::{Real, lock, private_mode, real};

/// Added to the private mode: sticky, and executable by others alone.
const UNFINISHED: u32 = 0o1001;
/// How many names are listed before their records are read.
const BATCH: usize = 128;

/// What a new node is to carry.
struct Birthright {
    record: Record,
    access: Option<Acl>,
    default: Option<Acl>,
}

impl Owners {
    /// The directory below, for a caller who may give it a new entry.
    pub(super) fn claim<'a>(&self, cx: &Cx, at: At<'a>) -> Result<At<'a>> {
        let dir = real(at.dir)?;
        self.require_in(cx, dir, Rights::EXECUTE)?;
        let at = At { dir: &dir.node, ..at };
        match self.require(cx, dir, Rights::WRITE | Rights::EXECUTE) {
            Err(Error::Denied) if self.inner.lookup(&self.below(cx), at).is_ok() => {
                Err(Error::Exists)
            }
            allowed => allowed.and(Ok(at)),
        }
    }

    pub(super) fn create(
        &self,
        cx: &Cx,
        at: At,
        new: New,
        asked: &SetAttrs,
    ) -> Result<(Node, Delta)> {
        let (dir, at) = (real(at.dir)?, self.claim(cx, at)?);
        check_values(asked)?;
        let birthright = self.birthright(cx, dir, new, asked)?;
        let below = &Cx { durable: false, ..self.below(cx) };
        let carrier = if new == New::Directory { new } else { New::File };
        let mode = private_mode(carrier.kind());
        let marked = SetAttrs { mode: Some(mode | UNFINISHED), ..SetAttrs::default() };

        let lock = lock(cx, at.dir);
        let (node, delta) = match self.inner.make(below, at, carrier, &marked) {
            Err(Error::Exists) if matches!(self.clear(cx, at), Ok(None)) => {
                self.inner.make(below, at, carrier, &marked)
            }
            made => made,
        }?;
        let size = asked.size.filter(|size| new == New::File && *size > 0);
        let last = SetAttrs { mode: Some(mode), uid: None, gid: None, size, ..*asked };
        let finished = (self.endow(below, &node, new, &birthright))
            .and_then(|()| self.inner.set_attrs(&self.below(cx), &node, &last, None))
            .inspect_err(|_| _ = self.inner.remove(below, &node, at))?;
        drop(lock);
        if cx.durable {
            self.inner.commit(&self.below(cx), at.dir, Stability::File)?;
        }
        let attrs = birthright.record.over(&finished.after);
        Ok((Real { node, attrs, has_record: true }.into(), self.shown_delta(cx, dir, delta)))
    }

    fn birthright(&self, cx: &Cx, dir: &Real, new: New, asked: &SetAttrs) -> Result<Birthright> {
        let (mut ownership, kind) =
            (new_ownership(&cx.caller, &dir.attrs, new, asked)?, new.kind());
        let device = match new {
            New::BlockDevice(device) | New::CharDevice(device) => device,
            _ => Device::default(),
        };
        let default = self.kept_acl(cx, dir, AclKind::Default)?.filter(|_| kind != Kind::Symlink);
        ownership.mode &= default.as_ref().map_or(!0, |default| default.mode() | !0o777);
        Ok(Birthright {
            record: Record { ownership, kind, device },
            access: default.clone().filter(Acl::is_extended),
            default: default.filter(|_| kind == Kind::Directory),
        })
    }

    fn endow(&self, below: &Cx, node: &Node, new: New, with: &Birthright) -> Result<()> {
        self.put_record(below, node, with.record)?;
        for (kind, acl) in [(AclKind::Access, &with.access), (AclKind::Default, &with.default)] {
            if acl.is_some() {
                self.put_acl(below, node, kind, acl.as_ref())?;
            }
        }
        let New::Symlink(target) = new else { return Ok(()) };
        let written = self.inner.write(below, node, 0, target, Stability::File)?;
        if written.count == target.len() { Ok(()) } else { Err(Error::NoSpace) }
    }

    fn is_unfinished(&self, found: &Real) -> bool {
        let attrs = &found.node.attrs;
        attrs.mode & !SET_GID == private_mode(attrs.kind) | UNFINISHED
            && !self.is_foreign(found)
            && (found.attrs.kind != Kind::File || attrs.size == 0)
    }

    /// What has the name, once any leftover is gone. For whoever holds the directory's lock.
    fn clear(&self, cx: &Cx, at: At) -> Result<Option<Real>> {
        let below = &Cx { current: true, ..self.below(cx) };
        let found = match self.inner.lookup(below, at) {
            Err(Error::NotFound) => return Ok(None),
            found => self.examine(cx, found?)?,
        };
        let is_gone =
            self.is_unfinished(&found) && self.inner.remove(below, &found.node, at).is_ok();
        Ok((!is_gone).then_some(found))
    }

    /// `at` is below this layer.
    pub(super) fn find(&self, cx: &Cx, at: At) -> Result<Real> {
        let found = self.examine(cx, self.inner.lookup(&self.below(cx), at)?)?;
        if !self.is_unfinished(&found) {
            return Ok(found);
        }
        let _lock = lock(cx, at.dir);
        self.clear(cx, at)?.ok_or(Error::NotFound)
    }

    pub(super) fn entries(
        &self,
        cx: &Cx,
        dir: &Real,
        mut after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.require_in(cx, dir, Rights::READ)?;
        let below = &self.below(cx);
        if detail == Detail::Names {
            return self.inner.list(below, &dir.node, after, detail, &mut |entry| {
                sink(&Listed { attrs: None, id: None, ..*entry })
            });
        }
        let with_ids = detail == Detail::AttributesAndIds
            && !self.rights(cx, dir, Rights::EXECUTE)?.is_empty();
        loop {
            let mut batch = Vec::new();
            let ended = self.inner.list(below, &dir.node, after, Detail::Names, &mut |entry| {
                if batch.len() == BATCH {
                    return ControlFlow::Break(());
                }
                batch.push((entry.name.as_bytes().to_vec(), entry.file_id, entry.cookie));
                ControlFlow::Continue(())
            })?;
            for (name, file_id, cookie) in batch {
                let name = Name::new(&name)?;
                after = cookie;
                let found = match self.find(cx, At { dir: &dir.node, name }) {
                    Err(Error::NotFound) => continue,
                    // The server may list this directory, but not search it.
                    Err(Error::Denied) => None,
                    found => Some(found?),
                };
                let attrs = found.as_ref().map(|found| found.attrs);
                let id = found.filter(|found| with_ids && !is_mount_point(&found.node));
                let id = id.map(|found| found.node.id);
                if sink(&Listed { name, file_id, cookie, attrs, id, next: None }).is_break() {
                    return Ok(false);
                }
            }
            if ended {
                return Ok(true);
            }
        }
    }
}

fn is_mount_point(node: &Node) -> bool {
    matches!(node.position, Position::MountPoint(_))
}
