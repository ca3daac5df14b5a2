//! TLS, against rustls's own record layer.

mod certificates;
mod records;
mod upgrade;

use std::io::{Read, Write};
use std::sync::Arc;

use net::{Limits, Transport};
use tempfile::TempDir;
use testkit::certificates::{Authority, Identity};
use testkit::client::tls::rustls::ClientConnection;
use testkit::client::tls::{SERVER_NAME, Tls, Wire};

use crate::rig::{Client, LAST, Rig, fragment, timeless};

/// A server with a certificate from `authority`, which also vouches for clients.
struct Secure {
    rig: Rig,
    tls: Arc<net::Tls>,
    authority: Authority,
    folder: TempDir,
}

impl Secure {
    fn new() -> Self {
        Self::with(timeless())
    }

    fn with(limits: Limits) -> Self {
        let (authority, folder) = (Authority::new("root"), TempDir::new().unwrap());
        let (cert, key) = authority.issue(&[SERVER_NAME]).write(folder.path(), "server");
        let tls = net::Tls::load(&cert, &key, Some(&authority.write(folder.path(), "ca"))).unwrap();
        let rig = Rig::start("127.0.0.1:0".parse().unwrap(), limits, Some(tls.clone()));
        Self { rig, tls, authority, folder }
    }

    /// A client that has been told to begin its handshake.
    fn invited(&self) -> Peer {
        let mut client = self.rig.client(1);
        client.echo(b"starttls");
        Client(Wire::plain(client.0))
    }

    fn connect(&self, own: Option<&Identity>) -> Peer {
        self.connect_as(&Tls::new(&self.authority, own))
    }

    fn connect_as(&self, tls: &Tls) -> Peer {
        let mut peer = self.invited();
        peer.0.shake_hands(tls).unwrap();
        peer
    }

    /// What a call from this client is told of its connection.
    fn transport_of(&self, peer: &mut Peer) -> Transport {
        peer.send(&[b"block"]);
        let transport = self.rig.held().connection.transport().clone();
        assert_eq!(peer.receive(), b"block");
        transport
    }
}

type Peer = Client<Wire>;

impl Peer {
    fn session(&mut self) -> &mut ClientConnection {
        self.0.session.as_mut().unwrap()
    }

    /// What would go to the socket, were these records sent.
    fn seal(&mut self, records: &[&[u8]]) -> Vec<u8> {
        let (session, mut sealed) = (self.session(), Vec::new());
        session.set_buffer_limit(None);
        for record in records {
            session.writer().write_all(&fragment(record, LAST)).unwrap();
        }
        while session.wants_write() {
            session.write_tls(&mut sealed).unwrap();
        }
        sealed
    }

    /// The server may hang up at any point.
    fn send_raw(&mut self, bytes: &[u8]) {
        self.0.socket.write_all(bytes).ok();
    }

    /// The server's fatal alert, in words.
    #[track_caller]
    fn alert(&mut self) -> String {
        self.0.read(&mut [0]).unwrap_err().to_string()
    }
}
