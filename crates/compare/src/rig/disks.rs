//! File systems on loop devices. The kernel frees each device when its mount ends, which happens
//! at the latest with the namespace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use testkit::{shell, wait_for};

use super::policy::CALLER;
use super::process::Daemon;

/// An ext4 file system whose root belongs to the caller.
pub(crate) struct Disk {
    pub(crate) root: PathBuf,
    _throttle: Option<Daemon>,
    _folder: TempDir,
}

impl Disk {
    /// Throwing this away takes no time, where removing millions of files takes minutes.
    pub(crate) fn with_room_for(files: u32) -> Self {
        Self::formatted(files, "")
    }

    /// Keeps a file of up to 100 bytes in its inode, and has no journal.
    pub(crate) fn for_tiny_files(files: u32) -> Self {
        Self::formatted(files, "-O inline_data,^has_journal")
    }

    fn formatted(files: u32, options: &str) -> Self {
        let folder = tempfile::tempdir().expect("making a folder");
        let inodes = files + files / 8 + 1000;
        format_image(folder.path(), &format!("-N {inodes} {options}"), "4G");
        shell(&format!("cd {:?}; mount -o loop,noinit_itable image root", folder.path()));
        Self { root: folder.path().join("root"), _throttle: None, _folder: folder }
    }

    /// Holds a copy of `contents`, none of it cached, and serves so many requests a second.
    ///
    /// The image is throttled through FUSE. Unlike a frozen file system, that releases whoever
    /// waits for it when its daemon is killed.
    pub(crate) fn slow(contents: &Path, requests_per_second: u32) -> Self {
        let folder = tempfile::tempdir().expect("making a folder");
        let path = folder.path();
        // An inode fills a block, so that each first look at a file costs one request.
        format_image(path, &format!("-I 4096 -N 8192 -d {contents:?}"), "1G");
        fs::write(path.join("throttled"), "").expect("making a mount point");

        // In our mount namespace the daemon could be the last to leave, and would then wait for
        // itself to serve the unmount.
        let mut command = Command::new("unshare");
        command.current_dir(path).args(["--mount", "qemu-storage-daemon"]);
        let limit = format!("throttle-group,id=limit,x-iops-total={requests_per_second}");
        let drive =
            "throttle,node-name=drive,throttle-group=limit,file.driver=file,file.filename=image";
        let export =
            "fuse,id=export,node-name=drive,mountpoint=throttled,writable=on,allow-other=off";
        let throttle = Daemon::start(command.args([
            "--object",
            &limit,
            "--blockdev",
            drive,
            "--export",
            export,
        ]));
        let pid = throttle.pid();
        wait_for("the throttled image", || {
            let image = fs::metadata(format!("/proc/{pid}/cwd/throttled"));
            image.ok().filter(|image| image.len() > 0)
        });

        shell(&format!(
            "cd {path:?}
            device=$(nsenter --target {pid} --mount \
                losetup --find --show --direct-io=on \"$PWD/throttled\")
            trap 'losetup --detach $device' EXIT
            mount -o noatime,noinit_itable,no_prefetch_block_bitmaps,inode_readahead_blks=0 \
                $device root"
        ));
        Self { root: path.join("root"), _throttle: Some(throttle), _folder: folder }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Should this fail, the end of the namespace does the same.
        let _ = Command::new("umount").arg(&self.root).status();
    }
}

/// Makes `image` in the folder, and `root` to mount it on.
fn format_image(folder: &Path, options: &str, size: &str) {
    let owner = CALLER.on_server();
    shell(&format!(
        "cd {folder:?}; mkdir root
        mkfs.ext4 -q -b 4096 -E root_owner={owner}:{owner} {options} image {size}"
    ));
}
