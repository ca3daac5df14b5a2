//! Who calls: AUTH_SYS (RFC 5531 appendix A), or Kerberos (RFC 2203).

use rpc::client::{Error, Procedure};
use rpc::gss::{Initiator, Sent};
use rpc::xdr::{Decoder, Encoder};
use rpc::{AUTH_NONE, AUTH_SYS, Protection, message};

use super::{Arguments, Loan};
use crate::error::{Cause, Outcome};
use crate::options::{MAX_DEPTH, Options};

const MACHINE_NAME: &[u8] = b"tabard";

pub(super) enum Credentials {
    Sys { body: Vec<u8> },
    Kerberos(Box<Kerberos>),
}

pub(super) struct Kerberos {
    context: Initiator,
    protection: Protection,
    /// Each slot's unanswered call.
    sent: [Option<Sent>; MAX_DEPTH as usize],
    /// The latest reply, decrypted.
    scratch: Vec<u8>,
}

impl Credentials {
    pub(super) fn sys(options: &Options) -> Self {
        let (stamp, other_groups) = (0, 0);
        let mut body = Vec::new();
        let out = &mut Encoder::new(&mut body);
        out.u32(stamp);
        out.opaque(MACHINE_NAME);
        out.words([options.uid, options.gid, other_groups]);
        Self::Sys { body }
    }

    pub(super) fn kerberos(context: Initiator, protection: Protection) -> Self {
        let (sent, scratch) = ([None; _], Vec::new());
        Self::Kerberos(Box::new(Kerberos { context, protection, sent, scratch }))
    }

    pub(super) fn allow_another_call(&self) -> bool {
        let Self::Kerberos(kerberos) = self else { return true };
        kerberos.sent.iter().flatten().all(|&sent| kerberos.context.may_overtake(sent))
    }

    /// Appends a call to `queue`, but for the data that is returned.
    pub(super) fn encode_call(
        &mut self,
        slot: usize,
        (procedure, xid): (Procedure, u32),
        queue: &mut Vec<u8>,
        arguments: impl FnOnce(&mut Arguments),
    ) -> Outcome<Option<Loan>> {
        let out = &mut Encoder::new(queue);
        let mut lent = None;
        let write = |out: &mut Encoder, may_lend| {
            let mut call = Arguments { out: Encoder::new(out.buffer()), may_lend, lent: None };
            arguments(&mut call);
            lent = call.lent;
        };
        match self {
            Self::Sys { body } => {
                procedure.encode_header(xid, out);
                out.u32(AUTH_SYS);
                out.opaque(body);
                out.words([AUTH_NONE, 0]);
                write(out, true);
            }
            Self::Kerberos(kerberos) => {
                let may_lend = kerberos.protection == Protection::None;
                let sent =
                    kerberos.context.protect(procedure, xid, out, |out| write(out, may_lend));
                kerberos.sent[slot] = Some(sent?);
            }
        }
        Ok(lent)
    }

    /// The results in the reply to a slot's call.
    pub(super) fn open<'a>(&'a mut self, slot: usize, record: &'a [u8]) -> Outcome<Decoder<'a>> {
        let Self::Kerberos(kerberos) = self else {
            // Under AUTH_SYS a verifier proves nothing, so only its form counts.
            return accepted(record).map(|(_verifier, results)| results);
        };
        let sent = kerberos.sent[slot].take().expect("a slot that waits has made a call");
        match kerberos.context.check(sent, record, &mut kerberos.scratch) {
            Ok(results) => Ok(Decoder::new(results)),
            Err(Error::Malformed | Error::Kerberos(_)) => {
                Err(Cause::Other("the reply fails Kerberos's check".into()))
            }
            Err(Error::Refused(refusal)) => Err(refusal.into()),
            Err(error) => Err(error.into()),
        }
    }
}

/// The body of a reply's verifier, and its results (RFC 5531 section 9).
pub(super) fn accepted(record: &[u8]) -> Outcome<(&[u8], Decoder<'_>)> {
    let mut reply = Decoder::new(record);
    let (_xid, verifier, status) = message::decode_verified_reply(&mut reply)?;
    status?;
    Ok((verifier, reply))
}
