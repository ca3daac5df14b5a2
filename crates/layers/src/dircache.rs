//! Remembers attributes, look-ups, rights and listings for a stated time, for each caller apart.
//!
//! Only changes that bypass this server take that long to show. Data is never kept, and a call that
//! needs [current](Cx::current) attributes always reaches the source.

mod answers;
mod recall;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Fs, Heard, ListSink, New,
    Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot, Stability, Time,
    Verifier, Volume, Watch, Written, XattrEdit,
};

pub use self::answers::Answers;
use self::answers::Question;

/// Belongs below [`crate::RangeMap`], where callers have the server's ids.
pub struct DirCache {
    inner: Arc<dyn Fs>,
    answers: Arc<Answers>,
    time: Duration,
    /// Tells its answers from those of other layers.
    number: u64,
}

impl DirCache {
    /// With a `time` of zero it keeps nothing, but tells the others of the changes that pass it.
    pub fn new(inner: Arc<dyn Fs>, answers: Arc<Answers>, time: Duration) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { inner, answers, time, number: NEXT.fetch_add(1, Relaxed) }
    }

    /// Even a call that fails may have changed something, or shown that the cache was wrong.
    fn changed<'n, T>(&self, nodes: impl IntoIterator<Item = &'n Node>, result: T) -> T {
        nodes.into_iter().for_each(|node| self.answers.note_change(&node.attrs));
        result
    }
}

impl Fs for DirCache {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.node(cx, || Question::Root, None, |cx| self.inner.root(cx))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.node(cx, || Question::Resolve(*id), None, |cx| self.inner.resolve(cx, id))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        if !self.may_recall(cx) {
            return self.inner.lookup(cx, self.real_at(cx, at)?);
        }
        let question = || Question::Lookup(at.dir.id, at.name.as_bytes().into());
        self.node(cx, question, Some(at.dir), |cx| {
            self.inner.lookup(cx, At { dir: &self.inner.resolve(cx, &at.dir.id)?, ..at })
        })
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.inner.parent(cx, self.real(cx, dir)?)
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(self.real_for_nobody(node)?)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        match self.may_recall(cx) {
            true => self.rights(cx, node),
            false => self.inner.access(cx, self.real(cx, node)?),
        }
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.changed([node], self.inner.set_attrs(cx, self.real(cx, node)?, set, if_ctime))
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.inner.read_link(cx, self.real(cx, node)?)
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        match self.may_recall(cx) {
            true => self.entries(cx, dir, after, detail, sink),
            false => self.inner.list(cx, self.real(cx, dir)?, after, detail, sink),
        }
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let made = self.inner.make(cx, self.real_at(cx, at)?, new, attrs);
        // A layer below may make it in steps, and another caller may have seen it half made.
        let made = made.inspect(|(node, _)| self.answers.note_change(&node.attrs));
        self.changed([at.dir], made)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let linked = self.inner.link(cx, self.real(cx, node)?, self.real_at(cx, at)?);
        self.changed([node, at.dir], linked)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let rename = || {
            let (from, to) = (self.real_at(cx, from)?, self.real_at(cx, to)?);
            let replaced = replaced.map(|node| self.named(cx, node)).transpose()?;
            self.inner.rename(cx, self.named(cx, node)?, from, to, replaced)
        };
        self.changed([node, from.dir, to.dir].into_iter().chain(replaced), rename())
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let remove = || self.inner.remove(cx, self.named(cx, node)?, self.real_at(cx, at)?);
        self.changed([node, at.dir], remove())
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.inner.read(cx, self.real(cx, file)?, offset, count, out)
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        self.changed([file], self.inner.write(cx, self.real(cx, file)?, offset, data, stability))
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.changed([file], self.inner.commit(cx, self.real(cx, file)?, stability))
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.inner.volume(cx, self.real(cx, node)?)
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.inner.acl(cx, self.real(cx, node)?, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.changed([node], self.inner.set_acl(cx, self.real(cx, node)?, kind, acl))
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.inner.xattr(cx, self.real(cx, node)?, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(cx, self.real(cx, node)?)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.changed([node], self.inner.set_xattr(cx, self.real(cx, node)?, name, edit))
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.inner.seek(cx, Spot { file: self.real(cx, at.file)?, ..at }, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let real = Spot { file: self.real(cx, at.file)?, ..at };
        self.changed([at.file], self.inner.allocate(cx, real, len, space))
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        let source = Spot { file: self.real(cx, from.file)?, ..from };
        let target = Spot { file: self.real(cx, to.file)?, ..to };
        self.changed([to.file], self.inner.copy(cx, source, target, len, how))
    }

    /// A file that is found to have changed is forgotten, or its reader might stop at its old size.
    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let real = self.real(cx, file)?;
        if real.attrs.before() != file.attrs.before() {
            self.answers.note_change(&file.attrs);
        }
        self.inner.open(cx, real, access)
    }

    /// A client that hears of a change goes to look at it.
    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let heard = self.inner.watch(cx, self.real(cx, dir)?, watch)?;
        Ok(self.changed((heard != Heard::NOTHING).then_some(dir), heard))
    }
}
