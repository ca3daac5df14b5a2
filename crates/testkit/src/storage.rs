//! A real CephFS or GlusterFS for one test, which must be [`isolated`](crate::isolated).
//!
//! Its servers listen on the bridge [`Storage::BRIDGE`], and end with the test.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{process, shell, wait_for};

/// Holds the scripts that start the servers.
const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/storage");

pub struct Storage {
    folder: TempDir,
    /// The client's command line, but for the mount point.
    client: String,
}

/// A FUSE mount with its process. Dropping it is as sudden as a power cut.
pub struct Mounted {
    path: PathBuf,
    process: Child,
}

impl Storage {
    pub const BRIDGE: &str = "storage";
    /// Clients need another address in its /24.
    pub const ADDRESS: &str = "198.51.100.1";
    /// Ceph's user who may fence.
    pub const FENCER: &str = "tabard-fence";

    pub fn ceph() -> Self {
        let folder = start("start-ceph");
        let config = folder.path().join("ceph.conf").display().to_string();
        let options = "--fuse_default_permissions=true --fuse_use_invalidate_cb=false";
        let client = format!("ceph-fuse -f -c {config} --id tabard {options}");
        Self { folder, client }
    }

    pub fn gluster() -> Self {
        let options = "--volfile-id=tenants --fopen-keep-cache=off";
        let client = format!("glusterfs -N --volfile-server={} {options}", Self::ADDRESS);
        Self { folder: start("start-gluster"), client }
    }

    pub fn ceph_config(&self) -> PathBuf {
        self.folder.path().join("ceph.conf")
    }

    /// Runs `ceph` as its administrator.
    #[track_caller]
    pub fn ask_ceph(&self, arguments: &str) -> String {
        shell(&format!("ceph --conf {:?} {arguments}", self.ceph_config()))
    }

    pub fn mount(&self, path: impl AsRef<Path>) -> Mounted {
        self.mount_with("", "", path)
    }

    /// The client runs under `launcher`, such as an `nsenter`, and gets further `options`.
    pub fn mount_with(&self, launcher: &str, options: &str, path: impl AsRef<Path>) -> Mounted {
        let path = path.as_ref().to_owned();
        std::fs::create_dir_all(&path).expect("a mount point");
        let log = File::options().create(true).append(true).open(self.folder.path().join("mounts"));
        let mut command = Command::new("env");
        command.args(format!("{launcher} {} {options}", self.client).split_whitespace()).arg(&path);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.expect("a log"));
        let process = command.spawn().expect("starting env");
        let is_there = || shell(&format!("stat -f -c %t {path:?}")) == "65735546";
        wait_for("a FUSE mount", || is_there().then_some(()));
        Mounted { path, process }
    }
}

impl Mounted {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn signal(&self, signal: Signal) {
        process::send(&self.process, signal);
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // Should these fail, the end of the namespace does the same.
        let _ = self.process.kill().and_then(|()| self.process.wait());
        let _ =
            Command::new("umount").args(["--lazy", "--no-canonicalize"]).arg(&self.path).output();
    }
}

fn start(script: &str) -> TempDir {
    assert!(crate::namespace::is_isolated(), "these servers change the network and the mounts");
    let folder = TempDir::with_prefix("tabard-storage-").expect("a temporary folder");
    let (bridge, address, path) = (Storage::BRIDGE, Storage::ADDRESS, folder.path());
    // A bridge that has no port has no carrier, and Ceph passes over its address.
    shell(&format!(
        "ip link add {bridge} address 02:00:00:00:00:01 up type bridge
         ip address add {address}/24 dev {bridge}
         ip link add spare0 up master {bridge} type veth peer name spare1; ip link set spare1 up
         {RIG}/{script} {path:?} {address} > {path:?}/start 2>&1 || ! cat {path:?}/start"
    ));
    folder
}
