//! A network namespace that lasts without a process in it.

use std::fs::{self, File};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::mount::{UnmountFlags, mount_bind, unmount};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use sys::file::is_mount_point;
use sys::isolation::{Namespace, enter_new};

use crate::errors::{Step, unless_absent};
use crate::threads::on_spare_thread;

/// Opens the namespace that is mounted on `path`, and says whether it had to be made first.
pub(super) fn pin(path: &Path) -> io::Result<(File, bool)> {
    let is_new = !is_mount_point(path);
    if is_new {
        let made = on_spare_thread(|| {
            File::create(path)?;
            enter_new(Namespace::Network)?;
            Ok(mount_bind("/proc/thread-self/ns/net", path)?)
        });
        made.step("make a network namespace")?;
    }
    Ok((File::open(path)?, is_new))
}

pub(super) fn unpin(path: &Path) -> io::Result<()> {
    if is_mount_point(path) {
        unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
    }
    unless_absent(fs::remove_file(path)).map(drop)
}

/// The programs that `work` starts are in `namespace` too, and `/proc/sys/net` is the namespace's.
pub(super) fn within<T: Send>(
    namespace: BorrowedFd,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    on_spare_thread(|| {
        move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network))?;
        work()
    })
}
