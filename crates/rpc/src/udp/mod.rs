//! Serving calls that arrive as datagrams.
//!
//! A fixed set of threads take turns to wait for the next one. Whoever gets it runs it and replies,
//! so a call that blocks holds up no other.

mod shares;
mod socket;

use std::convert::Infallible;
use std::io::{self, PipeReader, PipeWriter};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use net::Outcome;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;

use self::shares::Shares;
use self::socket::Ends;
pub use self::socket::Socket;
use crate::Dispatcher;
use crate::dispatcher::Origin;

/// No datagram is longer.
const MAX_DATAGRAM: usize = 1 << 16;
/// How long stopping waits for running calls.
const STOP_WAIT: Duration = Duration::from_secs(10);

/// Answers on UDP sockets until it is dropped.
pub struct Server {
    /// Closing the pipe ends the threads.
    stopper: Option<PipeWriter>,
    /// Disconnects when the last has ended.
    threads: Receiver<Infallible>,
}

struct Shared {
    sockets: Vec<Socket>,
    dispatcher: Arc<Dispatcher>,
    is_client: Box<dyn Fn(IpAddr) -> bool + Send + Sync>,
    stop: PipeReader,
    /// Held by the thread that waits.
    inbox: Mutex<Inbox>,
    shares: Shares<Datagram>,
}

struct Inbox {
    buffer: Vec<u8>,
    /// Sockets take turns, so that a busy one does not shut out the others.
    last_socket: usize,
}

struct Datagram {
    socket: usize,
    ends: Ends,
    bytes: Vec<u8>,
}

impl Server {
    /// The sender of a datagram may be forged, so it gets more bytes than it sent only if
    /// `is_client` says so of its address.
    pub fn start(
        sockets: Vec<Socket>,
        dispatcher: Arc<Dispatcher>,
        threads: usize,
        is_client: impl Fn(IpAddr) -> bool + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let ((stop, stopper), (alive, ended)) = (io::pipe()?, mpsc::channel());
        let inbox = Mutex::new(Inbox { buffer: vec![0; MAX_DATAGRAM], last_socket: 0 });
        let (is_client, shares) = (Box::new(is_client), Shares::new(threads));
        let shared = Arc::new(Shared { sockets, dispatcher, is_client, stop, inbox, shares });
        for _ in 0..threads {
            let (shared, alive) = (Arc::clone(&shared), alive.clone());
            thread::Builder::new().name("udp".into()).spawn(move || {
                if let Err(error) = shared.work() {
                    tracing::error!("a thread no longer answers over UDP: {error}");
                }
                drop((shared, alive));
            })?;
        }
        Ok(Self { stopper: Some(stopper), threads: ended })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopper = None;
        if self.threads.recv_timeout(STOP_WAIT) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("stopping although some calls over UDP have not finished");
        }
    }
}

impl Shared {
    fn work(&self) -> nix::Result<()> {
        let mut reply = Vec::new();
        while let Some(datagram) = self.receive()? {
            let address = datagram.ends.peer.ip();
            let mut next = self.shares.begin(address, datagram);
            while let Some(datagram) = next {
                reply.clear();
                if catch_unwind(AssertUnwindSafe(|| self.answer(&datagram, &mut reply))).is_err() {
                    tracing::error!("a call from {address} ended in a panic");
                }
                next = self.shares.end(address);
            }
        }
        Ok(())
    }

    /// `None` once the server is stopping.
    fn receive(&self) -> nix::Result<Option<Datagram>> {
        let fds = self.sockets.iter().map(Socket::fd).chain([self.stop.as_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let (inbox, count) = (&mut *self.inbox.lock(), self.sockets.len());
        loop {
            match poll(&mut fds, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                polled => polled?,
            };
            let is_ready = |index: &usize| fds[*index].any() != Some(false);
            if is_ready(&count) {
                return Ok(None);
            }
            let mut in_turn = (1..=count).map(|step| (inbox.last_socket + step) % count);
            let Some(socket) = in_turn.find(is_ready) else { continue };
            inbox.last_socket = socket;
            if let Some((len, ends)) = self.sockets[socket].receive(&mut inbox.buffer) {
                return Ok(Some(Datagram { socket, ends, bytes: inbox.buffer[..len].to_vec() }));
            }
        }
    }

    /// Whoever gets no reply and still wants one will ask again.
    fn answer(&self, Datagram { socket, ends, bytes }: &Datagram, reply: &mut Vec<u8>) {
        let Ends { peer, local, .. } = *ends;
        let origin = Origin {
            peer,
            local,
            connection: None,
            will_block: &|| (),
            arrived: Instant::now(),
            splice: None,
        };
        if self.dispatcher.answer(&origin, bytes, reply) == Ok(Outcome::Reply)
            && (reply.len() <= bytes.len() || (self.is_client)(peer.ip()))
            && let Err(error) = self.sockets[*socket].reply(ends, reply)
        {
            tracing::debug!("cannot reply to {peer} over UDP: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, UdpSocket};
    use std::ops::RangeInclusive;
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::xdr::{Decoder, Encoder};
    use crate::{Call, Fault, Program, Udp};

    const LONG: u32 = 1;
    const MEET: u32 = 2;
    /// Has no reply the first time.
    const COUNT: u32 = 3;

    struct Sample(Barrier, AtomicU32);

    impl Program for Sample {
        fn number(&self) -> u32 {
            7
        }

        fn versions(&self) -> RangeInclusive<u32> {
            1..=3
        }

        fn udp(&self, version: u32) -> Udp {
            [Udp::Always, Udp::OnRequest, Udp::Never][version as usize - 1]
        }

        fn changes_state(&self, _: u32, procedure: u32) -> bool {
            procedure == COUNT
        }

        fn call(&self, call: &Call, _: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
            match call.procedure {
                LONG => out.fixed(&[0; 100]),
                MEET => drop(self.0.wait()),
                _ => match self.1.fetch_add(1, Relaxed) {
                    0 => return Err(Fault::NoReply),
                    count => out.u32(count),
                },
            }
            Ok(())
        }
    }

    fn serve(bound: &str, threads: usize, requested: bool) -> (Server, u16) {
        let (socket, port) = Socket::on_loopback(bound);
        let sample = Arc::new(Sample(Barrier::new(2), AtomicU32::new(0)));
        let dispatcher = Arc::new(Dispatcher::new(vec![sample]).with_udp(requested));
        let is_client = |address| address == IpAddr::from([127, 0, 0, 2]);
        (Server::start(vec![socket], dispatcher, threads, is_client).unwrap(), port)
    }

    struct Peer(UdpSocket);

    impl Peer {
        fn new(from: &str, to: &str, port: u16) -> Self {
            let socket = UdpSocket::bind((from, 0)).unwrap();
            socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            socket.connect(SocketAddr::new(to.parse().unwrap(), port)).unwrap();
            Self(socket)
        }

        fn send(&self, xid: u32, version: u32, procedure: u32) -> &Self {
            let words = [xid, 0, 2, 7, version, procedure, 0, 0, 0, 0];
            self.0.send(words.map(u32::to_be_bytes).as_flattened()).unwrap();
            self
        }

        /// The xid, and what follows the verifier.
        fn receive(&self) -> (u32, Vec<u32>) {
            let mut reply = [0; 200];
            let len = self.0.recv(&mut reply).unwrap();
            let mut words = reply[..len].as_chunks().0.iter().copied().map(u32::from_be_bytes);
            (words.next().unwrap(), words.skip(4).collect())
        }
    }

    #[test]
    fn replies_from_the_address_asked_and_at_length_only_to_clients() {
        for (bound, from, to) in
            [("0.0.0.0:0", "127.0.0.1", "127.0.0.3"), ("[::1]:0", "::1", "::1")]
        {
            let (_server, port) = serve(bound, 1, false);
            let stranger = Peer::new(from, to, port);
            assert_eq!(stranger.send(1, 1, LONG).send(2, 1, 0).receive(), (2, vec![0]));
        }
        let (_server, port) = serve("127.0.0.1:0", 1, false);
        let client = Peer::new("127.0.0.2", "127.0.0.1", port);
        assert_eq!(client.send(1, 1, LONG).receive(), (1, vec![0; 26]));
    }

    #[test]
    fn offers_only_the_versions_that_are_meant_for_udp() {
        for (requested, high) in [(false, 1), (true, 2)] {
            let (_server, port) = serve("127.0.0.1:0", 1, requested);
            let peer = Peer::new("127.0.0.1", "127.0.0.1", port);
            assert_eq!(peer.send(1, high, 0).receive(), (1, vec![0]));
            assert_eq!(peer.send(2, high + 1, 0).receive(), (2, vec![2, 1, high]));
        }
    }

    #[test]
    fn a_blocked_call_holds_up_no_other_and_stopping_frees_the_port() {
        let (server, port) = serve("127.0.0.1:0", 4, false);
        let peer = Peer::new("127.0.0.1", "127.0.0.1", port);
        assert_eq!(peer.send(1, 1, MEET).send(2, 1, 0).receive().0, 2);
        assert_eq!(peer.send(3, 1, MEET).receive().0 + peer.receive().0, 1 + 3);
        drop(server);
        UdpSocket::bind(("127.0.0.1", port)).unwrap();
    }

    #[test]
    fn a_call_runs_again_until_it_has_had_a_reply() {
        let (_server, port) = serve("127.0.0.1:0", 1, false);
        let peer = Peer::new("127.0.0.1", "127.0.0.1", port);
        assert_eq!(peer.send(1, 1, COUNT).send(1, 1, COUNT).receive(), (1, vec![0, 1]));
        assert_eq!(peer.send(1, 1, COUNT).receive(), (1, vec![0, 1]));
    }
}
