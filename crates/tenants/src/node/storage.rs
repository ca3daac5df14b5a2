//! Where a tenant's two volumes are: images in its folder, or directories of a cluster's back end.

use std::io;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::tenant::Tenant;
use crate::backend::Directory;
use crate::errors::{Step, unless_absent};
use crate::folder::Disk;
use crate::volume::{Resized, Volume, VolumeUsage};

#[derive(Clone, Copy)]
pub(super) enum Part {
    Data,
    State,
}

/// A volume that is ready for use.
#[derive(Clone)]
pub(super) enum Storage {
    Image(Volume),
    Shared(Directory),
}

impl Storage {
    pub(super) fn root(&self) -> PathBuf {
        match self {
            Self::Image(volume) => volume.root(),
            Self::Shared(directory) => directory.root(),
        }
    }

    pub(super) fn usage(&self) -> io::Result<VolumeUsage> {
        match self {
            Self::Image(volume) => volume.usage(),
            Self::Shared(directory) => directory.usage(),
        }
    }

    pub(super) fn resize(&self, size: u64) -> io::Result<Resized> {
        match self {
            Self::Image(volume) => volume.resize(size),
            Self::Shared(directory) => directory.resize(size).map(|()| Resized::Done),
        }
    }

    pub(super) fn resize_paused(&self, size: u64) -> io::Result<()> {
        match self {
            Self::Image(volume) => volume.resize_paused(size),
            Self::Shared(directory) => directory.resize(size),
        }
    }
}

impl Tenant {
    pub(super) fn create_part(&self, part: Part, size: u64, owner: u32) -> io::Result<()> {
        match self.directory(part) {
            Some(directory) => directory.create(size, owner),
            None => Volume::create(&self.disk(part).image, size, owner),
        }
    }

    /// A directory gets a link where an image would be mounted. Unlike a mount, that can be made
    /// and removed while the back end hangs.
    pub(super) fn attach(&self, part: Part) -> io::Result<Storage> {
        let Disk { image, mount_point } = self.disk(part);
        let Some(directory) = self.directory(part) else {
            return Volume::attach(&image, &mount_point).map(Storage::Image);
        };
        if mount_point.read_link().ok().as_deref() != Some(directory.path()) {
            self.detach(part)?;
            symlink(directory.path(), &mount_point).step(format_args!("link {mount_point:?}"))?;
        }
        Ok(Storage::Shared(directory))
    }

    pub(super) fn detach(&self, part: Part) -> io::Result<()> {
        let Disk { image, mount_point } = self.disk(part);
        if self.machine.backend.is_none() {
            return Volume::detach(&image, &mount_point);
        }
        let removed = unless_absent(std::fs::remove_file(&mount_point));
        removed.map(drop).step(format_args!("remove {mount_point:?}"))
    }

    /// What deleting the tenant's folder would leave behind.
    pub(super) fn delete_shared(&self) -> io::Result<()> {
        self.machine.backend.iter().try_for_each(|backend| backend.delete(&self.name))
    }

    fn disk(&self, part: Part) -> Disk {
        match part {
            Part::Data => self.folder.volume(),
            Part::State => self.folder.state(),
        }
    }

    fn directory(&self, part: Part) -> Option<Directory> {
        let backend = self.machine.backend.as_ref()?;
        Some(match part {
            Part::Data => backend.volume(&self.name),
            Part::State => backend.state(&self.name),
        })
    }
}
