//! The replies that a connection has yet to send.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;
use std::net::TcpStream;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};

use crate::connection::Broken;
use crate::limits::{BATCH, BUFFER};
use crate::pool::Pool;
use crate::splice::Pipe;

/// A record that starts with room for its header.
pub(crate) struct Reply {
    pub(crate) bytes: Vec<u8>,
    /// Pages of a file, and where among the bytes they belong.
    pub(crate) pages: Option<(usize, Pipe)>,
}

enum Piece {
    Bytes(Vec<u8>),
    Pages(Pipe),
}

#[derive(Default)]
pub(crate) struct Output {
    queue: VecDeque<Piece>,
    /// How much of the first buffer has been sent.
    sent: usize,
    unsent: usize,
    /// The socket refused some of the queue when last offered it.
    stuck: bool,
    /// A buffer has been sent to its end since [`Self::park`].
    progressed: bool,
}

/// What a connection keeps between writes.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    pub(crate) bytes: usize,
    pub(crate) progressed: bool,
}

impl From<Vec<u8>> for Reply {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, pages: None }
    }
}

impl Reply {
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() + self.pages.as_ref().map_or(0, |(_, pipe)| pipe.len())
    }
}

impl Output {
    pub(crate) fn is_stuck(&self) -> bool {
        self.stuck
    }

    pub(crate) fn is_due(&self) -> bool {
        self.unsent >= BATCH
    }

    pub(crate) fn push(&mut self, reply: Reply, pool: &Pool) {
        self.unsent += reply.len();
        let Reply { mut bytes, pages } = reply;
        let Some((at, pipe)) = pages else { return self.push_bytes(bytes, pool) };
        let rest = bytes.split_off(at.min(bytes.len()));
        self.push_bytes(bytes, pool);
        self.queue.push_back(Piece::Pages(pipe));
        if !rest.is_empty() {
            self.queue.push_back(Piece::Bytes(rest));
        }
    }

    /// Only short records are copied, to join a batch.
    fn push_bytes(&mut self, bytes: Vec<u8>, pool: &Pool) {
        match self.queue.back_mut() {
            Some(Piece::Bytes(batch))
                if batch.len() + bytes.len() <= BATCH.min(batch.capacity()) =>
            {
                batch.extend_from_slice(&bytes);
                pool.return_reply(bytes);
            }
            _ => self.queue.push_back(Piece::Bytes(bytes)),
        }
    }

    /// Sends as much as the socket takes without waiting.
    pub(crate) fn flush(&mut self, socket: &TcpStream, pool: &Pool) -> Result<(), Broken> {
        while let Some(result) = self.send_some(socket) {
            match result {
                Ok(len) => self.advance(len, pool),
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(errno) => return Err(Broken::Socket(errno)),
            }
        }
        self.stuck = self.unsent > 0;
        Ok(())
    }

    /// `None` if nothing is queued.
    fn send_some(&mut self, socket: &TcpStream) -> Option<Result<usize, Errno>> {
        let mut pieces = self.queue.iter_mut();
        let (first, flags) = match pieces.next()? {
            Piece::Bytes(bytes) => (&bytes[self.sent..], SendFlags::NOSIGNAL),
            Piece::Pages(pipe) => return Some(pipe.send(socket)),
        };
        Some(match pieces.next() {
            None => send(socket, first, flags),
            Some(Piece::Pages(_)) => send(socket, first, flags | SendFlags::MORE),
            Some(Piece::Bytes(second)) => {
                let both = [IoSlice::new(first), IoSlice::new(second)];
                sendmsg(socket, &both, &mut SendAncillaryBuffer::default(), flags)
            }
        })
    }

    fn advance(&mut self, len: usize, pool: &Pool) {
        self.unsent -= len;
        if matches!(self.queue.front(), Some(Piece::Bytes(_))) {
            self.sent += len;
        }
        while let Some(done) = self.queue.pop_front_if(|first| match first {
            Piece::Bytes(bytes) => bytes.len() <= self.sent,
            Piece::Pages(pipe) => pipe.len() == 0,
        }) {
            self.progressed = true;
            match done {
                Piece::Bytes(bytes) => {
                    self.sent -= bytes.len();
                    pool.return_reply(bytes);
                }
                Piece::Pages(pipe) => pool.pipes.give_back(pipe),
            }
        }
    }

    /// Gives back the pooled buffers that hold little.
    pub(crate) fn park(&mut self, pool: &Pool) -> Backlog {
        let mut bytes = 0;
        for (index, piece) in self.queue.iter_mut().enumerate() {
            bytes += match piece {
                Piece::Bytes(buffer) if is_wasteful(buffer) => {
                    let sent = if index == 0 { mem::take(&mut self.sent) } else { 0 };
                    let exact = buffer[sent..].to_vec();
                    pool.return_reply(mem::replace(buffer, exact));
                    buffer.capacity()
                }
                Piece::Bytes(buffer) => buffer.capacity(),
                Piece::Pages(pipe) => pipe.len(),
            };
        }
        Backlog { bytes, progressed: mem::take(&mut self.progressed) }
    }
}

fn is_wasteful(buffer: &Vec<u8>) -> bool {
    buffer.capacity() > BUFFER || (buffer.capacity() > BATCH && buffer.len() <= BATCH)
}
