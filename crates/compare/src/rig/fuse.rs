//! A FUSE mount, by `tabard mount` or by a peer.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use testkit::wait_for;

use super::process::{Daemon, peak_resident_mib};

pub(crate) struct Mount {
    daemon: Daemon,
    folder: TempDir,
}

impl Mount {
    /// With a new state folder, and so nothing in its cache.
    pub(crate) fn tabard(binary: &Path, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().expect("making a folder");
        let mut command = Command::new(binary);
        command.arg("--state").arg(folder.path().join("state")).arg("mount").args(arguments);
        Self::start(&mut command, folder)
    }

    pub(crate) fn gocryptfs(ciphertext: &Path, passfile: &Path) -> Self {
        let mut command = Command::new("gocryptfs");
        command.args(["-fg", "-nosyslog", "-passfile"]).args([passfile, ciphertext]);
        Self::start(&mut command, tempfile::tempdir().expect("making a folder"))
    }

    /// The mount point becomes the command's last argument.
    fn start(command: &mut Command, folder: TempDir) -> Self {
        let point = folder.path().join("point");
        let device = || fs::metadata(&point).expect("the mount point").dev();
        fs::create_dir(&point).expect("making a mount point");
        let beneath = device();
        let log = fs::File::create(folder.path().join("log")).expect("making a log");
        let daemon = Daemon::start(command.arg(&point).stdout(Stdio::null()).stderr(log));
        wait_for("the mount", || (device() != beneath).then_some(()));
        Self { daemon, folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("point").join(name)
    }

    /// Returns the most memory that it has used, in MiB.
    pub(crate) fn end(self) -> f64 {
        let peak = peak_resident_mib(self.daemon.pid());
        self.daemon.terminate();
        peak
    }
}
