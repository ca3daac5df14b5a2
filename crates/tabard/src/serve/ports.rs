//! The server's sockets, which have one port for each protocol.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use rpc::udp;
use rustix::io::Errno;

use crate::failure::Failure;

/// The port that the kernel picks for the first socket may be taken for a later one.
const PICKS: usize = 8;

#[derive(Default)]
pub(crate) struct Ports {
    pub addresses: Vec<SocketAddr>,
    pub tcp: Vec<TcpListener>,
    pub udp: Vec<udp::Socket>,
}

#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub port: u16,
    /// What changes it.
    pub flag: &'static str,
    pub with_udp: bool,
}

impl Choice {
    pub(crate) fn tcp(port: u16, flag: &'static str) -> Self {
        Self { port, flag, with_udp: false }
    }
}

impl Ports {
    /// With nothing in `listen`, it takes every address, or loopback if the server `is_local`.
    pub(crate) fn bind(listen: &[IpAddr], is_local: bool, choice: Choice) -> Result<Self, Failure> {
        let picks = if choice.port == 0 { PICKS } else { 1 };
        let bind = || Self::bind_once(listen, is_local, choice);
        (1..picks).fold(bind(), |bound, _| bound.or_else(|_| bind()))
    }

    fn bind_once(listen: &[IpAddr], is_local: bool, choice: Choice) -> Result<Self, Failure> {
        let Choice { port, flag, with_udp } = choice;
        let usual: [IpAddr; 2] = if is_local {
            [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        } else {
            [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]
        };
        let is_chosen = !listen.is_empty();
        let mut ports = Self::default();
        for ip in if is_chosen { listen } else { &usual } {
            let port = ports.addresses.first().map_or(port, SocketAddr::port);
            let asked = SocketAddr::new(*ip, port);
            let (address, tcp) = match net::listen(asked).and_then(|s| Ok((s.local_addr()?, s))) {
                Err(error) if !is_chosen && ip.is_ipv6() && lacks_ipv6(&error) => continue,
                bound => bound.map_err(|error| refused(asked, "", flag, &error))?,
            };
            if with_udp {
                let socket = udp::Socket::bind(address);
                ports.udp.push(socket.map_err(|error| refused(address, " for UDP", flag, &error))?);
            }
            ports.addresses.push(address);
            ports.tcp.push(tcp);
        }
        Ok(ports)
    }
}

fn refused(address: SocketAddr, transport: &str, flag: &str, error: &io::Error) -> Failure {
    let is_the_port = matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied);
    let mend =
        if is_the_port { format!("; choose another port with {flag}") } else { String::new() };
    Failure::Failed(format!("cannot listen on {address}{transport}: {error}{mend}"))
}

fn lacks_ipv6(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
}
