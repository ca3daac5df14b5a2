//! `rpc_gss_cred_t` (RFC 2203, section 5).

use crate::auth::MAX_AUTH_BODY;
use crate::xdr::{Decoder, Encoder, Garbage};
use crate::{AuthError, Protection};

pub const RPCSEC_GSS: u32 = 6;
const VERSION: u32 = 1;
/// Sequence numbers are below this.
pub(super) const MAX_SEQUENCE: u32 = 1 << 31;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Step {
    Data = 0,
    Init = 1,
    Continue = 2,
    Destroy = 3,
}

#[derive(Clone, Copy)]
pub(super) struct Credential<'a> {
    pub(super) step: Step,
    pub(super) sequence: u32,
    pub(super) protection: Protection,
    pub(super) handle: &'a [u8],
}

impl<'a> Credential<'a> {
    /// Reads the flavour, which is known to be RPCSEC_GSS, and the body.
    pub(super) fn decode(call: &mut Decoder<'a>) -> Result<Self, AuthError> {
        match Self::decode_with_version(call) {
            Ok((VERSION, credential)) => Ok(credential),
            // This makes a client try an older version (section 5.1).
            Ok((_, Self { step: Step::Init, .. })) => Err(AuthError::REJECTED_CREDENTIALS),
            _ => Err(AuthError::BAD_CREDENTIALS),
        }
    }

    fn decode_with_version(call: &mut Decoder<'a>) -> Result<(u32, Self), Garbage> {
        let (_flavour, body) = (call.u32()?, &mut Decoder::new(call.opaque(MAX_AUTH_BODY)?));
        let (version, step, sequence) = (body.u32()?, body.u32()? as usize, body.u32()?);
        let steps = [Step::Data, Step::Init, Step::Continue, Step::Destroy];
        let step = *steps.get(step).ok_or(Garbage)?;
        let protection = match (step, body.u32()?) {
            (Step::Init | Step::Continue, _) | (_, 1) => Protection::None,
            (_, 2) => Protection::Integrity,
            (_, 3) => Protection::Privacy,
            _ => return Err(Garbage),
        };
        let credential = Self { step, sequence, protection, handle: body.opaque(MAX_AUTH_BODY)? };
        body.rest().is_empty().then_some((version, credential)).ok_or(Garbage)
    }

    pub(super) fn encode(&self, out: &mut Encoder) {
        let mut bytes = Vec::new();
        let body = &mut Encoder::new(&mut bytes);
        for word in [VERSION, self.step as u32, self.sequence, self.protection as u32] {
            body.u32(word);
        }
        body.opaque(self.handle);
        out.u32(RPCSEC_GSS);
        out.opaque(&bytes);
    }
}
