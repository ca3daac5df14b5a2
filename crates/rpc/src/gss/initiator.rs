//! The client's side: making a context, protecting calls and checking replies.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use krb5::Context;
use sys::gss::{Initiation, Login};

use super::credential::{Credential, MAX_SEQUENCE, Step};
use super::{MAX_TOKEN, RPCSEC_GSS, body};
use crate::auth::{AUTH_NONE, MAX_AUTH_BODY};
use crate::client::{Error, Procedure};
use crate::message::{NULL, decode_verified_reply};
use crate::xdr::{Decoder, Encoder};
use crate::{AuthError, Protection, Refusal};

/// A context with a server. It does no I/O, and serves any number of threads and connections.
pub struct Initiator {
    keys: Context,
    handle: Vec<u8>,
    protection: Protection,
    window: u32,
    calls: AtomicU64,
}

/// What is needed to check the reply to a call.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    xid: u32,
    sequence: u32,
}

impl Initiator {
    /// Logs in to the `nfs/` principal of `host`. `exchange` sends a call with this `xid` to the
    /// program of `procedure`, and returns the reply. Neither has a record mark.
    pub fn create(
        login: Login,
        host: &str,
        protection: Protection,
        (procedure, xid): (Procedure, u32),
        exchange: impl FnOnce(&[u8]) -> Result<Vec<u8>, Error>,
    ) -> Result<Self, Error> {
        let (initiation, token) = Initiation::start(login, &format!("{}@{host}", super::SERVICE))?;
        let mut call = Vec::new();
        let out = &mut Encoder::new(&mut call);
        Procedure { number: NULL, ..procedure }.encode_header(xid, out);
        Credential { step: Step::Init, sequence: 0, protection, handle: &[] }.encode(out);
        out.u32(AUTH_NONE);
        out.opaque(&[]);
        out.opaque(&token);

        let reply = exchange(&call)?;
        let reply = &mut Decoder::new(&reply);
        let (answered, verifier, status) = decode_verified_reply(reply)?;
        status?;
        let handle = reply.opaque(MAX_AUTH_BODY)?.to_vec();
        let (major, minor, window) = (reply.u32()?, reply.u32()?, reply.u32()?);
        if major != 0 {
            return Err(Error::LoginRefused { major, minor });
        }
        let keys = Context::new(initiation.finish(reply.opaque(MAX_TOKEN)?)?)?;
        keys.verify(&window.to_be_bytes(), verifier)?;
        let calls = AtomicU64::new(0);
        (answered == xid)
            .then_some(Self { keys, handle, protection, window, calls })
            .ok_or(Error::Malformed)
    }

    /// Appends a call, whose arguments are protected where `args` writes them.
    pub fn protect(
        &self,
        procedure: Procedure,
        xid: u32,
        out: &mut Encoder,
        args: impl FnOnce(&mut Encoder),
    ) -> Result<Sent, Error> {
        let sequence = u32::try_from(self.calls.fetch_add(1, Relaxed)).ok();
        let sequence = sequence.filter(|sequence| *sequence < MAX_SEQUENCE);
        let sequence = sequence.ok_or(Refusal::Auth(AuthError::CONTEXT_PROBLEM))?;
        let (start, protection) = (out.position(), self.protection);
        procedure.encode_header(xid, out);
        Credential { step: Step::Data, sequence, protection, handle: &self.handle }.encode(out);
        let verifier = self.keys.mic(&out.buffer()[start..]);
        out.u32(RPCSEC_GSS);
        out.opaque(&verifier);
        let body = out.position();
        out.buffer().resize(body + body::room(protection), 0);
        args(out);
        let protected = body::protect(&self.keys, protection, sequence, body, out);
        protected.inspect_err(|_| out.truncate(start))?;
        Ok(Sent { xid, sequence })
    }

    /// Whether the next call would leave this one within the server's window. If it fell out before
    /// the server had looked at it, it would be dropped in silence (RFC 2203, section 5.3.3.1).
    pub fn may_overtake(&self, sent: Sent) -> bool {
        self.calls.load(Relaxed) < u64::from(sent.sequence) + u64::from(self.window)
    }

    /// Returns the results. Under privacy they are in `scratch`.
    pub fn check<'a>(
        &self,
        sent: Sent,
        reply: &'a [u8],
        scratch: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Error> {
        let reply = &mut Decoder::new(reply);
        let (xid, verifier, status) = decode_verified_reply(reply)?;
        if xid != sent.xid {
            return Err(Error::Malformed);
        }
        status?;
        self.keys.verify(&sent.sequence.to_be_bytes(), verifier)?;
        Ok(body::open(&self.keys, self.protection, sent.sequence, reply.rest(), scratch)?)
    }
}
