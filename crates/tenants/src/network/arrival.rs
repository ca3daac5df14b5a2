//! Telling the link and a tenant's clients that it has come here from another node.
//!
//! A client whose server went silent retransmits ever more slowly, and may not try again for as long
//! as it has waited already. So the node sends the new server a SYN in the client's name. The answer
//! makes the client challenge it (RFC 5961, 4.2), that is reset, and the client connects anew.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sys::frame::FrameSender;

use super::frames::{self, Mac, RST, SYN};
use super::names::{self, Names};
use super::tables::Tables;
use crate::errors::Step;

/// Before each further announcement, as one can be lost.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// Of machines, and of connections. Anyone who can reach the tenant can add to them.
const MAX_REMEMBERED: usize = 16_384;

/// Who has called a tenant, as its filter saw it. The tenant has no say in this, because it may call
/// those machines: an NFSv3 client must be told to reclaim its locks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Callers {
    machines: BTreeSet<IpAddr>,
    /// Each client's end, and the tenant's port.
    connections: BTreeSet<(SocketAddr, u16)>,
}

impl Callers {
    pub(crate) fn of(address: IpAddr) -> io::Result<Self> {
        let keys = |set| Tables::open()?.keys(&names::link(address), set, MAX_REMEMBERED);
        // Each part of a key fills whole words.
        let connection = |key: &Vec<u8>| {
            let (client, [a, b, _, _, c, d, _, _]) = key.split_last_chunk()?;
            let client = SocketAddr::new(to_address(client)?, u16::from_be_bytes([*a, *b]));
            Some((client, u16::from_be_bytes([*c, *d])))
        };
        Ok(Self {
            machines: keys("callers")?.iter().filter_map(|key| to_address(key)).collect(),
            connections: keys("connections")?.iter().filter_map(connection).collect(),
        })
    }

    /// For when the server at `address` listens.
    pub(crate) fn greet(&self, pin: &Path, address: IpAddr, is_bridged: bool) -> io::Result<()> {
        let names = Names::of(pin, address);
        if is_bridged {
            announce(&names, address).step("announce the address")?;
        }
        self.replay(&names, address).step("reach the tenant's clients")
    }

    fn replay(&self, names: &Names, address: IpAddr) -> io::Result<()> {
        let link = FrameSender::on(&names.link)?;
        let (host, tenant) = (to_mac(&names.link_mac), to_mac(&names.tenant_mac));
        let send = |client: SocketAddr, port, flags, sequence| {
            if client.is_ipv4() != address.is_ipv4() {
                return Ok(()); // The tenant has had another address.
            }
            let to = (tenant, SocketAddr::new(address, port));
            link.send(&frames::segment((host, client), to, flags, sequence))
        };
        // Nothing answers a reset, but the filter notes who sent it.
        self.machines.iter().try_for_each(|machine| send((*machine, 0).into(), 0, RST, 0))?;
        // Left half open, the connection would be in the way of a client that uses its port again.
        self.connections.iter().try_for_each(|&(client, port)| {
            send(client, port, SYN, 0).and_then(|()| send(client, port, RST, 1))
        })
    }
}

/// A tenant's MAC address is the same on every node, so this is mostly for the switches.
fn announce(names: &Names, address: IpAddr) -> io::Result<()> {
    let wire = FrameSender::on(&names.wire)?;
    let frame = frames::announcement(to_mac(&names.tenant_mac), address);
    wire.send(&frame)?;
    // It fails, and so ends, once the tenant has left.
    let repeat = move || {
        PAUSES.into_iter().try_for_each(|pause| {
            std::thread::sleep(pause);
            wire.send(&frame)
        })
    };
    std::thread::Builder::new().name("announce".into()).spawn(repeat).map(drop)
}

fn to_address(bytes: &[u8]) -> Option<IpAddr> {
    let as_v6 = || <[u8; 16]>::try_from(bytes).map(IpAddr::from);
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| as_v6()).ok()
}

fn to_mac(text: &str) -> Mac {
    let mut octets = text.split(':').flat_map(|octet| u8::from_str_radix(octet, 16));
    std::array::from_fn(|_| octets.next().unwrap_or_default())
}
