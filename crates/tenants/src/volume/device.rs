//! The loop device between an image and its mount.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use sys::loop_device;

use super::layout::{BLOCK_SIZE, Superblock};
use crate::errors::Step;

/// Turning discard off outlasts the binding, so these devices keep clear of everyone else's.
const NUMBERS: Range<u32> = 1000..100_000;

const CONTROL: &str = "/dev/loop-control";

/// While it is open, the device stays bound.
pub(super) struct Device {
    number: u32,
    file: File,
}

impl Device {
    /// The device keeps `image` open, and with that its lock.
    pub(super) fn bind(image: &File) -> io::Result<Self> {
        let control = File::open(CONTROL).step(format_args!("open {CONTROL}"))?;
        for number in NUMBERS.filter(|&number| !is_bound(number)) {
            let is_new = match loop_device::add(control.as_fd(), number) {
                Ok(()) => true,
                Err(Errno::EXIST) => false,
                Err(error) => return Err(error).step("make a loop device"),
            };
            let file = match File::options().read(true).write(true).open(path(number)) {
                // Someone else is just making or removing it.
                Err(error) if is_gone(&error) && !is_new => continue,
                opened => opened.step(format_args!("open {}", path(number).display()))?,
            };
            match loop_device::bind(file.as_fd(), image.as_fd(), BLOCK_SIZE) {
                Ok(()) => return Ok(Self { number, file }),
                Err(Errno::BUSY) => {}
                Err(error) => return Err(error).step("bind a loop device"),
            }
        }
        Err(io::Error::other("no loop device is free"))
    }

    /// The device that `image` is bound to, whoever did that, and in whichever namespace.
    pub(super) fn find(image: &File) -> io::Result<Option<Self>> {
        let image = image.metadata()?;
        for entry in fs::read_dir("/sys/block").step("list /sys/block")? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix("loop")?.parse().ok());
            let Some(number) = number.filter(|&number| is_bound(number)) else { continue };
            let file = match File::open(path(number)) {
                Err(error) if is_gone(&error) => continue,
                opened => opened.step(format_args!("open {}", path(number).display()))?,
            };
            if loop_device::backing_file(file.as_fd()) == Ok((image.dev(), image.ino())) {
                return Ok(Some(Self { number, file }));
            }
        }
        Ok(None)
    }

    pub(super) fn is_mounted_on(&self, mount_point: &Path) -> io::Result<bool> {
        Ok(fs::metadata(mount_point)?.dev() == self.file.metadata()?.rdev())
    }

    /// A discard, and also a request for zeros, punches a hole in the image, which gives reserved
    /// space back to the host. So fstrim is refused, and ext4 told not to ask for zeros.
    pub(super) fn mount(&self, mount_point: &Path) -> io::Result<()> {
        turn_off(&format!("/sys/block/loop{}/queue/discard_max_bytes", self.number));
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        let options = c"nodiscard,noinit_itable,errors=remount-ro";
        mount(path(self.number), mount_point, "ext4", flags, options)?;
        turn_off(&format!("/sys/fs/ext4/loop{}/extent_max_zeroout_kb", self.number));
        Ok(())
    }

    /// Read through the device, it is the one in the kernel's memory; the image's may be older.
    pub(super) fn superblock(&self) -> io::Result<Superblock> {
        Superblock::read(&self.file)
    }

    pub(super) fn follow_length(&self) -> io::Result<()> {
        loop_device::follow_length(self.file.as_fd()).step("lengthen the loop device")
    }

    /// Lets go of the device, and removes it unless it is still in use.
    pub(super) fn discard(self) {
        drop(self.file);
        if NUMBERS.contains(&self.number)
            && let Ok(control) = File::open(CONTROL)
        {
            // One that stays is used again.
            let _ = loop_device::remove(control.as_fd(), self.number);
        }
    }
}

fn path(number: u32) -> PathBuf {
    format!("/dev/loop{number}").into()
}

fn is_bound(number: u32) -> bool {
    Path::new(&format!("/sys/block/loop{number}/loop")).exists()
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || Errno::from_io_error(error) == Some(Errno::NXIO)
}

fn turn_off(setting: &str) {
    if let Err(error) = fs::write(setting, "0") {
        tracing::warn!("cannot write {setting}, so the volume may lose reserved space: {error}");
    }
}
