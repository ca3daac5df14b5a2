//! The local driver on a scratch directory, which takes root.

use std::path::PathBuf;
use std::sync::Arc;

use drivers::{Host, HostSettings, Local, LocalSettings};
use rustix::fs::{Mode, chmod};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use tempfile::TempDir;
use vfs::Fs;

pub(crate) struct Disk {
    pub fs: Arc<dyn Fs>,
    dir: TempDir,
}

impl Disk {
    pub(crate) fn new() -> Self {
        sys::credentials::act_as_server().unwrap();
        let dir = TempDir::new_in("/dev/shm").unwrap();
        chmod(dir.path(), Mode::from_raw_mode(0o1777)).unwrap();
        let host = HostSettings { descriptors: 64, state_folder: None, index_file: None };
        let path = dir.path().canonicalize().unwrap();
        let local = LocalSettings { path, cross_mounts: false, mountpoint: None };
        Self { fs: Arc::new(Local::new(Host::new(&host).unwrap(), local)), dir }
    }

    /// On a file system that the driver does not trust to report every change.
    pub(crate) fn unwatchable() -> Self {
        let disk = Self::new();
        mount("none", disk.dir.path(), "ramfs", MountFlags::empty(), c"mode=1777").unwrap();
        disk
    }

    /// Leaves the thread free to change the directory behind the driver's back.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        sys::credentials::act_as_server().unwrap();
        self.dir.path().join(name)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        unmount(self.path(""), UnmountFlags::DETACH).ok();
    }
}
