//! A directory's size, as each file system keeps it.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{XattrFlags, fsetxattr, statvfs};

use super::Kind;
use super::ceph::attribute;
use super::gluster::GlusterVolume;
use super::mount::Mount;
use crate::disk::write_durably;
use crate::errors::Step;
use crate::volume::{Volume, VolumeUsage};

pub(super) const CEPH_LIMIT: &str = "ceph.quota.max_bytes";
const CEPH_FILE_LIMIT: &str = "ceph.quota.max_files";
/// As in an image. Empty files would otherwise cost a tenant nothing, and the metadata servers much.
const BYTES_PER_FILE: u64 = 4096;
/// Holds the size where the file system cannot.
const NOTE: &str = "size";

#[derive(Clone, Debug)]
pub(super) enum Quotas {
    Ceph,
    Gluster(Arc<GlusterVolume>),
    None,
}

impl Quotas {
    pub(super) fn of(mount: &Mount) -> io::Result<Self> {
        Ok(match mount.kind() {
            Kind::Ceph => Self::Ceph,
            Kind::Gluster => {
                let volume = GlusterVolume::of(mount);
                volume.check()?;
                Self::Gluster(volume.into())
            }
            Kind::Plain => {
                tracing::warn!("tenants' sizes are enforced only on CephFS and GlusterFS");
                Self::None
            }
        })
    }

    pub(super) fn set(&self, directory: &Path, size: u64) -> io::Result<()> {
        match self {
            // The tenant's server sees only the inner one, and tells clients' `df` of it.
            Self::Ceph => [directory, &Volume::root_below(directory)].iter().try_for_each(|path| {
                let opened = File::open(path)?;
                for (name, limit) in [(CEPH_LIMIT, size), (CEPH_FILE_LIMIT, size / BYTES_PER_FILE)]
                {
                    fsetxattr(&opened, name, limit.to_string().as_bytes(), XattrFlags::empty())
                        .step("set a quota, which takes the flag `p` in the mount's MDS caps")?;
                }
                opened.sync_all()
            }),
            Self::Gluster(volume) => volume.limit(directory, size),
            Self::None => {
                let (note, spare) = (directory.join(NOTE), directory.join("spare"));
                write_durably(&note, &spare, size.to_string().as_bytes())
            }
        }
    }

    /// Before the directory is deleted. Gluster would keep it on a list; it may have had no quota.
    pub(super) fn forget(&self, directory: &Path) {
        if let Self::Gluster(volume) = self {
            volume.lift(directory).ok();
        }
    }

    /// Only Ceph counts files.
    pub(super) fn usage(&self, directory: &Path) -> io::Result<VolumeUsage> {
        let number = |text: String| text.trim().parse::<u64>().map_err(io::Error::other);
        let (size, used, files) = match self {
            Self::Ceph => {
                let read = |name| number(attribute(directory, name)?);
                (read(CEPH_LIMIT)?, read("ceph.dir.rbytes")?, read("ceph.dir.rentries")?)
            }
            Self::Gluster(_) => {
                let stat = statvfs(directory)?;
                let used = stat.f_blocks.saturating_sub(stat.f_bfree);
                (stat.f_blocks * stat.f_frsize, used * stat.f_frsize, 0)
            }
            Self::None => (number(fs::read_to_string(directory.join(NOTE))?)?, 0, 0),
        };
        let max_files = if matches!(self, Self::Ceph) { size / BYTES_PER_FILE } else { 0 };
        Ok(VolumeUsage { size, used, available: size.saturating_sub(used), files, max_files })
    }
}

/// CephFS does not show a directory's quota in `statfs`.
pub(crate) fn ceph_quota(directory: &Path) -> Option<u64> {
    attribute(directory, CEPH_LIMIT).ok()?.parse().ok().filter(|size| *size > 0)
}
