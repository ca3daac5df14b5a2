//! One connection, with one session and one tree. It signs, and checks every signature.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aws_lc_rs::{cmac, digest, hmac};

use super::command::{CANCEL, NEGOTIATE, SESSION_SETUP, TREE_CONNECT};
use super::status::{MORE_PROCESSING_REQUIRED, PENDING, SUCCESS};
use super::{Fields, PASSWORD, ntlm, number, utf16};
use crate::{PATIENCE, Server};

const SIGNED: u8 = 8;
const BINDING: u8 = 1;

pub struct Client {
    socket: TcpStream,
    pub guid: [u8; 16],
    pub dialect: u16,
    pub next_id: u64,
    pub session_id: u64,
    pub tree_id: u32,
    /// Of each request from now on.
    pub credit_charge: u16,
    key: Option<Vec<u8>>,
    transcript: Vec<u8>,
    unclaimed: Vec<Reply>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u32,
    pub message_id: u64,
    /// From the header on.
    pub message: Vec<u8>,
}

impl Reply {
    /// From the structure size on.
    pub fn body(&self) -> &[u8] {
        &self.message[64..]
    }

    pub fn is_signed(&self) -> bool {
        self.message[16] & SIGNED != 0 && self.message[48..64] != [0; 16]
    }

    /// The output of a query, a listing or a notification.
    pub fn output(&self) -> &[u8] {
        &self.message[number(self.body(), 2, 2)..][..number(self.body(), 4, 4)]
    }

    pub fn ok(self) -> Result<Self, u32> {
        if self.status == SUCCESS { Ok(self) } else { Err(self.status) }
    }
}

impl Client {
    /// The capabilities that it claims: leasing and large messages.
    pub const CAPABILITIES: u32 = 6;

    /// Logged in with SMB 3.1.1, and connected to the share.
    #[track_caller]
    pub fn on_share(server: &Server, user: &str, share: &str) -> Self {
        Self::on_share_at(server.smb_address(), user, share)
    }

    #[track_caller]
    pub fn on_share_at(address: SocketAddr, user: &str, share: &str) -> Self {
        let mut client = Self::connect(address);
        assert_eq!(client.negotiate(&[0x311]).status, SUCCESS, "negotiating");
        assert_eq!(client.log_in(user, PASSWORD), SUCCESS, "logging in");
        assert_eq!(client.tree_connect(share), SUCCESS, "connecting to {share}");
        client
    }

    pub fn connect(address: SocketAddr) -> Self {
        static CLIENTS: AtomicU64 = AtomicU64::new(1);
        let socket = TcpStream::connect(address).expect("a listening server");
        socket.set_read_timeout(Some(PATIENCE)).and(socket.set_nodelay(true)).expect("options");
        Self {
            socket,
            guid: u128::from(CLIENTS.fetch_add(1, Relaxed)).to_le_bytes(),
            dialect: 0,
            next_id: 0,
            session_id: 0,
            tree_id: 0,
            credit_charge: 1,
            key: None,
            transcript: vec![0; 64],
            unclaimed: Vec::new(),
        }
    }

    pub fn negotiate(&mut self, dialects: &[u16]) -> Reply {
        let contexts_at = (100 + 2 * dialects.len()).next_multiple_of(8);
        let body = Fields::new().u16(36).len16(dialects.len()).u16(1).u16(0);
        let body = body.u32(Self::CAPABILITIES).bytes(&self.guid).len32(contexts_at).u32(1);
        let body = dialects.iter().fold(body, |body, dialect| body.u16(*dialect));
        let gap = contexts_at - 64 - body.len();
        let body = body.zeros(gap).u16(1).u16(6).u32(0).u16(1).u16(0).u16(1);
        let reply = self.call_on_record(NEGOTIATE, &body);
        self.transcribe(&reply.message);
        self.dialect = u16::from_le_bytes([reply.body()[4], reply.body()[5]]);
        reply
    }

    /// Joins this connection to the session of `first`, and returns the status. It gets no key, so
    /// it can make no further call.
    pub fn bind(&mut self, first: &Self, user: &str, password: &str) -> u32 {
        self.session_id = first.session_id;
        let mut step = |token: &[u8]| {
            let (id, mut message) = (self.next_id, self.message(SESSION_SETUP, &setup(token)));
            message[66] = BINDING;
            first.sign(&mut message);
            self.send_record(&message);
            self.reply_to(id)
        };
        let challenge = step(&ntlm::negotiate());
        step(&ntlm::authenticate(&challenge.body()[8..], user, password).0).status
    }

    /// Returns the status.
    pub fn log_in(&mut self, user: &str, password: &str) -> u32 {
        let challenge = self.call_on_record(SESSION_SETUP, &setup(&ntlm::negotiate()));
        if challenge.status != MORE_PROCESSING_REQUIRED {
            return challenge.status;
        }
        self.transcribe(&challenge.message);
        self.session_id = number(&challenge.message, 40, 8) as u64;
        let (answer, key) = ntlm::authenticate(&challenge.body()[8..], user, password);
        let reply = self.call_on_record(SESSION_SETUP, &setup(&answer));
        let is_guest = reply.body()[2] != 0;
        if reply.status == SUCCESS && !is_guest {
            self.key = Some(match self.dialect {
                0x311 => derive(&key, b"SMBSigningKey\0", &self.transcript),
                0x300.. => derive(&key, b"SMB2AESCMAC\0", b"SmbSign\0"),
                _ => key,
            });
        }
        reply.status
    }

    /// Returns the status.
    pub fn tree_connect(&mut self, share: &str) -> u32 {
        let path = utf16(&format!(r"\\server\{share}"));
        let body = Fields::new().u16(9).u16(0).u16(72).len16(path.len()).bytes(&path);
        let reply = self.call(TREE_CONNECT, &body);
        self.tree_id = number(&reply.message, 36, 4).try_into().expect("four bytes");
        reply.status
    }

    /// Waits for the final reply.
    pub fn call(&mut self, command: u16, body: &[u8]) -> Reply {
        let id = self.send(command, body);
        self.reply_to(id)
    }

    /// Returns the message id.
    pub fn send(&mut self, command: u16, body: &[u8]) -> u64 {
        let id = self.next_id;
        let mut message = self.message(command, body);
        self.sign(&mut message);
        self.send_record(&message);
        id
    }

    pub fn cancel(&mut self, id: u64) {
        let next_id = std::mem::replace(&mut self.next_id, id);
        self.send(CANCEL, &Fields::new().u32(4));
        self.next_id = next_id;
    }

    /// The next request, neither signed nor sent.
    pub fn message(&mut self, command: u16, body: &[u8]) -> Vec<u8> {
        let header = Fields::new().bytes(b"\xFESMB").u16(64).u16(self.credit_charge).u32(0);
        let header = header.u16(command).u16(64).zeros(8).u64(self.next_id).u32(0);
        self.next_id += u64::from(self.credit_charge);
        header.u32(self.tree_id).u64(self.session_id).zeros(16).bytes(body).0
    }

    /// Does nothing before a login.
    pub fn sign(&self, message: &mut [u8]) {
        self.key.iter().for_each(|key| sign(self.dialect, key, message));
    }

    pub fn send_record(&mut self, record: &[u8]) {
        let len = u32::try_from(record.len()).expect("a length").to_be_bytes();
        // A server that has hung up shows at the next read.
        self.socket.write_all(&[&len, record].concat()).ok();
    }

    /// The final reply.
    pub fn reply_to(&mut self, id: u64) -> Reply {
        self.claim(|reply| reply.message_id == id && reply.status != PENDING)
    }

    /// An interim reply, or the final one if there is none.
    pub fn first_reply_to(&mut self, id: u64) -> Reply {
        self.claim(|reply| reply.message_id == id)
    }

    pub fn next_break(&mut self) -> Reply {
        self.reply_to(u64::MAX)
    }

    /// Waits for the next record. True if the connection ends instead.
    pub fn is_hung_up(&mut self) -> bool {
        !self.receive()
    }

    fn claim(&mut self, is_wanted: impl Fn(&Reply) -> bool) -> Reply {
        loop {
            if let Some(index) = self.unclaimed.iter().position(&is_wanted) {
                return self.unclaimed.remove(index);
            }
            assert!(self.receive(), "the server hung up");
        }
    }

    fn receive(&mut self) -> bool {
        let mut len = [0; 4];
        if let Err(error) = self.socket.read_exact(&mut len) {
            assert_ne!(error.kind(), ErrorKind::WouldBlock, "the server says nothing");
            return false;
        }
        let mut record = vec![0; u32::from_be_bytes(len) as usize];
        self.socket.read_exact(&mut record).expect("a whole record");
        while !record.is_empty() {
            let next = number(&record, 20, 4);
            let message: Vec<u8> =
                record.drain(..if next == 0 { record.len() } else { next }).collect();
            let status = number(&message, 8, 4).try_into().expect("four bytes");
            let reply = Reply { status, message_id: number(&message, 24, 8) as u64, message };
            if reply.is_signed() {
                let mut due = reply.message.clone();
                self.sign(&mut due);
                assert!(due == reply.message, "a reply has a bad signature");
            }
            self.unclaimed.push(reply);
        }
        true
    }

    /// A call whose request counts towards the keys of SMB 3.1.1.
    fn call_on_record(&mut self, command: u16, body: &[u8]) -> Reply {
        let id = self.next_id;
        let message = self.message(command, body);
        self.transcribe(&message);
        self.send_record(&message);
        self.reply_to(id)
    }

    /// Adds a message to those that the keys of SMB 3.1.1 depend on.
    pub fn transcribe(&mut self, message: &[u8]) {
        let hash = digest::digest(&digest::SHA512, &[&self.transcript, message].concat());
        self.transcript = hash.as_ref().into();
    }
}

fn setup(token: &[u8]) -> Fields {
    let fixed = Fields::new().u16(25).u8(0).u8(1).zeros(8);
    fixed.u16(88).len16(token.len()).u64(0).bytes(token)
}

pub fn sign(dialect: u16, key: &[u8], message: &mut [u8]) {
    message[16] |= SIGNED;
    message[48..64].fill(0);
    let signature = if dialect < 0x300 {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().to_vec()
    } else {
        let key = cmac::Key::new(cmac::AES_128, key).expect("a key of 128 bits");
        cmac::sign(&key, message).expect("signing").as_ref().to_vec()
    };
    message[48..64].copy_from_slice(&signature[..16]);
}

pub fn derive(key: &[u8], label: &[u8], context: &[u8]) -> Vec<u8> {
    let input = [&[0, 0, 0, 1], label, &[0], context, &[0, 0, 0, 128]].concat();
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &input).as_ref()[..16].into()
}
