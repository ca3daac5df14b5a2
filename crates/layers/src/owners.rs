//! Keeps owners, modes and ACLs in extended attributes, so that one user of the source serves many.
//!
//! Every call goes down as that user, so this layer enforces permissions itself. Only regular files
//! and directories can have such attributes, so the other kinds of node are kept as regular files.

mod changes;
mod names;
mod record;
mod rules;
mod store;

use std::path::PathBuf;
use std::sync::Arc;

use vfs::mode::STICKY;
use vfs::permission::{obeys, require_file};
use vfs::watch::Change;
use vfs::{
    Acl, AclKind, At, Attrs, Caller, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    Kind, ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit, xattr,
};

use self::store::real;

/// Belongs directly on the driver.
pub struct Owners {
    inner: Arc<dyn Fs>,
    uid: u32,
    gid: u32,
    groups: Box<[u32]>,
}

impl Owners {
    /// `keeper` is the user who truly owns the files.
    pub fn new(inner: Arc<dyn Fs>, keeper: Caller) -> Self {
        Self { inner, uid: keeper.uid, gid: keeper.gid, groups: keeper.groups.into() }
    }
}

impl Fs for Owners {
    fn root(&self, cx: &Cx) -> Result<Node> {
        Ok(self.examine(cx, self.inner.root(&self.below(cx))?)?.into())
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        Ok(self.examine(cx, self.inner.resolve(&self.below(cx), id)?)?.into())
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let dir = real(at.dir)?;
        self.require_in(cx, dir, Rights::EXECUTE)?;
        Ok(self.find(cx, At { dir: &dir.node, ..at })?.into())
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        let dir = real(dir)?;
        self.require_in(cx, dir, Rights::EXECUTE)?;
        Ok(self.examine(cx, self.inner.parent(&self.below(cx), &dir.node)?)?.into())
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(&real(node)?.node)
    }

    /// Nobody can do more than the server can.
    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let node = real(node)?;
        let mut possible = self.inner.access(&self.below(cx), &node.node)?;
        if !node.attrs.is_dir() {
            possible |= Rights::EXECUTE;
        }
        self.rights(cx, node, possible)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.change_attrs(cx, node, set, if_ctime)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        let link = real(node)?;
        if link.attrs.kind != Kind::Symlink || !link.has_record {
            return self.inner.read_link(&self.below(cx), &link.node);
        }
        let (mut target, most) = (Vec::new(), New::MAX_TARGET_LEN);
        let is_whole = self.inner.read(&self.below(cx), &link.node, 0, most + 1, &mut target)?;
        let is_sound = is_whole && New::check_target(&target).is_ok();
        if is_sound { Ok(target) } else { Err(Error::Io) }
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.entries(cx, real(dir)?, after, detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.create(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let (node, dir, at) = (real(node)?, real(at.dir)?, self.claim(cx, at)?);
        self.require_linkable(cx, node)?;
        let (attrs, delta) = self.inner.link(&self.below(cx), &node.node, at)?;
        Ok((self.shown(cx, node, &attrs), self.shown_delta(cx, dir, delta)))
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let (node, old_dir, new_dir) = (real(node)?, real(from.dir)?, real(to.dir)?);
        let replaced = replaced.map(real).transpose()?;
        self.require_unlinkable(cx, node, old_dir)?;
        match replaced {
            Some(replaced) => self.require_unlinkable(cx, replaced, new_dir)?,
            None => _ = self.claim(cx, to)?,
        }
        // Its `..` entry changes.
        if node.attrs.is_dir() && from.dir.id != to.dir.id {
            self.require(cx, node, Rights::WRITE)?;
        }
        let (from, to) = (At { dir: &old_dir.node, ..from }, At { dir: &new_dir.node, ..to });
        let replaced = replaced.map(|replaced| &replaced.node);
        let (old, new) = self.inner.rename(&self.below(cx), &node.node, from, to, replaced)?;
        Ok((self.shown_delta(cx, old_dir, old), self.shown_delta(cx, new_dir, new)))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let (node, dir) = (real(node)?, real(at.dir)?);
        self.require_unlinkable(cx, node, dir)?;
        let delta = self.inner.remove(&self.below(cx), &node.node, At { dir: &dir.node, ..at })?;
        Ok(self.shown_delta(cx, dir, delta))
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        let file = real(file)?;
        self.require_readable(cx, file)?;
        self.inner.read(&self.below(cx), &file.node, offset, count, out)
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let held = real(file)?;
        match data {
            [] => self.require_writable(cx, held)?,
            _ => _ = self.prepare_write(cx, file)?,
        }
        let written = self.inner.write(&self.below(cx), &held.node, offset, data, stability)?;
        Ok(Written { delta: self.shown_delta(cx, held, written.delta), ..written })
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        let file = real(file)?;
        if !file.attrs.is_dir() {
            require_file(&file.attrs)?;
        }
        self.inner.commit(&self.below(cx), &file.node, stability)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        let volume = self.inner.volume(&self.below(cx), &real(node)?.node)?;
        Ok(Volume { has_acls: volume.has_xattrs, ..volume })
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        let node = real(node)?;
        let implied = || (kind == AclKind::Access).then(|| Acl::from_mode(node.attrs.mode));
        Ok(self.kept_acl(cx, node, kind)?.or_else(implied))
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.change_acl(cx, node, kind, acl)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        let node = real(node)?;
        xattr::check_read(node.attrs.kind, name)?;
        self.require(cx, node, Rights::READ)?;
        self.inner.xattr(&self.below(cx), &node.node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(&self.below(cx), &real(node)?.node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        let node = real(node)?;
        xattr::check_edit(node.attrs.kind, name, edit)?;
        let is_sticky = node.attrs.is_dir() && node.attrs.mode & STICKY != 0;
        if is_sticky && !obeys(&node.attrs, &cx.caller) {
            return Err(Error::NotPermitted);
        }
        self.require(cx, node, Rights::WRITE)?;
        let delta = self.inner.set_xattr(&self.below(cx), &node.node, name, edit)?;
        Ok(self.shown_delta(cx, node, delta))
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        let file = real(at.file)?;
        self.require_readable(cx, file)?;
        self.inner.seek(&self.below(cx), Spot { file: &file.node, ..at }, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let file = self.prepare_write(cx, at.file)?;
        let at = Spot { file: &file.node, ..at };
        Ok(self.shown_delta(cx, file, self.inner.allocate(&self.below(cx), at, len, space)?))
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        let source = real(from.file)?;
        self.require_readable(cx, source)?;
        let target = self.prepare_write(cx, to.file)?;
        let (from, to) = (Spot { file: &source.node, ..from }, Spot { file: &target.node, ..to });
        let written = self.inner.copy(&self.below(cx), from, to, len, how)?;
        Ok(Written { delta: self.shown_delta(cx, target, written.delta), ..written })
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let file = real(file)?;
        require_file(&file.attrs)?;
        if access.contains(Rights::READ) {
            self.require_readable(cx, file)?;
        }
        if access.contains(Rights::WRITE) {
            self.require_writable(cx, file)?;
        }
        self.inner.open(&self.below(cx), &file.node, access)
    }

    /// Giving a new node its record is part of adding it.
    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let dir = real(dir)?;
        self.require_in(cx, dir, Rights::READ)?;
        let mut heard = self.inner.watch(&self.below(cx), &dir.node, watch)?;
        if let Heard::Events(events) = &mut heard {
            events.dedup_by(|next, last| {
                (&last.change, &next.change) == (&Change::Added, &Change::Attributes)
                    && last.name == next.name
            });
        }
        Ok(heard)
    }
}
