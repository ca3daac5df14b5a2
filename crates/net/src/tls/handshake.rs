//! A handshake, advanced by whatever bytes have come and never waiting for more.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};

use super::Tls;
use super::authorities::explain;
use super::records::{self, MAX_SEALED};
use super::session::Session;
use crate::connection::Broken;
use crate::stream::{Flow, receive};

/// The most that a client may send to make a handshake. With a chain of three, it needs 8 KiB.
const MAX_RECEIVED: usize = 64 << 10;
/// What a handshake is charged for rustls's state. The limits on bytes so bound their number.
const STATE_BYTES: usize = 16 << 10;

pub(crate) struct Handshake {
    tls: Arc<Tls>,
    peer: SocketAddr,
    state: UnbufferedServerConnection,
    pending: Vec<u8>,
    /// How much of `pending` rustls has seen. It is shown one record at a time, so that it takes
    /// none of those that follow the handshake.
    shown: usize,
    received: usize,
}

impl Handshake {
    pub(crate) fn new(tls: &Arc<Tls>, peer: SocketAddr) -> Result<Self, Broken> {
        let state = UnbufferedServerConnection::new(Arc::clone(&tls.current.load().config));
        let state = state.map_err(|error| refuse(tls, peer, &explain(&error)))?;
        Ok(Self { tls: Arc::clone(tls), peer, state, pending: Vec::new(), shown: 0, received: 0 })
    }

    /// rustls may keep a copy of all that it is sent.
    pub(crate) fn held(&self) -> usize {
        STATE_BYTES + self.received + self.pending.capacity()
    }

    pub(crate) fn is_done(&self) -> bool {
        !self.state.is_handshaking()
    }

    /// Reads the socket once, by way of `scratch`, and gives its answers to `send`.
    pub(crate) fn advance(
        &mut self,
        socket: &TcpStream,
        scratch: &mut [u8],
        send: &mut dyn FnMut(Vec<u8>),
    ) -> Result<Flow, Broken> {
        let room = scratch.len().min(MAX_SEALED).min(MAX_RECEIVED - self.received);
        let (len, flow) = receive(socket, &mut scratch[..room])?;
        self.received += len;
        self.pending.extend_from_slice(&scratch[..len]);
        let mut answer = Vec::new();
        let outcome = self.digest(&mut answer);
        if !answer.is_empty() {
            send(answer);
        }
        outcome.map(|()| flow).map_err(|why| refuse(&self.tls, self.peer, &why))
    }

    pub(crate) fn into_session(self) -> Result<Session, Broken> {
        let Self { tls, peer, state, pending, shown, .. } = self;
        let chain = state.peer_certificates().unwrap_or_default().into();
        let keys = state.dangerous_into_kernel_connection();
        let (secrets, keys) = keys.map_err(|error| refuse(&tls, peer, &explain(&error)))?;
        tracing::debug!("TLS with {peer}: {:?}", keys.negotiated_cipher_suite());
        Session::new(tls, peer, chain, (secrets, keys), pending[shown..].to_vec())
    }

    fn digest(&mut self, answer: &mut Vec<u8>) -> Result<(), String> {
        while !self.is_done() {
            let next = records::first(&self.pending[self.shown..]);
            let Some(record) = next.map_err(|_| "what the client sends is not TLS")? else {
                if self.received == MAX_RECEIVED {
                    return Err(format!("the handshake is longer than {MAX_RECEIVED} bytes"));
                }
                break;
            };
            self.shown += record.len();
            let mut outcome = Ok(true);
            while outcome == Ok(true) {
                outcome = self.step(answer);
            }
            // A failure leaves an alert to be sent.
            while self.state.wants_write() && self.step(answer).is_ok() {}
            outcome?;
        }
        Ok(())
    }

    /// Returns whether there may be more to do without further input.
    fn step(&mut self, answer: &mut Vec<u8>) -> Result<bool, String> {
        let UnbufferedStatus { discard, state } =
            self.state.process_tls_records(&mut self.pending[..self.shown]);
        let more = match state {
            Ok(ConnectionState::EncodeTlsData(mut data)) => {
                let start = answer.len();
                if let Err(EncodeError::InsufficientSize(size)) = data.encode(&mut []) {
                    answer.resize(start + size.required_size, 0);
                }
                data.encode(&mut answer[start..]).map(|_| true).map_err(|error| error.to_string())
            }
            Ok(ConnectionState::TransmitTlsData(data)) => {
                data.done();
                Ok(true)
            }
            Ok(ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_)) => Ok(false),
            Ok(_) => Err("the client broke off the handshake".into()),
            Err(error) => Err(explain(&error)),
        };
        self.pending.drain(..discard);
        self.shown -= discard;
        more
    }
}

fn refuse(tls: &Tls, peer: SocketAddr, why: &str) -> Broken {
    tls.log_refusal(peer, why);
    Broken::Handshake
}
