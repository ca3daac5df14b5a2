//! Stepping through a COMPOUND (RFC 7530, 15.2; RFC 8881, 16.2).

use activity::{Cause, Protocol};
use rpc::Call;
use rpc::message::SUCCESS_HEADER;
use rpc::xdr::{Decoder, Encoder, Garbage};

use super::clients::{self, Sequenced};
use super::compound::{Compound, Operation};
use super::opcodes::{
    ACCESS, BIND_CONN_TO_SESSION, CREATE_SESSION, DESTROY_CLIENTID, DESTROY_SESSION, EXCHANGE_ID,
    ILLEGAL, OPEN, OPEN_CONFIRM, PUTFH, RECLAIM_COMPLETE, RELEASE_LOCKOWNER, REMOVE, REMOVEXATTR,
    RENAME, RENEW, SEQUENCE, SETATTR, SETCLIENTID, SETCLIENTID_CONFIRM,
};
use super::status::{Outcome, Status};
use super::{Nfs4, counting, files, objects};
use crate::credentials::Credentials;
use crate::reading::Passing;
use crate::request::Request;

pub(super) const MAX_OPERATIONS: u32 = 128;
/// Of a call or a reply, with its RPC header: 1 MiB of data and room to describe it.
pub(super) const MAX_MESSAGE: u32 = (1 << 20) + 4096;
const MAX_TAG_LEN: usize = 1024;
/// The last operation of each minor version.
const LAST_OPCODES: [u32; 3] = [RELEASE_LOCKOWNER, RECLAIM_COMPLETE, REMOVEXATTR];

pub(super) struct Header<'a> {
    tag: &'a [u8],
    pub minor: u32,
    pub operations: u32,
}

impl<'a> Header<'a> {
    pub(super) fn decode(args: &mut Decoder<'a>) -> Result<Self, Garbage> {
        Ok(Self { tag: args.opaque(MAX_TAG_LEN)?, minor: args.u32()?, operations: args.u32()? })
    }

    fn check(&self) -> Outcome {
        match self.minor {
            3.. => Err(Status::MinorVersMismatch),
            0 if self.operations > MAX_OPERATIONS => Err(Status::Resource),
            // Unicode says that these two are not characters.
            _ => match str::from_utf8(self.tag) {
                Ok(tag) if !tag.contains(['\u{fffe}', '\u{ffff}']) => Ok(()),
                _ => Err(Status::Inval),
            },
        }
    }
}

pub(super) fn run(
    server: &Nfs4,
    call: &Call,
    args: &mut Decoder,
    out: &mut Encoder,
) -> Result<(), Garbage> {
    let (call_size, header) = (args.rest().len(), Header::decode(args)?);
    let start = out.position();
    out.u32(Status::Ok as u32);
    out.opaque(header.tag);
    let count_at = out.position();
    out.u32(0);

    let counted = activity::Call::begin(Protocol::Nfs4, call.arrived);
    let table = server.exports.current();
    let reply_end = start + MAX_MESSAGE as usize - SUCCESS_HEADER;
    let credentials = Credentials::of(call, &table);
    let request = Request::new(&table, &credentials, false);
    let compound = Compound::new(server, call, request, header.minor, reply_end);
    let (operations, too_big) = (header.operations, Status::Resource);
    let purpose = activity::Operation::Other;
    let mut run =
        Run { compound, operations, call_size, start, done: 0, too_big, slot: None, purpose };
    let outcome =
        header.check().and_then(|()| (0..operations).try_for_each(|_| run.step(args, out)));
    // A kept reply was counted when it was made.
    if !matches!(run.slot, Some(Sequenced::Repeated(_))) {
        crate::counting::end(counted, call, run.purpose, outcome.err().and_then(counting::failure));
    }
    out.patch_u32(start, outcome.err().unwrap_or(Status::Ok) as u32);
    out.patch_u32(count_at, run.done);
    match run.slot {
        Some(Sequenced::New(slot)) if !out.has_spliced() => slot.finish(&out.buffer()[start..]),
        Some(Sequenced::Repeated(Some(reply))) => {
            out.truncate(start);
            out.fixed(&reply);
        }
        Some(Sequenced::New(_) | Sequenced::Repeated(None)) | None => {}
    }
    Ok(())
}

struct Run<'a> {
    compound: Compound<'a>,
    operations: u32,
    call_size: usize,
    /// Where the reply starts.
    start: usize,
    /// How many results it has.
    done: u32,
    /// What passing `reply_end` is called.
    too_big: Status,
    slot: Option<Sequenced>,
    /// What the call is counted as.
    purpose: activity::Operation,
}

impl Run<'_> {
    fn step(&mut self, args: &mut Decoder, out: &mut Encoder) -> Outcome {
        let known = ACCESS..=LAST_OPCODES[self.compound.minor as usize];
        let opcode = Some(args.u32()?).filter(|opcode| known.contains(opcode)).unwrap_or(ILLEGAL);
        out.u32(opcode);
        out.u32(Status::Ok as u32);
        let body = out.position();
        self.compound.keep_result = false;
        self.compound.passing = self.passing();
        let mut outcome = if opcode == SEQUENCE && self.done == 0 {
            self.sequence(args, out)
        } else {
            self.choose(opcode, args).and_then(|operation| operation(&mut self.compound, args, out))
        };
        if out.position() > self.compound.reply_end {
            (outcome, self.compound.keep_result) = (Err(self.too_big), false);
        }
        self.done += 1;
        // What a refused handle was put for comes next.
        let aim = (opcode == PUTFH && outcome.is_err()).then(|| args.u32().ok()).flatten();
        self.purpose = self.purpose.max(counting::operation(aim.unwrap_or(opcode)));
        outcome.map_err(|status| {
            if !self.compound.keep_result {
                out.truncate(body);
                if opcode == SETATTR {
                    out.u32(0); // Even a failure says which attributes were set.
                }
            }
            let status = self.final_status(opcode, status);
            out.patch_u32(body - 4, status as u32);
            status
        })
    }

    /// A later operation could change spliced data, and a kept reply would lack it.
    fn passing(&self) -> Passing {
        let is_kept = matches!(&self.slot, Some(Sequenced::New(slot)) if slot.must_keep_reply());
        if self.is_at_last() && !is_kept { Passing::MaySplice } else { Passing::Copied }
    }

    fn is_at_last(&self) -> bool {
        self.done + 1 == self.operations
    }

    fn sequence(&mut self, args: &mut Decoder, out: &mut Encoder) -> Outcome {
        let slot =
            clients::sequence(&mut self.compound, self.operations, self.call_size, args, out)?;
        if let Sequenced::New(slot) = &slot {
            let (room, too_big) = slot.room();
            self.compound.reply_end = self.start + room.saturating_sub(SUCCESS_HEADER);
            self.too_big = too_big;
        }
        self.slot = Some(slot);
        Ok(())
    }

    fn choose(&self, opcode: u32, args: &Decoder) -> Outcome<Operation> {
        if opcode == ILLEGAL {
            return Err(Status::OpIllegal);
        }
        if self.compound.minor > 0 {
            self.check_place(opcode, args)?;
        }
        // The file may be open on a client that has yet to reclaim it.
        if matches!(opcode, REMOVE | RENAME) && self.compound.in_grace() {
            return Err(Status::Grace);
        }
        let operation = objects::operation(opcode).or_else(|| files::operation(opcode));
        operation.or_else(|| clients::operation(opcode)).ok_or(Status::NotSupp)
    }

    /// The rules of sessions (RFC 8881, 2.10.6.1.3, 18.37.3 and 18.46.3).
    fn check_place(&self, opcode: u32, args: &Decoder) -> Outcome {
        let needs_no_session = matches!(
            opcode,
            BIND_CONN_TO_SESSION
                | CREATE_SESSION
                | DESTROY_CLIENTID
                | DESTROY_SESSION
                | EXCHANGE_ID
        );
        let is_last = self.is_at_last();
        match (opcode, &self.slot) {
            (_, None) if !needs_no_session => Err(Status::OpNotInSession),
            (_, None) if !is_last => Err(Status::NotOnlyOp),
            (OPEN_CONFIRM | RELEASE_LOCKOWNER | RENEW | SETCLIENTID | SETCLIENTID_CONFIRM, _) => {
                Err(Status::NotSupp)
            }
            (SEQUENCE, _) => Err(Status::SequencePos),
            // Nothing runs twice. If the first reply was kept, it replaces this one.
            (_, Some(Sequenced::Repeated(_))) => Err(Status::RetryUncachedRep),
            (BIND_CONN_TO_SESSION, Some(_)) => Err(Status::NotOnlyOp),
            (DESTROY_SESSION, Some(Sequenced::New(slot)))
                if !is_last && args.rest().starts_with(slot.session_id()) =>
            {
                Err(Status::NotOnlyOp)
            }
            _ => Ok(()),
        }
    }

    fn final_status(&self, opcode: u32, status: Status) -> Status {
        if let (Status::RoFs, Ok(file)) = (status, self.compound.file()) {
            file.export.note_read_only(&self.compound.request.visitor);
        }
        if status == Status::Resource {
            activity::note_refusal(Cause::Limit);
        }
        // Version 4.1 dropped RESOURCE.
        match (status, opcode) {
            _ if self.compound.minor == 0 => status,
            (Status::Resource, OPEN | CREATE_SESSION) => Status::NoSpc,
            (Status::Resource, _) => Status::Delay,
            _ => status,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_must_be_text() {
        let check = |tag| Header { tag, minor: 0, operations: 1 }.check();
        assert_eq!(check("naïve".as_bytes()), Ok(()));
        for bad in [&b"\xc0\xaf"[..], "\u{fffe}".as_bytes()] {
            assert_eq!(check(bad), Err(Status::Inval));
        }
    }
}
