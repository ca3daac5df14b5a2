//! Makes a tenant's links, addresses and routes. Every step can be repeated.
//!
//! The host and the tenant know each other by permanent neighbour entries. Those do not count
//! against the kernel's limit, which all namespaces share.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::fd::BorrowedFd;
use std::{fs, process};

use super::NetworkSpec;
use super::host::{Host, IP, Link, Route, family};
use super::names::{FILTER_MAC, INSIDE, Names};
use super::namespace::within;
use crate::errors::Step;

const ETHERNET_MTU: u32 = 1500;

/// If both ends of a pair have the same index, the kernel takes up to a second to start them.
const INSIDE_INDEX: u32 = 1 << 30;

pub(super) struct Plan<'a> {
    pub(super) spec: &'a NetworkSpec<'a>,
    pub(super) names: &'a Names,
    pub(super) host: &'a Host,
    /// The interface to bridge to.
    pub(super) wire: Option<&'a Link>,
    pub(super) inside: BorrowedFd<'a>,
}

impl Plan<'_> {
    /// Makes the links that are missing, and leaves them down.
    pub(super) fn make_links(&self, namespace_is_new: bool) -> io::Result<()> {
        let Names { link, wire, link_mac, tenant_mac, .. } = self.names;
        if namespace_is_new {
            // These lead to an earlier namespace.
            delete(self.names, self.host)?;
        }
        let lacks = |name| namespace_is_new || !self.host.has(name);
        if lacks(link) {
            let (mtu, node) = (self.wire.map_or(ETHERNET_MTU, |wire| wire.mtu), process::id());
            within(self.inside, || {
                self.ip(&format!(
                    "link add {INSIDE} index {INSIDE_INDEX} address {tenant_mac} mtu {mtu} type veth \
                     peer name {link} address {link_mac} mtu {mtu} netns {node}"
                ))
            })?;
        }
        self.restrict_ipv6(link)?;
        if let Some(Link { name, .. }) = self.wire {
            if lacks(wire) {
                self.ip(&format!(
                    "link add {wire} link {name} address {tenant_mac} type macvlan mode private"
                ))?;
            }
            disable_ipv6(wire)?;
        }
        Ok(())
    }

    /// The tenant's end comes up last, when its announcement of itself can be heard.
    pub(super) fn connect(&self) -> io::Result<()> {
        self.ip(&self.host_script())?;
        within(self.inside, || {
            // The tenant has no capability here, and SMB and rpcbind have low ports.
            set("ipv4/ip_unprivileged_port_start", 0)?;
            self.restrict_ipv6(INSIDE)?;
            match self.spec.address {
                IpAddr::V4(_) => set(&format!("ipv4/conf/{INSIDE}/arp_notify"), 1)?,
                IpAddr::V6(_) => set(&format!("ipv6/conf/{INSIDE}/ndisc_notify"), 1)?,
            }
            self.ip(&self.tenant_script())
        })
    }

    fn host_script(&self) -> String {
        let Names { link, wire, tenant_mac, gateway, .. } = self.names;
        let address = self.spec.address;
        let mut lines = vec![format!("link set {link} up")];
        if self.wire.is_some() {
            // Neighbour discovery comes by multicast, to groups that only the tenant has joined.
            let multicast = if address.is_ipv6() { "on" } else { "off" };
            lines.push(format!("link set {wire} arp off allmulticast {multicast} up"));
        }
        // The host calls from one of its usual addresses. This is for a host that has none.
        if address.is_ipv6() {
            lines.push(format!("address replace {gateway}/64 dev {link} nodad"));
        } else if self.host.addresses().next().is_none() {
            lines.push(format!("address replace {gateway} dev {link} scope link"));
        }
        let source = self.host.address_beside(address).map(|own| format!("src {own}"));
        lines.push(format!(
            "neighbour replace {address} dev {link} lladdr {tenant_mac} nud permanent"
        ));
        lines.push(format!("route replace {address} dev {link} {}", source.unwrap_or_default()));
        lines.join("\n")
    }

    fn tenant_script(&self) -> String {
        let Names { link_mac, tenant_link_local, gateway, .. } = self.names;
        let address = self.spec.address;
        let gateway_mac = if self.spec.filtered { FILTER_MAC } else { link_mac };
        let mut lines = vec!["link set lo up".to_owned()];
        if address.is_ipv6() {
            lines.push(format!("address replace {tenant_link_local}/64 dev {INSIDE} nodad"));
            lines.push(format!("address replace {address} dev {INSIDE} nodad"));
        } else {
            lines.push(format!("address replace {address} dev {INSIDE}"));
        }
        lines.push(format!("link set {INSIDE} up"));
        lines.push(format!(
            "neighbour replace {gateway} dev {INSIDE} lladdr {gateway_mac} nud permanent"
        ));
        let through_host =
            |to: &str| format!("route replace {to} via {gateway} dev {INSIDE} onlink");
        let Some(wire) = self.wire else {
            lines.push(through_host("default"));
            return lines.join("\n");
        };
        // On the interface the tenant uses the host's routers, and failing those, asks around.
        for Route { destination, gateway, metric, .. } in self.host.routes_for(address, wire) {
            let router = gateway.map(|router| format!("via {router} onlink")).unwrap_or_default();
            lines
                .push(format!("route replace {destination} dev {INSIDE} metric {metric} {router}"));
        }
        lines.push(format!("route replace default dev {INSIDE} metric {}", u32::MAX));
        lines.push(format!("route replace {gateway} dev {INSIDE}"));
        lines.extend(self.host.addresses().map(|own| through_host(&own.to_string())));
        lines.join("\n")
    }

    /// Leaves `link` no IPv6 addresses or routes but those that it is given.
    fn restrict_ipv6(&self, link: &str) -> io::Result<()> {
        const GENERATE_NONE: u8 = 1;
        if self.spec.address.is_ipv4() {
            return disable_ipv6(link);
        }
        [("addr_gen_mode", GENERATE_NONE), ("accept_ra", 0), ("disable_ipv6", 0)]
            .into_iter()
            .try_for_each(|(name, value)| set(&format!("ipv6/conf/{link}/{name}"), value))
    }

    fn ip(&self, script: &str) -> io::Result<()> {
        IP.feed(&[family(self.spec.address), "-batch", "-"], &format!("{script}\n")).map(drop)
    }
}

pub(super) fn delete(names: &Names, host: &Host) -> io::Result<()> {
    // The veth pair goes last, as it says whose they are.
    for link in [&names.wire, &names.link].into_iter().filter(|link| host.has(link)) {
        let deleted = IP.feed(&["-batch", "-"], &format!("link delete {link}\n"));
        // A pair also goes by itself, some time after its namespace's last user.
        if deleted.is_err() && Host::survey(names.gateway)?.has(link) {
            return deleted.map(drop);
        }
    }
    Ok(())
}

fn disable_ipv6(link: &str) -> io::Result<()> {
    match set(&format!("ipv6/conf/{link}/disable_ipv6"), 1) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        done => done,
    }
}

fn set(name: &str, value: u8) -> io::Result<()> {
    let path = format!("/proc/sys/net/{name}");
    fs::write(&path, value.to_string()).step(format_args!("write {path}"))
}
