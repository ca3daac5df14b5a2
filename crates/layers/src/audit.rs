//! Records who did what, from where, as whom, and with what result.

mod line;
mod log;
mod recording;
mod trail;

use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Fs, Heard, ListSink, New,
    Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot, Stability, Time,
    Verifier, Volume, Watch, Written, XattrEdit,
};

use self::line::Fields;
pub use self::log::AuditLog;
use self::recording::Subject::{self, Id, Name, Root};
use crate::RangeMap;

/// The top of a stack, where it sees every refusal, and both sides of the mapping.
pub struct Audited {
    inner: RangeMap,
    log: Arc<AuditLog>,
    export: Box<[u8]>,
    /// Stands for `export`.
    tag: u64,
    has_local_names: bool,
}

impl Audited {
    /// `has_local_names` says that files have the same names on the server as for clients.
    pub fn new(inner: RangeMap, log: Arc<AuditLog>, export: &Path, has_local_names: bool) -> Self {
        let tag = foldhash::quality::FixedState::default().hash_one(export);
        Self { inner, log, export: export.as_os_str().as_bytes().into(), tag, has_local_names }
    }
}

impl Fs for Audited {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.if_failed(cx, ("getattr", Root), self.inner.root(cx))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.if_failed(cx, ("getattr", Id(id)), self.inner.resolve(cx, id))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        let found = self.inner.lookup(cx, at).inspect(|node| self.note(node.id, at));
        self.if_failed(cx, ("lookup", Name(at)), found)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.if_failed(cx, ("parent", Subject::Node(dir)), self.inner.parent(cx, dir))
    }

    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        self.inner.local_path(node)
    }

    /// Clients refuse their users by this answer, and then send nothing more.
    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let rights = self.inner.access(cx, node);
        let details = |it: &mut Fields| _ = rights.map(|rights| it.add_rights(rights));
        self.always(cx, ("access", Subject::Node(node)), details, rights)
    }

    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let details = |it: &mut Fields| _ = it.add_attrs(set);
        self.change(cx, ("setattr", Subject::Node(node)), details, cx.durable, || {
            self.inner.set_attrs(cx, node, set, if_ctime)
        })
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        self.always(cx, ("readlink", Subject::Node(node)), |_| (), self.inner.read_link(cx, node))
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let ended = self.inner.list(cx, dir, after, detail, &mut |entry| {
            entry.id.inspect(|id| self.note(*id, At { dir, name: entry.name }));
            sink(entry)
        });
        self.always(cx, ("list", Subject::Node(dir)), |_| (), ended)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        let op = match new {
            New::File => "create",
            New::Directory => "mkdir",
            New::Symlink(_) => "symlink",
            New::BlockDevice(_) | New::CharDevice(_) | New::Socket | New::Fifo => "mknod",
        };
        let details = |it: &mut Fields| {
            match new {
                New::File | New::Directory => it,
                New::Symlink(target) => it.add_text("target", target),
                New::BlockDevice(at) => it.add("kind", format!("block {}:{}", at.major, at.minor)),
                New::CharDevice(at) => it.add("kind", format!("char {}:{}", at.major, at.minor)),
                New::Socket => it.add("kind", "socket"),
                New::Fifo => it.add("kind", "fifo"),
            }
            .add_attrs(attrs);
        };
        let make = || self.inner.make(cx, at, new, attrs);
        let made = self.change(cx, (op, Name(at)), details, cx.durable, make);
        made.inspect(|(node, _)| self.note(node.id, at))
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let details = |it: &mut Fields| _ = it.add_text("to", &self.path(Name(at)));
        let link = || self.inner.link(cx, node, at);
        self.change(cx, ("link", Subject::Node(node)), details, cx.durable, link)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let details = |it: &mut Fields| {
            it.add("file_id", node.attrs.file_id).add_text("to", &self.path(Name(to)));
            it.add_if("replaced", replaced.map(|node| node.attrs.file_id));
        };
        let rename = || self.inner.rename(cx, node, from, to, replaced);
        let renamed = self.change(cx, ("rename", Name(from)), details, cx.durable, rename);
        renamed.inspect(|_| self.note(node.id, to))
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let op = if node.attrs.is_dir() { "rmdir" } else { "remove" };
        let details = |it: &mut Fields| _ = it.add("file_id", node.attrs.file_id);
        self.change(cx, (op, Name(at)), details, cx.durable, || self.inner.remove(cx, node, at))
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        let details = |it: &mut Fields| _ = it.add("offset", offset).add("length", count);
        let ended = self.inner.read(cx, file, offset, count, out);
        self.always(cx, ("read", Subject::Node(file)), details, ended)
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let details = |it: &mut Fields| _ = it.add("offset", offset).add("length", data.len());
        let is_durable = cx.durable && stability > Stability::Unstable;
        self.change(cx, ("write", Subject::Node(file)), details, is_durable, || {
            self.inner.write(cx, file, offset, data, stability)
        })
    }

    /// The records of the writes become stable before the writes do.
    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        let synced = if stability > Stability::Unstable { self.sync(cx) } else { Ok(()) };
        let verifier = synced.and_then(|()| self.inner.commit(cx, file, stability));
        self.if_failed(cx, ("commit", Subject::Node(file)), verifier)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        self.if_failed(cx, ("statfs", Subject::Node(node)), self.inner.volume(cx, node))
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.if_failed(cx, ("getacl", Subject::Node(node)), self.inner.acl(cx, node, kind))
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        let details = |it: &mut Fields| {
            it.add("kind", if kind == AclKind::Access { "access" } else { "default" });
            it.add("acl", acl.map(recording::spelt));
        };
        self.change(cx, ("setacl", Subject::Node(node)), details, cx.durable, || {
            self.inner.set_acl(cx, node, kind, acl)
        })
    }

    /// Clients ask for attributes that few files have, again and again.
    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        let details = |it: &mut Fields| _ = it.add_text("xattr", name);
        match self.inner.xattr(cx, node, name) {
            absent @ Err(vfs::Error::NoAttribute) => absent,
            value => self.always(cx, ("getxattr", Subject::Node(node)), details, value),
        }
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.if_failed(cx, ("listxattr", Subject::Node(node)), self.inner.xattr_names(cx, node))
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        let op = if edit == XattrEdit::Remove { "removexattr" } else { "setxattr" };
        let details = |it: &mut Fields| _ = it.add_text("xattr", name);
        self.change(cx, (op, Subject::Node(node)), details, cx.durable, || {
            self.inner.set_xattr(cx, node, name, edit)
        })
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.if_failed(cx, ("seek", Subject::Node(at.file)), self.inner.seek(cx, at, content))
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        let op = if space == Space::Punch { "punch" } else { "allocate" };
        let details = |it: &mut Fields| _ = it.add("offset", at.offset).add("length", len);
        self.change(cx, (op, Subject::Node(at.file)), details, cx.durable, || {
            self.inner.allocate(cx, at, len, space)
        })
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        let details = |it: &mut Fields| {
            it.add("offset", from.offset).add("length", len);
            it.add_text("to", &self.path(Subject::Node(to.file))).add("to_offset", to.offset);
        };
        let is_durable = cx.durable && how == Copying::Clone;
        self.change(cx, ("copy", Subject::Node(from.file)), details, is_durable, || {
            self.inner.copy(cx, from, to, len, how)
        })
    }

    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        let details = |it: &mut Fields| _ = it.add_rights(access);
        self.always(cx, ("open", Subject::Node(file)), details, self.inner.open(cx, file, access))
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        let call = ("watch", Subject::Node(dir));
        match watch.is_started() {
            true => self.if_failed(cx, call, self.inner.watch(cx, dir, watch)),
            false => self.always(cx, call, |_| (), self.inner.watch(cx, dir, watch)),
        }
    }
}
