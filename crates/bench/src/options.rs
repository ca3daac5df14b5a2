//! What to measure.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use rpc::Protection;

use crate::transport::Tls;

/// Each has a thread and a descriptor, and the usual limit on descriptors is 1,024.
pub const MAX_CONNECTIONS: u16 = 1000;
/// The last byte of an xid says which of a connection's calls it belongs to.
pub const MAX_DEPTH: u16 = 256;
/// What is remembered of each file takes about 160 bytes.
pub const MAX_FILES: u32 = 10_000_000;
/// A file must hold the largest operation.
pub const FILE_SIZES: RangeInclusive<u64> = 1 << 20..=1 << 40;

/// Counts must be at least 1, and within the limits above.
pub struct Options {
    pub target: Target,
    pub port: u16,
    /// `None` asks rpcbind, and falls back to `port`.
    pub mount_port: Option<u16>,
    pub version: Version,
    pub flavor: Flavor,
    pub tls: Option<Tls>,
    pub uid: u32,
    pub gid: u32,
    pub workloads: Vec<Workload>,
    pub connections: u16,
    /// Operations in flight on each connection.
    pub depth: u16,
    pub warmup: Duration,
    pub length: Length,
    /// How long a call may go unanswered, or be put off.
    pub timeout: Duration,
    pub file_size: u64,
    pub files: u32,
    /// A shell command to run once the files are made.
    pub prepare: Option<String>,
    /// The server's process, if it is on this machine.
    pub pid: Option<i32>,
}

#[derive(Clone, Copy)]
pub enum Length {
    Time(Duration),
    /// Of all connections together.
    Operations(u64),
}

/// `HOST:/EXPORT`, with an IPv6 address in brackets.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) host: String,
    pub(crate) export: String,
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        /// MNTPATHLEN (RFC 1813 section 5.1.3).
        const MAX_PATH: usize = 1024;
        const EXPECTED: &str = "expected HOST:/EXPORT, with an IPv6 address in brackets";
        let (host, path) = text.split_once(":/").ok_or(EXPECTED)?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bracketed.or((!host.contains(':')).then_some(host));
        let host =
            host.filter(|host| !host.is_empty() && !path.starts_with('/')).ok_or(EXPECTED)?;
        if path.len() >= MAX_PATH {
            return Err("the export's path is longer than 1,024 bytes");
        }
        Ok(Self { host: host.to_owned(), export: format!("/{path}") })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Version {
    V3,
    V41,
}

impl Version {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::V3 => "3",
            Self::V41 => "4.1",
        }
    }

    pub(crate) fn major(self) -> u32 {
        match self {
            Self::V3 => 3,
            Self::V41 => 4,
        }
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut versions = [Self::V3, Self::V41].into_iter();
        versions.find(|version| version.name() == text).ok_or("expected 3 or 4.1")
    }
}

/// As in the mount option `sec=`.
#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    Sys,
    Krb5,
    Krb5i,
    Krb5p,
}

impl Flavor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sys => "sys",
            Self::Krb5 => "krb5",
            Self::Krb5i => "krb5i",
            Self::Krb5p => "krb5p",
        }
    }

    /// `None` without Kerberos.
    pub(crate) fn protection(self) -> Option<Protection> {
        match self {
            Self::Sys => None,
            Self::Krb5 => Some(Protection::None),
            Self::Krb5i => Some(Protection::Integrity),
            Self::Krb5p => Some(Protection::Privacy),
        }
    }
}

impl FromStr for Flavor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut flavors = [Self::Sys, Self::Krb5, Self::Krb5i, Self::Krb5p].into_iter();
        flavors.find(|flavor| flavor.name() == text).ok_or("expected sys, krb5, krb5i or krb5p")
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Workload {
    Null,
    GetAttr,
    Lookup,
    ReadDirPlus,
    Read4k,
    Read1m,
    Write1m,
    Read5k,
    Write5k,
    Create,
    Mix,
}

impl Workload {
    pub const ALL: [Self; 11] = [
        Self::Null,
        Self::GetAttr,
        Self::Lookup,
        Self::ReadDirPlus,
        Self::Read4k,
        Self::Read1m,
        Self::Write1m,
        Self::Read5k,
        Self::Write5k,
        Self::Create,
        Self::Mix,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::GetAttr => "getattr",
            Self::Lookup => "lookup",
            Self::ReadDirPlus => "readdirplus",
            Self::Read4k => "read4k",
            Self::Read1m => "read1m",
            Self::Write1m => "write1m",
            Self::Read5k => "read5k",
            Self::Write5k => "write5k",
            Self::Create => "create",
            Self::Mix => "mix",
        }
    }

    pub(crate) fn uses_listed_files(self) -> bool {
        matches!(self, Self::GetAttr | Self::Lookup | Self::ReadDirPlus | Self::Mix)
    }

    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read4k | Self::Read1m | Self::Mix)
    }

    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write1m | Self::Write5k | Self::Create | Self::Mix)
    }
}

impl FromStr for Workload {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|workload| workload.name() == text).ok_or("no such workload")
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_a_host_and_an_absolute_path() {
        for (text, host, export) in
            [("a.example:/", "a.example", "/"), ("[::1]:/x:/y", "::1", "/x:/y")]
        {
            let target: Target = text.parse().unwrap();
            assert_eq!((&*target.host, &*target.export), (host, export));
        }
        let long = format!("a:/{}", "x".repeat(1024));
        for text in ["a", "a:x", ":/x", "[]:/x", "::1:/x", "a:2049:/x", "nfs://a/x", &long] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
