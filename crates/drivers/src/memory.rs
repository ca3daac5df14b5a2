//! Files kept in memory, for as long as the process lives.
//!
//! One lock covers the whole tree, so every call is atomic.

mod contents;
mod entries;
mod extras;
mod feeds;
mod inode;
mod names;
mod opened;
#[cfg(test)]
mod tests;
mod tree;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;
use vfs::extent::{MAX_COPY, allocation_end, copy_len};
use vfs::permission::require_file;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, FileKey, Fs,
    Heard, ListSink, Listed, Name, New, Node, NodeId, Opened, Position, ReadSink, Result, Rights,
    SetAttrs, Space, Spot, Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

use self::feeds::Feed;
use self::names::Place;
use self::opened::Open;
use self::tree::{Number, ROOT, Tree};

/// How many entries a listing copies at a time, so that the tree is unlocked while its sink runs.
const LIST_BATCH: usize = 64;

/// A file system in memory, with the semantics of Linux's own. Reading does not change `atime`.
#[derive(Debug)]
pub struct Memory {
    stamp: Arc<Stamp>,
    tree: Arc<RwLock<Tree>>,
}

/// A random number that tells one instance's nodes, ids and writes from another's.
#[derive(Debug, PartialEq)]
struct Stamp(u64);

impl Memory {
    /// An empty tree whose root belongs to root and has mode 1777. It holds `capacity_bytes` of
    /// data, and one name for each KiB of that, or 1,024 names if that is more.
    pub fn new(capacity_bytes: u64) -> Self {
        let stamp = RandomState::new().hash_one(());
        Self {
            stamp: Arc::new(Stamp(stamp)),
            tree: Arc::new(RwLock::new(Tree::new(capacity_bytes, stamp))),
        }
    }

    fn id(&self, number: Number) -> NodeId {
        NodeId::from_pair(number, self.stamp.0)
    }

    fn node(&self, tree: &Tree, number: Number) -> Result<Node> {
        let position = if number == ROOT { Position::Root } else { Position::Inside };
        let key = FileKey([self.stamp.0, number, 0]);
        Ok(Node::new(self.id(number), key, tree.get(number)?.attrs, position, self.stamp.clone()))
    }

    fn number(&self, node: &Node) -> Result<Number> {
        match node.id.to_pair() {
            Some((number, _)) if node.pin::<Stamp>()? == &*self.stamp => Ok(number),
            _ => Err(Error::CrossDevice),
        }
    }

    fn place<'a>(&self, at: At<'a>) -> Result<Place<'a>> {
        Ok(Place { dir: self.number(at.dir)?, name: at.name })
    }

    fn write_in(&self, tree: &mut Tree, cx: &Cx, at: Spot, data: &[u8]) -> Result<Written> {
        let mut count = 0;
        let delta = tree.change(self.number(at.file)?, |inode, space, now| {
            count = inode.write(&cx.caller, at.offset, data, space, now)?;
            Ok(())
        })?;
        Ok(Written { count, delta, verifier: Verifier(self.stamp.0) })
    }
}

impl Fs for Memory {
    fn root(&self, _: &Cx) -> Result<Node> {
        self.node(&self.tree.read(), ROOT)
    }

    fn resolve(&self, _: &Cx, id: &NodeId) -> Result<Node> {
        match id.to_pair() {
            Some((number, stamp)) if stamp == self.stamp.0 => self.node(&self.tree.read(), number),
            _ => Err(Error::Stale),
        }
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let tree = self.tree.read();
        self.node(&tree, tree.find(&cx.caller, self.place(at)?)?.ok_or(Error::NotFound)?)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        let tree = self.tree.read();
        self.node(&tree, tree.search(&cx.caller, self.number(dir)?)?.parent)
    }

    fn local_path(&self, _: &Node) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let tree = self.tree.read();
        let inode = tree.get(self.number(node)?)?;
        Ok(Rights::all().iter().filter(|&right| inode.allows(&cx.caller, right)).collect())
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.tree.write().change(self.number(node)?, |inode, space, now| {
            if if_ctime.is_some_and(|ctime| ctime != inode.attrs.ctime) {
                return Err(Error::Changed);
            }
            inode.set_attrs(&cx.caller, set, space, now)
        })
    }

    fn read_link(&self, _: &Cx, node: &Node) -> Result<Vec<u8>> {
        Ok(self.tree.read().get(self.number(node)?)?.target()?.to_vec())
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        mut after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        loop {
            let tree = self.tree.read();
            let dir = tree.get(self.number(dir)?)?;
            let entries = dir.entries()?;
            dir.require(&cx.caller, Rights::READ)?;
            let with_ids =
                detail == Detail::AttributesAndIds && dir.allows(&cx.caller, Rights::EXECUTE);
            let batch = entries
                .after(after)?
                .take(LIST_BATCH)
                .map(|(cookie, name, number)| Ok((cookie, name.clone(), tree.get(number)?.attrs)))
                .collect::<Result<Vec<_>>>()?;
            drop(tree);

            for (cookie, name, attrs) in &batch {
                let listed = Listed {
                    name: Name::new(name)?,
                    file_id: attrs.file_id,
                    cookie: *cookie,
                    attrs: (detail >= Detail::Attributes).then_some(*attrs),
                    id: with_ids.then(|| self.id(attrs.file_id)),
                    next: None,
                };
                if sink(&listed).is_break() {
                    return Ok(false);
                }
                after = *cookie;
            }
            if batch.len() < LIST_BATCH {
                return Ok(true);
            }
        }
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let mut tree = self.tree.write();
        let (number, delta) = tree.make(&cx.caller, self.place(at)?, new, attrs)?;
        Ok((self.node(&tree, number)?, delta))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.tree.write().link(&cx.caller, self.number(node)?, self.place(at)?)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let (number, from, to) = (self.number(node)?, self.place(from)?, self.place(to)?);
        let replaced = replaced.map(|node| self.number(node)).transpose()?;
        self.tree.write().rename(&cx.caller, number, from, to, replaced)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.tree.write().remove(&cx.caller, self.number(node)?, self.place(at)?)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.tree.read().get(self.number(file)?)?.read(&cx.caller, offset, count, out.buffer())
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        _: Stability,
    ) -> Result<Written> {
        self.write_in(&mut self.tree.write(), cx, Spot { file, offset }, data)
    }

    /// A write is as stable as it will ever be when it returns.
    fn commit(&self, _: &Cx, file: &Node, _: Stability) -> Result<Verifier> {
        let attrs = self.tree.read().get(self.number(file)?)?.attrs;
        if !attrs.is_dir() {
            require_file(&attrs)?;
        }
        Ok(Verifier(self.stamp.0))
    }

    fn volume(&self, _: &Cx, _: &Node) -> Result<Volume> {
        Ok(self.tree.read().volume())
    }

    fn acl(&self, _: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        Ok(self.tree.read().get(self.number(node)?)?.acl(kind))
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.tree.write().change(self.number(node)?, |inode, space, now| {
            inode.set_acl(&cx.caller, kind, acl, space, now)
        })
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.tree.read().get(self.number(node)?)?.xattr(cx, name)
    }

    fn xattr_names(&self, _: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        Ok(self.tree.read().get(self.number(node)?)?.xattr_names())
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.tree.write().change(self.number(node)?, |inode, space, now| {
            inode.set_xattr(cx, name, edit, space, now)
        })
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.tree.read().get(self.number(at.file)?)?.seek(&cx.caller, at.offset, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, how: Space) -> Result<Delta> {
        self.tree.write().change(self.number(at.file)?, |inode, space, now| {
            inode.allocate(&cx.caller, at.offset..allocation_end(at, len)?, how, space, now)
        })
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        let mut tree = self.tree.write();
        let (source, target) = (tree.get(self.number(from.file)?)?, self.number(to.file)?);
        source.require_readable_file(&cx.caller)?;
        tree.get(target)?.require_writable_file(&cx.caller)?;
        let len = copy_len(from, source.attrs.size, to, len)?.min(MAX_COPY);
        if how == Copying::Clone {
            return Err(Error::Unsupported);
        }
        let mut data = Vec::new();
        source.read(&cx.caller, from.offset, len.try_into().unwrap_or(usize::MAX), &mut data)?;
        self.write_in(&mut tree, cx, to, &data)
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let (number, mut tree) = (self.number(file)?, self.tree.write());
        let inode = tree.get_mut(number)?;
        require_file(&inode.attrs)?;
        if access.contains(Rights::READ) {
            inode.require_readable_file(&cx.caller)?;
        }
        if access.contains(Rights::WRITE) {
            inode.require_writable_file(&cx.caller)?;
        }
        inode.opens += 1;
        Ok(Box::new(Open { tree: Arc::clone(&self.tree), number, key: file.key }))
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let (number, mut tree) = (self.number(dir)?, self.tree.write());
        let inode = tree.get(number)?;
        inode.entries()?;
        inode.require(&cx.caller, Rights::READ)?;
        watch.start(|inbox| {
            let feed =
                Feed { tree: Arc::downgrade(&self.tree), dir: number, inbox: Arc::clone(inbox) };
            tree.feeds.add(&feed);
            Ok(Box::new(feed))
        })?;
        drop(tree);
        Ok(watch.collect())
    }
}
