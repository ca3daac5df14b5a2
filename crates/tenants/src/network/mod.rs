//! A tenant's network: a namespace that owns its address, and a filter on the host's side.
//!
//! ```text
//! tenant: eth0 ══ veth ══ tbd-… ─ filter ─┬─ the host, by a route to the address
//!                                         └─ tbw-…, a macvlan on the named interface
//! ```
//!
//! The filter itself passes frames between the two links. So an interface can be bridged to without
//! changing it, whether it is a bridge, a VLAN or the card that the host lives on.

mod arrival;
mod card;
mod filter;
mod frames;
mod gate;
mod host;
mod links;
mod names;
mod namespace;
mod tables;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use crate::errors::{Step, refusal};
pub(crate) use arrival::Callers;
pub(crate) use card::{Card, CardRoute};
pub(crate) use gate::Gate;
use host::Host;
use names::Names;
use tables::Tables;

/// Each is a few rules of the filter.
const MAX_DIRECTORY_SERVERS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct NetworkSpec<'a> {
    /// A file, made here, on which the namespace is mounted so that it outlives the node. The path
    /// also marks the links as this tenant's, so it must stay the same for as long as they exist.
    pub pin: &'a Path,
    pub address: IpAddr,
    /// To change this or `address`, [remove](Network::remove) the network first.
    pub interface: Option<&'a str>,
    /// The tenant may call these, by TCP and UDP.
    pub directory_servers: &'a [SocketAddr],
    /// False only if the administrator has chosen to do without; see [`Network::check_filter`].
    pub filtered: bool,
    /// Whether it is cut off unless this node holds its lease in a cluster.
    pub leased: bool,
}

/// Dropping this leaves the network in place.
#[derive(Debug)]
pub struct Network {
    namespace: File,
}

impl Network {
    /// Makes the network, or adopts it and makes whatever it lacks, without disturbing a running
    /// tenant. Call it again to change the directory servers. Errors of the kind `InvalidInput` are
    /// refusals, after which nothing has changed; after others, [`Network::remove`] clears up.
    pub fn ensure(spec: &NetworkSpec) -> io::Result<Self> {
        Self::build(spec).step(format_args!("give the tenant the address {}", spec.address))
    }

    /// Removes whatever there is of it, but never the links of another `pin`.
    pub fn remove(pin: &Path, address: IpAddr) -> io::Result<()> {
        let remove = || {
            let names = Names::of(pin, address);
            let host = Host::survey(address)?;
            if !host.is_anothers(&names) {
                links::delete(&names, &host)?;
                filter::remove(&names)?;
                Gate::forget(&names.link)?;
            }
            namespace::unpin(pin)
        };
        remove().step(format_args!("remove the network of {address}"))
    }

    /// Says why tenants cannot be filtered here, if they cannot. It runs a program: keep the answer.
    pub fn check_filter() -> io::Result<()> {
        filter::check_kernel()
    }

    /// Those of `addresses` whose filter is gone, as after the `nft flush ruleset` with which a
    /// firewall is reloaded. Such a tenant is cut off until [`Network::ensure`] is called again, so
    /// ask every few seconds.
    pub fn lost_filters(addresses: impl IntoIterator<Item = IpAddr>) -> io::Result<Vec<IpAddr>> {
        let (tables, mut lost) = (Tables::open()?, Vec::new());
        for address in addresses {
            if !tables.has(&names::link(address))? {
                lost.push(address);
            }
        }
        Ok(lost)
    }

    pub fn namespace(&self) -> BorrowedFd<'_> {
        self.namespace.as_fd()
    }

    fn build(spec: &NetworkSpec) -> io::Result<Self> {
        check(spec)?;
        let names = Names::of(spec.pin, spec.address);
        let host = Host::survey(spec.address)?;
        host.check_free(spec.address, &names)?;
        let wire = spec.interface.map(|name| host.interface(name)).transpose()?;
        let (namespace, is_new) = namespace::pin(spec.pin)?;
        let plan =
            links::Plan { spec, names: &names, host: &host, wire, inside: namespace.as_fd() };
        plan.make_links(is_new)?;
        if spec.leased {
            Gate::guard(&names.link)?;
        }
        if spec.filtered {
            filter::install(spec, &names)?;
        }
        plan.connect()?;
        Ok(Self { namespace })
    }
}

fn check(spec: &NetworkSpec) -> io::Result<()> {
    if !is_ordinary(spec.address) {
        return Err(refusal(
            "it is a loopback, link-local, multicast or otherwise special address",
        ));
    }
    if spec.interface.is_some() && !spec.filtered {
        return Err(refusal("without the filter, a tenant cannot be bridged to an interface"));
    }
    if spec.directory_servers.len() > MAX_DIRECTORY_SERVERS {
        return Err(refusal(format!(
            "a tenant can have {MAX_DIRECTORY_SERVERS} directory servers"
        )));
    }
    let is_reachable = |server: &&SocketAddr| {
        is_ordinary(server.ip()) && server.port() != 0 && server.is_ipv4() == spec.address.is_ipv4()
    };
    match spec.directory_servers.iter().find(|server| !is_reachable(server)) {
        Some(server) => Err(refusal(format!(
            "it could not reach the directory server {server}, which needs a port, and an address \
             of the same family that is not loopback"
        ))),
        None => Ok(()),
    }
}

fn is_ordinary(address: IpAddr) -> bool {
    let is_special = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.to_ipv4().is_some(),
    };
    !(is_special || address.is_loopback() || address.is_multicast())
}
