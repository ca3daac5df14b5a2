//! Makes a file system of a tree that everyone may read and no caller can change.

use std::path::PathBuf;

use vfs::permission::{allows, require_dir, require_file};
use vfs::{
    Acl, AclKind, At, Attrs, Content, Cookie, Copying, Cx, Delta, Detail, Error, FileKey, Fs,
    Heard, Kind, Lease, ListSink, LockMirror, New, Node, NodeId, Opened, ReadSink, Result, Rights,
    SetAttrs, Space, Spot, Stability, Time, Uncontested, Verifier, Volume, Watch, Written,
    XattrEdit, xattr,
};

/// The part of [`Fs`] that such a tree has to provide. Each node is of the kind that its call needs.
pub(crate) trait Tree: Send + Sync {
    fn root(&self, cx: &Cx) -> Result<Node>;
    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node>;
    fn lookup(&self, cx: &Cx, at: At) -> Result<Node>;
    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node>;
    fn read_link(&self, cx: &Cx, link: &Node) -> Result<Vec<u8>>;
    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        to: ListSink,
    ) -> Result<bool>;
    /// Appends `count` bytes, which the file has, or nothing.
    fn read(&self, cx: &Cx, from: Spot, count: usize, out: &mut Vec<u8>) -> Result<()>;
    fn usage(&self, cx: &Cx, node: &Node) -> Result<Usage>;
}

#[derive(Default)]
pub(crate) struct Usage {
    pub bytes: u64,
    pub files: u64,
}

/// Everything belongs to root. No file has a second name, and a count of 1 tells `find` that a
/// directory's links say nothing of its subdirectories.
pub(crate) fn attrs(kind: Kind, mode: u32, size: u64, file_id: u64, time: Time) -> Attrs {
    Attrs {
        kind,
        mode,
        links: 1,
        uid: 0,
        gid: 0,
        size,
        used: size,
        device: vfs::Device::default(),
        fs_id: FS_ID,
        file_id,
        atime: time,
        mtime: time,
        ctime: time,
        birth: None,
    }
}

pub(crate) const FS_ID: u64 = u64::from_be_bytes(*b"snapshot");
pub(crate) const DIRECTORY_SIZE: u64 = 4096;

pub(crate) struct Sealed<T>(pub T);

impl<T: Tree> Fs for Sealed<T> {
    fn root(&self, cx: &Cx) -> Result<Node> {
        self.0.root(cx)
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.0.resolve(cx, id)
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        require_dir(&at.dir.attrs)?;
        self.0.lookup(cx, at)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        require_dir(&dir.attrs)?;
        self.0.parent(cx, dir)
    }

    fn local_path(&self, _: &Node) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let may_run = allows(&cx.caller, &node.attrs.owned(node.stored()), None, Rights::EXECUTE);
        Ok(if may_run { Rights::READ | Rights::EXECUTE } else { Rights::READ })
    }

    fn set_attrs(&self, _: &Cx, _: &Node, _: &SetAttrs, _: Option<Time>) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>> {
        if node.attrs.kind != Kind::Symlink {
            return Err(Error::Invalid);
        }
        self.0.read_link(cx, node)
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
        if after.0 >= 1 << 63 {
            return Err(Error::BadCookie);
        }
        self.0.list(cx, dir, after, detail, sink)
    }

    fn make(&self, _: &Cx, _: At, _: New, _: &SetAttrs) -> Result<(Node, Delta)> {
        Err(Error::ReadOnly)
    }

    fn link(&self, _: &Cx, _: &Node, _: At) -> Result<(Attrs, Delta)> {
        Err(Error::ReadOnly)
    }

    fn rename(&self, _: &Cx, _: &Node, _: At, _: At, _: Option<&Node>) -> Result<(Delta, Delta)> {
        Err(Error::ReadOnly)
    }

    fn remove(&self, _: &Cx, _: &Node, _: At) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool> {
        require_file(&file.attrs)?;
        let offset = offset.min(file.attrs.size);
        let rest = usize::try_from(file.attrs.size - offset).unwrap_or(usize::MAX);
        self.0.read(cx, Spot { file, offset }, count.min(rest), out.buffer())?;
        Ok(count >= rest)
    }

    fn write(&self, _: &Cx, _: &Node, _: u64, _: &[u8], _: Stability) -> Result<Written> {
        Err(Error::ReadOnly)
    }

    fn commit(&self, _: &Cx, _: &Node, _: Stability) -> Result<Verifier> {
        Ok(Verifier(0))
    }

    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume> {
        let Usage { bytes, files } = self.0.usage(cx, node)?;
        Ok(Volume {
            total_bytes: bytes,
            free_bytes: 0,
            available_bytes: 0,
            total_files: files,
            free_files: 0,
            max_file_size: vfs::extent::MAX_OFFSET,
            max_links: 1,
            max_name_len: u8::MAX.into(),
            max_target_len: vfs::New::MAX_TARGET_LEN,
            max_xattr_name_len: vfs::xattr::MAX_NAME_LEN,
            has_acls: false,
            has_xattrs: false,
            can_clone: false,
            immutable: true,
        })
    }

    fn acl(&self, _: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>> {
        Ok((kind == AclKind::Access).then(|| Acl::from_mode(node.stored().mode)))
    }

    fn set_acl(&self, _: &Cx, _: &Node, _: AclKind, _: Option<&Acl>) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn xattr(&self, _: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>> {
        xattr::check_read(node.attrs.kind, name).and(Err(Error::NoAttribute))
    }

    fn xattr_names(&self, _: &Cx, _: &Node) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    fn set_xattr(&self, _: &Cx, _: &Node, _: &[u8], _: XattrEdit) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    /// No file has holes.
    fn seek(&self, _: &Cx, Spot { file, offset }: Spot, content: Content) -> Result<Option<u64>> {
        require_file(&file.attrs)?;
        Ok((offset < file.attrs.size).then_some(match content {
            Content::Data => offset,
            Content::Hole => file.attrs.size,
        }))
    }

    fn allocate(&self, _: &Cx, _: Spot, _: u64, _: Space) -> Result<Delta> {
        Err(Error::ReadOnly)
    }

    fn copy(&self, _: &Cx, _: Spot, _: Spot, _: u64, _: Copying) -> Result<Written> {
        Err(Error::ReadOnly)
    }

    fn open(&self, _: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>> {
        require_file(&file.attrs)?;
        if access.contains(Rights::WRITE) {
            return Err(Error::ReadOnly);
        }
        Ok(Box::new(Open(file.key)))
    }

    fn watch(&self, _: &Cx, _: &Node, _: &mut Watch) -> Result<Heard> {
        Err(Error::Unsupported)
    }
}

/// It holds nothing: how long a file lasts is for its publisher to say.
struct Open(FileKey);

impl Opened for Open {
    fn key(&self) -> FileKey {
        self.0
    }

    fn mirror(&self) -> Result<Box<dyn LockMirror>> {
        Ok(Box::new(Uncontested))
    }

    /// A client with a delegation would stop asking what the name leads to, and so would never
    /// learn of a new version, an expiry or a revocation.
    fn lease(&self, _: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>> {
        None
    }
}
