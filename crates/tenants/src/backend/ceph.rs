//! Naming a client of CephFS, and shutting one out.
//!
//! A blocklisted address is refused by every OSD that has the new map. A metadata server that sees
//! the map ends that client's session, and hands out its files only to clients that have the map
//! too, which makes the OSDs fetch it: the "epoch barrier" of Ceph's page on eviction. So a fence
//! is in force once the address is listed and no metadata server has the session.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::fs::getxattr;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Options, perhaps_fenced};
use crate::errors::{Step, refusal};
use crate::threads::side_by_side;
use crate::tool::Tool;

const CEPH: Tool = Tool { program: "ceph", package: "ceph-common" };
const CEPH_CONF: Tool = Tool { program: "ceph-conf", package: "ceph-common" };
const PATIENCE: Duration = Duration::from_secs(30);
/// Ten years. Ceph's own hour is less than a machine can stay frozen.
const BLOCKED_SECONDS: &str = "315360000";

/// Without these, a session can end with no barrier.
const SERVERS_NEED: [&str; 2] =
    ["mds_session_blocklist_on_evict", "mds_session_blocklist_on_timeout"];
/// With this, ceph-fuse takes a new address when it finds itself shut out.
const RECONNECTS: &str = "client_reconnect_stale";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    cluster: String,
    file_system: String,
    id: u64,
    /// With the number that tells this mount from others at that address.
    address: String,
}

#[derive(Deserialize)]
struct FileSystems {
    filesystems: Vec<FileSystem>,
}

#[derive(Deserialize)]
struct FileSystem {
    mdsmap: Servers,
}

#[derive(Deserialize)]
struct Servers {
    fs_name: String,
    #[serde(rename = "in")]
    ranks: Vec<u32>,
}

#[derive(Deserialize)]
struct Listed {
    /// Such as `client.4305 192.0.2.1:0/2716459981`.
    inst: String,
    client_metadata: Described,
}

#[derive(Deserialize)]
struct Described {
    entity_id: String,
    /// Only ceph-fuse gives one.
    pid: Option<String>,
}

/// Ceph's own commands, as the user who may fence.
struct Admin<'a>(&'a Options);

impl Client {
    /// Also proves that this node can ask all that a fence has to.
    pub(super) fn of(mount: &Path, options: &Options) -> io::Result<Self> {
        let cluster = attribute(mount, "ceph.cluster_fsid").map_err(perhaps_fenced)?;
        let id = attribute(mount, "ceph.client_id")?;
        let id = id.trim_start_matches("client").parse().map_err(io::Error::other)?;
        let admin = Admin(options);
        let FileSystems { filesystems } = admin.ask(&["fs", "dump"])?;
        for Servers { fs_name, ranks } in filesystems.into_iter().map(|it| it.mdsmap) {
            // Every client has the root, and the first rank keeps that.
            let Some(&first) = ranks.first() else { continue };
            let Some(listed) = admin.session(&fs_name, first, id)? else { continue };
            let (of_server, of_client) = side_by_side(
                || admin.check_server(&fs_name, first),
                || admin.check_client(&listed.client_metadata),
            )?;
            of_server.and(of_client)?;
            let address = listed.inst.rsplit(' ').next().unwrap_or_default().into();
            return Ok(Self { cluster, file_system: fs_name, id, address });
        }
        Err(refusal("Ceph has no session for this mount; mount it again"))
    }

    pub(super) fn fence(&self, other: &Self, options: &Options) -> io::Result<()> {
        self.check_can_fence(other)?;
        let admin = Admin(options);
        let (listed, file_system) = side_by_side(
            || admin.run(&["osd", "blocklist", "add", &other.address, BLOCKED_SECONDS]),
            || admin.ask::<FileSystem>(&["fs", "get", &self.file_system]),
        )?;
        listed?;
        let deadline = Instant::now() + PATIENCE;
        for rank in file_system?.mdsmap.ranks {
            while admin.session(&self.file_system, rank, other.id)?.is_some() {
                if Instant::now() > deadline {
                    return Err(io::Error::other("a metadata server keeps its session"));
                }
            }
        }
        Ok(())
    }

    fn check_can_fence(&self, other: &Self) -> io::Result<()> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || ".:[]/".contains(it);
        // Without its number, an address stands for every client on that machine.
        let has_number = other.address.rsplit_once('/').is_some_and(|(_, number)| number != "0");
        if (&other.cluster, &other.file_system) != (&self.cluster, &self.file_system) {
            Err(refusal("its volumes are in another CephFS"))
        } else if other.id == self.id {
            Err(refusal("it shares this node's mount"))
        } else if !(has_number && other.address.chars().all(is_plain)) {
            Err(refusal(format!("{:?} is not one client's address", other.address)))
        } else {
            Ok(())
        }
    }
}

impl Admin<'_> {
    fn session(&self, file_system: &str, rank: u32, id: u64) -> io::Result<Option<Listed>> {
        let (server, which) = (format!("mds.{file_system}:{rank}"), format!("id={id}"));
        self.ask::<Vec<Listed>>(&["tell", &server, "client", "ls", &which]).map(|mut it| it.pop())
    }

    fn check_server(&self, file_system: &str, rank: u32) -> io::Result<()> {
        let settings: BTreeMap<String, String> =
            self.ask(&["tell", &format!("mds.{file_system}:{rank}"), "config", "show"])?;
        match SERVERS_NEED.iter().find(|name| settings.get(**name).is_some_and(|it| it != "true")) {
            Some(name) => Err(refusal(format!(
                "a client that Ceph evicts could go on writing; run `ceph config set mds {name} true`"
            ))),
            None => Ok(()),
        }
    }

    /// Looks in the three places that ceph-fuse takes settings from.
    fn check_client(&self, client: &Described) -> io::Result<()> {
        let Some(pid) = client.pid.as_ref().and_then(|pid| pid.parse::<u32>().ok()) else {
            return Ok(());
        };
        let user = format!("client.{}", client.entity_id);
        let mut of_file = self.command(&CEPH_CONF);
        of_file.args(["--name", &user, "--show-config-value", RECONNECTS]);
        let said = [
            CEPH_CONF.run_within(&mut of_file, PATIENCE)?,
            self.run(&["config", "get", &user, RECONNECTS])?,
        ];
        let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        if said.iter().any(|value| value.trim_ascii() == b"true") || asks_to_reconnect(&arguments) {
            return Err(refusal(format!(
                "ceph-fuse would come back after it was fenced; turn {RECONNECTS} off, and mount it again"
            )));
        }
        Ok(())
    }

    fn ask<T: DeserializeOwned>(&self, arguments: &[&str]) -> io::Result<T> {
        serde_json::from_slice(&self.run(arguments)?).step("understand Ceph's answer")
    }

    fn run(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        let mut command = self.command(&CEPH);
        if let Some(user) = &self.0.ceph_user {
            command.args(["--id", user]);
        }
        CEPH.run_within(command.args(["--format", "json"]).args(arguments), PATIENCE)
    }

    fn command(&self, tool: &Tool) -> Command {
        let mut command = tool.command();
        if let Some(config) = &self.0.ceph_config {
            command.arg("--conf").arg(config);
        }
        command
    }
}

pub(super) fn attribute(path: &Path, name: &str) -> io::Result<String> {
    let mut value = [0; 64];
    let length = getxattr(path, name, &mut value).step(format_args!("read {name}"))?;
    Ok(String::from_utf8_lossy(&value[..length]).trim_end_matches('\0').into())
}

fn asks_to_reconnect(command_line: &[u8]) -> bool {
    let text = String::from_utf8_lossy(command_line).replace('-', "_");
    let is_off = |rest: &str| matches!(rest.split(['=', '\0']).nth(1), Some("false" | "0"));
    text.split(RECONNECTS).skip(1).any(|rest| !is_off(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_other_client_of_the_same_file_system_can_be_fenced() {
        let client = |file_system: &str, id, address: &str| Client {
            cluster: "one".into(),
            file_system: file_system.into(),
            id,
            address: address.into(),
        };
        let own = client("fs", 1, "192.0.2.1:0/7");
        for address in ["192.0.2.2:0/8", "v1:[2001:db8::2]:0/8"] {
            own.check_can_fence(&client("fs", 2, address)).unwrap();
        }
        for address in ["192.0.2.2", "192.0.2.2:0/0", "--conf=/7", ""] {
            own.check_can_fence(&client("fs", 2, address)).unwrap_err();
        }
        own.check_can_fence(&own).unwrap_err();
        own.check_can_fence(&client("other", 2, "192.0.2.2:0/8")).unwrap_err();
    }

    #[test]
    fn every_spelling_of_reconnecting_is_found() {
        for on in ["--client_reconnect_stale\0/mnt", "--client-reconnect-stale=true\0/mnt"] {
            assert!(asks_to_reconnect(on.as_bytes()), "{on:?}");
        }
        for off in ["/mnt", "--client_reconnect_stale=false\0/mnt", "--client-reconnect-stale\x000"]
        {
            assert!(!asks_to_reconnect(off.as_bytes()), "{off:?}");
        }
    }
}
