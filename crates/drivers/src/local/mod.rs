//! The driver for a directory on this machine. It needs no capability.
//!
//! Every file is reached from its parent's descriptor by one name, never through a symbolic link,
//! and is then held by an `O_PATH` descriptor. `docs/architecture.md` explains how an id leads back
//! to its file.

mod acl;
mod acting;
mod cache;
mod contents;
mod descriptor;
mod distributed;
mod events;
mod extents;
mod feeds;
mod fixtures;
mod freshness;
mod held;
mod hints;
mod host;
mod hosted;
mod index;
mod list;
mod locate;
mod make;
mod names;
mod open_file;
mod pinned;
mod read;
mod region;
mod reserved;
mod search;
mod set_attrs;
mod stat;
mod tree;
mod walk;
mod watches;
mod whereabouts;
mod xattr;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use vfs::permission::{require_dir, require_file};
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard, Kind,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub use host::{Host, HostSettings};
pub use hosted::{ask_for_ids, tell_ids};
use pinned::Pinned;
use tree::Tree;

/// How soon it is noticed that the path leads to another directory, or to none.
const RECHECK_ROOT: Duration = Duration::from_secs(1);

/// Which directory to serve, and how far.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LocalSettings {
    /// Absolute, and free of symbolic links.
    pub path: PathBuf,
    /// Whether file systems mounted below `path` are served. If not, each is an empty directory.
    pub cross_mounts: bool,
    /// While this is not a mount point, every call answers [`Error::Delay`].
    pub mountpoint: Option<PathBuf>,
}

pub struct Local {
    host: Arc<Host>,
    settings: LocalSettings,
    last_check: ArcSwapOption<RootCheck>,
}

struct RootCheck {
    at: Instant,
    tree: Result<Arc<Tree>>,
}

impl Local {
    /// The directory is first opened when it is needed, so it may arrive later.
    pub fn new(host: Arc<Host>, settings: LocalSettings) -> Self {
        Self { host, settings, last_check: ArcSwapOption::empty() }
    }

    /// The directory that the path led to at most `max_age` ago.
    fn tree(&self, max_age: Duration) -> Result<Arc<Tree>> {
        let last = self.last_check.load();
        if let Some(last) = last.as_ref().filter(|last| last.at.elapsed() < max_age) {
            return last.tree.clone();
        }
        let mut tree = Err(Error::Delay);
        self.last_check.rcu(|last| {
            let known = last.as_ref().and_then(|last| last.tree.as_ref().ok());
            tree = Tree::open(&self.host, &self.settings, known);
            Some(Arc::new(RootCheck { at: Instant::now(), tree: tree.clone() }))
        });
        tree
    }

    /// The tree that `node` came from, and what holds the node there.
    fn holder<'a>(&self, node: &'a Node) -> Result<(Arc<Tree>, &'a Pinned)> {
        let (tree, pinned) = (self.tree(Duration::MAX)?, node.pin::<Pinned>()?);
        if pinned.tree == tree.serial { Ok((tree, pinned)) } else { Err(Error::Stale) }
    }

    /// Like `holder`, for calls that go inside the node or change it.
    fn unsealed<'a>(&self, node: &'a Node) -> Result<(Arc<Tree>, &'a Pinned)> {
        let (tree, pinned) = self.holder(node)?;
        if pinned.region.sealed { Err(Error::Denied) } else { Ok((tree, pinned)) }
    }

    /// A directory that the caller is about to change, with this thread acting as the caller.
    fn to_change<'a>(&self, cx: &Cx, dir: &'a Node) -> Result<(Arc<Tree>, &'a Pinned)> {
        require_dir(&dir.attrs)?;
        let held = self.unsealed(dir)?;
        acting::to_change(&cx.caller)?;
        Ok(held)
    }

    /// See [`Tree::vouch`].
    fn vouch<T>(&self, result: Result<T>) -> Result<T> {
        result.or_else(|error| self.tree(Duration::MAX)?.vouch(Err(error)))
    }

    fn file<'a>(&self, node: &'a Node) -> Result<&'a Pinned> {
        require_file(&node.attrs)?;
        Ok(self.unsealed(node)?.1)
    }
}

impl Fs for Local {
    fn root(&self, _: &Cx) -> Result<Node> {
        // Every SMB path starts here, and opening the directory anew takes twenty system calls.
        if let Ok(tree) = self.tree(RECHECK_ROOT)
            && let Some(root) = tree.root_if_in_place()
        {
            return Ok(tree.node(root));
        }
        let tree = self.tree(Duration::ZERO)?;
        Ok(tree.node(tree.root()?))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let tree = self.tree(RECHECK_ROOT)?;
        Ok(tree.node(tree.vouch(tree.locate(cx, id))?))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        require_dir(&at.dir.attrs)?;
        let (tree, dir) = self.holder(at.dir)?;
        if dir.region.sealed {
            return Err(Error::NotFound);
        }
        acting::to_search(&cx.caller, at.dir, dir)?;
        Ok(tree.node(tree.vouch(tree.child(dir, at.name))?))
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        require_dir(&dir.attrs)?;
        let (tree, pinned) = self.holder(dir)?;
        acting::check(&cx.caller, dir, pinned, Rights::EXECUTE)?;
        Ok(tree.node(tree.vouch(tree.parent(cx, pinned))?))
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        let (tree, pinned) = self.holder(node)?;
        tree.last_path(&pinned.fd)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        match self.holder(node)?.1 {
            pinned if !pinned.region.sealed => acting::rights(&cx.caller, node, pinned),
            _ if node.attrs.is_dir() => Ok(Rights::READ | Rights::EXECUTE),
            _ => Ok(Rights::empty()),
        }
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let (tree, pinned) = self.unsealed(node)?;
        tree.vouch(set_attrs::set_attrs(&tree, cx, node, pinned, set, if_ctime))
    }

    fn read_link(&self, _: &Cx, node: &Node) -> Result<Vec<u8>> {
        if node.attrs.kind != Kind::Symlink {
            return Err(Error::Invalid);
        }
        Ok(rustix::fs::readlinkat(&self.unsealed(node)?.1.fd, c"", Vec::new())?.into_bytes())
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        require_dir(&dir.attrs)?;
        let (tree, pinned) = self.holder(dir)?;
        if pinned.region.sealed {
            return Ok(true);
        }
        let listed = list::list(&tree, &cx.caller, dir, after, detail, sink);
        // Entries that seemed to be gone were left out.
        tree.require_reachable().and(listed)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let (tree, dir) = self.to_change(cx, at.dir)?;
        tree.vouch(make::make(&tree, cx, (dir, at.name), new, attrs))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let (tree, dir) = self.to_change(cx, at.dir)?;
        tree.vouch(names::link(&tree, cx, self.unsealed(node)?.1, (dir, at.name)))
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let (tree, from_dir) = self.to_change(cx, from.dir)?;
        let (_, to_dir) = self.to_change(cx, to.dir)?;
        let replaced = replaced.map(Node::pin).transpose()?;
        tree.vouch(names::rename(
            &tree,
            cx,
            node.pin()?,
            (from_dir, from.name),
            (to_dir, to.name),
            replaced,
        ))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let (tree, dir) = self.to_change(cx, at.dir)?;
        tree.vouch(names::remove(&tree, cx, node.pin()?, (dir, at.name)))
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        let pinned = self.file(file)?;
        let allowed = acting::to_read(&cx.caller, file, pinned);
        let size = file.attrs.size;
        self.vouch(
            allowed.and_then(|()| read::read(&self.host, cx, pinned, size, offset, count, out)),
        )
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let pinned = self.file(file)?;
        let allowed = acting::to_write(&cx.caller, file, pinned);
        self.vouch(
            allowed.and_then(|()| contents::write(&self.host, cx, pinned, offset, data, stability)),
        )
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        let pinned = if file.attrs.is_dir() { self.unsealed(file)?.1 } else { self.file(file)? };
        match self.vouch(contents::sync(&self.host, cx, pinned, stability)) {
            // With unsynced writes of this server's, the file would have been open already.
            Ok(()) | Err(Error::Denied) => Ok(self.host.verifier()),
            Err(error) => Err(error),
        }
    }

    fn volume(&self, _: &Cx, node: &Node) -> Result<Volume> {
        match self.holder(node)? {
            (tree, pinned) if pinned.region.sealed => region::volume(&tree.root()?.pinned),
            (_, pinned) => region::volume(pinned),
        }
    }

    fn acl(&self, _: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        acl::get(self.holder(node)?.1, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        let (tree, pinned) = self.unsealed(node)?;
        tree.vouch(acl::set(&tree, cx, pinned, kind, acl))
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        xattr::get(cx, node, self.holder(node)?.1, name)
    }

    fn xattr_names(&self, _: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        xattr::names(self.holder(node)?.1)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        let (tree, pinned) = self.unsealed(node)?;
        tree.vouch(xattr::set(&tree, cx, pinned, name, edit))
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        acting::to_read(&cx.caller, at.file, self.file(at.file)?)?;
        extents::seek(&self.host, cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        acting::to_write(&cx.caller, at.file, self.file(at.file)?)?;
        extents::allocate(&self.host, cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        acting::to_read(&cx.caller, from.file, self.file(from.file)?)?;
        acting::to_write(&cx.caller, to.file, self.file(to.file)?)?;
        extents::copy(&self.host, cx, (from, to), len, how)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        require_file(&file.attrs)?;
        let (tree, pinned) = self.unsealed(file)?;
        acting::to_open(&cx.caller, file, pinned, access)?;
        self.host.held.open(&tree, file.shared_pin()?)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        require_dir(&dir.attrs)?;
        if self.holder(dir)?.1.region.sealed {
            return Ok(Heard::NOTHING);
        }
        feeds::watch(&self.host, cx, dir, watch)
    }
}
