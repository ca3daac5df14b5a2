//! From the procedures of NLM to what they do.

use std::ops::RangeInclusive;
use std::sync::Arc;

use activity::{Failure, Operation, Protocol};
use rpc::client::{Procedure, WayBack};
use rpc::xdr::{Decoder, Encoder};
use rpc::{Call, Fault, Program, Udp};

use super::Nlm;
use super::grants::Ticket;
use super::links::Target;
use super::machines::Sender;
use super::wire::{
    self, CANCEL, FREE_ALL, GRANTED, GRANTED_MSG, GRANTED_RES, LOCK, Lock, LockArgs, MAX_LEN,
    NM_LOCK, PROGRAM, SHARE, ShareArgs, Status, TEST, TEST_MSG, TEST_RES, TO_MESSAGE, UNLOCK,
    UNLOCK_RES, UNSHARE,
};
use crate::counting;

/// The first version with the procedures for DOS.
const WITH_SHARES: u32 = 3;

pub(super) struct Procedures {
    pub nlm: Arc<Nlm>,
    pub versions: RangeInclusive<u32>,
}

impl Program for Procedures {
    fn number(&self) -> u32 {
        PROGRAM
    }

    fn versions(&self) -> RangeInclusive<u32> {
        self.versions.clone()
    }

    fn udp(&self, _: u32) -> Udp {
        Udp::OnRequest
    }

    /// A message is repeated because its answer was lost, so it must run again.
    fn changes_state(&self, _: u32, procedure: u32) -> bool {
        matches!(procedure, LOCK | CANCEL | UNLOCK | SHARE | UNSHARE | NM_LOCK | FREE_ALL)
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        let nlm = &self.nlm;
        match call.procedure {
            TEST..=GRANTED => nlm.run(call, call.procedure, args, out)?,
            TEST_MSG..=GRANTED_MSG => nlm.run_message(call, args)?,
            // Answers to what only a client asks.
            TEST_RES..=UNLOCK_RES => {}
            GRANTED_RES => {
                let (cookie, status) = (args.opaque(MAX_LEN)?, args.u32()?);
                let Ok(cookie) = cookie.try_into().map(u64::from_be_bytes) else { return Ok(()) };
                for sender in Sender::of(call).and_lesser() {
                    nlm.answered(Ticket { sender, cookie }, status == Status::Granted as u32);
                }
            }
            _ if call.version < WITH_SHARES => return Err(Fault::NoSuchProcedure),
            SHARE | UNSHARE | NM_LOCK => nlm.run(call, call.procedure, args, out)?,
            FREE_ALL => {
                let (name, _state) = (args.opaque(MAX_LEN + 1)?, args.u32()?);
                nlm.free_all(call, name);
            }
            _ => return Err(Fault::NoSuchProcedure),
        }
        Ok(())
    }
}

impl Nlm {
    /// Runs a procedure that takes a cookie, and gives it back with a status.
    fn run(
        &self,
        call: &Call,
        procedure: u32,
        args: &mut Decoder,
        out: &mut Encoder,
    ) -> Result<(), Fault> {
        let (version, counted) = (call.version, activity::Call::begin(Protocol::Nlm, call.arrived));
        out.opaque(args.opaque(MAX_LEN)?);
        let outcome = match procedure {
            TEST => {
                let (mode, lock) = (wire::mode(args)?, Lock::decode(version, args)?);
                let found = self.test(call, &lock, mode);
                if let Ok(Some(holding)) = found {
                    Status::Denied.encode(version, out);
                    holding.encode(version, out);
                    counting::end(counted, call, Operation::Lock, Some(Failure::Conflict));
                    return Ok(());
                }
                found.map(drop)
            }
            LOCK => self.lock(call, LockArgs::decode(version, args)?)?,
            // Its client has neither a lock manager to call back nor a status monitor.
            NM_LOCK => self.lock(
                call,
                LockArgs { block: false, state: 0, ..LockArgs::decode(version, args)? },
            )?,
            CANCEL => {
                let (_block, mode) = (args.bool()?, wire::mode(args)?);
                self.cancel(call, &Lock::decode(version, args)?, mode)
            }
            UNLOCK => self.unlock(call, &Lock::decode(version, args)?),
            SHARE => self.share(call, &ShareArgs::decode(args)?)?,
            UNSHARE => {
                self.unshare(call, ShareArgs::decode(args)?.claim);
                Ok(())
            }
            // A grant, but this server has asked for no lock.
            _ => Err(Status::Denied),
        };
        counting::end(counted, call, Operation::Lock, outcome.err().and_then(failure));
        outcome.err().unwrap_or(Status::Granted).encode(version, out);
        if matches!(procedure, SHARE | UNSHARE) {
            let sequence = 0;
            out.u32(sequence);
        }
        Ok(())
    }

    /// The results go back as a call, so strangers get none: their address may be forged.
    fn run_message(&self, call: &Call, args: &mut Decoder) -> Result<(), Fault> {
        let is_client = self.machines.find(Sender::of(call)).is_some()
            || self.exports.current().entries_for(call.peer.ip(), call.will_block).next().is_some();
        if !is_client {
            return Ok(());
        }
        let mut results = Vec::new();
        self.run(call, call.procedure - TO_MESSAGE, args, &mut Encoder::new(&mut results))?;
        let number = call.procedure + TO_MESSAGE;
        let procedure = Procedure { program: PROGRAM, version: call.version, number };
        let target = Target { way: WayBack::of(call), procedure };
        self.call_back(call.peer.ip(), move |_, links| {
            links.post(target, |out| out.fixed(&results))
        });
        Ok(())
    }
}

fn failure(status: Status) -> Option<Failure> {
    Some(match status {
        Status::Granted | Status::Blocked => return None,
        Status::Denied => Failure::Conflict,
        Status::NoLocks => Failure::Limit,
        Status::GracePeriod => Failure::Retry,
        Status::ReadOnly => Failure::ReadOnly,
        Status::StaleHandle => Failure::Stale,
        Status::Failed => Failure::Denied,
    })
}
