//! What an RPC program implements, and what it is told about each call.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Instant;

use crate::Auth;
use crate::xdr::{Decoder, Encoder, Garbage};

/// One call, apart from its arguments.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub xid: u32,
    pub version: u32,
    pub procedure: u32,
    pub auth: Auth<'a>,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// `None` over UDP.
    pub connection: Option<&'a net::Connection>,
    /// To be called before a wait for a disk or a network, so that other calls go on meanwhile.
    pub will_block: &'a dyn Fn(),
    /// A moment just past, by which the call had arrived.
    pub arrived: Instant,
}

/// Why a call has no results. Errors of the program's own protocol are results, not faults.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fault {
    /// PROC_UNAVAIL.
    NoSuchProcedure,
    /// GARBAGE_ARGS.
    Garbage,
    /// AUTH_ERROR with AUTH_TOOWEAK.
    TooWeak,
    /// SYSTEM_ERR.
    System,
    /// Nothing is sent, and a retransmission runs the call anew.
    NoReply,
}

impl From<Garbage> for Fault {
    fn from(_: Garbage) -> Self {
        Self::Garbage
    }
}

/// Whether a version of a program is offered over UDP, where a sender's address is easily forged.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Udp {
    Never,
    /// Only if the administrator asks for UDP.
    OnRequest,
    Always,
}

/// The server side of an RPC program.
pub trait Program: Send + Sync {
    fn number(&self) -> u32;

    fn versions(&self) -> RangeInclusive<u32>;

    fn udp(&self, _version: u32) -> Udp {
        Udp::Never
    }

    /// Whether running the procedure twice could differ from running it once. A retransmission of
    /// such a call is answered from the duplicate-request cache.
    fn changes_state(&self, version: u32, procedure: u32) -> bool;

    /// Exempts a call from that cache, for a program whose arguments say what a call does.
    fn may_repeat(&self, _args: Decoder) -> bool {
        false
    }

    /// Offers a reply that arrived on a client's connection. Returns whether this program had made
    /// the call (RFC 8881, section 2.10.3.1).
    fn take_reply(&self, _from: &net::Connection, _xid: u32, _results: Option<&[u8]>) -> bool {
        false
    }

    /// Runs any procedure but 0, which the dispatcher answers. On a fault, whatever was encoded is
    /// discarded.
    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault>;
}
