//! The clients that entries name, and which entry applies to an address.

mod network;
mod pattern;

use std::net::IpAddr;
use std::{fmt, io};

use foldhash::HashMap;
use identity::Hosts;

pub use self::network::Network;
pub use self::pattern::Pattern;
use crate::Entry;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    /// As written, but `*` where nothing was. It holds no blanks or control characters.
    pub name: String,
    pub kind: ClientKind,
}

/// From the best rank to the worst.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClientKind {
    /// Whoever presents a certificate for this name, which is in lower case.
    Certificate(String),
    /// The addresses that it had when the file was loaded, none of them IPv4-mapped.
    Host(Vec<IpAddr>),
    Network(Network),
    Wildcard(Pattern),
    Netgroup(String),
    Anyone,
}

impl Client {
    pub fn is_certificate(&self) -> bool {
        matches!(self.kind, ClientKind::Certificate(_))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

/// The clients of one export, each with the index of its entry.
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    certificates: HashMap<String, usize>,
    hosts: HashMap<IpAddr, usize>,
    /// By mask, then by first address. However many networks there are, masks are few.
    networks: HashMap<IpAddr, HashMap<IpAddr, usize>>,
    wildcards: Vec<(Pattern, usize)>,
    netgroups: Vec<(String, usize)>,
    anyone: Option<usize>,
}

impl Matcher {
    pub fn new(entries: &[Entry]) -> Self {
        let mut matcher = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            match &entry.client.kind {
                ClientKind::Certificate(name) => {
                    matcher.certificates.entry(name.clone()).or_insert(index);
                }
                ClientKind::Host(addrs) => {
                    for &addr in addrs {
                        matcher.hosts.entry(addr).or_insert(index);
                    }
                }
                ClientKind::Network(network) => {
                    let alike = matcher.networks.entry(network.mask()).or_default();
                    alike.entry(network.first()).or_insert(index);
                }
                ClientKind::Wildcard(pattern) => matcher.wildcards.push((pattern.clone(), index)),
                ClientKind::Netgroup(name) => matcher.netgroups.push((name.clone(), index)),
                ClientKind::Anyone => matcher.anyone = matcher.anyone.or(Some(index)),
            }
        }
        matcher
    }

    /// The first entry for any of the names in a certificate. It outranks what [`Self::find`] finds.
    pub(crate) fn by_certificate<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<usize> {
        names.filter_map(|name| self.certificates.get(name).copied()).min()
    }

    /// The one entry that applies to an address: of the best rank, the first written. `will_block` is called
    /// before waiting for the name service. If that fails there is no answer, since an entry of a
    /// worse rank may grant more.
    pub fn find(
        &self,
        addr: IpAddr,
        hosts: &Hosts,
        will_block: &dyn Fn(),
    ) -> io::Result<Option<usize>> {
        let addr = addr.to_canonical();
        if let Some(index) = self.hosts.get(&addr).copied().or_else(|| self.by_network(addr)) {
            return Ok(Some(index));
        }
        if !self.wildcards.is_empty() {
            let names = hosts.names(addr, will_block)?;
            // As on the Linux server, a machine with no name goes by its address.
            let numeric = names.is_empty().then(|| addr.to_string());
            for (pattern, index) in &self.wildcards {
                if names.iter().chain(&numeric).any(|name| pattern.matches(name)) {
                    return Ok(Some(*index));
                }
            }
        }
        for (netgroup, index) in &self.netgroups {
            if hosts.in_netgroup(netgroup, addr, will_block)? {
                return Ok(Some(*index));
            }
        }
        Ok(self.anyone)
    }

    fn by_network(&self, addr: IpAddr) -> Option<usize> {
        let holding = self.networks.iter().filter_map(|(&mask, alike)| {
            alike.get(&Network::with_mask(addr, mask)?.first()).copied()
        });
        holding.min()
    }
}
