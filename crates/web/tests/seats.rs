//! Who keeps a connection, and how long a head may be.

#![cfg(test)]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use testkit::PATIENCE;
use testkit::certificates::Authority;
use testkit::client::tls::{SERVER_NAME, Tls, Wire};
use web::{Head, Limits, Peer, Response, Server, Service};

struct Welcoming;

impl Service for Welcoming {
    fn screen(&self, _: &Peer, _: &Head) -> Option<Response> {
        None
    }

    fn answer(&self, _: &Peer, _: &Head, _: &[u8]) -> Response {
        Response::default()
    }

    fn too_large(&self) -> Response {
        panic!("every body fits")
    }
}

#[track_caller]
fn exchange(wire: &mut Wire, sent: &str, expected: &str) {
    wire.write_all(sent.as_bytes()).unwrap();
    let mut heard = vec![0; expected.len()];
    wire.read_exact(&mut heard).unwrap();
    assert_eq!(String::from_utf8_lossy(&heard), expected);
}

/// The server, its address, and the authority behind its certificate.
fn start(exchange: Duration) -> (Server, SocketAddr, Authority) {
    let (authority, folder) = (Authority::new("root"), tempfile::tempdir().unwrap());
    let (cert, key) = authority.issue(&[SERVER_NAME]).write(folder.path(), "server");
    let tls = net::Tls::load(&cert, &key, None).unwrap();
    let listener = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    let limits = Limits {
        connections: 2,
        connections_per_address: 3,
        body_bytes: 1,
        greeting: 2 * PATIENCE,
        exchange,
    };
    (Server::start(listener, tls, limits, Arc::new(Welcoming)).unwrap(), address, authority)
}

fn connect(address: SocketAddr) -> Wire {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Wire::plain(socket)
}

fn greet(address: SocketAddr, authority: &Authority) -> Wire {
    let (mut wire, mut tls) = (connect(address), Tls::new(authority, None));
    tls.0.alpn_protocols.clear();
    wire.shake_hands(&tls).unwrap();
    wire
}

#[test]
fn a_connection_that_outlasts_its_time_is_closed() {
    let (_server, address, _) = start(Duration::from_millis(50));
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_silent_stranger_gives_way_and_an_older_authenticated_client_does_not() {
    let (_server, address, authority) = start(2 * PATIENCE);
    let authenticate = || {
        let mut wire = greet(address, &authority);
        let head = "POST / HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n";
        exchange(&mut wire, head, "HTTP/1.1 100 Continue\r\n\r\n");
        wire
    };
    let (older, mut stranger, newer) = (authenticate(), connect(address), authenticate());
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    for mut wire in [older, newer] {
        exchange(&mut wire, "x", "HTTP/1.1 200");
    }
}

#[test]
fn a_head_of_over_16_kib_is_refused() {
    let (_server, address, authority) = start(2 * PATIENCE);
    for (size, status) in [(16 << 10, "HTTP/1.1 200"), ((16 << 10) + 1, "HTTP/1.1 431")] {
        let start = "GET / HTTP/1.1\r\nA: ";
        let head = format!("{start}{}\r\n\r\n", "b".repeat(size - start.len() - 4));
        exchange(&mut greet(address, &authority), &head, status);
    }
}
