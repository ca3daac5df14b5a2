//! Shows a symbolic link as the file that it leads to, for clients that know no links.
//!
//! The way is walked through the layers below, so it can neither leave the export nor pass anything
//! that is hidden or closed to the caller. A link that cannot be followed stays a link, and so can
//! still be removed. Removing or renaming a link never touches its target.

mod walk;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard, Kind,
    ListSink, Listed, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub use self::walk::Bounds;

/// Belongs above [`crate::Cloaked`] and [`crate::CaseFolded`].
pub struct FollowSymlinks {
    inner: Arc<dyn Fs>,
    bounds: Bounds,
}

impl FollowSymlinks {
    pub fn new(inner: Arc<dyn Fs>, bounds: Bounds) -> Self {
        Self { inner, bounds }
    }

    fn target(&self, cx: &Cx, dir: &Node, entry: &Node) -> Result<Option<Node>> {
        if entry.attrs.kind != Kind::Symlink {
            return Ok(None);
        }
        walk::target(&*self.inner, cx, &self.bounds, dir, entry)
    }

    /// The link that `at` names, if that is how it leads to `node`. Otherwise `node`, for the driver
    /// to check.
    fn entry<'a>(&self, cx: &Cx, node: &'a Node, at: At) -> Result<Cow<'a, Node>> {
        let entry = match self.inner.lookup(cx, at) {
            Ok(entry) if entry.id != node.id => entry,
            Ok(_) | Err(Error::NotFound) => return Ok(Cow::Borrowed(node)),
            Err(error) => return Err(error),
        };
        let leads_to_node = self.target(cx, at.dir, &entry)?.is_some_and(|it| it.id == node.id);
        Ok(if leads_to_node { Cow::Owned(entry) } else { Cow::Borrowed(node) })
    }
}

impl Fs for FollowSymlinks {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.inner.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.inner.resolve(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let entry = self.inner.lookup(cx, at)?;
        Ok(self.target(cx, at.dir, &entry)?.unwrap_or(entry))
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.inner.parent(cx, dir)
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(node)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        self.inner.access(cx, node)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.inner.set_attrs(cx, node, set, if_ctime)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.inner.read_link(cx, node)
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let detail = detail.max(Detail::Attributes);
        // Where ids are asked for, their absence tells that the directory may not be searched.
        let follows_all =
            detail == Detail::Attributes && self.inner.access(cx, dir)?.contains(Rights::EXECUTE);
        let mut failure = None;
        let ended = self.inner.list(cx, dir, after, detail, &mut |entry| {
            let is_link = entry.attrs.as_ref().is_some_and(|attrs| attrs.kind == Kind::Symlink);
            if !is_link || !(follows_all || entry.id.is_some()) {
                return sink(entry);
            }
            match self.lookup(cx, At { dir, name: entry.name }) {
                Ok(Node { attrs, id, .. }) => sink(&Listed {
                    file_id: attrs.file_id,
                    attrs: Some(attrs),
                    id: entry.id.and(Some(id)),
                    ..*entry
                }),
                Err(Error::Delay) => {
                    failure = Some(Error::Delay);
                    ControlFlow::Break(())
                }
                Err(_) => sink(entry),
            }
        })?;
        failure.map_or(Ok(ended), Err)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.inner.make(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.inner.link(cx, node, at)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let moved = self.entry(cx, node, from)?;
        let old = replaced.map(|old| self.entry(cx, old, to)).transpose()?;
        // A link that took the place of its own target would destroy what both names stand for.
        if moved.id != node.id && old.as_ref().is_some_and(|old| old.id == node.id) {
            return Err(Error::Invalid);
        }
        self.inner.rename(cx, &moved, from, to, old.as_deref())
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.inner.remove(cx, &*self.entry(cx, node, at)?, at)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.inner.read(cx, file, offset, count, out)
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        self.inner.write(cx, file, offset, data, stability)
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.inner.commit(cx, file, stability)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.inner.volume(cx, node)
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.inner.acl(cx, node, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.inner.set_acl(cx, node, kind, acl)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.inner.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.inner.set_xattr(cx, node, name, edit)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.inner.seek(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.inner.allocate(cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        self.inner.copy(cx, from, to, len, how)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.inner.watch(cx, dir, watch)
    }
}
