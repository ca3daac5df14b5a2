//! From a new connection to a tree: NEGOTIATE, SESSION_SETUP and TREE_CONNECT.

pub(crate) mod connect;
mod contexts;
pub(crate) mod negotiate;
pub(crate) mod setup;
pub(crate) mod validate;

use foldhash::HashMap;

use crate::auth::Exchange;
use crate::crypto::{Cipher, Signing, Transcript};
use crate::status::Status;
use crate::wire::{Command, Dialect, Guid, Header};

/// The bits of a security mode.
const SIGNING_ENABLED: u16 = 1;
const SIGNING_REQUIRED: u16 = 2;

/// What a connection has negotiated.
pub(crate) struct Terms {
    pub dialect: Dialect,
    signing: Signing,
    cipher: Option<Cipher>,
    capabilities: u32,
    offer: Offer,
}

/// What a client says of itself when it negotiates, and again when it validates that.
#[derive(PartialEq, Eq)]
struct Offer {
    guid: Guid,
    security_mode: u16,
    capabilities: u32,
    dialects: Vec<u16>,
}

/// A connection's logins that are under way.
#[derive(Default)]
pub(crate) struct Handshakes {
    /// Of the negotiation.
    transcript: Transcript,
    /// By session id.
    unfinished: HashMap<u64, Box<Unfinished>>,
}

struct Unfinished {
    exchange: Exchange,
    transcript: Transcript,
    /// Whether its id was made for it. Any other may not end as a session of its own.
    is_new: bool,
}

impl Handshakes {
    /// Takes note of a reply exactly as it is sent.
    pub(crate) fn transcribe(&mut self, header: &Header, reply: &[u8]) {
        match (header.command, header.status) {
            (Command::NEGOTIATE, Status::SUCCESS) => self.transcript.add(reply),
            (Command::SESSION_SETUP, Status::MORE_PROCESSING_REQUIRED) => {
                let unfinished = self.unfinished.get_mut(&header.session_id);
                unfinished.into_iter().for_each(|login| login.transcript.add(reply));
            }
            _ => {}
        }
    }
}
