//! Where an entry's files come from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::spelling;

/// Displays as the value of `source=`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A directory, by its real path.
    Local(PathBuf),
    Memory,
    Nfs(Upstream),
    Plugin(Plugin),
    Snapshot {
        address: String,
        reading: Arc<Reading>,
    },
    /// Any snapshot, under its address. Only a command line can ask for it, with `source=auto:`.
    Automount(Arc<Reading>),
}

/// A directory that an NFSv3 server exports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Upstream {
    /// A name in lower case, or an address without brackets.
    pub host: String,
    pub port: Option<u16>,
    pub path: PathBuf,
    pub mount_port: Option<u16>,
}

/// A shared library, as a driver or as a layer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plugin {
    /// Absolute.
    pub library: PathBuf,
    /// What follows `?`. It holds no NUL.
    pub config: String,
}

/// How snapshots are read. Addresses and URLs are as written, for whoever opens them to check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub mirrors: Vec<String>,
    pub authorities: Vec<String>,
    /// The root to stay on, in place of the newest.
    pub serial: Option<u64>,
}

impl Source {
    /// `None` unless the files come from snapshots.
    pub fn reading(&self) -> Option<&Reading> {
        match self {
            Self::Local(_) | Self::Memory | Self::Nfs(_) | Self::Plugin(_) => None,
            Self::Snapshot { reading, .. } | Self::Automount(reading) => Some(reading),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => spelling(path).fmt(f),
            Self::Memory => f.write_str("mem:"),
            Self::Nfs(upstream) => upstream.fmt(f),
            Self::Plugin(plugin) => plugin.fmt(f),
            Self::Snapshot { address, .. } => spelling(Path::new(address)).fmt(f),
            Self::Automount(_) => f.write_str("auto:"),
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            address if address.contains(':') => write!(f, "nfs://[{address}]")?,
            host => write!(f, "nfs://{host}")?,
        }
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))?;
        spelling(&self.path).fmt(f)?;
        self.mount_port.iter().try_for_each(|port| write!(f, "?mountport={port}"))
    }
}

impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin:{}", spelling(&self.library))?;
        match &self.config[..] {
            "" => Ok(()),
            config => write!(f, "?{}", spelling(Path::new(config))),
        }
    }
}

/// Displays as options, each after a comma.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (option, values) in [("mirror", &self.mirrors), ("authority", &self.authorities)] {
            for value in values {
                write!(f, ",{option}={}", spelling(Path::new(value)))?;
            }
        }
        self.serial.map_or(Ok(()), |serial| write!(f, ",serial={serial}"))
    }
}
