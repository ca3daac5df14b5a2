//! A file held by descriptor.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use sys::kernel_handle::KernelHandle;
use vfs::{Attrs, FileKey, Kind, Name, NodeId, Result, Time};

use super::open_file::OpenFile;
use super::region::{Identity, Region};
use super::stat::{Inode, Stat};
use super::whereabouts::Whereabouts;

pub(super) struct Pinned {
    /// Opened with `O_PATH`, which takes no permission and gives none.
    pub fd: OwnedFd,
    pub id: NodeId,
    pub key: FileKey,
    pub kind: Kind,
    pub inode: Inode,
    pub mount: u64,
    pub region: Arc<Region>,
    pub handle: Option<KernelHandle>,
    birth: Option<Time>,
    /// The serial number of the tree through which it was reached.
    pub tree: u64,
    pub open: Arc<OpenFile>,
    pub whereabouts: Whereabouts,
    /// A digest of the place that the index was last told, so that it is told once.
    pub indexed_at: AtomicU64,
}

/// A name in a directory.
pub(super) type Entry<'a> = (&'a Pinned, Name<'a>);

/// A pinned file, and what `statx` has just said of it.
pub(super) struct Found {
    pub pinned: Arc<Pinned>,
    pub stat: Stat,
}

impl Pinned {
    pub(super) fn new(fd: OwnedFd, stat: &Stat, region: Arc<Region>, tree: u64) -> Result<Self> {
        let Identity { id, key, handle, birth } = region.identify(fd.as_fd(), b"", stat)?;
        let (kind, inode, mount) = (stat.attrs.kind, stat.inode, stat.mount);
        let (open, whereabouts, indexed_at) = Default::default();
        Ok(Self {
            fd,
            id,
            key,
            kind,
            inode,
            mount,
            region,
            handle,
            birth,
            tree,
            open,
            whereabouts,
            indexed_at,
        })
    }

    pub(super) fn is(&self, stat: &Stat) -> bool {
        self.inode == stat.inode && self.mount == stat.mount
    }

    pub(super) fn attrs(&self) -> Result<Attrs> {
        Ok(self.attrs_in(&Stat::of(&self.fd)?))
    }

    pub(super) fn attrs_in(&self, stat: &Stat) -> Attrs {
        Attrs { birth: stat.attrs.birth.or(self.birth), ..self.region.attrs(stat) }
    }

    /// Whether its last name has been removed.
    pub(super) fn is_deleted(&self) -> bool {
        match Stat::of(&self.fd) {
            Ok(stat) => stat.attrs.links == 0,
            Err(error) => matches!(error, vfs::Error::Stale | vfs::Error::NotFound),
        }
    }
}
