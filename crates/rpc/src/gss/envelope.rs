//! Turns a plain reply into the answer to one RPCSEC_GSS call (RFC 2203, section 5.3.3.2).

use std::sync::Arc;

use krb5::Mic;
use net::Outcome;

use super::contexts::Established;
use super::{LONG_BODY, RPCSEC_GSS, body};
use crate::message::{SUCCESS_HEADER, decode_reply, encode_verified_reply};
use crate::xdr::{Decoder, Encoder, opaque_size};
use crate::{Protection, Refusal};

#[derive(Clone)]
pub(crate) struct Envelope {
    context: Arc<Established>,
    xid: u32,
    sequence: u32,
    protection: Protection,
    verifier: Mic,
}

impl Envelope {
    pub(super) fn new(
        context: Arc<Established>,
        xid: u32,
        sequence: u32,
        protection: Protection,
    ) -> Self {
        let verifier = context.keys.mic(&sequence.to_be_bytes());
        Self { context, xid, sequence, protection, verifier }
    }

    /// Has `write` append the reply that AUTH_SYS would get, at such a distance that its results
    /// are already in their place, and then replaces its header.
    pub(crate) fn enclose(
        &self,
        out: &mut Encoder,
        will_block: &dyn Fn(),
        write: impl FnOnce(&mut Encoder) -> Outcome,
    ) -> Outcome {
        let (start, verifier) = (out.position(), (RPCSEC_GSS, &*self.verifier));
        encode_verified_reply(self.xid, verifier, Ok(()), out);
        let mut header = [0; SUCCESS_HEADER + opaque_size(size_of::<Mic>())];
        let (body, header) = (out.position(), &mut header[..out.position() - start]);
        header.copy_from_slice(&out.buffer()[start..]);
        let plain = body + body::room(self.protection) - SUCCESS_HEADER;
        out.buffer().resize(plain, 0);

        let outcome = write(out);
        if outcome != Outcome::Reply {
            out.truncate(start);
            return outcome;
        }
        let status = decode_reply(&mut Decoder::new(&out.buffer()[plain..]));
        if let Err(refusal) = status.map_or(Err(Refusal::System), |(_, status)| status) {
            out.truncate(start);
            encode_verified_reply(self.xid, verifier, Err(refusal), out);
            return Outcome::Reply;
        }
        out.buffer()[start..body].copy_from_slice(header);
        if self.protection != Protection::None && out.position() - body >= LONG_BODY {
            will_block();
        }
        let keys = &self.context.keys;
        if let Err(error) = body::protect(keys, self.protection, self.sequence, body, out) {
            tracing::debug!("cannot protect a reply to {:?}: {error}", self.context.principal);
            out.truncate(start);
            return Outcome::Close;
        }
        Outcome::Reply
    }
}
