//! Naming a client of CephFS, and shutting one out.
//!
//! A blocklisted address is refused by every OSD that has the new map. A metadata server that sees
//! the map ends that client's session, and hands out its files only to clients that have the map
//! too, which makes the OSDs fetch it: the "epoch barrier" of Ceph's page on eviction.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::getxattr;
use serde::{Deserialize, Serialize};

use super::Options;
use crate::tool::{Step, Tool, refusal};

const CEPH: Tool = Tool { program: "ceph", package: "ceph-common" };
const PATIENCE: Duration = Duration::from_secs(30);
/// Ten years. Ceph's own hour is less than a machine can stay frozen.
const BLOCKED_SECONDS: &str = "315360000";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    cluster: String,
    id: u64,
    /// With the number that tells this mount from others at that address.
    address: String,
}

#[derive(Deserialize)]
struct Listed {
    /// Such as `client.4305 192.0.2.1:0/2716459981`.
    inst: String,
}

impl Client {
    pub(super) fn of(mount: &Path, options: &Options) -> io::Result<Self> {
        let cluster = attribute(mount, "ceph.cluster_fsid")?;
        let id = attribute(mount, "ceph.client_id")?;
        let id = id.trim_start_matches("client").parse().map_err(io::Error::other)?;
        let listed = sessions(id, options)?;
        let address = listed.first().and_then(|listed| listed.inst.split_once(' '));
        let unknown = || refusal("Ceph has no session for this mount; mount it again");
        Ok(Self { cluster, id, address: address.ok_or_else(unknown)?.1.into() })
    }

    pub(super) fn fence(&self, other: &Self, options: &Options) -> io::Result<()> {
        if other.cluster != self.cluster {
            return Err(refusal("its volumes are in another Ceph cluster"));
        }
        if other.id == self.id {
            return Err(refusal("it shares this node's mount"));
        }
        if !other.address.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '[') {
            return Err(refusal(format!("{:?} is no address", other.address)));
        }
        ceph(&["osd", "blocklist", "add", &other.address, BLOCKED_SECONDS], options)?;
        let deadline = Instant::now() + PATIENCE;
        while !sessions(other.id, options)?.is_empty() {
            if Instant::now() > deadline {
                return Err(io::Error::other("a metadata server keeps its session"));
            }
        }
        Ok(())
    }
}

pub(super) fn attribute(path: &Path, name: &str) -> io::Result<String> {
    let mut value = [0; 64];
    let length = getxattr(path, name, &mut value).step(format_args!("read {name}"))?;
    Ok(String::from_utf8_lossy(&value[..length]).trim_end_matches('\0').into())
}

fn sessions(id: u64, options: &Options) -> io::Result<Vec<Listed>> {
    let said = ceph(&["tell", "mds.0", "client", "ls", &format!("id={id}")], options)?;
    Ok(serde_json::from_slice(&said)?)
}

fn ceph(arguments: &[&str], options: &Options) -> io::Result<Vec<u8>> {
    let mut command = CEPH.command();
    if let Some(config) = &options.ceph_config {
        command.arg("--conf").arg(config);
    }
    if let Some(user) = &options.ceph_user {
        command.args(["--id", user]);
    }
    CEPH.run_within(command.args(["--format", "json"]).args(arguments), PATIENCE)
}
