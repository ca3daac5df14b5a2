//! The parts of messages that both ends share: record marks and reply headers (RFC 5531 sections
//! 9 and 11).

use net::Fragment;

use crate::Fault;
use crate::auth::{AUTH_NONE, MAX_AUTH_BODY};
use crate::xdr::{Decoder, Encoder, Garbage};

pub(crate) const CALL: u32 = 0;
pub const REPLY: u32 = 1;
pub(crate) const RPC_VERSION: u32 = 2;
/// The procedure of every program that does nothing.
pub(crate) const NULL: u32 = 0;

/// The bytes in front of results, in a reply with an empty verifier.
pub const SUCCESS_HEADER: usize = 24;

const LAST_FRAGMENT: u32 = 1 << 31;

const MSG_ACCEPTED: u32 = 0;
const MSG_DENIED: u32 = 1;

const SUCCESS: u32 = 0;
const PROG_UNAVAIL: u32 = 1;
const PROG_MISMATCH: u32 = 2;
const PROC_UNAVAIL: u32 = 3;
const GARBAGE_ARGS: u32 = 4;
const SYSTEM_ERR: u32 = 5;

const RPC_MISMATCH: u32 = 0;
const AUTH_ERROR: u32 = 1;

#[inline]
pub fn read_mark(mark: [u8; 4]) -> Fragment {
    let mark = u32::from_be_bytes(mark);
    Fragment { len: (mark & !LAST_FRAGMENT) as usize, last: mark & LAST_FRAGMENT != 0 }
}

/// The mark of a record that is one fragment.
#[inline]
pub fn mark(len: u32) -> [u8; 4] {
    (len | LAST_FRAGMENT).to_be_bytes()
}

/// An `auth_stat`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct AuthError(pub u32);

impl AuthError {
    pub const BAD_CREDENTIALS: Self = Self(1);
    pub const REJECTED_CREDENTIALS: Self = Self(2);
    pub const BAD_VERIFIER: Self = Self(3);
    pub const TOO_WEAK: Self = Self(5);
    /// The RPCSEC_GSS context is unknown, or did not sign the call.
    pub const CREDENTIAL_PROBLEM: Self = Self(13);
    /// The RPCSEC_GSS context has expired, or has no sequence numbers left.
    pub const CONTEXT_PROBLEM: Self = Self(14);
}

/// A reply without results.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the server speaks only RPC versions {low} to {high}")]
    RpcVersion { low: u32, high: u32 },
    #[error("the server refused the credentials (status {})", .0.0)]
    Auth(AuthError),
    #[error("the server does not have the program")]
    NoSuchProgram,
    #[error("the server has only versions {low} to {high} of the program")]
    ProgramVersion { low: u32, high: u32 },
    #[error("the server does not have the procedure")]
    NoSuchProcedure,
    #[error("the server could not decode the arguments")]
    Garbage,
    #[error("the server failed")]
    System,
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::NoSuchProcedure => Self::NoSuchProcedure,
            Fault::Garbage => Self::Garbage,
            Fault::TooWeak => Self::Auth(AuthError::TOO_WEAK),
            Fault::System | Fault::NoReply => Self::System,
        }
    }
}

/// Writes all of a reply but its results.
pub(crate) fn encode_reply(xid: u32, status: Result<(), Refusal>, out: &mut Encoder) {
    encode_verified_reply(xid, (AUTH_NONE, &[]), status, out);
}

/// The same with a verifier, which is a flavour and a body. A denial carries none.
pub(crate) fn encode_verified_reply(
    xid: u32,
    verifier: (u32, &[u8]),
    status: Result<(), Refusal>,
    out: &mut Encoder,
) {
    let (kind, detail): (_, &[u32]) = match status {
        Ok(()) => (MSG_ACCEPTED, &[SUCCESS]),
        Err(Refusal::NoSuchProgram) => (MSG_ACCEPTED, &[PROG_UNAVAIL]),
        Err(Refusal::ProgramVersion { low, high }) => (MSG_ACCEPTED, &[PROG_MISMATCH, low, high]),
        Err(Refusal::NoSuchProcedure) => (MSG_ACCEPTED, &[PROC_UNAVAIL]),
        Err(Refusal::Garbage) => (MSG_ACCEPTED, &[GARBAGE_ARGS]),
        Err(Refusal::System) => (MSG_ACCEPTED, &[SYSTEM_ERR]),
        Err(Refusal::RpcVersion { low, high }) => (MSG_DENIED, &[RPC_MISMATCH, low, high]),
        Err(Refusal::Auth(AuthError(status))) => (MSG_DENIED, &[AUTH_ERROR, status]),
    };
    [xid, REPLY, kind].into_iter().for_each(|word| out.u32(word));
    if kind == MSG_ACCEPTED {
        out.u32(verifier.0);
        out.opaque(verifier.1);
    }
    detail.iter().for_each(|&word| out.u32(word));
}

/// Reads what [`encode_reply`] writes.
pub(crate) fn decode_reply(reply: &mut Decoder) -> Result<(u32, Result<(), Refusal>), Garbage> {
    decode_verified_reply(reply).map(|(xid, _, status)| (xid, status))
}

/// An xid, the body of a verifier, and a status.
type Verified<'a> = (u32, &'a [u8], Result<(), Refusal>);

/// Reads all of a reply but its results.
#[inline]
pub fn decode_verified_reply<'a>(reply: &mut Decoder<'a>) -> Result<Verified<'a>, Garbage> {
    let (xid, mut verifier) = (reply.u32()?, &[][..]);
    let refusal = match (reply.u32()?, reply.u32()?) {
        (REPLY, MSG_ACCEPTED) => {
            (_, verifier) = (reply.u32()?, reply.opaque(MAX_AUTH_BODY)?);
            match reply.u32()? {
                SUCCESS => return Ok((xid, verifier, Ok(()))),
                PROG_UNAVAIL => Refusal::NoSuchProgram,
                PROG_MISMATCH => Refusal::ProgramVersion { low: reply.u32()?, high: reply.u32()? },
                PROC_UNAVAIL => Refusal::NoSuchProcedure,
                GARBAGE_ARGS => Refusal::Garbage,
                SYSTEM_ERR => Refusal::System,
                _ => return Err(Garbage),
            }
        }
        (REPLY, MSG_DENIED) => match reply.u32()? {
            RPC_MISMATCH => Refusal::RpcVersion { low: reply.u32()?, high: reply.u32()? },
            AUTH_ERROR => Refusal::Auth(AuthError(reply.u32()?)),
            _ => return Err(Garbage),
        },
        _ => return Err(Garbage),
    };
    Ok((xid, verifier, Err(refusal)))
}
