//! Stands between an LDAP server and the library, whose parser has no limit of size or depth.
//!
//! The library takes no stream but a socket. So it gets one of a pair, and a thread at the other
//! speaks TLS and passes on only what is within the limits. The library keeps the time.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use rustls::{ClientConnection, StreamOwned};

use super::ber;
use super::connection::Fault;

/// Neither limit counts a message's own tag and length.
const MAX_MESSAGE_BYTES: u32 = 1 << 20;
/// Over 1,600 for each result that a search may have.
const MAX_SEARCH_BYTES: u32 = 32 << 20;

const SEQUENCE: u8 = 0x30;
/// BindResponse and SearchResultDone (RFC 4511, 4.2.2 and 4.5.2). Nothing else is asked.
const LAST_OF_A_REPLY: [u8; 2] = [0x61, 0x65];

/// Dropping it, and the library's socket, ends the thread.
pub(super) struct Relay(Arc<Shared>);

struct Shared {
    server: TcpStream,
    /// How many more bytes the server may send.
    room: AtomicU32,
    fault: Mutex<Option<Fault>>,
}

impl Relay {
    /// Also returns the library's socket. The handshake is made before the first request leaves.
    pub(super) fn start(
        server: TcpStream,
        tls: Option<ClientConnection>,
    ) -> io::Result<(Self, UnixStream)> {
        server.set_read_timeout(None)?;
        let (library, other_end) = UnixStream::pair()?;
        let shared =
            Arc::new(Shared { server, room: MAX_SEARCH_BYTES.into(), fault: Mutex::default() });
        let relay = Self(Arc::clone(&shared));
        thread::Builder::new().name("ldap-relay".into()).spawn(move || {
            let outcome = match tls {
                Some(tls) => shared.pass(&library, StreamOwned::new(tls, &shared.server)),
                None => shared.pass(&library, &shared.server),
            };
            // Before the library sees its socket close.
            *shared.fault.lock() = outcome.err();
        })?;
        Ok((relay, other_end))
    }

    pub(super) fn begin_search(&self) {
        self.0.room.store(MAX_SEARCH_BYTES, Relaxed);
    }

    /// Of the relay's faults, the library knows only that its socket has closed.
    pub(super) fn explain(&self, error: ldap3::LdapError) -> Fault {
        self.0.fault.lock().take().unwrap_or_else(|| error.into())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.server.shutdown(Shutdown::Both).ok();
    }
}

impl Shared {
    /// Passes one request, then all of its reply, and so on until something fails.
    fn pass(&self, mut library: &UnixStream, server: impl Read + Write) -> Result<(), Fault> {
        let mut server = BufReader::new(server);
        loop {
            let request = receive(&mut library, |_| Ok(()))?;
            server.get_mut().write_all(&request)?;
            server.get_mut().flush()?;
            loop {
                let message = receive(&mut server, |length| self.admit(length))?;
                let operation = operation(&message).filter(|_| ber::is_shallow(&message));
                let operation = operation.ok_or_else(Fault::malformed)?;
                library.write_all(&message)?;
                if LAST_OF_A_REPLY.contains(&operation) {
                    break;
                }
            }
        }
    }

    /// A client chooses the name that is asked for, so one large entry must not be an outage.
    fn admit(&self, length: u32) -> Result<(), Fault> {
        let excess = |what, most| Fault::Search(format!("{what} has more than {most} bytes"));
        if length > MAX_MESSAGE_BYTES {
            return Err(excess("a message", MAX_MESSAGE_BYTES));
        }
        let taken = self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(length));
        taken.map(drop).map_err(|_| excess("the answer to a search", MAX_SEARCH_BYTES))
    }
}

/// One whole message, if `admit` takes its length.
fn receive(
    from: &mut impl Read,
    admit: impl FnOnce(u32) -> Result<(), Fault>,
) -> Result<Vec<u8>, Fault> {
    let cut_short = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Fault::closed(),
        _ => error.into(),
    };
    let Some((SEQUENCE, length)) = ber::header(from).map_err(cut_short)? else {
        return Err(Fault::malformed());
    };
    admit(length)?;
    let header = [&[SEQUENCE, 0x84][..], &length.to_be_bytes()].concat();
    let mut message = vec![0; header.len() + length as usize];
    let (start, contents) = message.split_at_mut(header.len());
    start.copy_from_slice(&header);
    from.read_exact(contents).map_err(cut_short)?;
    Ok(message)
}

/// The tag of what follows the message's id.
fn operation(mut message: &[u8]) -> Option<u8> {
    let (_, mut fields) = ber::take(&mut message)?;
    ber::take(&mut fields)?;
    fields.first().copied()
}
