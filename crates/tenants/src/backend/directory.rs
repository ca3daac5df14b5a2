//! A volume that is a directory of the shared file system.

use std::fs::File;
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use super::make_folder;
use super::quota::Quotas;
use crate::errors::{Step, refusal};
use crate::volume::{Volume, VolumeUsage, check_size};

/// The quota is on a directory of root's, because a directory's owner may lift it. The tenant gets
/// the one below.
#[derive(Clone, Debug)]
pub struct Directory {
    path: PathBuf,
    quotas: Quotas,
}

impl Directory {
    pub(super) fn new(path: PathBuf, quotas: Quotas) -> Self {
        Self { path, quotas }
    }

    /// Its root belongs to the host's user and group `owner`. It is durable when this returns.
    pub fn create(&self, size: u64, owner: u32) -> io::Result<()> {
        let create = || {
            check_size(size)?;
            self.path.parent().map_or(Ok(()), make_folder)?;
            make_folder(&self.path)?;
            make_folder(&self.root())?;
            self.quotas.set(&self.path, size)?;
            let root = File::open(self.root())?;
            root.set_permissions(PermissionsExt::from_mode(0o755))?;
            fchown(&root, Some(owner), Some(owner))?;
            root.sync_all()
        };
        create().step("make the volume")
    }

    /// What stands for an image's mount point.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tenant's `/`.
    pub fn root(&self) -> PathBuf {
        Volume::root_below(&self.path)
    }

    pub fn usage(&self) -> io::Result<VolumeUsage> {
        self.quotas.usage(&self.path).step("measure the volume")
    }

    /// Grows or shrinks it while it is in use.
    pub fn resize(&self, size: u64) -> io::Result<()> {
        let resize = || {
            check_size(size)?;
            let before = self.quotas.usage(&self.path)?;
            if size < before.size && before.used > size {
                let (used, size) = (before.used.div_ceil(1 << 20), size >> 20);
                return Err(refusal(format!("it holds {used}M, which does not fit in {size}M")));
            }
            self.quotas.set(&self.path, size)
        };
        resize().step("resize the volume")
    }
}
