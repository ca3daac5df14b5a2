//! A blocking client that makes one call at a time, and a pipeline that makes many.

mod pipeline;
mod records;
mod way_back;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use net::{MAX_FRAGMENTS, MAX_RECORD};
use nix::libc::{MSG_DONTWAIT, MSG_NOSIGNAL};
use socket2::{Domain, SockAddr, Socket, Type};

pub use self::pipeline::{Outgoing, Pipeline, Reply, Unanswered, new_xid};
pub use self::way_back::{RESERVED_PORTS, WayBack};
use crate::message::{self, CALL, NULL, RPC_VERSION};
use crate::xdr::{Decoder, Encoder, Garbage};
use crate::{Auth, Refusal};

/// The longest reply that is read over UDP.
const MAX_DATAGRAM: usize = 8192;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The client is of no further use.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the reply is malformed or too long")]
    Malformed,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("Kerberos: {0}")]
    Kerberos(#[from] crate::gss::Error),
    #[error("the server refused the Kerberos ticket (status {major:#x}, {minor}); see its log")]
    LoginRefused { major: u32, minor: u32 },
}

impl From<Garbage> for Error {
    fn from(_: Garbage) -> Self {
        Self::Malformed
    }
}

/// What to call.
#[derive(Clone, Copy, Debug)]
pub struct Procedure {
    pub program: u32,
    pub version: u32,
    pub number: u32,
}

impl Procedure {
    /// Writes all of a call but its arguments.
    pub fn encode_call(self, xid: u32, auth: &Auth, out: &mut Encoder) {
        self.encode_header(xid, out);
        auth.encode(out);
    }

    /// Writes what comes before the credentials.
    #[inline]
    pub fn encode_header(self, xid: u32, out: &mut Encoder) {
        out.words([xid, CALL, RPC_VERSION, self.program, self.version, self.number]);
    }
}

pub struct Client {
    socket: Socket,
    timeout: Duration,
    xid: u32,
    /// A call that is lost is not sent again: it times out.
    over_udp: bool,
}

impl Client {
    /// `timeout` bounds connecting, and then each call as a whole.
    pub fn tcp(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.connect_timeout(&address.into(), timeout)?;
        socket.set_tcp_nodelay(true)?;
        Ok(Self::over(socket, timeout))
    }

    pub fn unix(path: &Path, timeout: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // This bounds the wait for a place in the listener's queue.
        socket.set_write_timeout(Some(timeout))?;
        socket.connect(&SockAddr::unix(path)?)?;
        Ok(Self::over(socket, timeout))
    }

    fn over(socket: Socket, timeout: Duration) -> Self {
        Self { socket, timeout, xid: first_xid(), over_udp: false }
    }

    /// Calls the procedure that does nothing.
    pub fn ping(&mut self, program: u32, version: u32) -> Result<(), Error> {
        self.call(Procedure { program, version, number: NULL }, &Auth::None, |_| (), |_| Ok(()))
    }

    pub fn call<T>(
        &mut self,
        procedure: Procedure,
        auth: &Auth,
        args: impl FnOnce(&mut Encoder),
        results: impl FnOnce(&mut Decoder) -> Result<T, Garbage>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + self.timeout;
        let call = self.next_call(procedure, auth, args);
        self.send(&call, deadline)?;

        let record = self.receive(deadline)?;
        let reply = &mut Decoder::new(&record);
        let (xid, status) = message::decode_reply(reply)?;
        if xid != self.xid {
            return Err(Error::Malformed);
        }
        status?;
        Ok(results(reply)?)
    }

    /// Sends a call whose reply says nothing and need not come. A client that has posted is of no
    /// further use for [`Self::call`].
    pub fn post(
        &mut self,
        procedure: Procedure,
        auth: &Auth,
        args: impl FnOnce(&mut Encoder),
    ) -> io::Result<()> {
        let mut earlier_replies = [MaybeUninit::uninit(); 1024];
        match self.socket.recv_with_flags(&mut earlier_replies, MSG_DONTWAIT) {
            Ok(0) if !self.over_udp => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let call = self.next_call(procedure, auth, args);
        self.send(&call, Instant::now() + self.timeout)
    }

    fn next_call(
        &mut self,
        procedure: Procedure,
        auth: &Auth,
        args: impl FnOnce(&mut Encoder),
    ) -> Vec<u8> {
        self.xid = self.xid.wrapping_add(1);
        let mut call = Vec::new();
        let out = &mut Encoder::new(&mut call);
        procedure.encode_call(self.xid, auth, out);
        args(out);
        call
    }

    fn send(&self, call: &[u8], deadline: Instant) -> io::Result<()> {
        if self.over_udp {
            return self.socket.send_with_flags(call, MSG_DONTWAIT).map(drop);
        }
        let len = u32::try_from(call.len()).ok().filter(|_| call.len() <= MAX_RECORD);
        let len = len.ok_or_else(|| io::Error::other("the call is too long"))?;
        let record = [&message::mark(len), call].concat();
        transfer(record.len(), deadline, |done, left| {
            self.socket.set_write_timeout(Some(left))?;
            self.socket.send_with_flags(&record[done..], MSG_NOSIGNAL)
        })
    }

    fn receive(&self, deadline: Instant) -> Result<Vec<u8>, Error> {
        if self.over_udp {
            let mut datagram = vec![0; MAX_DATAGRAM];
            self.socket.set_read_timeout(Some(self.timeout))?;
            let len = (&self.socket).read(&mut datagram)?;
            datagram.truncate(len);
            return Ok(datagram);
        }
        let fill = |buffer: &mut [u8]| {
            transfer(buffer.len(), deadline, |done, left| {
                self.socket.set_read_timeout(Some(left))?;
                (&self.socket).read(&mut buffer[done..])
            })
        };
        let mut record = Vec::new();
        for _ in 0..MAX_FRAGMENTS {
            let mut mark = [0; 4];
            fill(&mut mark)?;
            let (fragment, start) = (message::read_mark(mark), record.len());
            if fragment.len > MAX_RECORD - start {
                break;
            }
            record.resize(start + fragment.len, 0);
            fill(&mut record[start..])?;
            if fragment.last {
                return Ok(record);
            }
        }
        Err(Error::Malformed)
    }
}

/// A random start keeps new calls from passing for retransmissions of an earlier client's.
fn first_xid() -> u32 {
    let [a, b, c, d, ..] = RandomState::new().hash_one(()).to_ne_bytes();
    u32::from_ne_bytes([a, b, c, d])
}

/// Repeats `step`, which is told the bytes done and the time left, until `len` bytes have moved.
fn transfer(
    len: usize,
    deadline: Instant,
    mut step: impl FnMut(usize, Duration) -> io::Result<usize>,
) -> io::Result<()> {
    use io::ErrorKind::{Interrupted, TimedOut, UnexpectedEof, WouldBlock};
    let mut done = 0;
    while done < len {
        let left = deadline.saturating_duration_since(Instant::now());
        // A time-out that rounds down to zero would mean none at all.
        if left < Duration::from_millis(1) {
            return Err(TimedOut.into());
        }
        match step(done, left) {
            Ok(0) => return Err(UnexpectedEof.into()),
            Ok(moved) => done += moved,
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
