//! OPEN_CONFIRM, OPEN_DOWNGRADE and CLOSE.

use rpc::xdr::{Decoder, Encoder};

use super::sequence::Step;
use super::share::Share;
use super::stateid::{Presented, StateId};
use super::usage::{exactly, put_stateid, releasing};
use crate::v4::clients::Client;
use crate::v4::compound::Compound;
use crate::v4::opcodes::{CLOSE, OPEN_CONFIRM, OPEN_DOWNGRADE};
use crate::v4::status::{Outcome, Status};

pub(super) fn confirm(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let start = args.clone();
    let (id, seqid) = (StateId::decode(args)?, args.u32()?);
    let step = Step::new(OPEN_CONFIRM, seqid, &start, args);
    change(compound, out, id, step, |client, given| client.files.lock().confirm(given))
}

pub(super) fn downgrade(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let start = args.clone();
    let (id, seqid) = (StateId::decode(args)?, args.u32()?);
    let share = Share::parse(args.u32()?, args.u32()?, compound.minor);
    let step = Step::new(OPEN_DOWNGRADE, seqid, &start, args);
    change(compound, out, id, step, |client, given| {
        let mut files = client.files.lock();
        files.open(given)?.unless_revoked()?;
        let state = files.open_mut(given.id.serial)?;
        state.downgrade(share?.0)?;
        Ok(state.stamp.advance())
    })
}

/// Any locks go with the open, as they do with close(2).
pub(super) fn close(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (start, minor) = (args.clone(), compound.minor);
    let (seqid, id) = (args.u32()?, StateId::decode(args)?);
    change(compound, out, id, Step::new(CLOSE, seqid, &start, args), |client, given| {
        let mut files = client.files.lock();
        files.open(given)?;
        let mut closed = files.close(given.id.serial).ok_or(Status::BadStateId)?;
        drop(files);
        Ok(if minor == 0 { closed.stamp.advance() } else { StateId::INVALID })
    })
}

/// Acts on an open as the next call of its owner, and answers with the stateid that results.
fn change(
    compound: &mut Compound,
    out: &mut Encoder,
    id: StateId,
    step: Step,
    act: impl FnOnce(&Client, &Presented) -> Outcome<StateId>,
) -> Outcome {
    releasing(compound, |compound| {
        let (client, given) = exactly(compound, id)?;
        let owner = client.files.lock().open_owner(&given.id)?;
        owner.sequence.next(compound, out, step, |compound, out| {
            put_stateid(compound, out, act(&client, &given)?);
            Ok(())
        })
    })
}
