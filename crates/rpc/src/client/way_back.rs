//! Calling a machine that has called us.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::Client;
use crate::Call;

/// Those that Linux's own RPC client uses. Lower ones belong to well-known services.
pub const RESERVED_PORTS: RangeInclusive<u16> = 665..=1023;

/// The two ends of a call, without their ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WayBack {
    pub peer: SocketAddr,
    /// A caller knows us by the address that it called, so that is the one to call from.
    pub local: SocketAddr,
    pub over_udp: bool,
}

impl WayBack {
    pub fn of(call: &Call) -> Self {
        let (peer, local) = (with_port(call.peer, 0), with_port(call.local, 0));
        Self { peer, local, over_udp: call.connection.is_none() }
    }

    /// From a reserved port, if this thread may have one and one is free.
    pub fn connect_reserved(self, port: u16, timeout: Duration) -> io::Result<Client> {
        for from in RESERVED_PORTS.rev() {
            match self.connect_from(from, port, timeout) {
                Err(error) => match error.kind() {
                    ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable => {}
                    ErrorKind::PermissionDenied => break,
                    _ => return Err(error),
                },
                connected => return connected,
            }
        }
        self.connect(port, timeout)
    }

    pub fn connect(self, port: u16, timeout: Duration) -> io::Result<Client> {
        self.connect_from(0, port, timeout)
    }

    pub fn connect_from(self, from: u16, to: u16, timeout: Duration) -> io::Result<Client> {
        let kind = if self.over_udp { Type::DGRAM } else { Type::STREAM };
        let socket = Socket::new(Domain::for_address(self.peer), kind, None)?;
        if !self.over_udp {
            // Reserved ports are few, and a closed connection holds on to one for a minute.
            socket.set_reuse_address(from != 0)?;
            socket.set_tcp_nodelay(true)?;
        }
        let mut local = with_port(self.local, from);
        if let (SocketAddr::V6(local), SocketAddr::V6(peer)) = (&mut local, self.peer) {
            local.set_scope_id(peer.scope_id());
        }
        socket.bind(&local.into())?;
        socket.connect_timeout(&with_port(self.peer, to).into(), timeout)?;
        Ok(Client { over_udp: self.over_udp, ..Client::over(socket, timeout) })
    }
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}
