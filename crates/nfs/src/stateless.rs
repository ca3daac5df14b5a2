//! The program for NFSv2 and NFSv3, and how its procedures and those of NFS_ACL are run.

use std::ops::RangeInclusive;
use std::sync::Arc;

use activity::{Operation, Protocol};
use exports::Live;
use rpc::xdr::{Decoder, Encoder};
use rpc::{Call, Fault, Program, Udp};

use crate::credentials::Credentials;
use crate::exchange::Exchange;
use crate::failure::{Failure, Outcome, Status};
use crate::request::Request;
use crate::turns::{Turns, Visit};
use crate::vouchers::Vouchers;
use crate::{counting, v2, v3};

pub struct Nfs {
    pub(crate) exports: Arc<Live>,
    versions: RangeInclusive<u32>,
    pub(crate) turns: Turns,
    pub(crate) cookies: v2::Cookies,
    pub(crate) vouchers: Arc<Vouchers>,
}

pub(crate) struct Procedure {
    /// Encodes what follows the status of a successful reply.
    pub run: fn(&mut Exchange, &mut Decoder, &mut Encoder) -> Outcome,
    pub effect: Effect,
    /// What a failed reply of version 3 says of each handle in the call.
    pub on_failure: &'static [v3::Report],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Describes a file, as clients ask while they mount it.
    Describes,
    Reads,
    ReadsEntries,
    Changes,
}

impl Nfs {
    /// `versions` lie within 2 to 3.
    pub fn new(exports: Arc<Live>, versions: RangeInclusive<u32>) -> Self {
        Self {
            exports,
            versions,
            turns: Turns::new(),
            cookies: v2::Cookies::new(),
            vouchers: Arc::new(Vouchers::new()),
        }
    }

    pub(crate) fn run(
        &self,
        procedure: &Procedure,
        operation: Operation,
        call: &Call,
        args: &mut Decoder,
        out: &mut Encoder,
    ) -> Result<(), Fault> {
        let protocol = if call.version == 2 { Protocol::Nfs2 } else { Protocol::Nfs3 };
        let counted = activity::Call::begin(protocol, call.arrived);
        let table = self.exports.current();
        let credentials = Credentials::of(call, &table);
        let request = Request::new(&table, &credentials, procedure.effect == Effect::Describes);
        let visit = match procedure.effect {
            Effect::Describes => Visit::Glance,
            Effect::Reads => Visit::Approach,
            Effect::ReadsEntries | Effect::Changes => Visit::Inside,
        };
        let mut exchange = Exchange::new(self, call, request, visit);
        let start = out.position();
        out.u32(Status::Ok as u32);
        let outcome = (procedure.run)(&mut exchange, args, out);
        counting::end(counted, call, operation, outcome.err().map(Into::into));
        let status = match outcome {
            Ok(()) => return Ok(()),
            Err(Failure::Rpc(fault)) => return Err(fault),
            Err(Failure::Status(status)) => status,
        };
        if let (Status::RoFs, Some((export, ..))) = (status, &exchange.opened[0]) {
            export.note_read_only(&request.visitor);
        }
        out.truncate(start);
        match call.version {
            2 => out.u32(v2::status(status)? as u32),
            _ => exchange.put_failure(out, status, procedure.on_failure),
        }
        Ok(())
    }
}

fn procedure(version: u32, number: u32) -> Option<Procedure> {
    if version == 2 { v2::procedure(number) } else { v3::procedure(number) }
}

impl Program for Nfs {
    fn number(&self) -> u32 {
        100_003
    }

    fn versions(&self) -> RangeInclusive<u32> {
        self.versions.clone()
    }

    fn udp(&self, _: u32) -> Udp {
        Udp::OnRequest
    }

    fn changes_state(&self, version: u32, number: u32) -> bool {
        procedure(version, number).is_some_and(|procedure| procedure.effect == Effect::Changes)
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        match procedure(call.version, call.procedure) {
            Some(procedure) => {
                let operation = counting::operation(call.version, call.procedure);
                self.run(&procedure, operation, call, args, out)
            }
            None if call.version == 2 && v2::VOID_PROCEDURES.contains(&call.procedure) => Ok(()),
            None => Err(Fault::NoSuchProcedure),
        }
    }
}
