//! One connection. It keeps the ids and the keys right, whatever the bodies are.

use std::sync::Arc;

use smb::Smb;
use testkit::smb::command::{CANCEL, NEGOTIATE, SESSION_SETUP, TREE_CONNECT};
use testkit::smb::status::{MORE_PROCESSING_REQUIRED, PENDING, SUCCESS};
use testkit::smb::{Fields, Reply, number};

use super::keys::{Keys, Transcript};
use super::{COMPOUND, LARGE, RELATED, REPLAYED, SEALED, SHARES, SIGNED, replies, tokens};
use crate::input::find;
use crate::line::Line;

pub(super) struct Client {
    line: Line,
    dialect: u16,
    next_id: u64,
    /// The last request that had to wait.
    pending_id: u64,
    session_id: u64,
    tree_ids: [u32; SHARES.len()],
    transcript: Transcript,
    /// From NTLM's challenge, and what the answer to it yields.
    pub nonce: [u8; 8],
    pub login_key: Option<Vec<u8>>,
    keys: Option<Keys>,
    compound: Vec<u8>,
}

impl Client {
    pub(super) fn connect(smb: Arc<Smb>) -> Self {
        Self {
            line: Line::to(smb),
            dialect: 0,
            next_id: 0,
            pending_id: 0,
            session_id: 0,
            tree_ids: [0; _],
            transcript: Transcript::new(),
            nonce: [0; _],
            login_key: None,
            keys: None,
            compound: Vec::new(),
        }
    }

    pub(super) fn log_in(&mut self, dialect: u16, user: &str) {
        self.send(0, NEGOTIATE, 0, &tokens::negotiate(&[dialect], &[]));
        let statuses = [tokens::ntlm_negotiate(), tokens::ntlm_answer(user, &[])].map(|token| {
            let body = tokens::setup(0, token, self);
            self.send(0, SESSION_SETUP, 0, &body)[0].status
        });
        assert_eq!(statuses, [MORE_PROCESSING_REQUIRED, SUCCESS], "{user:?} cannot log in");
    }

    /// To bind this connection to another's session.
    pub(super) fn join(&mut self, other: &Self) {
        (self.session_id, self.tree_ids) = (other.session_id, other.tree_ids);
        self.keys.clone_from(&other.keys);
    }

    pub(super) fn is_open(&self) -> bool {
        self.line.is_open()
    }

    pub(super) fn has_tree(&self, share: usize) -> bool {
        self.tree_ids[share] != 0 || !self.compound.is_empty()
    }

    pub(super) fn send(
        &mut self,
        flags: u8,
        command: u16,
        share: usize,
        body: &[u8],
    ) -> Vec<Reply> {
        let request = self.request(flags, command, share, body);
        self.compound.extend(&request);
        if flags & COMPOUND != 0 {
            return Vec::new();
        }
        let mut record = std::mem::take(&mut self.compound);
        if let Some(keys) = self.keys.as_ref().filter(|_| flags & SEALED != 0) {
            record = keys.seal(self.session_id, record);
        }
        let replies = self.exchange(record);
        if let Some(reply) = replies.last() {
            self.follow(command, share, &request, reply);
        }
        replies
    }

    pub(super) fn exchange(&mut self, record: Vec<u8>) -> Vec<Reply> {
        // SMB1's only request uses up an id.
        self.next_id += u64::from(record.starts_with(b"\xFFSMB"));
        self.line.call(record).map(|record| self.read(record)).unwrap_or_default()
    }

    pub(super) fn unasked(&mut self) -> Vec<Reply> {
        let records = Vec::from_iter(std::iter::from_fn(|| self.line.unasked()));
        records.into_iter().flat_map(|record| self.read(record)).collect()
    }

    fn request(&mut self, flags: u8, command: u16, share: usize, body: &[u8]) -> Vec<u8> {
        let charge = if flags & LARGE != 0 && self.dialect > 0x202 { 16 } else { 1 };
        let id = if command == CANCEL { self.pending_id } else { self.next_id };
        self.next_id += if command == CANCEL { 0 } else { u64::from(charge) };
        let bit = |flag: u8, bit: u32| if flags & flag == 0 { 0 } else { bit };
        let next = if flags & COMPOUND == 0 { 0 } else { (64 + body.len()).next_multiple_of(8) };
        let header =
            Fields::new().bytes(b"\xFESMB").u16(64).u16(charge).u32(0).u16(command).u16(64);
        let header =
            header.u32(bit(RELATED, 4) | bit(REPLAYED, 1 << 29)).len32(next).u64(id).u32(0);
        let mut request = header.u32(self.tree_ids[share]).u64(self.session_id).zeros(16).0;
        request.extend(body);
        request.resize(request.len().max(next), 0);
        if let Some(keys) = self.keys.as_ref().filter(|_| flags & SIGNED != 0) {
            keys.sign(&mut request);
        }
        request
    }

    fn read(&mut self, record: Vec<u8>) -> Vec<Reply> {
        let plain = match record.starts_with(b"\xFDSMB") {
            true => self.keys.as_ref().and_then(|keys| keys.open(record)).unwrap_or_default(),
            false => record,
        };
        let replies = replies::split(&plain);
        let pending = replies.iter().rfind(|reply| reply.status == PENDING);
        self.pending_id = pending.map_or(self.pending_id, |reply| reply.message_id);
        replies
    }

    fn follow(&mut self, command: u16, share: usize, request: &[u8], reply: &Reply) {
        let message = &reply.message;
        match (command, reply.status) {
            (NEGOTIATE, SUCCESS) => {
                self.dialect = number(message, 68, 2).try_into().expect("two bytes");
                self.transcript.add(request).add(message);
            }
            (SESSION_SETUP, MORE_PROCESSING_REQUIRED) => {
                self.session_id = number(message, 40, 8) as u64;
                self.transcript.add(request).add(message);
                if let Some(at) = find(message, b"NTLMSSP\0\x02") {
                    self.nonce.copy_from_slice(&message[at + 24..][..8]);
                }
            }
            (SESSION_SETUP, SUCCESS) => {
                self.session_id = number(message, 40, 8) as u64;
                let transcript = self.transcript.add(request);
                let made =
                    self.login_key.take().map(|key| Keys::new(self.dialect, &key, transcript));
                self.keys = self.keys.take().or(made);
            }
            (TREE_CONNECT, SUCCESS) => {
                self.tree_ids[share] = number(message, 36, 4).try_into().expect("four bytes");
            }
            _ => {}
        }
    }
}
