//! Putting replies together in one record, and protecting them in place (MS-SMB2 3.3.4.1).

use std::sync::Arc;

use net::{MAX_RECORD, Outcome};

use super::Fatal;
use crate::crypto::{Signer, Transform};
use crate::link::{Granting, Link};
use crate::session::Session;
use crate::status::Status;
use crate::wire::{Command, Flags, Header, Writer};

/// The most that a reply has beside its payload.
const OVERHEAD: usize = 1024;
/// How a request can fail before its key is known or its signature has verified.
const KEYLESS: [Status; 3] =
    [Status::USER_SESSION_DELETED, Status::INVALID_PARAMETER, Status::ACCESS_DENIED];
const UNPROTECTED: Fatal = Fatal("a reply cannot be signed or encrypted");

pub(super) struct Replies<'a> {
    link: &'a Link,
    pub sealed_by: Option<Arc<Session>>,
    buffer: &'a mut Vec<u8>,
    /// Where the record starts in the buffer, and where its last reply does.
    start: usize,
    last_start: usize,
    /// The last reply's header is written once it is known whether another follows.
    last: Option<(Header, Option<Arc<Signer>>)>,
    is_compound: bool,
    granting: Option<Granting<'a>>,
    has_granted: bool,
}

impl<'a> Replies<'a> {
    pub(super) fn new(
        link: &'a Link,
        sealed_by: Option<Arc<Session>>,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        Self {
            link,
            sealed_by,
            start: buffer.len(),
            last_start: buffer.len(),
            buffer,
            last: None,
            is_compound: false,
            granting: None,
            has_granted: false,
        }
    }

    /// To be called before a CREATE runs.
    pub(super) fn may_grant(&mut self) {
        self.granting.get_or_insert_with(|| self.link.begin_granting());
    }

    /// Starts a reply of up to `payload` bytes, in a record of its own if need be.
    pub(super) fn begin(&mut self, payload: usize) -> Result<Writer<'_>, Fatal> {
        if self.buffer.len() + payload + OVERHEAD > MAX_RECORD {
            self.send()?;
        }
        if self.last.is_some() {
            self.is_compound = true;
            self.close_last(true)?;
        } else if self.sealed_by.is_some() {
            self.buffer.resize(self.start + Transform::LEN, 0);
        }
        self.last_start = self.buffer.len();
        let mut out = Writer::new(self.buffer);
        out.zeros(Header::LEN);
        Ok(out)
    }

    /// Takes back the reply that was begun. Nothing may be added after this.
    pub(super) fn abandon(&mut self) {
        self.buffer.truncate(self.start);
    }

    /// Ends the reply that was begun, to the request with this header.
    pub(super) fn commit(
        &mut self,
        request: Header,
        status: Status,
        credits: u16,
        signer: Option<Arc<Signer>>,
    ) {
        let signer = signer.filter(|_| self.sealed_by.is_none());
        let mut flags = request.flags & (Flags::RELATED | Flags::PRIORITY | Flags::ASYNC);
        // Clients heed these only with the flag, though they know that there is no signature.
        let is_keyless = KEYLESS.contains(&status)
            && request.flags.contains(Flags::SIGNED)
            && self.sealed_by.is_none();
        flags.set(Flags::SIGNED, signer.is_some() || is_keyless);
        flags.insert(Flags::RESPONSE);
        if (request.command, status) == (Command::CREATE, Status::SUCCESS) {
            let oplock_level = self.buffer.get(self.last_start + Header::LEN + 2);
            self.has_granted |= oplock_level != Some(&0);
        }
        self.last = Some((Header { status, credits, flags, next_command: 0, ..request }, signer));
    }

    /// Sends the replies so far at once, ahead of whatever another thread sends next.
    pub(super) fn send(&mut self) -> Result<(), Fatal> {
        if self.complete()? {
            let sent = self.link.connection.send(&self.buffer[self.start..]);
            sent.map_err(|_| Fatal("it does not take its replies"))?;
        }
        self.buffer.truncate(self.start);
        self.is_compound = false;
        Ok(())
    }

    /// Leaves the record in the buffer, if it can wait there.
    pub(super) fn finish(mut self) -> Result<Outcome, Fatal> {
        if self.has_granted {
            self.send()?;
        }
        Ok(if self.complete()? { Outcome::Reply } else { Outcome::Silent })
    }

    /// False if there is no reply.
    fn complete(&mut self) -> Result<bool, Fatal> {
        if self.last.is_none() {
            return Ok(false);
        }
        self.close_last(false)?;
        if let Some(session) = &self.sealed_by {
            let sealer = session.sealer.as_ref().ok_or(UNPROTECTED)?;
            sealer.seal(session.id, &mut self.buffer[self.start..]).map_err(|_| UNPROTECTED)?;
        }
        Ok(true)
    }

    fn close_last(&mut self, has_next: bool) -> Result<(), Fatal> {
        let Some((mut header, signer)) = self.last.take() else { return Ok(()) };
        let padded = (self.buffer.len() - self.last_start).next_multiple_of(8);
        if self.is_compound {
            self.buffer.resize(self.last_start + padded, 0);
        }
        if has_next {
            header.next_command = padded.try_into().map_err(|_| Fatal("a reply is too long"))?;
        }
        let reply = &mut self.buffer[self.last_start..];
        reply[..Header::LEN].copy_from_slice(&header.encode());
        if let Some(signer) = signer {
            signer.sign(&header, reply).map_err(|_| UNPROTECTED)?;
        }
        if matches!(header.command, Command::NEGOTIATE | Command::SESSION_SETUP) {
            self.link.handshakes.lock().transcribe(&header, reply);
        }
        Ok(())
    }
}

/// Replaces whatever follows the header (MS-SMB2 2.2.2).
pub(super) fn write_error(out: &mut Writer, data: &[u8]) {
    out.truncate(Header::LEN);
    out.u16(9).u16(0).len32(data.len()).bytes(data).zeros(data.is_empty().into());
}
