//! ONC RPC over UDP, where each message is one datagram.

use std::net::UdpSocket;

use super::rpc::{Call, Rejection, Route, open_reply};
use super::xdr::Reader;
use crate::{PATIENCE, wait_for};

/// It never retransmits, as loopback loses nothing.
pub struct Datagrams(UdpSocket);

impl Datagrams {
    pub fn new(route: Route) -> Self {
        let ports = if route.reserved { 600..1024 } else { 0..1 };
        let socket = wait_for("a free source port", || {
            ports.clone().find_map(|port| UdpSocket::bind((route.source, port)).ok())
        });
        socket.set_read_timeout(Some(PATIENCE)).expect("a time limit");
        socket.connect(route.server).expect("a route to the server");
        Self(socket)
    }

    pub fn call(&self, call: &Call) -> Result<Reader, Rejection> {
        self.send(&call.message());
        let (xid, reply) = self.receive();
        assert_eq!(xid, call.xid, "a reply to another call");
        Ok(call.open(reply?))
    }

    pub fn send(&self, bytes: &[u8]) {
        self.0.send(bytes).expect("a datagram that can be sent");
    }

    /// The next reply and its xid.
    pub fn receive(&self) -> (u32, Result<Reader, Rejection>) {
        let mut bytes = vec![0; 1 << 16];
        let len = self.0.recv(&mut bytes).expect("a reply over UDP");
        bytes.truncate(len);
        let mut reader = Reader::new(bytes);
        (reader.u32(), open_reply(reader))
    }
}
