//! What `serve` prints for the user: for a single folder, the line that mounts it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use serde::Serialize;

use super::running::Running;
use crate::plan::Plan;
use crate::versions::Versions;

const NLM: u32 = 100_021;

#[derive(Serialize)]
pub(super) struct Advice {
    listening: Vec<SocketAddr>,
    mount: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    smbclient: Option<String>,
}

impl Advice {
    pub(super) fn new(running: &Running) -> Self {
        let table = running.exports.current();
        let mount = match (&running.plan, table.exports().next(), running.listening.first()) {
            (Plan::Directory { .. }, Some(export), Some(address)) => {
                let path = export.path.as_os_str().as_bytes();
                let finds_nlm = running.announcement.leads_to(NLM);
                Some(mount_line(*address, path, &running.settings.nfs_versions, finds_nlm))
            }
            _ => None,
        };
        let entries = table.exports().flat_map(|export| &export.entries);
        let share = entries.filter_map(|entry| entry.options.smb.as_ref()).next();
        let smbclient = (share.filter(|_| mount.is_some()).zip(running.shares.listening.first()))
            .map(|(share, address)| smbclient_line(*address, &share.name, share.guest));
        Self { listening: running.listening.clone(), mount, smbclient }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.mount.as_deref().unwrap_or_default())?;
        self.smbclient.iter().try_for_each(|line| write!(f, "\n{line}"))
    }
}

/// It names the port, so it works whoever has port 111.
fn mount_line(address: SocketAddr, path: &[u8], versions: &Versions, finds_nlm: bool) -> String {
    let ip = reachable(address);
    let (host, transport) =
        if ip.is_ipv4() { (ip.to_string(), "tcp") } else { (format!("[{ip}]"), "tcp6") };
    let (port, source) = (address.port(), shell_word(&[host.as_bytes(), b":", path].concat()));
    let options = match versions.before_4() {
        Some(older) if !versions.has(4) => {
            // A client on this machine needs NLM's place in rpcbind for its own lock daemon.
            let locks = if finds_nlm && !ip.is_loopback() { "" } else { ",nolock" };
            format!(
                "vers={},proto={transport},port={port},mountproto={transport},mountport={port}{locks}",
                older.end()
            )
        }
        _ => format!("port={port}"),
    };
    format!("mount -t nfs -o {options},nosuid,nodev {source} /mnt")
}

fn smbclient_line(address: SocketAddr, share: &str, takes_guests: bool) -> String {
    let service = shell_word(format!("//{}/{share}", reachable(address)).as_bytes());
    let login = if takes_guests { "-N" } else { "-U USER" };
    format!("smbclient {service} -p {} {login}", address.port())
}

fn reachable(listening: SocketAddr) -> IpAddr {
    match listening.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}

fn shell_word(bytes: &[u8]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-:+@".contains(c);
    match str::from_utf8(bytes) {
        Ok(text) if text.chars().all(is_plain) => text.into(),
        Ok(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_line_is_for_the_newest_version_and_locks_where_it_can() {
        let options = |address: &str, versions: &str, finds_nlm| {
            let line =
                mount_line(address.parse().unwrap(), b"/a", &versions.parse().unwrap(), finds_nlm);
            line.strip_prefix("mount -t nfs -o ").unwrap().to_owned()
        };
        assert_eq!(options("[::]:7", "3,4", false), "port=7,nosuid,nodev '[::1]:/a' /mnt");
        assert_eq!(
            options("192.0.2.1:7", "2,3", true),
            "vers=3,proto=tcp,port=7,mountproto=tcp,mountport=7,nosuid,nodev 192.0.2.1:/a /mnt"
        );
        assert!(options("192.0.2.1:7", "3", false).contains(",nolock,"));
        assert!(options("0.0.0.0:7", "3", true).contains(",nolock,"));
        assert!(options("192.0.2.1:7", "2", true).starts_with("vers=2,"));
    }

    #[test]
    fn the_shell_reads_any_path_back() {
        for path in [&b"/plain"[..], b"/a b", b"/it's $(x) `y` \\", b"/new\nline\x1b'\"", b"/\xffa"]
        {
            let script = format!("printf %s {}", shell_word(path));
            assert!(!script.contains(char::is_control));
            assert_eq!(Command::new("bash").args(["-c", &script]).output().unwrap().stdout, path);
        }
    }
}
