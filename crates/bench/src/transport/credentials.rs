//! Who calls: AUTH_SYS (RFC 5531 appendix A).

use rpc::xdr::{Decoder, Encoder};

use crate::error::Outcome;
use crate::options::Options;

const AUTH_NONE: u32 = 0;
const AUTH_SYS: u32 = 1;
const MAX_AUTH_BODY: usize = 400;
const MACHINE_NAME: &[u8] = b"tabard";

pub(super) struct Credentials {
    body: Vec<u8>,
}

impl Credentials {
    pub(super) fn new(options: &Options) -> Self {
        let (stamp, other_groups) = (0, 0);
        let mut body = Vec::new();
        let out = &mut Encoder::new(&mut body);
        out.u32(stamp);
        out.opaque(MACHINE_NAME);
        for word in [options.uid, options.gid, other_groups] {
            out.u32(word);
        }
        Self { body }
    }

    /// Writes a call's credentials and verifier.
    pub(super) fn encode(&self, out: &mut Encoder) {
        out.u32(AUTH_SYS);
        out.opaque(&self.body);
        out.u32(AUTH_NONE);
        out.opaque(&[]);
    }

    /// Reads a reply's verifier. Under AUTH_SYS it proves nothing, so only its form counts.
    pub(super) fn check_verifier(&self, reply: &mut Decoder) -> Outcome {
        let (_flavor, _body) = (reply.u32()?, reply.opaque(MAX_AUTH_BODY)?);
        Ok(())
    }
}
