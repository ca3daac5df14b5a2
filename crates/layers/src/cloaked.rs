//! Makes the files that a `cloak_list` hides unreachable.
//!
//! Every node is judged on its way in and on its way out, by its owner and mode on the server. By
//! name a hidden file does not exist. By id it is `Denied`, never `Stale`: a client shared between
//! users would take that to mean that the owner's open file is gone.

mod listing;
mod shown;

use std::path::PathBuf;
use std::sync::Arc;

use activity::Cause;
use rules::Cloak;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, New, Node, NodeId, Opened, Position, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

use self::listing::Sieve;

/// Belongs below [`crate::RangeMap`], where callers and listings have the server's ids.
pub struct Cloaked {
    inner: Arc<dyn Fs>,
    cloak: Arc<Cloak>,
}

impl Cloaked {
    pub fn new(inner: Arc<dyn Fs>, cloak: Arc<Cloak>) -> Self {
        Self { inner, cloak }
    }

    fn is_visible(&self, cx: &Cx, node: &Node) -> bool {
        self.cloak.is_visible(&cx.caller, node.stored()) || matches!(node.position, Position::Root)
    }

    fn admit<'a>(&self, cx: &Cx, nodes: impl IntoIterator<Item = &'a Node>) -> Result<()> {
        let all_visible = nodes.into_iter().all(|node| self.is_visible(cx, node));
        if all_visible { Ok(()) } else { Err(hidden(Error::Denied)) }
    }

    /// Works in place, since a node is long enough for moving it to cost more than judging it.
    fn conceal(&self, cx: &Cx, found: &mut Result<Node>, if_hidden: Error) {
        if found.as_ref().is_ok_and(|node| !self.is_visible(cx, node)) {
            *found = Err(hidden(if_hidden));
        }
    }

    /// What to answer when claiming `at` failed. `Exists` for a hidden name would have the client
    /// look it up, find nothing, and try again.
    fn claim_failed(&self, cx: &Cx, at: At, error: Error) -> Error {
        if error != Error::Exists {
            return error;
        }
        match self.inner.lookup(&current(cx), at) {
            Ok(holder) if !self.is_visible(cx, &holder) => hidden(Error::Denied),
            Ok(_) | Err(Error::NotFound) => Error::Exists,
            Err(failure) => failure,
        }
    }
}

/// The administrator is told what the client is not.
#[cold]
fn hidden(answer: Error) -> Error {
    activity::note_refusal(Cause::Hidden);
    answer
}

/// For the calls whose answers are judged.
fn current<'a>(cx: &Cx<'a>) -> Cx<'a> {
    Cx { current: true, ..*cx }
}

impl Fs for Cloaked {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.inner.root(&current(cx))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let mut found = self.inner.resolve(&current(cx), id);
        self.conceal(cx, &mut found, Error::Denied);
        found
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        self.admit(cx, [at.dir])?;
        let mut found = self.inner.lookup(&current(cx), at);
        self.conceal(cx, &mut found, Error::NotFound);
        found
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.admit(cx, [dir])?;
        let mut found = self.inner.parent(&current(cx), dir);
        self.conceal(cx, &mut found, Error::Denied);
        found
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(node)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        self.admit(cx, [node])?;
        self.inner.access(cx, node)
    }

    /// The caller learns the outcome of its own change, even if that hides the node from it.
    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.admit(cx, [node])?;
        self.inner.set_attrs(cx, node, set, if_ctime)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.admit(cx, [node])?;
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
        self.admit(cx, [dir])?;
        let mut sieve = Sieve::new(&self.cloak, cx.caller, sink);
        let (cx, detail) = (&current(cx), detail.max(Detail::Attributes));
        let ended = self.inner.list(cx, dir, after, detail, &mut |entry| sieve.offer(entry));
        if sieve.flush().is_break() { Ok(false) } else { ended }
    }

    /// The caller gets the node that it made, even if it made it hidden.
    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.admit(cx, [at.dir])?;
        self.inner.make(cx, at, new, attrs).map_err(|error| self.claim_failed(cx, at, error))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.admit(cx, [node, at.dir])?;
        self.inner.link(cx, node, at).map_err(|error| self.claim_failed(cx, at, error))
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        self.admit(cx, [node, from.dir, to.dir].into_iter().chain(replaced))?;
        let renamed = self.inner.rename(cx, node, from, to, replaced);
        renamed.map_err(|error| self.claim_failed(cx, to, error))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.admit(cx, [node, at.dir])?;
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
        self.admit(cx, [file])?;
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
        self.admit(cx, [file])?;
        self.inner.write(cx, file, offset, data, stability)
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.admit(cx, [file])?;
        self.inner.commit(cx, file, stability)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.admit(cx, [node])?;
        self.inner.volume(cx, node)
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.admit(cx, [node])?;
        self.inner.acl(cx, node, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.admit(cx, [node])?;
        self.inner.set_acl(cx, node, kind, acl)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.admit(cx, [node])?;
        self.inner.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.admit(cx, [node])?;
        self.inner.xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.admit(cx, [node])?;
        self.inner.set_xattr(cx, node, name, edit)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.admit(cx, [at.file])?;
        self.inner.seek(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.admit(cx, [at.file])?;
        self.inner.allocate(cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        self.admit(cx, [from.file, to.file])?;
        self.inner.copy(cx, from, to, len, how)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.admit(cx, [file])?;
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.admit(cx, [dir])?;
        let cx = &current(cx);
        let heard = self.inner.watch(cx, dir, watch)?;
        Ok(shown::View { cloaked: self, cx, dir }.filter(heard, watch))
    }
}
