//! Holds callers to a rate of bytes and of operations.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Fs, Heard, ListSink, New,
    Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot, Stability, Time,
    Verifier, Volume, Watch, Written, XattrEdit,
};

use crate::Meter;

/// What several stacks may share.
#[derive(Default)]
pub struct Meters {
    /// Of files' contents, read or written.
    pub bytes: Option<Meter>,
    /// Each use of a node's id counts once, and each change to names or attributes once more.
    pub operations: Option<Meter>,
}

pub struct Paced {
    inner: Arc<dyn Fs>,
    meters: Arc<Meters>,
}

impl Paced {
    pub fn new(inner: Arc<dyn Fs>, meters: Arc<Meters>) -> Self {
        Self { inner, meters }
    }

    fn operate(&self, cx: &Cx) {
        charge(self.meters.operations.as_ref(), cx, 1);
    }

    fn transfer(&self, cx: &Cx, bytes: u64) {
        charge(self.meters.bytes.as_ref(), cx, bytes);
    }
}

fn charge(meter: Option<&Meter>, cx: &Cx, amount: u64) {
    let Some(paid_off) = meter.and_then(|meter| meter.charge(amount, Instant::now())) else {
        return;
    };
    if let Some(sender) = cx.sender {
        return sender.pause(paid_off);
    }
    (cx.will_block)();
    std::thread::sleep(paid_off.saturating_duration_since(Instant::now()));
}

impl Fs for Paced {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.inner.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.operate(cx);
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
        self.operate(cx);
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
        self.inner.list(cx, dir, after, detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.operate(cx);
        self.inner.make(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.operate(cx);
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
        self.operate(cx);
        self.inner.rename(cx, node, from, to, replaced)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.operate(cx);
        self.inner.remove(cx, node, at)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.transfer(cx, file.attrs.size.saturating_sub(offset).min(count as u64));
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
        self.transfer(cx, data.len() as u64);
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
        self.operate(cx);
        self.inner.set_acl(cx, node, kind, acl)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.inner.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.operate(cx);
        self.inner.set_xattr(cx, node, name, edit)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.inner.seek(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.operate(cx);
        self.inner.allocate(cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        self.operate(cx);
        let written = self.inner.copy(cx, from, to, len, how)?;
        if how != Copying::Clone {
            self.transfer(cx, written.count as u64);
        }
        Ok(written)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.inner.watch(cx, dir, watch)
    }
}
