//! The trait, and the types of its calls.

use std::ops::ControlFlow;
use std::path::PathBuf;

use crate::{
    Acl, AclKind, Attrs, Content, Copying, Cx, Delta, Device, Error, Heard, Kind, Name, Node,
    NodeId, Opened, Ownership, ReadSink, Result, Rights, SetAttrs, Space, Spot, Time, Watch,
    XattrEdit,
};

/// A tree of files. Drivers and layers alike implement it, and any thread may call any method.
///
/// No method has a default, so a new one does not compile until every security layer has decided
/// what it means.
///
/// Drivers enforce POSIX permissions for `cx.caller`. Holding a node takes no permission on its
/// ancestors.
pub trait Fs: Send + Sync {
    fn root(&self, cx: &Cx) -> Result<Node>;

    /// Finds a node again, with its attributes as they are now. `Stale` means that it is gone or
    /// has left the tree; a driver that cannot tell yet answers `Delay`.
    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node>;

    /// Never follows a symbolic link.
    fn lookup(&self, cx: &Cx, at: At) -> Result<Node>;

    /// The root is its own parent. Takes search permission on `dir`.
    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node>;

    /// Where the node is, or last was, below the root of a directory of the server's. `None` for
    /// other storage. For the server's own decisions: it takes no permission, and is not for clients.
    fn local_path(&self, node: &Node) -> Result<Option<PathBuf>>;

    /// What permissions grant the caller, without the allowances of `read` and `write`.
    fn access(&self, cx: &Cx, node: &Node) -> Result<Rights>;

    /// Does nothing and answers `Changed` if `if_ctime` is given and is not the node's.
    /// Setting the size is allowed to whoever may `write`. A symbolic link's mode stays as it is.
    fn set_attrs(
        &self,
        cx: &Cx,
        node: &Node,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta>;

    fn read_link(&self, cx: &Cx, node: &Node) -> Result<Vec<u8>>;

    /// Offers `sink` the entries that follow `after`, without `.` and `..`, until it breaks.
    /// Returns whether the end was reached with none declined.
    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool>;

    /// Claims a free name, or answers `Exists`. The delta is the directory's. Without a mode, the
    /// node is private to its owner. See [`crate::permission::new_owner`] for `uid` and `gid`.
    fn make(&self, cx: &Cx, at: At, new: New, attrs: &SetAttrs) -> Result<(Node, Delta)>;

    /// Gives `node` a further name, which must be free. Returns the node's new attributes and the
    /// directory's delta.
    fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)>;

    /// Moves `node`, answering `Changed` unless `from` still leads to it and `to` to `replaced`.
    /// With no `replaced`, a taken name gives `Exists`. The deltas are those of the two
    /// directories. [`crate::by_name::rename`] does the look-ups.
    fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)>;

    /// Removes a name of any kind of node, answering `Changed` unless it still leads to `node`.
    /// The delta is the directory's. [`crate::by_name::remove`] does the look-up.
    fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta>;

    /// Appends `count` bytes to `out`, or fewer at the end of the file. Returns whether it reached
    /// that end. The owner may always read, and so may whoever may execute (RFC 1813, 4.4).
    fn read(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        count: usize,
        out: &mut dyn ReadSink,
    ) -> Result<bool>;

    /// The owner may always write: it may have opened the file before making it read-only
    /// (RFC 1813, 4.4).
    fn write(
        &self,
        cx: &Cx,
        file: &Node,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written>;

    /// Brings all earlier writes to `stability`. They got there only if the verifier is the one
    /// that they returned. For a directory, it is its entries that are synced.
    fn commit(&self, cx: &Cx, file: &Node, stability: Stability) -> Result<Verifier>;

    /// Describes the storage that holds `node`.
    fn volume(&self, cx: &Cx, node: &Node) -> Result<Volume>;

    /// Takes no permission. There is always an access ACL, if only the one that the mode implies.
    fn acl(&self, cx: &Cx, node: &Node, kind: AclKind) -> Result<Option<Acl>>;

    /// Replaces or removes an ACL, which only the owner may. An access ACL sets the mode too.
    /// Entries may come in any order, and a missing mask is computed.
    fn set_acl(&self, cx: &Cx, node: &Node, kind: AclKind, acl: Option<&Acl>) -> Result<Delta>;

    /// Takes read permission. Only regular files and directories have [`crate::xattr`]s.
    fn xattr(&self, cx: &Cx, node: &Node, name: &[u8]) -> Result<Vec<u8>>;

    /// In ascending order. Takes no permission.
    fn xattr_names(&self, cx: &Cx, node: &Node) -> Result<Vec<Vec<u8>>>;

    /// Takes write permission, and on a sticky directory its ownership.
    fn set_xattr(&self, cx: &Cx, node: &Node, name: &[u8], edit: XattrEdit) -> Result<Delta>;

    /// Where `content` is next found, for whoever may `read`. `None` if there is no more data, and
    /// for either content from the end of the file on.
    fn seek(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>>;

    /// For whoever may `write`. `len` must not be zero.
    fn allocate(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta>;

    /// For whoever may `read` the one and `write` the other. A `len` of zero means all the rest.
    /// Ranges that overlap, or that pass the end of the source, are `Invalid`. Both files must
    /// be of this tree.
    fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64, how: Copying) -> Result<Written>;

    /// Checks that the caller may `read`, `write`, both or neither, and keeps the file in reach.
    fn open(&self, cx: &Cx, file: &Node, access: Rights) -> Result<Box<dyn Opened>>;

    /// What has happened to the entries of `dir` since the last call with this `watch`, which the
    /// first call starts. Takes read permission each time. `Delay` if too many are watched.
    fn watch(&self, cx: &Cx, dir: &Node, watch: &mut Watch) -> Result<Heard>;
}

/// A name in a directory.
#[derive(Clone, Copy, Debug)]
pub struct At<'a> {
    pub dir: &'a Node,
    pub name: Name<'a>,
}

/// What to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum New<'a> {
    File,
    Directory,
    Symlink(&'a [u8]),
    BlockDevice(Device),
    CharDevice(Device),
    Socket,
    Fifo,
}

impl New<'_> {
    /// The longest target of a symbolic link, as on Linux.
    pub const MAX_TARGET_LEN: usize = 4095;

    /// Refuses a target that no symbolic link can have.
    pub fn check_target(target: &[u8]) -> Result<()> {
        if target.len() > Self::MAX_TARGET_LEN {
            Err(Error::NameTooLong)
        } else if target.is_empty() || target.contains(&0) {
            Err(Error::Invalid)
        } else {
            Ok(())
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::File => Kind::File,
            Self::Directory => Kind::Directory,
            Self::Symlink(_) => Kind::Symlink,
            Self::BlockDevice(_) => Kind::BlockDevice,
            Self::CharDevice(_) => Kind::CharDevice,
            Self::Socket => Kind::Socket,
            Self::Fifo => Kind::Fifo,
        }
    }

    /// The mode of a node whose maker gave none.
    pub fn private_mode(self) -> u32 {
        if self == Self::Directory { 0o700 } else { 0o600 }
    }
}

/// A place in a directory, below 2^63. It stays good while other entries come and go, and across
/// restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cookie(pub u64);

impl Cookie {
    pub const START: Self = Self(0);
}

/// How much a listing should say of each entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Names,
    Attributes,
    AttributesAndIds,
}

pub type ListSink<'a> = &'a mut dyn FnMut(&Listed) -> ControlFlow<()>;

#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    pub name: Name<'a>,
    pub file_id: u64,
    /// Where to resume after this entry.
    pub cookie: Cookie,
    /// For layers to judge the entry by. A client may be shown them only along with `id`.
    pub attrs: Option<Attrs>,
    /// Withheld from a caller who may not search the directory, and for mount points.
    pub id: Option<NodeId>,
    /// Of the entry that `cookie` leads to, where the driver has that at hand. It saves a cloak
    /// from waiting for that entry. A layer that changes owners or modes below one must clear it.
    pub next: Option<Ownership>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stability {
    /// A crash may lose it.
    Unstable,
    /// The data is on stable storage, with what it takes to find it.
    Data,
    /// So are all the attributes.
    File,
}

/// Changes whenever unstable writes may have been lost: at a restart, and after a failed sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verifier(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Written {
    /// Less than asked if storage ran out part-way.
    pub count: usize,
    pub delta: Delta,
    pub verifier: Verifier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volume {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// The part of `free_bytes` that an ordinary user may take.
    pub available_bytes: u64,
    pub total_files: u64,
    pub free_files: u64,
    pub max_file_size: u64,
    pub max_links: u32,
    pub max_name_len: u32,
    /// Of a symbolic link: [`New::MAX_TARGET_LEN`], unless a layer needs some of that room.
    pub max_target_len: usize,
    /// [`crate::xattr::MAX_NAME_LEN`], unless a layer needs some of that room.
    pub max_xattr_name_len: usize,
    pub has_acls: bool,
    pub has_xattrs: bool,
    /// Whether [`Copying::Clone`] is worth trying.
    pub can_clone: bool,
    /// A file's contents and attributes never change, so they may be cached. A name may still come
    /// to lead to another file.
    pub immutable: bool,
}
