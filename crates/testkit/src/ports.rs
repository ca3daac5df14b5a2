//! Ports of this machine.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};

use crate::wait_for;

/// On loopback.
pub fn wait_for_port(port: u16) {
    wait_for(&format!("port {port}"), || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
}

/// A socket that is bound but does not listen keeps the kernel from handing its port to another
/// test, even while the server is down, and does not keep the server from binding it.
pub(crate) fn reserve_port() -> (u16, Option<Socket>) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
    socket.set_reuse_address(true).expect("SO_REUSEADDR");
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into()).expect("a free port");
    let address = socket.local_addr().ok().and_then(|address| address.as_socket());
    (address.expect("a bound socket").port(), Some(socket))
}
