//! The servers, clients, files and disks that the sections share.

pub(crate) mod cache;
pub(crate) mod client;
pub(crate) mod disks;
pub(crate) mod fuse;
pub(crate) mod ganesha;
pub(crate) mod generator;
pub(crate) mod policy;
pub(crate) mod process;
pub(crate) mod realm;
pub(crate) mod samba;
pub(crate) mod smbclient;
pub(crate) mod sshd;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use tempfile::TempDir;
use testkit::shell;

/// An empty folder to export, which belongs to the caller.
pub(crate) fn folder() -> TempDir {
    let folder = tempfile::tempdir().expect("making a folder");
    give(folder.path(), policy::CALLER.on_server(), 0o755);
    folder
}

pub(crate) fn make_file(path: &Path, contents: &[u8], owner: u32, mode: u32) {
    fs::write(path, contents).expect("making a file");
    give(path, owner, mode);
}

pub(crate) fn make_directory(path: &Path, owner: u32) {
    fs::create_dir(path).expect("making a directory");
    give(path, owner, 0o755);
}

fn give(path: &Path, owner: u32, mode: u32) {
    chown(path, Some(owner), Some(owner)).expect("chown");
    fs::set_permissions(path, Permissions::from_mode(mode)).expect("chmod");
}

/// Of a Debian package, without Debian's own part.
pub(crate) fn version_of(package: &str) -> String {
    shell(&format!("dpkg-query --show --showformat='${{source:Upstream-Version}}' {package}"))
}
