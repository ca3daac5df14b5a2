//! One client's socket and buffers, and the handle by which any thread reaches them.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::input::Input;
use crate::limits::MAX_RECORD;
use crate::output::{Output, Reply};
use crate::server::Shared;
use crate::service::{HEADER, Service};
use crate::stream::Stream;
use crate::tls::Transport;
use crate::turn::TurnId;

/// Names a connection in epoll events and in the schedule. Never reused.
pub(crate) type Token = u64;

/// Why the server closes a connection.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Broken {
    #[error("{0}")]
    Socket(Errno),
    #[error("the client ended it")]
    Ended,
    #[error("a record header is invalid")]
    Header,
    #[error("a record has too many fragments")]
    Fragments,
    #[error("a record is too long")]
    LongRecord,
    #[error("a call could not be answered")]
    Unanswerable,
    #[error("the client took too long to send a record or to read a reply")]
    Overdue,
    #[error("it was idle, and a new connection needed its place")]
    Displaced,
    #[error("its protocol has no more use for it")]
    Dismissed,
    #[error("the server is stopping")]
    Stopping,
    #[error("other traffic came with the request for TLS")]
    ClearText,
    #[error("the TLS handshake failed")]
    Handshake,
    #[error("a TLS record is invalid")]
    TlsRecord,
    #[error("too many TLS records carry no data")]
    TlsDataless,
    #[error("a TLS key cannot be used")]
    TlsKey,
    #[error("the client's certificate is trusted no longer")]
    Distrusted,
}

/// Why [`Connection::send`] sent nothing.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("the connection is closed")]
    Closed,
    #[error("the record is too long")]
    TooLong,
    #[error("too many bytes are buffered already")]
    Full,
}

/// A handle to a connection. Holding one does not keep the connection open.
#[derive(Clone)]
pub struct Connection(Arc<Inner>, Option<Arc<Transport>>);

impl PartialEq for Connection {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

struct Inner {
    token: Token,
    peer: SocketAddr,
    local: SocketAddr,
    shared: Arc<Shared>,
    open: Mutex<Option<Open>>,
}

/// What a connection has until it is closed.
pub(crate) struct Open {
    pub(crate) socket: TcpStream,
    pub(crate) stream: Stream,
    pub(crate) service: Arc<dyn Service>,
    pub(crate) input: Input,
    pub(crate) output: Output,
    /// The turn that may read, and start calls.
    pub(crate) owner: Option<TurnId>,
    /// Calls that have started and not finished.
    pub(crate) running: usize,
    /// The turns whose calls have stalled without a word, and are still running.
    pub(crate) stalled: Vec<TurnId>,
    /// The socket may hold bytes that no further event will announce.
    pub(crate) unread: bool,
    /// The client will send no more, though it may still be waiting for replies.
    pub(crate) ended: bool,
    pub(crate) paused_until: Option<Instant>,
}

impl Open {
    pub(crate) fn new(socket: TcpStream, service: Arc<dyn Service>) -> Self {
        let (input, output) = Default::default();
        Self {
            socket,
            stream: Stream::Plain,
            service,
            input,
            output,
            owner: None,
            running: 0,
            stalled: Vec::new(),
            unread: false,
            ended: false,
            paused_until: None,
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.paused_until.is_some_and(|until| Instant::now() < until)
    }

    pub(crate) fn queue(&mut self, mut record: Reply, shared: &Shared) -> Result<(), Broken> {
        let len = record.len().checked_sub(HEADER).filter(|&len| len <= MAX_RECORD);
        let len = len.and_then(|len| len.try_into().ok()).ok_or(Broken::LongRecord)?;
        record.bytes[..HEADER].copy_from_slice(&self.service.header(len));
        self.stream.write(record, &mut self.output, &shared.pool)
    }

    /// Whether the client has hung up, and is owed nothing.
    fn is_abandoned(&self) -> bool {
        let is_idle = self.running == 0 && self.input.is_empty() && !self.output.is_stuck();
        is_idle
            && self.stream.is_plain()
            && matches!(
                recv(&self.socket, &mut [0], RecvFlags::PEEK),
                Ok((0, _)) | Err(Errno::CONNRESET)
            )
    }

    /// Closing a socket with unread input resets it, which would discard replies on their way.
    fn discard_unread(&self) {
        const MAX_READS: usize = 512;
        let mut sink = [0; 16 << 10];
        for _ in 0..MAX_READS {
            if !matches!(recv(&self.socket, &mut sink, RecvFlags::empty()), Ok((1.., _))) {
                break;
            }
        }
    }
}

impl Connection {
    pub(crate) fn new(
        token: Token,
        (peer, local): (SocketAddr, SocketAddr),
        shared: Arc<Shared>,
        open: Open,
    ) -> Self {
        Self(Arc::new(Inner { token, peer, local, shared, open: Mutex::new(Some(open)) }), None)
    }

    /// The handle for a call that TLS protects.
    pub(crate) fn over(&self, transport: Arc<Transport>) -> Self {
        Self(Arc::clone(&self.0), Some(transport))
    }

    /// What protected the call that this handle came with. A later handshake does not change it.
    pub fn transport(&self) -> &Transport {
        self.1.as_deref().unwrap_or(&Transport::Plain)
    }

    /// Whether a call may end in [`Outcome::StartTls`](crate::Outcome::StartTls).
    pub fn can_start_tls(&self) -> bool {
        self.1.is_none() && self.shared().tls.is_some()
    }

    /// The client's address. An IPv4 address is never in its IPv6 form.
    pub fn peer(&self) -> SocketAddr {
        self.0.peer
    }

    /// The address that the client connected to.
    pub fn local(&self) -> SocketAddr {
        self.0.local
    }

    /// No other connection of the server ever has it. Later connections have higher ones.
    pub fn id(&self) -> u64 {
        self.token()
    }

    /// Closes the connection, from any thread.
    pub fn dismiss(&self) {
        self.close(Broken::Dismissed);
    }

    /// Closes the connections that this one's client has given up lately, without waiting for the
    /// worker that is to notice. A client that connects again can be faster than that worker.
    pub fn close_abandoned_siblings(&self) {
        /// Each costs a system call.
        const MOST: usize = 64;
        let siblings = self.shared().state.lock().schedule.newest_of(self.peer().ip(), MOST);
        for sibling in siblings {
            let mut guard = sibling.lock();
            if guard.as_ref().is_some_and(Open::is_abandoned) {
                sibling.close_locked(&mut guard, Broken::Ended);
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.try_lock().is_none_or(|open| open.is_some())
    }

    /// Sends a record, from any thread. It never waits: what the socket does not take is queued.
    pub fn send(&self, record: &[u8]) -> Result<(), SendError> {
        if record.len() > MAX_RECORD {
            return Err(SendError::TooLong);
        }
        let shared = self.shared();
        let mut guard = self.lock();
        let open = guard.as_mut().filter(|open| !open.stream.is_handshaking());
        let open = open.ok_or(SendError::Closed)?;
        if !shared.state.lock().schedule.charge(self.token(), HEADER + record.len()) {
            return Err(SendError::Full);
        }
        if let Err(why) = open.queue([&[0; HEADER], record].concat().into(), shared) {
            self.close_locked(&mut guard, why);
        }
        self.flush(&mut guard).map_err(|_| SendError::Closed)
    }

    pub(crate) fn token(&self) -> Token {
        self.0.token
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Option<Open>> {
        self.0.open.lock()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, Option<Open>>> {
        self.0.open.try_lock()
    }

    /// Sends what is queued, outside any turn, and accounts for the rest.
    pub(crate) fn flush(&self, guard: &mut Option<Open>) -> Result<(), Broken> {
        let open = self.write_out(guard)?;
        let backlog = open.output.park(&self.shared().pool);
        let mut state = self.shared().state.lock();
        state.schedule.set_backlog(self.token(), backlog);
        if backlog.bytes > 0 {
            self.shared().rouse_watchdog(&mut state);
        }
        self.shared().summon_if_ready(state);
        Ok(())
    }

    /// Sends what is queued. Closes the connection if that fails, or leaves nothing more to do.
    pub(crate) fn write_out<'a>(
        &self,
        guard: &'a mut Option<Open>,
    ) -> Result<&'a mut Open, Broken> {
        if let Some(open) = guard {
            let flushed = open.output.flush(&open.socket, &self.shared().pool);
            let done = open.ended && open.running == 0 && !open.output.is_stuck();
            if let Some(why) = flushed.err().or(done.then_some(Broken::Ended)) {
                self.close_locked(guard, why);
            }
        }
        guard.as_mut().ok_or(Broken::Ended)
    }

    pub(crate) fn close(&self, why: Broken) {
        self.close_locked(&mut self.lock(), why);
    }

    pub(crate) fn close_locked(&self, guard: &mut Option<Open>, why: Broken) {
        let Some(mut open) = guard.take() else { return };
        tracing::debug!("closing the connection from {}: {why}", self.peer());
        let shared = self.shared();
        open.stream.finish(&mut open.output, &shared.pool);
        // A TLS session can end before its socket does.
        let is_drained = open.ended && open.stream.is_plain();
        // The replies to earlier calls are owed, but not worth waiting for.
        if open.output.flush(&open.socket, &shared.pool).is_ok() && !is_drained {
            open.discard_unread();
        }
        open.service.closed(self);
        let mut state = shared.state.lock();
        state.schedule.close(self.token());
        shared.summon_if_ready(state);
    }
}
