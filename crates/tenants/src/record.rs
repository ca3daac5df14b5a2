//! What the node remembers of a tenant.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::ids::IdRanges;
use crate::sandbox::Layer;

/// Of the record, and of the folder around it.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    #[serde(deserialize_with = "known_format")]
    format: u32,
    pub phase: Phase,
    pub ids: IdRanges,
    pub terms: Terms,
}

/// What the node is to make true, also after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// A node that finds this at its start undoes the boarding.
    Boarding,
    Active,
    /// It has no process.
    Suspended,
    /// It has only its files and its ids.
    Removed,
    Purging,
}

impl Phase {
    /// Those in which a tenant's data is kept.
    pub(crate) const LASTING: &[Self] = &[Self::Active, Self::Suspended, Self::Removed];
}

/// What the administrator has chosen. A limit of `None` is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub listen: IpAddr,
    pub interface: Option<String>,
    pub directory_servers: Vec<SocketAddr>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub processes: Option<u32>,
    pub bandwidth: Option<NonZeroU64>,
    pub operations: Option<NonZeroU64>,
    pub without: BTreeSet<Safeguard>,
    /// Left out for a sandbox, whose record an earlier version can then still read.
    #[serde(default, skip_serializing_if = "Isolation::is_sandbox")]
    pub isolation: Isolation,
}

impl Record {
    pub(crate) fn boarding(ids: IdRanges, terms: Terms) -> Self {
        Self { format: FORMAT, phase: Phase::Boarding, ids, terms }
    }

    pub(crate) fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        check_format(format)?;
        serde_json::from_slice(json).map_err(|error| error.to_string())
    }

    pub(crate) fn in_phase(&self, phase: Phase) -> Self {
        Self { phase, ..self.clone() }
    }
}

fn check_format(format: u32) -> Result<u32, String> {
    let why = || format!("it has format {format}, and this version reads only {FORMAT}");
    (format == FORMAT).then_some(format).ok_or_else(why)
}

/// For the copy in etcd, which is read as part of another value.
fn known_format<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    check_format(u32::deserialize(from)?).map_err(de::Error::custom)
}

impl Terms {
    pub(crate) fn has(&self, safeguard: Safeguard) -> bool {
        !self.without.contains(&safeguard)
    }
}

/// What stands between a tenant's server and the host's kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Sandbox,
    Vm,
}

impl Isolation {
    pub fn is_sandbox(&self) -> bool {
        *self == Self::Sandbox
    }
}

impl FromStr for Isolation {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "sandbox" => Ok(Self::Sandbox),
            "vm" => Ok(Self::Vm),
            _ => Err("the kinds are sandbox and vm"),
        }
    }
}

/// A part of the confinement that a tenant can be told to do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Safeguard {
    Sandbox(Layer),
    Filter,
    Cgroups,
}

impl FromStr for Safeguard {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let all =
            || Layer::OPTIONAL.map(Self::Sandbox).into_iter().chain([Self::Filter, Self::Cgroups]);
        all().find(|safeguard| safeguard.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = all().map(String::from).collect();
            format!("a tenant can only do without {}", names.join(", "))
        })
    }
}

impl TryFrom<String> for Safeguard {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Safeguard> for String {
    fn from(safeguard: Safeguard) -> Self {
        safeguard.to_string()
    }
}

impl fmt::Display for Safeguard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sandbox(layer) => layer.fmt(f),
            Self::Filter => f.write_str("filter"),
            Self::Cgroups => f.write_str("cgroups"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released nodes have written this, so it must stay readable.
    const FORMAT_1: &str = r#"{"format":1,"phase":"suspended",
        "ids":[{"tenant":0,"host":2147483648,"count":1048576}],
        "terms":{"listen":"192.0.2.1","interface":"eth0","directory_servers":["192.0.2.9:636"],
        "memory":1073741824,"cpus":0.5,"processes":1024,"bandwidth":null,"operations":500,
        "without":["landlock","filter"]}}"#;

    #[test]
    fn the_first_format_is_read_and_written_and_a_later_one_is_refused() {
        let record = Record::parse(FORMAT_1.as_bytes()).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), FORMAT_1.replace(['\n', ' '], ""));
        let later = Record::parse(br#"{"format":2,"novelty":true}"#);
        assert_eq!(later.unwrap_err(), "it has format 2, and this version reads only 1");
    }
}
