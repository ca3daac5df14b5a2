//! Files of another NFSv3 server, the upstream, which checks each call under its caller's ids.

mod acl;
mod attributes;
mod calls;
mod data;
mod feeds;
mod glimpses;
mod handles;
mod ids;
mod link;
mod list;
mod make;
mod mount;
mod name_locks;
mod names;
mod nodes;
mod opens;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, FileKey, Fs,
    Heard, ListSink, New, Node, NodeId, Opened, ReadSink, Recent, Result, Rights, SetAttrs, Space,
    Spot, Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

use self::calls::Calls;
use self::feeds::Feeds;
use self::glimpses::Glimpses;
pub use self::handles::Handles;
use self::link::Link;
use self::list::Cursors;
use self::name_locks::NameLocks;
use self::opens::Opens;

const DIRECTORIES_KNOWN_INSIDE: usize = 1024;

#[derive(Clone)]
pub struct ProxySettings {
    /// What the log calls it.
    pub name: String,
    pub host: String,
    pub port: Option<u16>,
    pub mount_port: Option<u16>,
    pub path: PathBuf,
    pub handles: Arc<Handles>,
    /// All ids are of 16 bytes, as NFSv2 needs, so every handle must be stored.
    pub short_ids: bool,
}

pub struct Proxy(Arc<Remote>);

struct Remote {
    number: u64,
    link: Arc<Link>,
    calls: Calls,
    cursors: Cursors,
    feeds: Feeds,
    glimpses: Glimpses,
    name_locks: NameLocks,
    opens: Opens,
    /// When directories were found to be below the root.
    inside: Mutex<Recent<FileKey, Instant>>,
    last_verifier: AtomicU64,
}

impl Proxy {
    /// The upstream is not called until a client needs it.
    pub fn new(settings: ProxySettings) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Remote {
            number: NEXT_NUMBER.fetch_add(1, Relaxed),
            link: Link::new(settings),
            calls: Calls::new(),
            cursors: Cursors::new(),
            feeds: Feeds::new(),
            glimpses: Glimpses::new(),
            name_locks: NameLocks::new(),
            opens: Opens::new(),
            inside: Recent::new(DIRECTORIES_KNOWN_INSIDE).into(),
            last_verifier: AtomicU64::new(0),
        }))
    }
}

impl Fs for Proxy {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.0.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.0.resolve(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        self.0.lookup(cx, at)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.0.parent(cx, dir)
    }

    fn local_path(&self, _: &Node) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        self.0.access(cx, self.0.file(node)?)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        self.0.set_attrs(cx, self.0.file(node)?, set, if_ctime)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.0.read_link(cx, self.0.file(node)?)
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.0.list(cx, self.0.dir(dir)?, after, detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.0.make(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.0.link(cx, self.0.file(node)?, self.0.place(at)?)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let replaced = replaced.map(|node| self.0.file(node)).transpose()?;
        self.0.rename(cx, self.0.file(node)?, self.0.place(from)?, self.0.place(to)?, replaced)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.0.remove(cx, self.0.file(node)?, self.0.place(at)?)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.0.read(cx, self.0.file(file)?, offset, count, out.buffer())
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        self.0.write(cx, self.0.file(file)?, offset, data, stability)
    }

    /// Only the upstream knows its verifier, so it is asked whatever the stability.
    fn commit(&self, cx: &Cx, file: &Node, _: Stability) -> Result<Verifier> {
        self.0.commit(cx, self.0.file(file)?)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.0.volume(cx, self.0.file(node)?)
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.0.acl(cx, self.0.file(node)?, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.0.set_acl(cx, self.0.file(node)?, kind, acl)
    }

    fn xattr(&self, _: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        vfs::xattr::check_read(self.0.file(node)?.attrs.kind, name).and(Err(Error::NoAttribute))
    }

    fn xattr_names(&self, _: &Cx, _: &Node) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    fn set_xattr(&self, _: &Cx, _: &Node, _: &[u8], _: XattrEdit) -> Result<Delta> {
        Err(Error::Unsupported)
    }

    fn seek(&self, cx: &Cx, at: Spot, _: Content) -> Result<Option<u64>> {
        self.0.require(cx, self.0.file(at.file)?, Rights::READ).and(Err(Error::Unsupported))
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, _: Space) -> Result<Delta> {
        self.0.require(cx, self.0.file(at.file)?, Rights::WRITE)?;
        vfs::extent::allocation_end(at, len).and(Err(Error::Unsupported))
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        match how {
            Copying::Bytes => self.0.copy(cx, from, to, len),
            Copying::Clone => Err(Error::Unsupported),
        }
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.0.open(cx, self.0.file(file)?, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let dir = self.0.dir(dir)?;
        if !self.0.access(cx, dir)?.contains(Rights::READ) {
            return Err(Error::Denied);
        }
        watch.start(|inbox| Ok(self.0.feeds.start(dir.key, inbox)))?;
        Ok(watch.collect())
    }
}
