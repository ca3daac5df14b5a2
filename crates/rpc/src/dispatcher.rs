//! Turns records into calls of programs, and their results into replies.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use net::{Connection, Fragment, Outcome, Request, Splice};

use crate::auth::{AUTH_NONE, TLS_PROBE};
use crate::duplicates::{Duplicates, Key, Seen};
use crate::gss::{Envelope, Message, RPCSEC_GSS};
use crate::message::{self, CALL, NULL, RPC_VERSION, Refusal, encode_reply, encode_verified_reply};
use crate::xdr::{Decoder, Encoder, Garbage};
use crate::{Auth, Call, Fault, Gss, Program, Protection, Udp};

/// Serves a set of programs on one port.
pub struct Dispatcher {
    programs: Vec<Arc<dyn Program>>,
    duplicates: Duplicates<Option<Waiter>>,
    gss: Arc<Gss>,
    udp_requested: bool,
}

/// A duplicate of a running call. Under RPCSEC_GSS it has a sequence number of its own.
struct Waiter {
    connection: Connection,
    envelope: Option<Envelope>,
}

/// Where a record came from.
pub(crate) struct Origin<'a> {
    pub(crate) peer: SocketAddr,
    pub(crate) local: SocketAddr,
    /// Without one, a duplicate of a running call is dropped.
    pub(crate) connection: Option<&'a Connection>,
    pub(crate) will_block: &'a dyn Fn(),
    pub(crate) arrived: Instant,
    pub(crate) splice: Option<&'a Splice<'a>>,
}

impl net::Service for Dispatcher {
    fn fragment(&self, header: [u8; 4]) -> Option<Fragment> {
        Some(message::read_mark(header))
    }

    fn header(&self, len: u32) -> [u8; 4] {
        message::mark(len)
    }

    fn call(&self, request: &Request, record: &mut net::Record, reply: &mut Vec<u8>) -> Outcome {
        let Request { connection, will_block, arrived, splice } = *request;
        let record = record.bytes();
        let (peer, local) = (connection.peer(), connection.local());
        let origin =
            Origin { peer, local, connection: Some(connection), will_block, arrived, splice };
        self.answer(&origin, record, reply).unwrap_or(Outcome::Close)
    }
}

impl Dispatcher {
    pub fn new(programs: Vec<Arc<dyn Program>>) -> Self {
        let (duplicates, gss) = Default::default();
        Self { programs, duplicates, gss, udp_requested: false }
    }

    /// Without it, RPCSEC_GSS is refused like an unknown flavour.
    pub fn with_gss(self, gss: Arc<Gss>) -> Self {
        Self { gss, ..self }
    }

    /// Says whether what is [`Udp::OnRequest`] is offered.
    pub fn with_udp(self, udp_requested: bool) -> Self {
        Self { udp_requested, ..self }
    }

    /// Each version of each program that is served over UDP, or else over TCP.
    pub fn offers(&self, over_udp: bool) -> impl Iterator<Item = (&dyn Program, u32)> {
        let all = self.programs.iter().flat_map(|p| p.versions().map(|version| (&**p, version)));
        all.filter(move |(program, version)| match over_udp.then(|| program.udp(*version)) {
            None | Some(Udp::Always) => true,
            Some(Udp::OnRequest) => self.udp_requested,
            Some(Udp::Never) => false,
        })
    }

    /// Fails if the record is not a call, or too short to say what it calls.
    pub(crate) fn answer(
        &self,
        origin: &Origin,
        record: &[u8],
        reply: &mut Vec<u8>,
    ) -> Result<Outcome, Garbage> {
        let (args, out) = (&mut Decoder::new(record), &mut Encoder::new(reply));
        let (xid, CALL, rpc_version) = (args.u32()?, args.u32()?, args.u32()?) else {
            return self.pass_reply_on(origin.connection.ok_or(Garbage)?, record);
        };
        let without_results = |status, out: &mut Encoder| {
            encode_reply(xid, status, out);
            Ok(Outcome::Reply)
        };
        if rpc_version != RPC_VERSION {
            let (low, high) = (RPC_VERSION, RPC_VERSION);
            return without_results(Err(Refusal::RpcVersion { low, high }), out);
        }
        let (number, version, procedure) = (args.u32()?, args.u32()?, args.u32()?);
        let program = self.find(number, version, origin.connection.is_none());
        let Origin { peer, local, connection, will_block, arrived, splice } = *origin;
        let auth = Auth::None;
        let call =
            Call { xid, version, procedure, auth, peer, local, connection, will_block, arrived };
        let rest = args.rest();
        if Decoder::new(rest).u32() == Ok(RPCSEC_GSS) {
            let message = Message { xid, procedure, program: program.map(drop), record, rest };
            return Ok(self.gss.answer(origin, message, out, |auth, envelope, args, out| {
                self.serve(program, &Call { auth, ..call }, Some(envelope), splice, args, out)
            }));
        }
        if procedure == NULL && rest == TLS_PROBE && connection.is_some_and(|c| c.can_start_tls()) {
            encode_verified_reply(xid, (AUTH_NONE, b"STARTTLS"), Ok(()), out);
            return Ok(Outcome::StartTls);
        }
        // Even NULL refuses unknown flavours, as clients probe with it for what a server can do.
        match Auth::decode(args) {
            Ok(auth) => {
                Ok(self.serve(program, &Call { auth, ..call }, None, splice, args.rest(), out))
            }
            Err(error) => {
                if procedure != NULL {
                    activity::count_refusal(activity::Cause::BadCredentials);
                }
                without_results(Err(Refusal::Auth(error)), out)
            }
        }
    }

    /// Writes the plain reply to a call whose credentials have been accepted.
    fn serve(
        &self,
        program: Result<&dyn Program, Refusal>,
        call: &Call,
        envelope: Option<&Envelope>,
        splice: Option<&Splice>,
        args: &[u8],
        out: &mut Encoder,
    ) -> Outcome {
        let (Ok(program), false) = (program, call.procedure == NULL) else {
            encode_reply(call.xid, program.map(drop), out);
            return Outcome::Reply;
        };
        let args = &mut Decoder::new(args);
        if program.changes_state(call.version, call.procedure) && !program.may_repeat(args.clone())
        {
            return self.run_once(program, call, envelope, args, out);
        }
        let goes_as_it_is = match call.auth {
            Auth::None | Auth::Sys(_) => true,
            Auth::Gss { protection, .. } => protection == Protection::None,
        };
        let out = &mut Encoder::splicing(out.buffer(), splice.filter(|_| goes_as_it_is));
        run(program, call, args, out)
    }

    fn pass_reply_on(&self, from: &Connection, record: &[u8]) -> Result<Outcome, Garbage> {
        let reply = &mut Decoder::new(record);
        let (xid, status) = message::decode_reply(reply)?;
        let results = status.ok().map(|()| reply.rest());
        let is_awaited = self.programs.iter().any(|program| program.take_reply(from, xid, results));
        if is_awaited { Ok(Outcome::Silent) } else { Err(Garbage) }
    }

    fn find(&self, number: u32, version: u32, over_udp: bool) -> Result<&dyn Program, Refusal> {
        let offers = || self.offers(over_udp).filter(|(program, _)| program.number() == number);
        let versions = || offers().map(|(_, version)| version);
        match offers().find(|(_, offered)| *offered == version) {
            Some((program, _)) => Ok(program),
            None => Err(match versions().min().zip(versions().max()) {
                Some((low, high)) => Refusal::ProgramVersion { low, high },
                None => Refusal::NoSuchProgram,
            }),
        }
    }

    fn run_once(
        &self,
        program: &dyn Program,
        call: &Call,
        envelope: Option<&Envelope>,
        args: &mut Decoder,
        out: &mut Encoder,
    ) -> Outcome {
        let key = self.duplicates.key(program.number(), call, args.rest());
        let waiter =
            || Some(Waiter { connection: call.connection?.clone(), envelope: envelope.cloned() });
        match self.duplicates.begin(&key, Instant::now(), waiter, out.buffer()) {
            Seen::Running => return Outcome::Silent,
            Seen::Answered => {}
            Seen::Never => {
                let mut original = Original { duplicates: &self.duplicates, key, xid: call.xid };
                let start = out.position();
                if run(program, call, args, out) == Outcome::Silent {
                    self.duplicates.abandon(&key);
                    return Outcome::Silent;
                }
                original.finish(&out.buffer()[start..]);
            }
        }
        Outcome::Reply
    }
}

fn run(program: &dyn Program, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let start = out.position();
    encode_reply(call.xid, Ok(()), out);
    if let Err(fault) = program.call(call, args, out) {
        out.truncate(start);
        if fault == Fault::NoReply {
            return Outcome::Silent;
        }
        encode_reply(call.xid, Err(fault.into()), out);
    }
    Outcome::Reply
}

/// A call that duplicates may be waiting for. They hear of its end even if it panics.
struct Original<'a> {
    duplicates: &'a Duplicates<Option<Waiter>>,
    key: Key,
    xid: u32,
}

impl Original<'_> {
    fn finish(&mut self, reply: &[u8]) {
        tell(self.duplicates.finish(&self.key, Instant::now(), reply), reply);
    }
}

impl Drop for Original<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut reply = Vec::new();
            encode_reply(self.xid, Err(Refusal::System), &mut Encoder::new(&mut reply));
            tell(self.duplicates.abandon(&self.key), &reply);
        }
    }
}

fn tell(waiters: Vec<Option<Waiter>>, plain: &[u8]) {
    for Waiter { connection, envelope } in waiters.into_iter().flatten() {
        let mut reply = Vec::new();
        let (out, copy) = (&mut Encoder::new(&mut reply), |out: &mut Encoder| {
            out.buffer().extend_from_slice(plain);
            Outcome::Reply
        });
        let outcome = match envelope {
            Some(envelope) => envelope.enclose(out, &|| (), copy),
            None => copy(out),
        };
        if outcome == Outcome::Reply
            && let Err(error) = connection.send(&reply)
        {
            tracing::debug!("cannot answer a retransmission from {}: {error}", connection.peer());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::RangeInclusive;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::message::decode_reply;

    struct Echo;

    impl Program for Echo {
        fn number(&self) -> u32 {
            1
        }

        fn versions(&self) -> RangeInclusive<u32> {
            1..=2
        }

        fn udp(&self, _: u32) -> Udp {
            Udp::Always
        }

        fn changes_state(&self, _: u32, procedure: u32) -> bool {
            procedure == 2
        }

        fn call(&self, _: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
            out.opaque(args.opaque(8)?);
            Ok(())
        }
    }

    proptest! {
        /// Starts from a valid call, as random bytes alone would never get past the header.
        #[test]
        fn a_damaged_call_gets_a_well_formed_reply_or_none(
            damage in vec((0..18_usize, prop_oneof![0..20_u32, any::<u32>()]), 0..4),
            len in prop_oneof![Just(usize::MAX), 0..100_usize],
            tail in vec(any::<u8>(), 0..40),
        ) {
            let mut words = [7, CALL, 2, 1, 1, 2, 1, 24, 0, 0, 5, 5, 1, 5, 0, 0, 4, 9];
            damage.into_iter().for_each(|(index, word)| words[index] = word);
            let record: Vec<_> =
                words.into_iter().flat_map(u32::to_be_bytes).chain(tail).take(len).collect();
            let address = ([127, 0, 0, 1], 1).into();
            let origin = Origin { peer: address, local: address, connection: None, will_block: &|| (), arrived: Instant::now(), splice: None };
            let mut reply = Vec::new();
            match Dispatcher::new(vec![Arc::new(Echo)]).answer(&origin, &record, &mut reply) {
                Ok(outcome) => {
                    prop_assert_eq!(outcome, Outcome::Reply);
                    prop_assert_eq!(decode_reply(&mut Decoder::new(&reply))?.0, words[0]);
                }
                Err(Garbage) => prop_assert!(record.len() < 24 || record[4..8] != [0; 4]),
            }
        }
    }
}
