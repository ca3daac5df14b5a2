//! Encrypts contents, names, link targets and extended attributes, in gocryptfs's format.
//!
//! Each file is one file below, with the same id, owner, mode and times. So the storage still
//! decides who may do what. `docs/encryption.md` says what the format hides and detects.

mod blocks;
mod config;
mod contents;
mod editor;
mod eme;
mod entries;
mod folder;
mod keys;
mod layout;
mod passphrase;
mod setup;
mod shared;
mod side_files;
mod spelling;
mod xattrs;

use std::path::PathBuf;
use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, Fs, Heard,
    ListSink, New, Node, NodeId, Opened, ReadSink, Result, Rights, SetAttrs, Space, Spot,
    Stability, Time, Verifier, Volume, Watch, Written, XattrEdit,
};

pub use config::{COSTS, SetupError, USUAL_COST};
use folder::{Folder, damaged};
use layout::{shown_delta, shown_node};
pub use passphrase::Passphrase;
use setup::Unlocking;
pub use setup::prepare;

pub struct Encrypted {
    inner: Arc<dyn Fs>,
    unlocking: Unlocking,
}

impl Encrypted {
    /// Opens a folder that [`prepare`] or gocryptfs has made. If its storage is not there yet, the
    /// passphrase is judged when it comes.
    pub fn open(inner: Arc<dyn Fs>, passphrase: &Passphrase) -> Result<Self, SetupError> {
        Ok(Self { unlocking: Unlocking::start(&inner, passphrase)?, inner })
    }

    fn folder(&self, cx: &Cx) -> Result<&Folder> {
        self.unlocking.get(&self.inner, cx)
    }
}

impl Fs for Encrypted {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.folder(cx)?.fs.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.folder(cx)?.fs.resolve(cx, id).map(shown_node)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        self.inner.lookup(cx, self.folder(cx)?.slot(cx, at)?.at()?).map(shown_node)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        self.inner.parent(cx, dir)
    }

    /// With the names as they are stored, by which an inner export knows its files.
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
        self.folder(cx)?.set_attrs(cx, node, set, if_ctime)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        let keys = &self.folder(cx)?.keys;
        let sealed = BASE64URL_NOPAD.decode(&self.inner.read_link(cx, node)?);
        let target = sealed.ok().and_then(|sealed| keys.open_value(&sealed).ok());
        // An attribute's value would open here too.
        target.filter(|it| !it.contains(&0)).ok_or_else(|| damaged(node, "has a bad target"))
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        self.folder(cx)?.list(cx, dir, after, detail, sink)
    }

    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)> {
        self.folder(cx)?.make(cx, at, new, attrs)
    }

    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.folder(cx)?.link(cx, node, at)
    }

    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        self.folder(cx)?.rename(cx, node, from, to, replaced)
    }

    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.folder(cx)?.remove(cx, node, at)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        self.folder(cx)?.read(cx, Spot { file, offset }, count, out.buffer())
    }

    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        self.folder(cx)?.write(cx, Spot { file, offset }, data, stability)
    }

    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier> {
        self.folder(cx)?.sync_side_files(cx, stability)?;
        self.inner.commit(cx, file, stability)
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        let volume = self.inner.volume(cx, node)?;
        let longest_target = layout::plain_target_len(volume.max_target_len as u64);
        Ok(Volume {
            max_file_size: layout::plain_size(volume.max_file_size).min(layout::MAX_SIZE),
            max_target_len: blocks::length(0, longest_target),
            max_xattr_name_len: xattrs::longest_name(volume.max_xattr_name_len),
            can_clone: false,
            ..volume
        })
    }

    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        self.inner.acl(cx, node, kind)
    }

    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta> {
        self.inner.set_acl(cx, node, kind, acl).map(shown_delta)
    }

    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        self.folder(cx)?.xattr(cx, node, name)
    }

    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>> {
        self.folder(cx)?.xattr_names(cx, node)
    }

    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta> {
        self.folder(cx)?.set_xattr(cx, node, name, edit)
    }

    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.folder(cx)?.seek(cx, at, content)
    }

    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.folder(cx)?.allocate(cx, at, len, space)
    }

    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written> {
        match how {
            Copying::Bytes => self.folder(cx)?.copy(cx, from, to, len),
            Copying::Clone => Err(Error::Unsupported),
        }
    }

    /// What this returns carries locks and leases, and no data.
    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        self.inner.open(cx, file, access)
    }

    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard> {
        self.folder(cx)?.watch(cx, dir, watch)
    }
}
