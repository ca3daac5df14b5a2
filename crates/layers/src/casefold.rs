//! Makes names match in any letter case, and keeps them as they were written.
//!
//! The exact spelling always wins. An index suggests the others, and each is then looked up through
//! the layers below, so a hidden file is neither found by another spelling nor in the way of one.

mod index;
mod spellings;

use std::path::PathBuf;
use std::sync::Arc;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, Name, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub use self::spellings::Spellings;

/// Belongs above [`crate::Cloaked`].
pub struct CaseFolded {
    inner: Arc<dyn Fs>,
    driver: Arc<dyn Fs>,
    spellings: Arc<Spellings>,
}

/// A node, and its name as the directory has it.
type Found = (Node, Arc<[u8]>);

impl CaseFolded {
    /// `driver` is what lies at the bottom of `inner`.
    pub fn new(inner: Arc<dyn Fs>, driver: Arc<dyn Fs>, spellings: Arc<Spellings>) -> Self {
        Self { inner, driver, spellings }
    }

    /// The first visible entry with another spelling of the name, but for `except`.
    fn find_other(&self, cx: &Cx, at: At, except: Option<Name>) -> Result<Option<Found>> {
        let others = match self.spellings.of(&*self.driver, cx, at) {
            // Not even the server may list the directory.
            Err(Error::Denied) => Vec::new(),
            others => others?,
        };
        for other in others {
            let name = Name::new(&other)?;
            match self.inner.lookup(cx, At { name, ..at }) {
                Ok(node) if Some(name) != except => return Ok(Some((node, other))),
                Ok(_) | Err(Error::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// How the directory spells a name that the caller has looked up.
    fn stored(&self, cx: &Cx, at: At) -> Result<Arc<[u8]>> {
        match self.inner.lookup(cx, at) {
            Ok(_) => Ok(at.name.as_bytes().into()),
            Err(Error::NotFound) => Ok(self.find_other(cx, at, None)?.ok_or(Error::Changed)?.1),
            Err(error) => Err(error),
        }
    }

    fn require_free(&self, cx: &Cx, at: At, except: Option<Name>) -> Result<()> {
        vfs::permission::require_dir(&at.dir.attrs)?;
        match self.find_other(cx, at, except) {
            Ok(Some(_)) => Err(Error::Exists),
            // The layers below refuse a closed directory, in the same words whatever is in it.
            Ok(None) | Err(Error::Denied) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Runs `add` unless some spelling of the name is taken.
    fn adding<T>(
        &self,
        cx: &Cx,
        at: At,
        add: impl FnOnce() -> Result<(T, Delta)>,
    ) -> Result<(T, Delta)> {
        let _claim = self.spellings.claim(at);
        self.require_free(cx, at, None)?;
        let changing = self.spellings.changing(at.dir);
        add().inspect(|(_, delta)| changing.note(delta, None, Some(at.name)))
    }

    fn remove_exactly(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let changing = self.spellings.changing(at.dir);
        self.inner.remove(cx, node, at).inspect(|delta| changing.note(delta, Some(at.name), None))
    }

    fn rename_exactly(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let (left, entered) = (self.spellings.changing(from.dir), self.spellings.changing(to.dir));
        let deltas = self.inner.rename(cx, node, from, to, replaced)?;
        if replaced.is_none_or(|old| old.id != node.id) {
            left.note(&deltas.0, Some(from.name), None);
            entered.note(&deltas.1, None, Some(to.name));
        }
        Ok(deltas)
    }
}

impl Fs for CaseFolded {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.inner.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.inner.resolve(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        match self.inner.lookup(cx, at) {
            Err(Error::NotFound) => Ok(self.find_other(cx, at, None)?.ok_or(Error::NotFound)?.0),
            found => found,
        }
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
        self.inner.list(cx, dir, after, detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.adding(cx, at, || self.inner.make(cx, at, new, attrs))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.adding(cx, at, || self.inner.link(cx, node, at))
    }

    /// The file ends up spelled as `to` has it, so this is also how to change a name's case.
    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let _claim = self.spellings.claim(to);
        let old_name = self.stored(cx, from)?;
        let from = At { name: Name::new(&old_name)?, ..from };
        let own_name = (from.dir.id == to.dir.id).then_some(from.name);
        let Some(replaced) = replaced else {
            self.require_free(cx, to, own_name)?;
            return self.rename_exactly(cx, node, from, to, None);
        };
        let taken_name = self.stored(cx, to)?;
        let taken = At { name: Name::new(&taken_name)?, ..to };
        if taken.name == to.name {
            return self.rename_exactly(cx, node, from, to, Some(replaced));
        }
        if own_name == Some(taken.name) {
            return self.rename_exactly(cx, node, from, to, None);
        }
        // Replacing comes first, so that the name never leads nowhere. If the new spelling cannot be
        // had, the old one stays.
        let (left, entered) = self.rename_exactly(cx, node, from, taken, Some(replaced))?;
        let Ok((_, Delta { after, .. })) = self.rename_exactly(cx, node, taken, to, None) else {
            return Ok((left, entered));
        };
        let entered = Delta { after, ..entered };
        Ok((if own_name.is_some() { entered } else { left }, entered))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        match self.remove_exactly(cx, node, at) {
            Err(Error::Changed) => {
                self.remove_exactly(cx, node, At { name: Name::new(&self.stored(cx, at)?)?, ..at })
            }
            removed => removed,
        }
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
