//! A connection whose handshake is over. While it is idle it holds keys and certificates only.

use std::mem;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::kernel::KernelConnection;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ServerConnectionData;
use rustls::{CertificateError, ContentType, ExtractedSecrets};

use super::Tls;
use super::authorities::{Period, explain};
use super::records::{self, Key, MAX_CONTENT, MAX_SEALED};
use super::transport::Transport;
use crate::connection::Broken;
use crate::server::Shared;
use crate::stream::{Flow, receive};

/// The messages that may follow a handshake (RFC 8446 sections 4.6.3 and 6.1).
const KEY_UPDATE: &[u8] = &[24, 0, 0, 1, 0];
const KEY_UPDATE_AND_REQUEST: &[u8] = &[24, 0, 0, 1, 1];
const CLOSE_NOTIFY: &[u8] = &[1, 0];
const USER_CANCELED: &[u8] = &[1, 90];

/// Records without data: key updates, empty ones and `user_canceled`. They are opened under the
/// connection's lock and lead to no call, so nothing else limits them. Clients send one at a time.
const MAX_DATALESS_IN_A_ROW: usize = 32;
const MAX_DATALESS_PER_READ: usize = 64;

type KeySchedule = KernelConnection<ServerConnectionData>;

pub(crate) struct Session {
    tls: Arc<Tls>,
    peer: SocketAddr,
    /// What the client has shown, its own certificate first.
    chain: Box<[CertificateDer<'static>]>,
    transport: Arc<Transport>,
    /// Under which generation of credentials `transport` was found, and for how long it holds.
    verdict: Option<(u64, Period)>,
    schedule: KeySchedule,
    sending: Key,
    receiving: Key,
    owes_key_update: bool,
    dataless_in_a_row: usize,
    /// Bytes from the socket that are yet to be opened: less than the longest record.
    sealed: Vec<u8>,
    /// Content for which the last read had no room.
    opened: Vec<u8>,
    client_has_closed: bool,
}

impl Session {
    pub(super) fn new(
        tls: Arc<Tls>,
        peer: SocketAddr,
        chain: Box<[CertificateDer<'static>]>,
        (secrets, schedule): (ExtractedSecrets, KeySchedule),
        sealed: Vec<u8>,
    ) -> Result<Self, Broken> {
        Ok(Self {
            tls,
            peer,
            chain,
            transport: Arc::new(Transport::Tls),
            verdict: None,
            schedule,
            sending: Key::new(secrets.tx)?,
            receiving: Key::new(secrets.rx)?,
            owes_key_update: false,
            dataless_in_a_row: 0,
            sealed,
            opened: Vec::new(),
            client_has_closed: false,
        })
    }

    pub(crate) fn held(&self) -> usize {
        self.sealed.capacity() + self.opened.capacity()
    }

    /// Judges the client's certificate again if a date has passed or the files were reloaded.
    pub(crate) fn vouch(&mut self) -> Result<Arc<Transport>, Broken> {
        if let Some((own, intermediates)) = self.chain.split_first() {
            let (current, now) = (self.tls.current.load(), UnixTime::now());
            if !self.verdict.as_ref().is_some_and(|(generation, period)| {
                *generation == current.generation && period.contains(&now.as_secs())
            }) {
                let (certified, period) = (current.authorities.as_ref())
                    .ok_or(CertificateError::UnknownIssuer.into())
                    .and_then(|authorities| authorities.certify(own, intermediates, now))
                    .inspect_err(|error| self.tls.log_refusal(self.peer, &explain(error)))
                    .map_err(|_| Broken::Distrusted)?;
                self.transport = Arc::new(Transport::Mutual(certified));
                self.verdict = Some((current.generation, period));
            }
        }
        Ok(Arc::clone(&self.transport))
    }

    /// Opens records straight into `space`, as far as they fit.
    pub(crate) fn read(
        &mut self,
        socket: &TcpStream,
        space: &mut [u8],
        shared: &Shared,
    ) -> Result<(usize, Flow), Broken> {
        if !self.opened.is_empty() {
            return Ok((self.take_opened(space), Flow::More));
        }
        // Linux cannot follow a key update, but it connects anew and repeats unanswered calls.
        let is_worn =
            self.sending.uses().max(self.receiving.uses()) >= shared.limits.records_per_key;
        if self.client_has_closed || is_worn {
            return Ok((0, Flow::Ended));
        }
        let mut lent = shared.pool.input();
        let buffer = &mut Arc::make_mut(&mut lent)[..space.len().max(MAX_SEALED)];
        let kept = self.sealed.len();
        buffer[..kept].copy_from_slice(&self.sealed);
        let (len, flow) = receive(socket, &mut buffer[kept..])?;
        let filled = self.open_all(&buffer[..kept + len], space)?;
        shared.pool.return_input(lent);
        // The end is told by a read of its own, once the calls before it have been run.
        let more = !self.opened.is_empty()
            || self.client_has_closed
            || (flow == Flow::Ended && filled > 0);
        Ok((filled, if more { Flow::More } else { flow }))
    }

    pub(crate) fn seal(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Broken> {
        if mem::take(&mut self.owes_key_update) {
            self.sending.seal(ContentType::Handshake, KEY_UPDATE, out)?;
            self.sending = Key::new(self.schedule.update_tx_secret().map_err(|_| Broken::TlsKey)?)?;
        }
        let mut contents = bytes.chunks(MAX_CONTENT);
        contents
            .try_for_each(|content| self.sending.seal(ContentType::ApplicationData, content, out))
    }

    /// The last record. It is never a fatal alert, at which Linux would fail the calls that it is
    /// waiting on instead of repeating them.
    pub(crate) fn close(&mut self) -> Result<Vec<u8>, Broken> {
        let mut record = Vec::new();
        self.sending.seal(ContentType::Alert, CLOSE_NOTIFY, &mut record).map(|()| record)
    }

    /// Opens the whole records in `bytes`, and keeps the rest. Returns how much of `space` is used.
    fn open_all(&mut self, mut bytes: &[u8], space: &mut [u8]) -> Result<usize, Broken> {
        let (mut filled, mut overflow, mut dataless) = (0, Vec::new(), 0);
        while !self.client_has_closed
            && let Some(record) = records::first(bytes)?
        {
            bytes = &bytes[record.len()..];
            let (needed, start) = (records::opened_len(record), overflow.len());
            let len;
            if overflow.is_empty() && needed <= space.len() - filled {
                len = self.open(record, &mut space[filled..])?;
                filled += len;
            } else {
                overflow.resize(start + needed, 0);
                len = self.open(record, &mut overflow[start..])?;
                overflow.truncate(start + len);
            }
            dataless += usize::from(len == 0);
            self.dataless_in_a_row = if len == 0 { self.dataless_in_a_row + 1 } else { 0 };
            if dataless > MAX_DATALESS_PER_READ || self.dataless_in_a_row > MAX_DATALESS_IN_A_ROW {
                return Err(Broken::TlsDataless);
            }
        }
        self.sealed = if self.client_has_closed { Vec::new() } else { bytes.to_vec() };
        self.opened = overflow;
        Ok(filled + self.take_opened(&mut space[filled..]))
    }

    /// Returns how much of `out` is filled with the client's data.
    fn open(&mut self, record: &[u8], out: &mut [u8]) -> Result<usize, Broken> {
        let (kind, len) = self.receiving.open(record, out)?;
        match (kind, &out[..len]) {
            (ContentType::ApplicationData, _) => return Ok(len),
            (ContentType::Handshake, message @ (KEY_UPDATE | KEY_UPDATE_AND_REQUEST)) => {
                self.owes_key_update |= message == KEY_UPDATE_AND_REQUEST;
                let next = self.schedule.update_rx_secret();
                self.receiving = Key::new(next.map_err(|_| Broken::TlsKey)?)?;
            }
            (ContentType::Alert, CLOSE_NOTIFY) => self.client_has_closed = true,
            (ContentType::Alert, USER_CANCELED) => {}
            (ContentType::Alert, _) => return Err(Broken::Ended),
            _ => return Err(Broken::TlsRecord),
        }
        Ok(0)
    }

    fn take_opened(&mut self, space: &mut [u8]) -> usize {
        let len = self.opened.len().min(space.len());
        space[..len].copy_from_slice(&self.opened[..len]);
        self.opened = self.opened[len..].to_vec();
        len
    }
}
