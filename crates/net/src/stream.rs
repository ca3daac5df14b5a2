//! What lies between a connection's records and its socket: nothing, or TLS.

use std::mem;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, recv};

use crate::connection::Broken;
use crate::output::{Output, Reply};
use crate::pool::Pool;
use crate::server::Shared;
use crate::tls::{Handshake, Session, Tls, Transport};

#[derive(Default)]
pub(crate) enum Stream {
    #[default]
    Plain,
    Handshake(Box<Handshake>),
    Session(Box<Session>),
}

/// What a read has shown of the bytes still to come.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Flow {
    /// There may be more, which no event will announce.
    More,
    /// The read was short, so it has emptied the socket (epoll(7)).
    Emptied,
    /// There was nothing to read.
    Dry,
    Ended,
}

impl Stream {
    /// What is queued so far goes out in the clear, and nothing after it.
    pub(crate) fn start_tls(&mut self, tls: &Arc<Tls>, peer: SocketAddr) -> Result<(), Broken> {
        *self = Self::Handshake(Box::new(Handshake::new(tls, peer)?));
        Ok(())
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(self, Self::Plain)
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        matches!(self, Self::Handshake(_))
    }

    /// The bytes that are held for a handshake, or for records that have come in part.
    pub(crate) fn held(&self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Handshake(handshake) => handshake.held(),
            Self::Session(session) => session.held(),
        }
    }

    /// What protects the call that is about to run. Fails if its client is trusted no longer.
    pub(crate) fn vouch(&mut self) -> Result<Option<Arc<Transport>>, Broken> {
        match self {
            Self::Plain => Ok(None),
            Self::Handshake(_) => Err(Broken::ClearText),
            Self::Session(session) => session.vouch().map(Some),
        }
    }

    /// Reads the socket at most once. Returns how much of `space`, which is not empty, is filled.
    pub(crate) fn read(
        &mut self,
        socket: &TcpStream,
        space: &mut [u8],
        output: &mut Output,
        shared: &Shared,
    ) -> Result<(usize, Flow), Broken> {
        match self {
            Self::Plain => receive(socket, space),
            Self::Session(session) => session.read(socket, space, shared),
            Self::Handshake(handshake) => {
                let mut send = |answer: Vec<u8>| output.push(answer.into(), &shared.pool);
                let flow = handshake.advance(socket, space, &mut send)?;
                if let Some(done) = self.take_finished_handshake() {
                    *self = Self::Session(Box::new(done.into_session()?));
                    // Calls may have come with the end of the handshake.
                    return Ok((0, Flow::More));
                }
                Ok((0, flow))
            }
        }
    }

    /// Queues a record with its header.
    pub(crate) fn write(
        &mut self,
        record: Reply,
        output: &mut Output,
        pool: &Pool,
    ) -> Result<(), Broken> {
        match self {
            Self::Plain => output.push(record, pool),
            Self::Handshake(_) => return Err(Broken::ClearText),
            Self::Session(_) if record.pages.is_some() => return Err(Broken::ClearText),
            Self::Session(session) => {
                let mut sealed = pool.reply();
                session.seal(&record.bytes, &mut sealed)?;
                pool.return_reply(record.bytes);
                output.push(sealed.into(), pool);
            }
        }
        Ok(())
    }

    /// Queues what is to be said before the socket is closed.
    pub(crate) fn finish(&mut self, output: &mut Output, pool: &Pool) {
        if let Self::Session(session) = self
            && let Ok(farewell) = session.close()
        {
            output.push(farewell.into(), pool);
        }
    }

    fn take_finished_handshake(&mut self) -> Option<Box<Handshake>> {
        match mem::take(self) {
            Self::Handshake(handshake) if handshake.is_done() => Some(handshake),
            other => {
                *self = other;
                None
            }
        }
    }
}

pub(crate) fn receive(socket: &TcpStream, space: &mut [u8]) -> Result<(usize, Flow), Broken> {
    match retry_on_intr(|| recv(socket, &mut *space, RecvFlags::empty())) {
        Ok((0, _)) => Ok((0, Flow::Ended)),
        Ok((len, _)) => Ok((len, if len == space.len() { Flow::More } else { Flow::Emptied })),
        Err(Errno::AGAIN) => Ok((0, Flow::Dry)),
        Err(errno) => Err(Broken::Socket(errno)),
    }
}
