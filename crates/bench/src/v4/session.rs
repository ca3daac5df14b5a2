//! A client id and its session (RFC 8881 sections 2.4 and 2.10).

use rpc::AUTH_NONE;
use rpc::xdr::Decoder;

use super::compound::{
    COMPOUND, CREATE_SESSION, Compound, DESTROY_CLIENTID, DESTROY_SESSION, EXCHANGE_ID, Operation,
    RECLAIM_COMPLETE, Results, SEQUENCE,
};
use crate::error::{Error, Outcome, ensure};
use crate::patience::patiently;
use crate::pattern::MAX_TRANSFER;
use crate::transport::{Arguments, Link};

/// More than all that surrounds the data in a call or a reply.
const OVERHEAD: u32 = 1024;
/// More than the longest reply that must be cached, which is OPEN's.
const MAX_CACHED_REPLY: u32 = 4096;
/// More than any of our compounds has.
const MAX_OPERATIONS: u32 = 8;

type SessionId = [u8; 16];

#[derive(Default)]
pub(super) struct Session {
    client_id: Option<u64>,
    id: Option<SessionId>,
    /// The sequence id of each slot's next call.
    sequences: Vec<u32>,
    highest_slot: u32,
    /// How much data fits.
    pub room_in_call: u32,
    pub room_in_reply: u32,
}

impl Session {
    pub(super) fn establish(&mut self, link: &mut Link, slots: u16) -> Result<(), Error> {
        let (client_id, sequence) = exchange_id(link)?;
        self.client_id = Some(client_id);
        let arguments = |out: &mut Arguments| {
            out.u64(client_id);
            out.u32(sequence);
            encode_wishes(slots, out);
        };
        alone(link, CREATE_SESSION, arguments, |results| self.accept(results, slots))?;

        let for_one_file_system = false;
        let reclaimed = self.call(
            link,
            |compound| compound.add(RECLAIM_COMPLETE).bool(for_one_file_system),
            |results| results.of(RECLAIM_COMPLETE).map(drop),
        );
        reclaimed.map_err(|cause| cause.during(RECLAIM_COMPLETE.name))
    }

    fn accept(&mut self, results: &mut Decoder, slots: u16) -> Outcome {
        self.id = Some(results.fixed()?);
        let (_sequence, _flags, _padding) = (results.u32()?, results.u32()?, results.u32()?);
        self.room_in_call = room_in(results.u32()?);
        self.room_in_reply = room_in(results.u32()?);
        let (_cached, _operations, granted) = (results.u32()?, results.u32()?, results.u32()?);
        ensure!(granted >= slots.into(), "the server grants {granted} slots: lower --depth");
        self.sequences = vec![1; slots.into()];
        self.highest_slot = u32::from(slots) - 1;
        Ok(())
    }

    pub(super) fn destroy(&mut self, link: &mut Link) -> Result<(), Error> {
        if let Some(id) = self.id.take() {
            alone(link, DESTROY_SESSION, |out| out.fixed(&id), |_| Ok(()))?;
        }
        let Some(client_id) = self.client_id.take() else { return Ok(()) };
        alone(link, DESTROY_CLIENTID, |out| out.u64(client_id), |_| Ok(()))
    }

    pub(super) fn client_id(&self) -> u64 {
        self.client_id.unwrap_or_default()
    }

    /// Starts a compound with SEQUENCE.
    pub(super) fn begin<'a, 'b>(
        &self,
        out: &'a mut Arguments<'b>,
        slot: usize,
        cache_reply: bool,
    ) -> Compound<'a, 'b> {
        let mut compound = Compound::new(out);
        let out = compound.add(SEQUENCE);
        out.fixed(&self.id.expect("an established session"));
        let slot_id = u32::try_from(slot).expect("a slot");
        out.words(&[self.sequences[slot], slot_id, self.highest_slot, cache_reply.into()]);
        compound
    }

    /// Checks the result of SEQUENCE, and lets `read` take the others.
    pub(super) fn decode<'b, T>(
        &mut self,
        slot: usize,
        reply: &mut Decoder<'b>,
        read: impl FnOnce(&mut Results<'_, 'b>) -> Outcome<T>,
    ) -> Outcome<T> {
        Results::decode(reply, |results| {
            let result = results.of(SEQUENCE)?;
            // The slot moves on if SEQUENCE succeeds, whatever follows (section 2.10.6.1.2).
            let sequence = self.sequences[slot];
            self.sequences[slot] = sequence.wrapping_add(1);
            let echo = (Some(result.fixed()?), result.u32()?, result.u32()? as usize);
            ensure!(
                echo == (self.id, sequence, slot),
                "SEQUENCE names another session, slot or sequence id than the call"
            );
            let _highest_slots_and_flags = result.fixed::<12>()?;
            read(results)
        })
    }

    /// Makes a call and waits for its results, with no other in flight.
    pub(super) fn call<T>(
        &mut self,
        link: &mut Link,
        operations: impl Fn(&mut Compound),
        read: impl Fn(&mut Results) -> Outcome<T>,
    ) -> Outcome<T> {
        patiently(link.timeout(), || {
            let reply =
                &mut link.call(COMPOUND, |out| operations(&mut self.begin(out, 0, false)))?;
            self.decode(0, reply, &read)
        })
    }
}

/// Returns a new client id, and the sequence id with which to create its session.
fn exchange_id(link: &mut Link) -> Result<(u64, u32), Error> {
    let (owner, verifier) =
        (format!("tabard bench {:032x}", fastrand::u128(..)), fastrand::u64(..));
    let (flags, state_protection, implementation_ids) = (0, 0, 0);
    let arguments = |out: &mut Arguments| {
        out.u64(verifier);
        out.opaque(owner.as_bytes());
        out.words(&[flags, state_protection, implementation_ids]);
    };
    alone(link, EXCHANGE_ID, arguments, |results| Ok((results.u64()?, results.u32()?)))
}

/// The rest of CREATE_SESSION's arguments. No callback is wanted, but one must be described.
fn encode_wishes(slots: u16, out: &mut Arguments) {
    const CALLBACK_PROGRAM: u32 = 0x4000_0000;
    let (flags, padding, rdma) = (0, 0, 0);
    let channel = |message, cached, operations, slots| {
        [padding, message, message, cached, operations, slots, rdma]
    };
    out.u32(flags);
    out.words(&channel(MAX_TRANSFER + OVERHEAD, MAX_CACHED_REPLY, MAX_OPERATIONS, slots.into()));
    out.words(&channel(4096, 0, 2, 1));
    out.words(&[CALLBACK_PROGRAM, 1, AUTH_NONE]);
}

/// How much data a message of this size can carry: whole pages, unless it is tiny.
fn room_in(message: u32) -> u32 {
    const PAGE: u32 = 4096;
    let room = message.saturating_sub(OVERHEAD);
    if room < PAGE { room } else { room - room % PAGE }
}

/// Calls an operation that needs no session.
fn alone<T>(
    link: &mut Link,
    operation: Operation,
    arguments: impl Fn(&mut Arguments),
    mut read: impl FnMut(&mut Decoder) -> Outcome<T>,
) -> Result<T, Error> {
    let outcome = patiently(link.timeout(), || {
        let reply = &mut link.call(COMPOUND, |out| arguments(Compound::new(out).add(operation)))?;
        Results::decode(reply, |results| read(results.of(operation)?))
    });
    outcome.map_err(|cause| cause.during(operation.name))
}
