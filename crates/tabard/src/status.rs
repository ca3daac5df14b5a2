//! What `tabard status` reports.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use activity::Protocol;
use serde::{Deserialize, Serialize};

use crate::layout::joined;
use crate::snapshot::SnapshotStatus;

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
    pub listening: Vec<SocketAddr>,
    pub nfs_versions: Vec<u32>,
    pub udp: bool,
    pub lease_seconds: u64,
    pub in_grace: bool,
    pub rpcbind: String,
    pub connections: usize,
    pub calls: u64,
    pub workers: usize,
    pub buffered_bytes: usize,
    pub exports: Vec<ExportStatus>,
    #[serde(default)]
    pub snapshots: Vec<SnapshotStatus>,
    pub mounts: Vec<MountStatus>,
    /// `None` until an export has `smb=`.
    pub smb: Option<Box<SmbStatus>>,
    /// `None` if they could not be had in time.
    #[serde(default)]
    pub locks: Option<Holdings>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Holdings {
    pub listed: Vec<HeldStatus>,
    pub unlisted: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HeldStatus {
    pub protocol: Protocol,
    pub client: IpAddr,
    pub user: String,
    /// `None` if it is no longer exported.
    pub export: Option<String>,
    /// With the export's path in front.
    pub path: Option<String>,
    pub inode: Option<u64>,
    pub holds: Holding,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Holding {
    /// With no `last`, it has no end.
    Lock {
        exclusive: bool,
        first: u64,
        last: Option<u64>,
    },
    Delegation {
        read: bool,
    },
    Lease {
        read: bool,
        write: bool,
        handle: bool,
    },
    Open {
        read: bool,
        write: bool,
        deny_read: bool,
        deny_write: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SmbStatus {
    pub listening: Vec<SocketAddr>,
    pub requires_signing: bool,
    pub shares: Vec<String>,
    pub sessions: Vec<SessionStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SessionStatus {
    pub client: IpAddr,
    pub user: String,
    pub dialect: String,
    pub shares: Vec<String>,
}

/// Paths are spelt as in an exports file.
#[derive(Serialize, Deserialize)]
pub(crate) struct ExportStatus {
    pub path: String,
    pub clients: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MountStatus {
    pub client: IpAddr,
    pub path: String,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, pid, uptime_seconds: up, connections, calls, .. } = self;
        let (days, hours, minutes) = (up / 86_400, up / 3600 % 24, up / 60 % 60);
        writeln!(
            f,
            "tabard {version}, process {pid}, up {days}d {hours}h {minutes}m {}s",
            up % 60
        )?;
        writeln!(f, "listening    {}", joined(&self.listening, ", "))?;
        let transports = if self.udp { "TCP and UDP" } else { "TCP" };
        writeln!(f, "versions     NFS {} over {transports}", joined(&self.nfs_versions, ", "))?;
        writeln!(f, "lease        {} s", self.lease_seconds)?;
        let grace = if self.in_grace { "clients are reclaiming their locks" } else { "over" };
        writeln!(f, "grace        {grace}")?;
        writeln!(f, "rpcbind      {}", self.rpcbind)?;
        writeln!(f, "connections  {connections}")?;
        writeln!(f, "calls        {calls}")?;
        for ExportStatus { path, clients } in &self.exports {
            writeln!(f, "export       {path} {}", clients.join(" "))?;
        }
        self.snapshots.iter().try_for_each(|snapshot| snapshot.fmt(f))?;
        for MountStatus { client, path } in &self.mounts {
            writeln!(f, "mounted      {path} by {client}")?;
        }
        self.smb.iter().try_for_each(|smb| smb.fmt(f))?;
        let Some(Holdings { listed, unlisted }) = &self.locks else {
            return writeln!(f, "locks        could not be listed in time");
        };
        listed.iter().try_for_each(|held| held.fmt(f))?;
        if *unlisted > 0 { writeln!(f, "locks        and {unlisted} more") } else { Ok(()) }
    }
}

impl fmt::Display for HeldStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let those = |words: &[(bool, &str)]| {
            let words = Vec::from_iter(words.iter().filter(|it| it.0).map(|it| it.1));
            if words.is_empty() { "attributes only".into() } else { words.join(", ") }
        };
        let (kind, terms) = match self.holds {
            Holding::Lock { exclusive, first, last } => {
                let mode = if exclusive { "exclusive" } else { "shared" };
                let last = last.map_or("the end".into(), |last| last.to_string());
                ("lock", format!("{mode}, bytes {first} to {last}"))
            }
            Holding::Delegation { read } => ("delegation", those(&[(read, "read")])),
            Holding::Lease { read, write, handle } => {
                ("lease", those(&[(read, "read"), (write, "write"), (handle, "handle")]))
            }
            Holding::Open { read, write, deny_read, deny_write } => {
                let denials = [(deny_read, "denies reading"), (deny_write, "denies writing")];
                ("open", those(&[[(read, "read"), (write, "write")], denials].concat()))
            }
        };
        let file = match (&self.path, self.inode, &self.export) {
            (Some(path), ..) => path.clone(),
            (None, Some(inode), Some(export)) => format!("inode {inode} in {export}"),
            (None, None, Some(export)) => format!("a file in {export}"),
            (None, _, None) => "a file that is no longer exported".into(),
        };
        let Self { user, client, protocol, .. } = self;
        writeln!(f, "{kind:12} {file}: {terms}; {user} at {client} over {}", protocol.name())
    }
}

impl fmt::Display for SmbStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signing = if self.requires_signing { "required" } else { "optional" };
        writeln!(f, "SMB          {}; signing {signing}", joined(&self.listening, ", "))?;
        self.shares.iter().try_for_each(|name| writeln!(f, "share        {name}"))?;
        for SessionStatus { client, user, dialect, shares } in &self.sessions {
            writeln!(f, "session      {user:?} at {client}, SMB {dialect}, on {shares:?}")?;
        }
        Ok(())
    }
}
