//! Refuses every change.

use std::path::PathBuf;
use std::sync::Arc;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard, Kind,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub struct ReadOnly {
    inner: Arc<dyn Fs>,
}

impl ReadOnly {
    pub fn new(inner: Arc<dyn Fs>) -> Self {
        Self { inner }
    }
}

impl Fs for ReadOnly {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.inner.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.inner.resolve(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        self.inner.lookup(cx, at)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.inner.parent(cx, dir)
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(node)
    }

    /// Writes to a device, a FIFO or a socket happen on the client, and change nothing here.
    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let rights = self.inner.access(cx, node)?;
        Ok(match node.attrs.kind {
            Kind::File | Kind::Directory | Kind::Symlink => rights - Rights::WRITE,
            Kind::BlockDevice | Kind::CharDevice | Kind::Socket | Kind::Fifo => rights,
        })
    }

    fn set_attrs(&self, _: &Cx, _: &Node, _: &SetAttrs, _: Option<Time>) -> Result<Delta> {
        Err(Error::ReadOnly)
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
        self.inner.list(cx, dir, after, detail, sink)
    }

    fn make(&self, _: &Cx, _: At, _: New, _: &SetAttrs) -> Result<(Node, Delta)> {
        Err(Error::ReadOnly)
    }

    fn link(&self, _: &Cx, _: &Node, _: At) -> Result<(Attrs, Delta)> {
        Err(Error::ReadOnly)
    }

    fn rename(&self, _: &Cx, _: &Node, _: At, _: At, _: Option<&Node>) -> Result<(Delta, Delta)> {
        Err(Error::ReadOnly)
    }

    fn remove(&self, _: &Cx, _: &Node, _: At) -> Result<Delta> {
        Err(Error::ReadOnly)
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

    fn write(&self, _: &Cx, _: &Node, _: u64, _: &[u8], _: Stability) -> Result<Written> {
        Err(Error::ReadOnly)
    }

    /// Passes, so that writes made before a reload to `ro` can still be brought to safety.
    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.inner.commit(cx, file, stability)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.inner.volume(cx, node)
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.inner.acl(cx, node, kind)
    }

    fn set_acl(&self, _: &Cx, _: &Node, _: AclKind, _: Option<&Acl>) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.inner.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(cx, node)
    }

    fn set_xattr(&self, _: &Cx, _: &Node, _: &[u8], _: XattrEdit) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.inner.seek(cx, at, content)
    }

    fn allocate(&self, _: &Cx, _: Spot, _: u64, _: Space) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn copy(&self, _: &Cx, _: Spot, _: Spot, _: u64, _: Copying) -> Result<Written> {
        Err(Error::ReadOnly)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        if access.contains(Rights::WRITE) {
            return Err(Error::ReadOnly);
        }
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.inner.watch(cx, dir, watch)
    }
}
