//! ONC RPC over TCP (RFC 5531), with many calls in flight. A plain one allocates nothing.

mod credentials;
mod records;
mod securing;
mod socket;
mod stream;
mod tls;

use std::io::IoSlice;
use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use rpc::client::Procedure;
use rpc::message::{self, REPLY};
use rpc::xdr::{Decoder, Encoder};

use self::credentials::Credentials;
use self::records::Records;
use self::socket::Socket;
pub(crate) use self::socket::anywhere_like;
use self::stream::Stream;
pub use self::tls::Tls;
use crate::error::{Outcome, ensure};
use crate::options::{MAX_DEPTH, Options};

/// Longer data is sent at once from where it lies, rather than copied into the queue.
const MAX_COPIED: usize = 16 << 10;

/// A connection. Each call in flight has a slot, which is a number below [`MAX_DEPTH`].
pub(crate) struct Link {
    stream: Stream,
    credentials: Credentials,
    records: Records,
    /// Calls wait here until no reply is left to read, and then go out in one write.
    queue: Vec<u8>,
    serial: u32,
    /// The xid that each slot waits for.
    awaited: [Option<u32>; MAX_DEPTH as usize],
}

impl Link {
    /// In the clear and with AUTH_SYS, until [`Self::secure`].
    pub(crate) fn connect(address: SocketAddr, options: &Options) -> Outcome<Self> {
        Ok(Self {
            stream: Stream::plain(Socket::connect(address, options.timeout)?),
            credentials: Credentials::sys(options),
            records: Records::new(),
            queue: Vec::new(),
            // Or a server could take our calls for retransmissions of an earlier run's.
            serial: fastrand::u32(..),
            awaited: [None; _],
        })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.stream.timeout()
    }

    /// The first slot that waits for a reply.
    pub(crate) fn awaited_slot(&self) -> Option<usize> {
        self.awaited.iter().position(Option::is_some)
    }

    /// False while a reply must come first.
    pub(crate) fn may_send(&self) -> bool {
        self.credentials.allow_another_call()
    }

    /// Makes a call and waits for its results, with no other in flight.
    pub(crate) fn call(
        &mut self,
        procedure: Procedure,
        arguments: impl FnOnce(&mut Arguments),
    ) -> Outcome<Decoder<'_>> {
        self.send(0, procedure, arguments)?;
        self.receive()?.1
    }

    pub(crate) fn send(
        &mut self,
        slot: usize,
        procedure: Procedure,
        arguments: impl FnOnce(&mut Arguments),
    ) -> Outcome {
        let (xid, start) = (self.next_xid(slot), self.queue.len());
        self.awaited[slot] = Some(xid);
        self.queue.extend(mark(0));
        let lent =
            self.credentials.encode_call(slot, (procedure, xid), &mut self.queue, arguments)?;
        let (room, call) = self.queue[start..].split_first_chunk_mut().expect("a mark");
        *room = mark(call.len() + lent.map_or(0, |(_, data)| data.len()));

        if let Some((position, data)) = lent {
            let (before, after) = self.queue.split_at(position);
            self.stream.send(&mut [before, data, after].map(IoSlice::new))?;
            self.queue.clear();
        }
        Ok(())
    }

    /// The slot that the next reply answers, and its results. After the outer failure, the
    /// connection is of no further use.
    pub(crate) fn receive(&mut self) -> Outcome<(usize, Outcome<Decoder<'_>>)> {
        let mut deadline = None;
        let record = self.records.next(|room| {
            if !self.queue.is_empty() {
                self.stream.send(&mut [IoSlice::new(&self.queue)])?;
                self.queue.clear();
            }
            let deadline = *deadline.get_or_insert_with(|| self.stream.deadline());
            self.stream.receive(room, deadline)
        })?;
        let mut reply = Decoder::new(record);
        let xid = reply.u32()?;
        ensure!(reply.u32()? == REPLY, "the server sent something other than a reply");
        let slot = (xid & 0xff) as usize;
        ensure!(self.awaited[slot] == Some(xid), "a reply has xid {xid:#x}, which no call has");
        self.awaited[slot] = None;
        Ok((slot, self.credentials.open(slot, record)))
    }

    fn next_xid(&mut self, slot: usize) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        self.serial << 8 | u32::from(u8::try_from(slot).expect("a slot"))
    }
}

/// The mark of a record that is one fragment.
fn mark(len: usize) -> [u8; 4] {
    message::mark(len.try_into().expect("a short call"))
}

/// Data that belongs at this position of the queue, but has not been copied there.
type Loan = (usize, &'static [u8]);

/// A call that is being written.
pub(crate) struct Arguments<'a> {
    out: Encoder<'a>,
    /// Arguments that are signed or encrypted must be in one piece.
    may_lend: bool,
    lent: Option<Loan>,
}

impl Arguments<'_> {
    pub(crate) fn words(&mut self, words: &[u32]) {
        words.iter().for_each(|&word| self.out.u32(word));
    }

    /// A file's data, as opaque data.
    pub(crate) fn data(&mut self, data: &'static [u8]) {
        let may_lend = self.may_lend && self.lent.is_none();
        if !may_lend || data.len() <= MAX_COPIED || !data.len().is_multiple_of(4) {
            return self.out.opaque(data);
        }
        self.out.u32(u32::try_from(data.len()).expect("a short call"));
        self.lent = Some((self.out.position(), data));
    }
}

impl<'a> Deref for Arguments<'a> {
    type Target = Encoder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.out
    }
}

impl DerefMut for Arguments<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.out
    }
}
