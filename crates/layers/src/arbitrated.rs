//! Makes calls respect what clients have claimed from the lock arbiter.
//!
//! A change to a delegated file recalls the delegations, and is `Delay`ed until they are back. I/O
//! that does not go through an open is `Locked` if an open denies it. Such calls also
//! break SMB's leases. Byte-range locks are advisory, and stop nothing here.

use std::path::PathBuf;
use std::sync::Arc;

use locks::{Arbiter, Change};
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, SetTime, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit, mode,
};

/// Belongs below [`crate::RangeMap`], where callers have the server's ids.
pub struct Arbitrated {
    inner: Arc<dyn Fs>,
    arbiter: Arc<Arbiter>,
}

impl Arbitrated {
    pub fn new(inner: Arc<dyn Fs>, arbiter: Arc<Arbiter>) -> Self {
        Self { inner, arbiter }
    }

    /// Clears the way for a change to `node`, for as long as the result lives.
    ///
    /// `permitted` is asked only if the node is delegated or leased, so that a caller who would be
    /// refused anyway cannot have it recalled. It must pass everyone whom the driver would.
    fn begin(
        &self,
        cx: &Cx,
        node: &Node,
        permitted: impl Fn() -> Result<()>,
    ) -> Result<Change<'_>> {
        self.begin_with(cx, node, Rights::empty(), permitted)
    }

    fn begin_with(
        &self,
        cx: &Cx,
        node: &Node,
        access: Rights,
        permitted: impl Fn() -> Result<()>,
    ) -> Result<Change<'_>> {
        let change = self.arbiter.begin_change(node.key);
        if !cx.through_open {
            self.arbiter.pass(node.key, access, &permitted)?;
        }
        if change.meets_delegation() {
            permitted()?;
            change.recall();
            return Err(Error::Delay);
        }
        Ok(change)
    }

    fn begin_write(&self, cx: &Cx, file: &Node) -> Result<Change<'_>> {
        self.begin_with(cx, file, Rights::WRITE, || self.may_write(cx, file))
    }

    fn begin_read(&self, cx: &Cx, file: &Node) -> Result<()> {
        if cx.through_open {
            return Ok(());
        }
        self.arbiter
            .pass(file.key, Rights::READ, || self.inner.open(cx, file, Rights::READ).map(drop))
    }

    fn may(&self, cx: &Cx, node: &Node, wanted: Rights) -> Result<()> {
        if self.inner.access(cx, node)?.contains(wanted) { Ok(()) } else { Err(Error::Denied) }
    }

    fn may_write(&self, cx: &Cx, file: &Node) -> Result<()> {
        require_owner(cx, file).or_else(|_| self.may(cx, file, Rights::WRITE))
    }

    fn may_set(&self, cx: &Cx, node: &Node, set: &SetAttrs) -> Result<()> {
        let is_chosen = |time| matches!(time, Some(SetTime::To(_)));
        let takes_owner = set.mode.or(set.uid).or(set.gid).is_some()
            || is_chosen(set.atime)
            || is_chosen(set.mtime);
        match self.may_write(cx, node) {
            Err(Error::Denied) if takes_owner => Err(Error::NotPermitted),
            verdict => verdict,
        }
    }

    fn may_name(&self, cx: &Cx, at: At) -> Result<()> {
        self.may(cx, at.dir, Rights::WRITE | Rights::EXECUTE)
    }

    fn may_unname(&self, cx: &Cx, node: &Node, at: At) -> Result<()> {
        self.may_name(cx, at)?;
        if at.dir.stored().mode & mode::STICKY == 0 {
            return Ok(());
        }
        require_owner(cx, node).or_else(|_| require_owner(cx, at.dir))
    }
}

fn require_owner(cx: &Cx, node: &Node) -> Result<()> {
    let owns = cx.caller.is_root() || cx.caller.uid == node.stored().uid;
    if owns { Ok(()) } else { Err(Error::NotPermitted) }
}

impl Fs for Arbitrated {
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
        let access = if set.size.is_some() { Rights::WRITE } else { Rights::empty() };
        let sets_any = *set != SetAttrs::default();
        let _change = sets_any
            .then(|| self.begin_with(cx, node, access, || self.may_set(cx, node, set)))
            .transpose()?;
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
        self.inner.make(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let _change = self.begin(cx, node, || self.may_name(cx, at))?;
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
        let permitted = || {
            self.may_unname(cx, node, from)?;
            replaced.map_or_else(|| self.may_name(cx, to), |old| self.may_unname(cx, old, to))
        };
        // Both are recalled before either delays the call.
        let moving = self.begin(cx, node, permitted);
        let replacing = replaced.map(|old| self.begin(cx, old, permitted)).transpose();
        let _changes = (moving?, replacing?);
        self.inner.rename(cx, node, from, to, replaced)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let _change = self.begin(cx, node, || self.may_unname(cx, node, at))?;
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
        self.begin_read(cx, file)?;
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
        let _change = self.begin_write(cx, file)?;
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
        let _change = self.begin(cx, node, || require_owner(cx, node))?;
        self.inner.set_acl(cx, node, kind, acl)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.inner.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.inner.xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        let _change = self.begin(cx, node, || self.may_write(cx, node))?;
        self.inner.set_xattr(cx, node, name, edit)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.begin_read(cx, at.file)?;
        self.inner.seek(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let _change = self.begin_write(cx, at.file)?;
        self.inner.allocate(cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        self.begin_read(cx, from.file)?;
        let _change = self.begin_write(cx, to.file)?;
        self.inner.copy(cx, from, to, len, how)
    }

    /// This only proves the caller's right. [`Arbiter::open`] weighs it against other claims.
    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.inner.watch(cx, dir, watch)
    }
}
