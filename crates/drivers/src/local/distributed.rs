//! What sets CephFS and GlusterFS apart from other file systems.
//!
//! Each is known by an attribute that only it answers, which also works through virtiofs.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};
use vfs::{Name, Volume};

use super::pinned::Pinned;
use super::stat::Stat;
use super::{acting, xattr};

/// ceph-fuse puts a snapshot's number above these bits.
const CEPH_INODE_BITS: u64 = (1 << 48) - 1;
const GLUSTER_ROOT: u64 = 1;
/// Gluster looks for these words, in this order, in the name of an attribute of any namespace. For the
/// first it writes a file on this machine, as root. The second fills its logs. The third is its own.
const GLUSTER_PATTERNS: [&[&str]; 3] =
    [&["io", "stat", "dump"], &["list", "mount", "point"], &["glusterfs."]];
/// How far above a directory its quota is looked for.
const MAX_LEVELS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distributed {
    Ceph,
    Gluster,
}

impl Distributed {
    pub(super) fn holding(file: impl AsFd) -> Option<Self> {
        let signs = [(Self::Ceph, "ceph.cluster_fsid"), (Self::Gluster, "glusterfs.gfid.string")];
        let shown = signs.into_iter().find(|(_, name)| xattr::read(&file, name.as_bytes()).is_ok());
        shown.map(|(which, _)| which)
    }

    /// Whether `name` in `dir` is one of the unlisted ways into the file system's own machinery.
    /// Ceph's leads to snapshots, whose files have the numbers of the living ones. Gluster's show
    /// its passwords, and lead to any file by its id.
    pub(super) fn is_control(self, dir: &Pinned, name: Name, stat: &Stat) -> bool {
        match self {
            Self::Ceph => {
                stat.mount == dir.mount && stat.inode.number & CEPH_INODE_BITS == dir.inode.number
            }
            Self::Gluster => {
                dir.inode.number == GLUSTER_ROOT && matches!(name.as_bytes(), b".meta" | b".gfid")
            }
        }
    }

    /// Whether it might take a `user.` attribute of this name for an order.
    pub(super) fn heeds(self, name: &[u8]) -> bool {
        let after = |rest: &[u8], word: &str| {
            let found = rest.windows(word.len()).position(|it| it == word.as_bytes());
            found.map(|at| at + word.len())
        };
        let has_all = |words: &&[&str]| {
            words.iter().try_fold(0, |at, word| Some(at + after(&name[at..], word)?)).is_some()
        };
        self == Self::Gluster && GLUSTER_PATTERNS.iter().any(has_all)
    }

    /// CephFS shows a quota in `statfs` only if that very directory is mounted. May leave the thread
    /// acting as the server.
    pub(super) fn with_quota(self, dir: &Pinned, volume: Volume) -> Volume {
        let quota = (self == Self::Ceph).then(|| nearest_quota(dir)).flatten();
        let Some((size, used)) = quota else { return volume };
        let free = size.saturating_sub(used);
        // It counts no inodes, and says so with -1 free ones. Clients take zeros for that.
        let (total_files, free_files) = (0, 0);
        Volume {
            total_bytes: size,
            free_bytes: free,
            available_bytes: free,
            total_files,
            free_files,
            ..volume
        }
    }
}

/// The limit, and how much of it is used.
fn nearest_quota(dir: &Pinned) -> Option<(u64, u64)> {
    acting::as_server().ok()?;
    let number = |dir: &OwnedFd, name: &str| {
        String::from_utf8(xattr::read(dir, name.as_bytes()).ok()?).ok()?.parse::<u64>().ok()
    };
    let parent = |dir: &OwnedFd| {
        let above = openat(dir, c"..", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        (!Stat::of(dir).ok()?.is_mount_point).then_some(above)
    };
    std::iter::successors(dir.fd.try_clone().ok(), parent).take(MAX_LEVELS).find_map(|dir| {
        let size = number(&dir, "ceph.quota.max_bytes").filter(|size| *size > 0)?;
        Some((size, number(&dir, "ceph.dir.rbytes")?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glusters_orders_are_known_however_they_are_spelt() {
        for order in ["io-stats-dump", "iostatdump", "radio.station.dump", "xlistmountpointx"] {
            assert!(Distributed::Gluster.heeds(order.as_bytes()), "{order}");
            assert!(!Distributed::Ceph.heeds(order.as_bytes()), "{order}");
        }
        for plain in ["", "mime_type", "dump.stat.io", "list.mount"] {
            assert!(!Distributed::Gluster.heeds(plain.as_bytes()), "{plain}");
        }
    }
}
