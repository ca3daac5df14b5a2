//! A connection's bytes, in the clear or under TLS.

use std::io::{IoSlice, Read, Write};
use std::time::{Duration, Instant};

use super::socket::Socket;
use super::tls::{Session, Tls};
use crate::error::Outcome;

pub(super) struct Stream {
    socket: Socket,
    tls: Option<Box<Session>>,
}

impl Stream {
    pub(super) fn plain(socket: Socket) -> Self {
        Self { socket, tls: None }
    }

    pub(super) fn start_tls(&mut self, tls: &Tls, host: &str) -> Outcome {
        self.tls = Some(Box::new(Session::start(tls, host, &mut self.socket)?));
        Ok(())
    }

    pub(super) fn timeout(&self) -> Duration {
        self.socket.timeout()
    }

    pub(super) fn deadline(&self) -> Instant {
        self.socket.deadline()
    }

    pub(super) fn send(&mut self, mut parts: &mut [IoSlice]) -> Outcome {
        let deadline = self.deadline();
        while !parts.is_empty() {
            let sent = match &mut self.tls {
                None => self.socket.transfer(deadline, |tcp| tcp.write_vectored(parts))?,
                Some(tls) => tls.send(&mut self.socket, parts, deadline)?,
            };
            IoSlice::advance_slices(&mut parts, sent);
        }
        Ok(())
    }

    /// Reads at least one byte.
    pub(super) fn receive(&mut self, room: &mut [u8], deadline: Instant) -> Outcome<usize> {
        match &mut self.tls {
            None => self.socket.transfer(deadline, |tcp| tcp.read(room)),
            Some(tls) => tls.receive(&mut self.socket, room, deadline),
        }
    }
}
