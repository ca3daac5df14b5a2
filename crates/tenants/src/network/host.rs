//! The host's links, addresses and routes, as ip(8) reports them.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::process::Stdio;

use serde::Deserialize;

use super::names::Names;
use crate::errors::refusal;
use crate::tool::Tool;

pub(super) const IP: Tool = Tool { program: "ip", package: "iproute2" };

/// Of one address family.
pub(super) struct Host {
    links: Vec<Link>,
    routes: Vec<Route>,
}

#[derive(Deserialize)]
pub(super) struct Link {
    #[serde(rename = "ifname")]
    pub(super) name: String,
    pub(super) mtu: u32,
    link_type: Option<String>,
    #[serde(rename = "address")]
    mac: Option<String>,
    master: Option<String>,
    #[serde(default, rename = "addr_info")]
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    local: IpAddr,
    prefixlen: u32,
    scope: String,
}

#[derive(Deserialize)]
pub(super) struct Route {
    #[serde(rename = "dst")]
    pub(super) destination: String,
    pub(super) gateway: Option<IpAddr>,
    #[serde(default)]
    pub(super) metric: u32,
    dev: Option<String>,
}

impl Host {
    pub(super) fn survey(like: IpAddr) -> io::Result<Self> {
        let links = IP.run(&["-json", "address", "show"], Stdio::null())?;
        let routes = IP.run(&["-json", family(like), "route", "show"], Stdio::null())?;
        let mut links: Vec<Link> = serde_json::from_slice(&links)?;
        for link in &mut links {
            link.addresses.retain(|address| {
                address.local.is_ipv4() == like.is_ipv4() && address.scope == "global"
            });
        }
        // Until there has been a route, there is no table, and nothing is printed.
        let routes = if routes.is_empty() { Vec::new() } else { serde_json::from_slice(&routes)? };
        Ok(Self { links, routes })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.link(name).is_some()
    }

    /// Whether the address is in use by a tenant with another pin, perhaps of another node.
    pub(super) fn is_anothers(&self, names: &Names) -> bool {
        self.link(&names.link).is_some_and(|link| link.mac.as_ref() != Some(&names.link_mac))
    }

    pub(super) fn check_free(&self, address: IpAddr, names: &Names) -> io::Result<()> {
        let is_broadcast = |own: &Address| own.broadcast() == Some(address);
        if self.is_anothers(names) {
            Err(refusal("another tenant on this machine has it"))
        } else if self.addresses().any(|own| own == address) {
            Err(refusal("it is the host's own; a tenant needs an address to itself"))
        } else if self.links.iter().flat_map(|link| &link.addresses).any(is_broadcast) {
            Err(refusal("it is the broadcast address of one of the host's networks"))
        } else if self.routes.iter().any(|route| route.gateway == Some(address)) {
            Err(refusal("it is one of the host's routers"))
        } else {
            Ok(())
        }
    }

    /// The link that a tenant is to be bridged to.
    pub(super) fn interface(&self, name: &str) -> io::Result<&Link> {
        // Others would need quoting in ip's scripts.
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        match self.link(name).filter(|_| is_plain) {
            None => Err(refusal(format!("there is no interface {name:?}"))),
            Some(Link { master: Some(master), .. }) => {
                Err(refusal(format!("{name} is a part of {master}; name that instead")))
            }
            Some(link) if link.link_type.as_deref() == Some("ether") => Ok(link),
            Some(_) => Err(refusal(format!("{name} is not an Ethernet interface"))),
        }
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.links.iter().flat_map(|link| &link.addresses).map(|address| address.local)
    }

    /// The host's address in the subnet of `other`.
    pub(super) fn address_beside(&self, other: IpAddr) -> Option<IpAddr> {
        let addresses = self.links.iter().flat_map(|link| &link.addresses);
        let beside = addresses.filter(|address| address.shares_subnet_with(other));
        beside.min_by_key(|address| u32::MAX - address.prefixlen).map(|address| address.local)
    }

    /// The routes through `link`, if they suit a machine with the address `other` on that link.
    pub(super) fn routes_for(&self, other: IpAddr, link: &Link) -> impl Iterator<Item = &Route> {
        let suit = link.addresses.iter().any(|address| address.shares_subnet_with(other));
        self.routes.iter().filter(move |route| suit && route.dev.as_ref() == Some(&link.name))
    }

    fn link(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.name == name)
    }
}

impl Address {
    /// Networks of one or two addresses have none (RFC 3021).
    fn broadcast(&self) -> Option<IpAddr> {
        let IpAddr::V4(local) = self.local else { return None };
        (self.prefixlen < 31).then(|| (local | Ipv4Addr::from(u32::MAX >> self.prefixlen)).into())
    }

    fn shares_subnet_with(&self, other: IpAddr) -> bool {
        let common_bits = match (self.local, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        common_bits >= self.prefixlen
    }
}

/// The option that selects the family of `address`.
pub(super) fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "-4" } else { "-6" }
}
