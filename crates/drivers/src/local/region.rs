//! The file systems that a tree spans, and the ids of the files on them.
//!
//! An id is the inode number and a stamp. The stamp digests the file's region and the kernel's
//! handle for it, which holds the inode's generation. Clients keep ids for ever, so what goes into
//! the digests here must never change.

use std::hash::BuildHasher;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use foldhash::quality::FixedState;
use rustix::fs::{fstatfs, fstatvfs};
use rustix::io::Errno;
use sys::kernel_handle::{KernelHandle, Purpose};
use vfs::{Attrs, FileKey, Name, NodeId, Result, Time, Volume};

use super::distributed::Distributed;
use super::pinned::Pinned;
use super::stat::Stat;
use super::{acl, hosted, xattr};

const EXT4: u32 = 0xef53;
const XFS: u32 = 0x5846_5342;
const BTRFS: u32 = 0x9123_683e;
const TMPFS: u32 = 0x0102_1994;
const ZFS: u32 = 0x2fc1_2fc1;
const F2FS: u32 = 0xf2f5_2010;
const FUSE: u32 = 0x6573_5546;
const CEPH: u32 = 0x00c3_6400;

/// A part of a tree in which inode numbers are unique: a mount, or a btrfs subvolume.
#[derive(Debug)]
pub(super) struct Region {
    /// Survives reboots, unlike device and mount numbers.
    pub tag: u64,
    /// A mount that is not served. Its top shows as an empty directory of the region around it.
    pub sealed: bool,
    /// Only this kernel changes it, so the number of an inode that is held open is not reused, and
    /// directory entries carry true numbers.
    pub is_plain: bool,
    /// It is plain, and inotify hears of every change. ZFS rolls back and receives without a word.
    pub is_watchable: bool,
    pub distributed: Option<Distributed>,
    /// Where its mount is, from the tree's root, unless that is the root's own mount.
    pub mounted_at: Option<Arc<Path>>,
    has_acls: bool,
    has_xattrs: bool,
    fs_id: u64,
    mount_tag: u64,
    mount: u64,
    device: u64,
    handles: Option<Purpose>,
}

/// A file's id, with the kernel's handle if there is one.
pub(super) struct Identity {
    pub id: NodeId,
    pub key: FileKey,
    pub handle: Option<KernelHandle>,
    /// Only in a guest, where `statx` lacks it.
    pub birth: Option<Time>,
}

impl Region {
    pub(super) fn of_root(root: BorrowedFd, stat: &Stat) -> Result<Self> {
        Self::new(root, stat, 0)
    }

    pub(super) fn holds(&self, stat: &Stat) -> bool {
        // On overlayfs, each file but a directory reports the device of its own layer.
        stat.mount == self.mount && (stat.inode.device == self.device || !stat.attrs.is_dir())
    }

    pub(super) fn is_left_by_mount(&self, stat: &Stat) -> bool {
        stat.mount != self.mount
    }

    /// The region that starts at `top`, within the same mount.
    pub(super) fn subvolume(&self, top: BorrowedFd, stat: &Stat) -> Result<Self> {
        Ok(Self { mounted_at: self.mounted_at.clone(), ..Self::new(top, stat, self.mount_tag)? })
    }

    /// The region that is mounted on `name` in this region's directory `dir`.
    pub(super) fn submount(
        &self,
        (dir, name): (&NodeId, Name),
        (top, stat): (BorrowedFd, &Stat),
        path: Arc<Path>,
        sealed: bool,
    ) -> Result<Self> {
        // A mount is known by its place. That stays the same if a directory above is renamed, and it
        // tells apart two mounts of one disk or of its clones.
        let region = Self::new(top, stat, digest(&[dir.as_bytes(), name.as_bytes()]))?;
        let fs_id = if sealed { self.fs_id } else { region.fs_id };
        Ok(Self { sealed, fs_id, mounted_at: Some(path), ..region })
    }

    fn new(top: BorrowedFd, stat: &Stat, mount_tag: u64) -> Result<Self> {
        let kind = file_system_kind(top)?;
        let distributed = matches!(kind, FUSE | CEPH).then(|| Distributed::holding(top)).flatten();
        // Its files have the same ids however a machine has mounted it.
        let kind = if distributed.is_some() { FUSE } else { kind };
        // These derive it from their UUID and subvolume. Others use the device number.
        let uuid = if matches!(kind, EXT4 | BTRFS) { fstatvfs(top)?.f_fsid } else { 0 };
        let tag = digest(&[&mount_tag.to_be_bytes(), &kind.to_be_bytes(), &uuid.to_be_bytes()]);
        let tag = hosted::line().map_or(tag, |host| host.tag);
        Ok(Self {
            tag,
            sealed: false,
            is_plain: matches!(kind, EXT4 | XFS | BTRFS | TMPFS | ZFS | F2FS),
            is_watchable: matches!(kind, EXT4 | XFS | BTRFS | TMPFS | F2FS),
            distributed,
            mounted_at: None,
            has_acls: acl::is_supported(top),
            has_xattrs: xattr::is_supported(top),
            fs_id: tag,
            mount_tag,
            mount: stat.mount,
            device: stat.inode.device,
            // FUSE's handles change when the kernel forgets an inode.
            handles: if kind == FUSE { None } else { best_handles(top)? },
        })
    }

    /// Of `name` in `dir`, or of `dir` itself if `name` is empty.
    pub(super) fn identify(&self, dir: BorrowedFd, name: &[u8], stat: &Stat) -> Result<Identity> {
        if let Some(host) = hosted::line() {
            let hosted::Told { id, birth } = host.ask(dir, name, stat)?;
            let generation = FixedState::default().hash_one(id.as_bytes());
            let key = FileKey([stat.inode.device, stat.inode.number, generation]);
            return Ok(Identity { id, key, handle: None, birth });
        }
        let handle =
            self.handles.map(|purpose| KernelHandle::of(dir, name, purpose)).transpose()?;
        let tag = self.tag.to_be_bytes();
        // These never reuse a number, and only some of their clients show a birth time.
        let birth = stat.attrs.birth.filter(|_| self.distributed.is_none());
        let stamp = match (&handle, birth) {
            (Some(handle), _) => digest(&[&tag, handle.bytes()]),
            (None, Some(at)) => digest(&[&tag, &at.secs.to_be_bytes(), &at.nanos.to_be_bytes()]),
            (None, None) => self.tag,
        };
        // Unlike the stamp, this leaves out the region, which depends on where the tree starts.
        let generation = match &handle {
            Some(handle) => FixedState::default().hash_one(handle.bytes()),
            None => FixedState::default().hash_one(birth.map(|at| (at.secs, at.nanos))),
        };
        let key = FileKey([stat.inode.device, stat.inode.number, generation]);
        let handle = handle.filter(|_| self.is_plain && self.handles == Some(Purpose::Opening));
        Ok(Identity { id: NodeId::from_pair(stat.inode.number, stamp), key, handle, birth: None })
    }

    pub(super) fn attrs(&self, stat: &Stat) -> Attrs {
        let file_id = if self.sealed { self.tag } else { stat.attrs.file_id };
        Attrs { fs_id: self.fs_id, file_id, ..stat.attrs }
    }
}

fn best_handles(file: BorrowedFd) -> Result<Option<Purpose>> {
    for purpose in [Purpose::Opening, Purpose::Comparing] {
        match KernelHandle::of(file, c"", purpose) {
            Ok(_) => return Ok(Some(purpose)),
            // The file system, the kernel or a container's system-call filter has none.
            Err(Errno::OPNOTSUPP | Errno::INVAL | Errno::OVERFLOW | Errno::NOSYS | Errno::PERM) => {
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(None)
}

pub(super) fn digest(parts: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    let [a, b, c, d, e, f, g, h, ..] = *hasher.finalize().as_bytes();
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "magic numbers have 32 bits, whatever the type"
)]
fn file_system_kind(file: impl AsFd) -> Result<u32> {
    Ok(fstatfs(file)?.f_type as u32)
}

pub(super) fn volume(file: &Pinned) -> Result<Volume> {
    let (space, kind) = (fstatvfs(&file.fd)?, file_system_kind(&file.fd)?);
    let longest = space.f_namemax.min(Name::MAX_LEN as u64);
    let volume = Volume {
        total_bytes: space.f_blocks.saturating_mul(space.f_frsize),
        free_bytes: space.f_bfree.saturating_mul(space.f_frsize),
        available_bytes: space.f_bavail.saturating_mul(space.f_frsize),
        total_files: space.f_files,
        free_files: space.f_ffree,
        max_file_size: i64::MAX.cast_unsigned(),
        // No call reports this. For an unknown file system, it is what the C library assumes.
        max_links: match kind {
            EXT4 => 65_000,
            BTRFS => 65_535,
            XFS | TMPFS | ZFS | F2FS => i32::MAX.cast_unsigned(),
            _ => 127,
        },
        max_name_len: longest.try_into().unwrap_or(u32::MAX),
        max_target_len: vfs::New::MAX_TARGET_LEN,
        max_xattr_name_len: vfs::xattr::MAX_NAME_LEN,
        has_acls: file.region.has_acls,
        has_xattrs: file.region.has_xattrs,
        can_clone: matches!(kind, XFS | BTRFS | ZFS),
        immutable: false,
    };
    Ok(match file.region.distributed {
        Some(distributed) => distributed.with_quota(file, volume),
        None => volume,
    })
}
