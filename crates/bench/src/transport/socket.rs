//! The socket.

use std::io;
use std::io::ErrorKind::{AddrInUse, Interrupted, TimedOut, WouldBlock};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use rpc::client::RESERVED_PORTS;
use socket2::{Domain, Type};

use crate::error::{Cause, Outcome};

/// The socket's own time-outs end a silence, and deadlines end a trickle. So no system call is
/// spent on time, and no wait is longer than twice the time-out.
pub(super) struct Socket {
    tcp: TcpStream,
    timeout: Duration,
}

impl Socket {
    pub(super) fn connect(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if bind_reserved_port(&socket, address) {
            // Closing with a reset frees the port at once. TIME_WAIT would soon hold them all.
            socket.set_linger(Some(Duration::ZERO))?;
        }
        socket.connect_timeout(&address.into(), timeout)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self { tcp: socket.into(), timeout })
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// When a wait that begins now must end.
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Repeats `step` until it has moved at least one byte.
    pub(super) fn transfer(
        &mut self,
        deadline: Instant,
        mut step: impl FnMut(&mut TcpStream) -> io::Result<usize>,
    ) -> Outcome<usize> {
        while Instant::now() < deadline {
            match step(&mut self.tcp) {
                Ok(0) => return Err(Cause::Closed),
                Ok(moved) => return Ok(moved),
                Err(error) if error.kind() == Interrupted => {}
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Err(Cause::Silent(self.timeout))
    }
}

/// Most servers trust only reserved ports. Returns false if we may have none, or none is free.
fn bind_reserved_port(socket: &socket2::Socket, peer: SocketAddr) -> bool {
    let any = anywhere_like(peer).ip();
    let first = fastrand::u16(RESERVED_PORTS);
    let ports = (first..=*RESERVED_PORTS.end()).chain(*RESERVED_PORTS.start()..first);
    let mut attempts = ports.map(|port| socket.bind(&SocketAddr::new(any, port).into()));
    let taken = |attempt: &io::Result<()>| matches!(attempt, Err(e) if e.kind() == AddrInUse);
    matches!(attempts.find(|attempt| !taken(attempt)), Some(Ok(())))
}

/// The local address that leaves the choice to the kernel.
pub(crate) fn anywhere_like(peer: SocketAddr) -> SocketAddr {
    match peer {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}
