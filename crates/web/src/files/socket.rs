//! A client's socket. Every wait on it has an end, and a client that keeps the server waiting may
//! lose its seat before that.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::pin::{Pin, pin};
use std::time::Duration;

use rustix::net::{SendFlags, Shutdown, sockopt};
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Refusal;
use super::request::{self, Request};
use crate::seats::Seat;
use crate::server::MAX_HEAD_BYTES;

/// The input buffer starts with this size, and doubles for longer requests.
const USUAL_HEAD_BYTES: usize = 512;
/// A client that takes nothing for so long counts as having stopped reading.
const STALL: Duration = Duration::from_secs(3);
/// For a client to close its side after the last reply.
const PARTING: Duration = Duration::from_secs(2);

pub(super) struct Socket {
    stream: TcpStream,
    seat: Seat,
    patience: Duration,
    input: Vec<u8>,
    /// How much of `input` holds bytes that are not yet parsed.
    filled: usize,
    is_replying: bool,
}

impl Socket {
    pub(super) fn new(
        stream: std::net::TcpStream,
        seat: Seat,
        patience: Duration,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let input = vec![0; USUAL_HEAD_BYTES];
        Ok(Self {
            stream: stream.try_into()?,
            seat,
            patience,
            input,
            filled: 0,
            is_replying: false,
        })
    }

    /// `None` once the client has closed.
    pub(super) async fn next_request(&mut self) -> io::Result<Option<Result<Request, Refusal>>> {
        self.end_reply();
        timeout(self.patience, async {
            loop {
                if self.filled > 0 {
                    match request::parse(&self.input[..self.filled]) {
                        Ok(None) => {}
                        Ok(Some((request, length))) => {
                            self.input.copy_within(length..self.filled, 0);
                            self.filled -= length;
                            self.is_replying = true;
                            self.seat.protect();
                            return Ok(Some(Ok(request)));
                        }
                        Err(refusal) => return Ok(Some(Err(refusal))),
                    }
                }
                if self.filled == self.input.len() {
                    self.input.resize(MAX_HEAD_BYTES.min(2 * self.filled), 0);
                }
                match self.receive().await? {
                    0 => return Ok(None),
                    count => self.filled += count,
                }
            }
        })
        .await?
    }

    /// Unlike `try_read`, this takes a short read as the end of the input, which saves a call.
    async fn receive(&mut self) -> io::Result<usize> {
        let mut room = ReadBuf::new(&mut self.input[self.filled..]);
        poll_fn(|context| Pin::new(&mut self.stream).poll_read(context, &mut room)).await?;
        Ok(room.filled().len())
    }

    pub(super) async fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.send_with(bytes, SendFlags::empty()).await
    }

    /// Lets the bytes share a packet with those that follow.
    pub(super) async fn send_ahead(&self, bytes: &[u8]) -> io::Result<()> {
        self.send_with(bytes, SendFlags::MORE).await
    }

    async fn send_with(&self, mut bytes: &[u8], flags: SendFlags) -> io::Result<()> {
        while !bytes.is_empty() {
            let send = || rustix::net::send(&self.stream, bytes, flags | SendFlags::NOSIGNAL);
            bytes = &bytes[self.write(send).await?..];
        }
        Ok(())
    }

    pub(super) async fn send_file(&self, file: &File, mut range: Range<u64>) -> io::Result<()> {
        while !range.is_empty() {
            let count = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
            let send = || rustix::fs::sendfile(&self.stream, file, Some(&mut range.start), count);
            if self.write(send).await? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the file has shrunk"));
            }
        }
        Ok(())
    }

    async fn write(
        &self,
        mut call: impl FnMut() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let mut writing = pin!(self.stream.async_io(Interest::WRITABLE, || Ok(call()?)));
        if let Ok(written) = timeout(STALL.min(self.patience), &mut writing).await {
            return written;
        }
        self.seat.expose();
        let written = timeout(self.patience.saturating_sub(STALL), writing).await?;
        self.seat.protect();
        written
    }

    /// Closing with bytes unread resets the connection, and the client may then miss its reply.
    pub(super) async fn part(mut self) -> io::Result<()> {
        self.end_reply();
        rustix::net::shutdown(&self.stream, Shutdown::Write)?;
        self.filled = 0;
        timeout(PARTING, async { while let Ok(1..) = self.receive().await {} }).await.ok();
        Ok(())
    }

    fn end_reply(&mut self) {
        self.is_replying = false;
        self.seat.expose();
    }
}

impl Drop for Socket {
    /// A reset tells even an HTTP/1.0 client that its reply is not whole, and frees what is queued.
    fn drop(&mut self) {
        if self.is_replying {
            sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO)).ok();
        }
    }
}
