//! Starting NFS-Ganesha, for tests and benchmarks alike. It needs a private network.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::wait_for_port;

pub const NFS_PORT: u16 = 3049;
pub const MOUNT_PORT: u16 = 3050;
pub const RPCBIND_PORT: u16 = 111;

/// Runs it in the foreground, with its files in `state`. `settings` must name the ports above.
pub fn command(state: &Path, settings: &str) -> Command {
    let file = state.join("ganesha.conf");
    fs::write(&file, settings).expect("writing the settings");
    let mut command = Command::new("/usr/bin/ganesha.nfsd");
    command.args(["-F", "-N", "NIV_CRIT", "-L", "STDERR", "-f"]).arg(file);
    command.arg("-p").arg(state.join("pid"));
    command
}

pub fn wait_until_listening() {
    [NFS_PORT, MOUNT_PORT].into_iter().for_each(wait_for_port);
}
