//! A file system of a fixed size: an ext4 image with its space reserved, on a loop device.
//!
//! The device uses direct I/O, so data is cached once, and a sync in the volume syncs the image.
//! Mounts outlive the process that made them. Errors of the kinds `InvalidInput` and `StorageFull`
//! are refusals, after which nothing has changed.

mod device;
mod image;
mod layout;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{ext4_ioc_resize_fs, statvfs, syncfs};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};
use sys::file::is_mount_point;

use crate::errors::{Step, refusal, unless_absent};
use device::Device;
use image::{Found, Image, check_room, reserve};
pub(crate) use layout::check_size;
use layout::{BLOCK, Superblock};
pub use layout::{MAX_SIZE, MIN_SIZE};

/// The folder that the tenant gets. `lost+found` lies beside it, out of view.
const FILES: &str = "files";

/// A mounted volume. Dropping this leaves it mounted.
#[derive(Clone, Debug)]
pub struct Volume {
    image: PathBuf,
    mount_point: PathBuf,
}

/// As `df` shows it, in bytes. ext4 keeps 2%, up to 16 MiB, out of `available`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VolumeUsage {
    pub size: u64,
    pub used: u64,
    pub available: u64,
    pub files: u64,
    pub max_files: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Resized {
    Done,
    /// Nothing has changed yet: stop the tenant, and call [`Volume::resize_paused`].
    NeedsPause,
}

impl Volume {
    /// Makes an empty volume whose root belongs to the host's user and group `owner`. It is on disk
    /// when this returns. A crash leaves a useless `image`, and perhaps `image.seed` beside it.
    pub fn create(image: &Path, size: u64, owner: u32) -> io::Result<()> {
        Image::create(image, size, owner).step("make the volume")
    }

    /// Mounts `image` on `mount_point`, making that folder, unless it is mounted there already.
    /// An image that has a loop device keeps that one, so there are never two.
    pub fn attach(image: &Path, mount_point: &Path) -> io::Result<Self> {
        let volume = Self { image: image.to_owned(), mount_point: mount_point.to_owned() };
        volume.mount().step(format_args!("mount {}", image.display()))?;
        Ok(volume)
    }

    /// Unmounts `image` if it is mounted, removes the folder `mount_point`, and waits until the
    /// kernel has let go of the image. Whatever used the volume must have ended.
    pub fn detach(image: &Path, mount_point: &Path) -> io::Result<()> {
        let volume = Self { image: image.to_owned(), mount_point: mount_point.to_owned() };
        let released = volume.unmount().and_then(|()| match Image::take(image) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            taken => taken.map(drop),
        });
        released.step(format_args!("unmount {}", image.display()))
    }

    /// The tenant's `/`. It is a folder below the mount point.
    pub fn root(&self) -> PathBuf {
        Self::root_below(&self.mount_point)
    }

    pub(crate) fn root_below(mount_point: &Path) -> PathBuf {
        mount_point.join(FILES)
    }

    pub fn usage(&self) -> io::Result<VolumeUsage> {
        let stat = statvfs(self.root()).step("measure the volume")?;
        Ok(VolumeUsage {
            size: stat.f_blocks * stat.f_frsize,
            used: (stat.f_blocks - stat.f_bfree) * stat.f_frsize,
            available: stat.f_bavail * stat.f_frsize,
            files: stat.f_files - stat.f_ffree,
            max_files: stat.f_files,
        })
    }

    /// Grows the volume while it is in use, through its journal. Shrinking needs a pause, and so
    /// does growing for a process that lacks CAP_SYS_RESOURCE, as in many containers.
    /// After a crash the volume has the old size, the new one or one between: call this again.
    pub fn resize(&self, size: u64) -> io::Result<Resized> {
        self.resize_live(size).step("resize the volume")
    }

    /// Unmounts the volume, resizes a copy, and mounts that; or the original, if anything fails.
    /// Shrinking gives new inode numbers to files that had theirs in the part that is cut off.
    pub fn resize_paused(&self, size: u64) -> io::Result<()> {
        let resize = || {
            let blocks = self.plan(&File::open(&self.image)?, size)?;
            self.unmount()?;
            Image::take(&self.image)?.resize(blocks)
        };
        let resized = resize().step("resize the volume");
        Self::attach(&self.image, &self.mount_point)?;
        resized
    }

    fn resize_live(&self, size: u64) -> io::Result<Resized> {
        let image = File::options().read(true).write(true).open(&self.image)?;
        let blocks = self.plan(&image, size)?;
        let device = Device::find(&image)?.ok_or_else(|| io::Error::other("it is not mounted"))?;
        let current = device.superblock()?.blocks();
        let top = File::open(&self.mount_point)?;
        let usage = self.usage()?;
        match blocks.cmp(&current) {
            Ordering::Equal => return Ok(Resized::Done),
            // Asking for the present size changes nothing, and shows whether the kernel allows it.
            Ordering::Greater if ext4_ioc_resize_fs(&top, current) != Err(Errno::PERM) => {}
            Ordering::Greater | Ordering::Less => {
                check_room(&image, blocks.saturating_sub(current) * BLOCK)?;
                check_room(&image, usage.used).step("keep a copy while it is resized")?;
                return Ok(Resized::NeedsPause);
            }
        }
        reserve(&image, blocks * BLOCK)?;
        device.follow_length()?;
        ext4_ioc_resize_fs(&top, blocks)?;
        syncfs(&top)?;
        // Clearing the new tables has punched holes.
        reserve(&image, blocks * BLOCK)?;
        Ok(Resized::Done)
    }

    /// How many blocks the image needs for `size`, if the files fit.
    fn plan(&self, image: &File, size: u64) -> io::Result<u64> {
        let layout = Superblock::read(image)?.layout();
        let blocks = layout.blocks_for(size)?;
        let VolumeUsage { used, files, .. } = self.usage()?;
        if used > size {
            let (used, size) = (mebibytes(used), mebibytes(size));
            return Err(refusal(format!("it holds {used}, which does not fit in {size}")));
        }
        if files > layout.inodes(blocks) {
            let room = layout.inodes(blocks);
            return Err(refusal(format!("it holds {files} files, and would have room for {room}")));
        }
        Ok(blocks)
    }

    fn mount(&self) -> io::Result<()> {
        let found = Image::find(&self.image)?;
        if is_mount_point(&self.mount_point) {
            return match found {
                Found::Bound(device) if device.is_mounted_on(&self.mount_point)? => Ok(()),
                Found::Bound(_) | Found::Idle(_) => Err(self.occupied()),
            };
        }
        let device = match found {
            Found::Idle(image) => image.bind()?,
            Found::Bound(device) => device,
        };
        fs::create_dir_all(&self.mount_point)?;
        device.mount(&self.mount_point)
    }

    fn unmount(&self) -> io::Result<()> {
        let mut device = None;
        if is_mount_point(&self.mount_point) {
            device = Device::find(&File::open(&self.image)?)?;
            match &device {
                Some(device) if device.is_mounted_on(&self.mount_point)? => {}
                Some(_) | None => return Err(self.occupied()),
            }
            // A child that is being started holds copies of the node's descriptors for a moment.
            image::wait(|| match unmount(&self.mount_point, UnmountFlags::NOFOLLOW) {
                Err(Errno::BUSY) => Ok(None),
                unmounted => Ok(Some(unmounted?)),
            })?;
        }
        // This also ends the copies of the mount that other mount namespaces have inherited.
        unless_absent(fs::remove_dir(&self.mount_point))?;
        if let Some(device) = device {
            device.discard();
        }
        Ok(())
    }

    fn occupied(&self) -> io::Error {
        io::Error::other(format!("something else is mounted on {}", self.mount_point.display()))
    }
}

fn mebibytes(bytes: u64) -> String {
    format!("{}M", bytes.div_ceil(1 << 20))
}
