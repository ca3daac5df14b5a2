//! A service that does what each record says, and clients for it.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use net::{
    Connection, Fragment, Limits, MAX_RECORD, Outcome, Request, Server, Service, Stats, Tls,
};
use socket2::{Domain, Socket, Type};

/// Only ever reached by a test that is failing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const NEVER: Duration = Duration::from_secs(3600);
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const LAST: u32 = 1 << 31;

/// A call that has begun, and goes on when this is dropped.
pub(crate) struct Held {
    pub(crate) connection: Connection,
    _release: Sender<()>,
}

struct Script(Sender<Held>);

impl Service for Script {
    fn fragment(&self, header: [u8; 4]) -> Option<Fragment> {
        let header = u32::from_be_bytes(header);
        let (len, last) = ((header & !LAST) as usize, header & LAST != 0);
        (header != u32::MAX).then_some(Fragment { len, last })
    }

    fn header(&self, len: u32) -> [u8; 4] {
        (len | LAST).to_be_bytes()
    }

    fn call(&self, request: &Request, record: &mut net::Record, reply: &mut Vec<u8>) -> Outcome {
        let hold = || {
            let (_release, released) = channel();
            self.0.send(Held { connection: request.connection.clone(), _release }).unwrap();
            released.recv().unwrap_err();
        };
        reply.extend_from_slice(record.bytes());
        match record.bytes() {
            b"block" | b"block big" => {
                (request.will_block)();
                (request.will_block)();
                hold();
            }
            b"brief" => (request.will_block)(),
            b"stall" => hold(),
            b"panic" => panic!("as asked"),
            b"close" => return Outcome::Close,
            b"starttls" => return Outcome::StartTls,
            b"block, starttls" => {
                (request.will_block)();
                return Outcome::StartTls;
            }
            b"silent" => return Outcome::Silent,
            b"too big" => reply.resize(4 + MAX_RECORD + 1, 0),
            _ => {}
        }
        if matches!(record.bytes(), b"big" | b"block big") {
            reply.resize(4 + MAX_RECORD, 7);
        }
        Outcome::Reply
    }
}

/// Limits under which the passing of time decides nothing.
pub(crate) fn timeless() -> Limits {
    let limits = Limits { parallel: 1, stall: NEVER, ..Limits::default() };
    let limits = Limits { handshake_deadline: NEVER, ..limits };
    Limits { deadline: NEVER, crowded_deadline: NEVER, stop_wait: NEVER, ..limits }
}

pub(crate) struct Rig {
    held: Receiver<Held>,
    pub(crate) server: Option<Server>,
    pub(crate) address: SocketAddr,
}

impl Rig {
    pub(crate) fn new(limits: Limits) -> Self {
        Self::at("127.0.0.1:0".parse().unwrap(), limits)
    }

    pub(crate) fn at(address: SocketAddr, limits: Limits) -> Self {
        Self::start(address, limits, None)
    }

    pub(crate) fn start(address: SocketAddr, limits: Limits, tls: Option<Arc<Tls>>) -> Self {
        let (listener, (sender, held)) = (net::listen(address).unwrap(), channel());
        let address = listener.local_addr().unwrap();
        let script = Arc::new(Script(sender));
        let server = Server::start_with_tls(vec![(listener, script)], limits, tls).unwrap();
        Self { held, server: Some(server), address }
    }

    /// Connects from 127.0.0.`host`, with little room for replies that it does not read.
    pub(crate) fn client(&self, host: u8) -> Client {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(128 << 10).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, host], 0)).into()).unwrap();
        socket.connect(&self.address.into()).unwrap();
        Client::new(socket.into())
    }

    pub(crate) fn held(&self) -> Held {
        self.held.recv_timeout(PATIENCE).unwrap()
    }

    pub(crate) fn stats(&self) -> Stats {
        self.server.as_ref().unwrap().stats()
    }

    /// Returns once the server has dealt with all that was sent to it before.
    pub(crate) fn settle(&self) {
        let mut client = self.client(250);
        (0..64).for_each(|_| client.echo(b"settle"));
    }

    #[track_caller]
    pub(crate) fn until(&self, reached: impl Fn(Stats) -> bool) {
        eventually(|| reached(self.stats()));
    }
}

#[track_caller]
pub(crate) fn eventually(mut reached: impl FnMut() -> bool) {
    let since = Instant::now();
    while !reached() {
        assert!(since.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

pub(crate) fn fragment(bytes: &[u8], flag: u32) -> Vec<u8> {
    [&(u32::try_from(bytes.len()).unwrap() | flag).to_be_bytes(), bytes].concat()
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..=250).cycle().take(len).collect()
}

pub(crate) struct Client<S = TcpStream>(pub(crate) S);

impl Client {
    pub(crate) fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    #[track_caller]
    pub(crate) fn assert_unanswered(&mut self) {
        assert!(self.is_unanswered());
    }

    pub(crate) fn is_unanswered(&mut self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let peeked = self.0.peek(&mut [0]);
        self.0.set_nonblocking(false).unwrap();
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl<S: Read + Write> Client<S> {
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// Sends records in one write.
    pub(crate) fn send(&mut self, records: &[&[u8]]) {
        self.write(
            &records.iter().map(|record| fragment(record, LAST)).collect::<Vec<_>>().concat(),
        );
    }

    #[track_caller]
    pub(crate) fn receive(&mut self) -> Vec<u8> {
        let mut header = [0; 4];
        self.0.read_exact(&mut header).unwrap();
        let mut record = vec![0; (u32::from_be_bytes(header) ^ LAST) as usize];
        self.0.read_exact(&mut record).unwrap();
        record
    }

    #[track_caller]
    pub(crate) fn echo(&mut self, record: &[u8]) {
        self.send(&[record]);
        assert!(self.receive() == record);
    }

    #[track_caller]
    pub(crate) fn assert_closed(&mut self) {
        let read = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)), "{read:?}");
    }
}
