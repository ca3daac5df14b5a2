//! A connection whose calls are run on the spot, so that an input does the same each time.
//!
//! It is a real one, which carries what the server sends by itself: callbacks, breaks, late replies.

use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use net::{Connection, Fragment, Outcome, Record, Request, Service};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::set_socket_linger;

/// Clients are on 127.0.0.1, so nothing that calls them back can land here.
pub(crate) const SERVER: &str = "127.0.0.2:0";

struct Exchange {
    address: SocketAddr,
    opened: Receiver<Connection>,
    _server: net::Server,
}

static EXCHANGE: LazyLock<Mutex<Exchange>> = LazyLock::new(|| {
    let listener = std::net::TcpListener::bind(SERVER).expect("loopback");
    let (address, (sender, opened)) = (listener.local_addr().expect("a port"), mpsc::channel());
    let listeners = vec![(listener, Arc::new(Operator(sender)) as _)];
    let server = net::Server::start(listeners, net::Limits::default()).expect("threads");
    Mutex::new(Exchange { address, opened, _server: server })
});

struct Operator(Sender<Connection>);

impl Service for Operator {
    fn fragment(&self, _: [u8; 4]) -> Option<Fragment> {
        None
    }

    fn header(&self, len: u32) -> [u8; 4] {
        len.to_be_bytes()
    }

    fn call(&self, _: &Request, _: &mut Record, _: &mut Vec<u8>) -> Outcome {
        Outcome::Close
    }

    fn opened(&self, connection: &Connection) {
        self.0.send(connection.clone()).ok();
    }
}

pub(crate) struct Line {
    service: Arc<dyn Service>,
    connection: Connection,
    socket: TcpStream,
    unread: Vec<u8>,
}

impl Line {
    pub(crate) fn to(service: Arc<dyn Service>) -> Self {
        let exchange = EXCHANGE.lock();
        let socket = TcpStream::connect(exchange.address).expect("a connection");
        socket.set_nonblocking(true).expect("an open socket");
        set_socket_linger(&socket, Some(Duration::ZERO)).expect("an open socket");
        let connection = exchange.opened.recv().expect("a running server");
        service.opened(&connection);
        Self { service, connection, socket, unread: Vec::new() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub(crate) fn call(&self, record: Vec<u8>) -> Option<Vec<u8>> {
        let (connection, mut reply) = (&self.connection, vec![0; 4]);
        let request =
            Request { connection, will_block: &|| (), arrived: Instant::now(), splice: None };
        match self.service.call(&request, &mut record.into(), &mut reply) {
            Outcome::Reply | Outcome::StartTls => {
                assert!(reply.len() - 4 <= net::MAX_RECORD, "a reply too long to be sent");
                return Some(reply.split_off(4));
            }
            Outcome::Close => connection.dismiss(),
            Outcome::Silent => {}
        }
        None
    }

    /// Gives the server's other threads a moment to send something.
    pub(crate) fn linger(&self) {
        let moment = Duration::from_millis(10).try_into().expect("a short time");
        std::thread::yield_now();
        poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&moment)).ok();
    }

    /// The next record that the server has sent by itself.
    pub(crate) fn unasked(&mut self) -> Option<Vec<u8>> {
        self.socket.read_to_end(&mut self.unread).ok();
        let (len, rest) = self.unread.split_first_chunk()?;
        let record = rest.get(..u32::from_be_bytes(*len) as usize)?.to_vec();
        self.unread.drain(..4 + record.len());
        Some(record)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.service.closed(&self.connection);
    }
}
