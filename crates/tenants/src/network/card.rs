//! Hands a tenant's end of its link to a guest.
//!
//! ```text
//! guest: eth0 ══ qemu ══ tap ─ splice ─ eth0 ══ veth ══ the filter, as for any tenant
//! ```
//!
//! The namespace keeps its address and routes, but hears nothing. The guest is given copies of them.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::filter::NFT;
use super::host::{IP, family};
use super::names::INSIDE;

const TAP: &str = "guest0";

/// How a guest is to set up its network card.
#[derive(Serialize, Deserialize)]
pub(crate) struct Card {
    pub mac: String,
    pub mtu: u32,
    /// Each with the length of its prefix.
    pub addresses: Vec<(IpAddr, u8)>,
    pub neighbours: Vec<(IpAddr, Vec<u8>)>,
    pub routes: Vec<CardRoute>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CardRoute {
    pub to: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
    pub metric: u32,
}

#[derive(Deserialize)]
struct ShownLink {
    address: String,
    mtu: u32,
    addr_info: Vec<ShownAddress>,
}

#[derive(Deserialize)]
struct ShownAddress {
    local: IpAddr,
    prefixlen: u8,
}

#[derive(Deserialize)]
struct ShownNeighbour {
    dst: IpAddr,
    lladdr: String,
}

#[derive(Deserialize)]
struct ShownRoute {
    dst: String,
    gateway: Option<IpAddr>,
    #[serde(default)]
    metric: u32,
    protocol: Option<String>,
}

impl Card {
    /// For a process in the tenant's namespace. Returns the tap. Once that is closed, the tenant's
    /// address is silent until the namespace is made anew, or this is called again.
    pub(crate) fn take_over_link() -> io::Result<(OwnedFd, Self)> {
        let card = Self::survey()?;
        let tap = sys::machine::open_tap(TAP)?;
        match fs::write(format!("/proc/sys/net/ipv6/conf/{TAP}/disable_ipv6"), "1") {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            written => written?,
        }
        NFT.feed(&["-f", "-"], &card.splice())?;
        IP.feed(&["-batch", "-"], &format!("link set {TAP} mtu {} arp off up\n", card.mtu))?;
        Ok((tap, card))
    }

    pub(crate) fn is_ipv6(&self) -> bool {
        self.addresses.iter().any(|(address, _)| address.is_ipv6())
    }

    fn survey() -> io::Result<Self> {
        let link: Option<ShownLink> = show(&["address", "show", "dev", INSIDE])?.pop();
        let ShownLink { address: mac, mtu, addr_info } = link.ok_or(ErrorKind::NotFound)?;
        let own = addr_info.first().ok_or_else(|| io::Error::other("it has no address"))?.local;
        let neighbours: Vec<ShownNeighbour> =
            show(&["neighbour", "show", "dev", INSIDE, "nud", "permanent"])?;
        let octets = |mac: &str| mac.split(':').flat_map(|it| u8::from_str_radix(it, 16)).collect();
        let mut routes: Vec<ShownRoute> = show(&[family(own), "route", "show", "dev", INSIDE])?;
        // The guest's kernel makes its own.
        routes.retain(|route| route.protocol.as_deref() != Some("kernel"));
        let routes: Option<_> = routes.iter().map(|route| route.parse(own)).collect();
        Ok(Self {
            mac,
            mtu,
            addresses: addr_info.iter().map(|it| (it.local, it.prefixlen)).collect(),
            neighbours: neighbours.iter().map(|it| (it.dst, octets(&it.lladdr))).collect(),
            routes: routes.ok_or_else(|| io::Error::other("a route cannot be read"))?,
        })
    }

    /// Unlike a sandbox, a guest can send any frame. The filter stops most of them. These rules stop
    /// the rest: a VLAN's tag, and an advertisement of somebody else's address (RFC 4861, 4.4).
    fn splice(&self) -> String {
        let is_another = |(address, _): &(IpAddr, u8)| match address {
            IpAddr::V6(own) => format!("@th,64,128 != {:#x} ", own.to_bits()),
            IpAddr::V4(_) => String::new(),
        };
        let is_another = String::from_iter(self.addresses.iter().map(is_another));
        format!(
            "add table netdev guest
            delete table netdev guest
            table netdev guest {{
                chain to_guest {{
                    type filter hook ingress device \"{INSIDE}\" priority 0; policy drop;
                    fwd to \"{TAP}\"
                }}
                chain from_guest {{
                    type filter hook ingress device \"{TAP}\" priority 0; policy drop;
                    icmpv6 type nd-neighbor-advert {is_another} drop
                    @ll,96,16 {{ {IPV4}, {IPV6}, {ARP} }} fwd to \"{INSIDE}\"
                }}
            }}\n",
            IPV4 = libc::ETH_P_IP,
            IPV6 = libc::ETH_P_IPV6,
            ARP = libc::ETH_P_ARP,
        )
    }
}

impl ShownRoute {
    fn parse(&self, own: IpAddr) -> Option<CardRoute> {
        let (anywhere, bits): (IpAddr, _) = match own {
            IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), 32),
            IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), 128),
        };
        let (to, prefix) = match self.dst.split_once('/') {
            _ if self.dst == "default" => (anywhere, 0),
            Some((to, prefix)) => (to.parse().ok()?, prefix.parse().ok()?),
            None => (self.dst.parse().ok()?, bits),
        };
        Some(CardRoute { to, prefix, gateway: self.gateway, metric: self.metric })
    }
}

fn show<T: DeserializeOwned>(what: &[&str]) -> io::Result<Vec<T>> {
    Ok(serde_json::from_slice(&IP.run(&[&["-json"], what].concat(), Stdio::null())?)?)
}
