//! The driver for a signed snapshot, which moves to each new root as it arrives.
//!
//! A directory's id follows its path. Any other id names one version, for as long as some root
//! that is kept has it. Every answer, absence included, rests on the current root, so a mirror can
//! cause nothing worse than `Io`.

mod clock;
mod found;
mod id;
mod links;
mod list;
mod locate;
mod looked_up;
mod root;
mod search;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use snapshot::Directory;
use snapshot::read::Reader;
use vfs::{
    At, Attrs, Cookie, Cx, Detail, Error, FileKey, Fs, Kind, ListSink, Node, NodeId, Position,
    Recent, Result, Spot,
};

pub(crate) use self::clock::tick;
use self::found::Found;
pub(crate) use self::found::Kept;
use self::id::Id;
pub(crate) use self::id::hash;
use self::locate::Searches;
use self::looked_up::LookedUp;
use self::root::{Root, Roots};
use crate::Host;
use crate::sealed::{self, DIRECTORY_SIZE, FS_ID, Sealed, Tree, Usage};

/// What the ids of a snapshot begin with when it is one of many below an automount root.
pub(crate) type Prefix = [u8; 16];

pub struct Snapshot {
    roots: Roots,
    host: Arc<Host>,
    prefix: Option<Prefix>,
    kept: Arc<Kept>,
    searches: Searches,
    looked_up: LookedUp,
    /// Directories that have been listed, by their id and the tag of their cookies.
    versions: Mutex<Recent<(Id, u64), Directory>>,
}

impl Snapshot {
    /// `host` lends its index, which saves searching large directories for old ids.
    pub fn fs(reader: Arc<Reader>, host: Arc<Host>) -> Arc<dyn Fs> {
        Arc::new(Sealed(Self::new(reader, host, None, Kept::new())))
    }

    pub(crate) fn new(
        reader: Arc<Reader>,
        host: Arc<Host>,
        prefix: Option<Prefix>,
        kept: Arc<Kept>,
    ) -> Self {
        let (searches, looked_up) = Default::default();
        let versions = Recent::new(list::VERSIONS_KEPT).into();
        Self { roots: Roots::new(reader), host, prefix, kept, searches, looked_up, versions }
    }

    /// Whether `dir` is the top directory.
    pub(crate) fn is_top(&self, dir: &Node) -> bool {
        self.id(&dir.id).is_ok_and(|id| id.depth() == 0)
    }

    fn seed(&self) -> u64 {
        self.prefix.and_then(|it| it.first_chunk().copied()).map_or(0, u64::from_be_bytes)
    }

    fn node_id(&self, id: Id) -> NodeId {
        let own = NodeId::from_pair(id.stamp, id.rest);
        let prefixed = self.prefix.and_then(|it| NodeId::new(&[&it, own.as_bytes()].concat()));
        prefixed.unwrap_or(own)
    }

    fn id(&self, id: &NodeId) -> Result<Id> {
        let own = id.as_bytes().strip_prefix(self.prefix.as_ref().map_or(&[][..], |it| it));
        let (stamp, rest) =
            own.and_then(NodeId::new).and_then(|it| it.to_pair()).ok_or(Error::Stale)?;
        Ok(Id { stamp, rest })
    }

    /// The current root, and `node` as it stands under it. However long a caller holds a node, it
    /// gets nothing on the word of a root that has expired or been replaced.
    fn held(&self, cx: &Cx, node: &Node) -> Result<(Root, Arc<Found>)> {
        let (found, root) = (node.shared_pin::<Found>()?, self.roots.current(cx)?);
        if found.stands_under(cx, &root) {
            return Ok((root, found));
        }
        let found = self.locate(cx, &root, found.id, Some(found.path.clone()))?;
        Ok((root, found))
    }

    fn node(&self, root: &Root, found: Arc<Found>) -> Node {
        let is_root = found.id.depth() == 0 && self.prefix.is_none();
        let position = if is_root { Position::Root } else { Position::Inside };
        let key = FileKey([FS_ID ^ self.seed(), found.id.stamp, found.id.rest]);
        Node::new(self.node_id(found.id), key, self.attrs(root, &found), position, found)
    }

    fn attrs(&self, root: &Root, found: &Found) -> Attrs {
        let Found { id, entry, .. } = found;
        let of = |kind, mode, size| sealed::attrs(kind, mode, size, id.stamp, entry.modified);
        match &entry.node {
            snapshot::Node::File { content, executable } => {
                of(Kind::File, if *executable { 0o755 } else { 0o644 }, content.size)
            }
            snapshot::Node::Symlink { target } => {
                of(Kind::Symlink, 0o777, self.shown_target(found, target).len() as u64)
            }
            // The publisher's time need not move when the entries do, and kernels keep their
            // look-ups and listings until the change time moves.
            snapshot::Node::Directory { opaque, .. } => {
                let listed = opaque.then(|| self.looked_up.changed()).unwrap_or_default();
                Attrs {
                    ctime: root.changed.max(listed),
                    birth: None,
                    ..of(Kind::Directory, 0o755, DIRECTORY_SIZE)
                }
            }
        }
    }

    fn shown_target<'a>(&self, link: &Found, target: &'a [u8]) -> Cow<'a, [u8]> {
        match self.prefix {
            Some(_) => links::relocated(target, link.id.depth()),
            None => target.into(),
        }
    }
}

impl Tree for Snapshot {
    fn root(&self, cx: &Cx) -> Result<Node> {
        let root = self.roots.current(cx)?;
        Ok(self.node(&root, Arc::new(Found::top(self.seed(), root.serial(), root.top()))))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        let (id, root) = (self.id(id)?, self.roots.current(cx)?);
        Ok(self.node(&root, self.locate(cx, &root, id, None)?))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let (root, dir) = self.held(cx, at.dir)?;
        let entry =
            root.lookup(cx, dir.directory()?, at.name.as_bytes())?.ok_or(Error::NotFound)?;
        if dir.is_opaque() {
            self.looked_up.note(dir.id.stamp, &entry.name);
        }
        Ok(self.node(&root, self.keep_child(&dir, dir.child(self.seed(), entry))))
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        let (root, dir) = self.held(cx, dir)?;
        let path = dir.path.parent().unwrap_or_default();
        Ok(self.node(&root, self.locate(cx, &root, path.directory_id(self.seed()), Some(path))?))
    }

    fn read_link(&self, cx: &Cx, link: &Node) -> Result<Vec<u8>> {
        let (_, link) = self.held(cx, link)?;
        let snapshot::Node::Symlink { target } = &link.entry.node else {
            return Err(Error::Invalid);
        };
        Ok(self.shown_target(&link, target).into_owned())
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let (root, dir) = self.held(cx, dir)?;
        self.list_found(cx, &root, &dir, (after, detail), sink)
    }

    fn read(&self, cx: &Cx, from: Spot, count: usize, out: &mut Vec<u8>) -> Result<()> {
        let (root, file) = self.held(cx, from.file)?;
        let snapshot::Node::File { content, .. } = &file.entry.node else {
            return Err(Error::Invalid);
        };
        root.read(cx, content, from.offset, count, out)
    }

    fn usage(&self, cx: &Cx, _: &Node) -> Result<Usage> {
        let totals = self.roots.current(cx)?.totals();
        Ok(Usage { bytes: totals.bytes, files: totals.entries + 1 })
    }
}
