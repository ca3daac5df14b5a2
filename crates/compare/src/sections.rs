//! One module for each part of the page.

mod footprint;
mod framework;
mod ganesha;
mod isolation;
mod kernel;
mod machines;
mod rules;
mod security;
mod smb;
mod snapshots;
mod tenants;

use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Section {
    /// Server CPU for each operation, beside NFS-Ganesha
    Ganesha,
    /// The cost of mapping and cloaking
    Rules,
    /// Kerberos and TLS, beside NFS-Ganesha and scp
    Security,
    /// Linux's client with and without no_client_cache, and Linux's server
    Kernel,
    /// Cached calls while others wait for a slow disk
    Isolation,
    /// Memory, starting, and very large trees
    Footprint,
    /// Signed snapshots, beside OSTree, casync, curl and nginx
    Snapshots,
    /// Boarding, memory and throughput of tenants, and a flooded one's neighbour
    Tenants,
    /// Tenants in sandboxes beside tenants in virtual machines, from 1 to 10
    Machines,
    /// Copies and memory over SMB, beside Samba
    Smb,
    /// The nfs:// driver, beside going to NFS-Ganesha directly
    Proxy,
    /// The encrypt layer through FUSE, beside gocryptfs
    Encrypt,
    /// A plug-in that passes every call on, beside none
    Plugin,
}

/// What every section is told.
pub(crate) struct Run {
    pub(crate) binary: PathBuf,
    pub(crate) generator: PathBuf,
    pub(crate) this_program: PathBuf,
    pub(crate) quick: bool,
}

pub(crate) struct Results {
    /// Markdown.
    pub(crate) text: String,
    /// SVG.
    pub(crate) chart: Option<String>,
}

impl Section {
    pub(crate) fn measure(self, run: &Run) -> Results {
        let plain = |text| Results { text, chart: None };
        match self {
            Self::Ganesha => ganesha::measure(run),
            Self::Rules => plain(rules::measure(run)),
            Self::Security => plain(security::measure(run)),
            Self::Kernel => plain(kernel::measure(run)),
            Self::Isolation => plain(isolation::measure(run)),
            Self::Footprint => plain(footprint::measure(run)),
            Self::Snapshots => plain(snapshots::measure(run)),
            Self::Tenants => plain(tenants::measure(run)),
            Self::Machines => plain(machines::measure(run)),
            Self::Smb => plain(smb::measure(run)),
            Self::Proxy => plain(framework::proxy(run)),
            Self::Encrypt => plain(framework::encrypt(run)),
            Self::Plugin => plain(framework::plugin(run)),
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Run {
    fn scale<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }
}

/// Each contender's samples, one from each round. They take it in turns to go first.
fn in_turns<T>(
    rounds: usize,
    contenders: usize,
    mut sample: impl FnMut(usize) -> T,
) -> Vec<Vec<T>> {
    let mut samples = Vec::from_iter((0..contenders).map(|_| Vec::new()));
    for round in 0..rounds {
        for contender in (round..round + contenders).map(|turn| turn % contenders) {
            samples[contender].push(sample(contender));
        }
    }
    samples
}
