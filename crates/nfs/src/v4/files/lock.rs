//! LOCK, LOCKT, LOCKU and RELEASE_LOCKOWNER.

use std::sync::Arc;
use std::time::Instant;

use locks::{Conflict, LockError, Open};
use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{ByteRange, LockMode, Rights};

use super::opens::OpenState;
use super::owners::MAX_NAME_LEN;
use super::sequence::Step;
use super::stateid::{Presented, Serial, StateId};
use super::table::Files;
use super::usage::{of_current, put_stateid, releasing};
use crate::v4::clients::Client;
use crate::v4::compound::Compound;
use crate::v4::opcodes::{LOCK, LOCKU};
use crate::v4::status::{Outcome, Status};

/// The lock that LOCK asks for.
struct Asked {
    mode: LockMode,
    will_wait: bool,
    is_reclaim: bool,
    range: Outcome<ByteRange>,
}

/// Who asks: a lock-owner, and the stateid that leads to its open.
struct Locker<'c> {
    client: &'c Client,
    owner: u64,
    given: Presented,
    find_open: for<'f> fn(&'f Files, &Presented) -> Outcome<&'f OpenState>,
}

pub(super) fn lock(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let start = args.clone();
    let (mode, will_wait) = lock_type(args)?;
    let asked = Asked { mode, will_wait, is_reclaim: args.bool()?, range: range(args)? };
    if args.bool()? {
        return first_lock(compound, &start, args, out, &asked);
    }
    let (id, seqid) = (StateId::decode(args)?, args.u32()?);
    let (client, given) = of_current(compound, id)?;
    let owner = client.files.lock().lock_owner(&given.id)?;
    let find_open = Files::open_beneath;
    let locker = Locker { client: &client, owner: owner.number, given, find_open };
    let step = Step::new(LOCK, seqid, &start, args);
    owner.sequence.next(compound, out, step, |compound, out| locker.take(compound, out, &asked))
}

/// A lock-owner comes to a file by way of an open, in a call that counts for both owners.
fn first_lock(
    compound: &mut Compound,
    start: &Decoder,
    args: &mut Decoder,
    out: &mut Encoder,
    asked: &Asked,
) -> Outcome {
    let (open_seqid, id, lock_seqid) = (args.u32()?, StateId::decode(args)?, args.u32()?);
    let (client_id, name) = (args.u64()?, args.opaque(MAX_NAME_LEN)?);
    let [open_step, lock_step] = [open_seqid, lock_seqid].map(|n| Step::new(LOCK, n, start, args));
    let (client, given) = of_current(compound, id)?;
    if compound.client(client_id)?.id != client.id {
        return Err(Status::BadStateId);
    }
    let open_owner = client.files.lock().open_owner(&given.id)?;
    open_owner.sequence.next(compound, out, open_step, |compound, out| {
        let owner = client.files.lock().lock_owners.enter(name)?;
        let is_new = || client.files.lock().lock_owners.states(owner.number).next().is_none();
        let locker = Locker { client: &client, owner: owner.number, given, find_open: Files::open };
        owner.sequence.next_or_first(compound, out, lock_step, is_new, |compound, out| {
            locker.take(compound, out, asked)
        })
    })
}

impl Locker<'_> {
    fn take(&self, compound: &mut Compound, out: &mut Encoder, asked: &Asked) -> Outcome {
        let (&Self { client, owner, .. }, range, mode) = (self, asked.range?, asked.mode);
        compound.regular_file()?;
        compound.check_grace(client, asked.is_reclaim)?;
        // If a CLOSE comes in between, the lock goes when `open` is dropped.
        let (serial, open) = self.open_for(mode)?;
        let conflict = match open.lock(owner, range, mode) {
            Ok(()) => {
                let mut files = client.files.lock();
                // So it does if the open has been revoked in between.
                files.open_mut(serial)?.unless_revoked().inspect_err(|_| open.give_up_all())?;
                put_stateid(compound, out, files.note_locks(serial, owner)?);
                return Ok(());
            }
            Err(LockError::Conflict(_)) if asked.is_reclaim => return Err(Status::ReclaimConflict),
            Err(LockError::Conflict(conflict)) => conflict,
            Err(error) => return Err(error.into()),
        };
        if asked.will_wait && compound.minor > 0 {
            let name = client.files.lock().lock_owners.name(owner).unwrap_or_default().to_vec();
            let notify = client.lock_notifier(name, compound.handle()?);
            // Past the arbiter's limit on waiters, the client has to poll.
            if let Some(waiter) = open.wait(owner, range, mode, notify) {
                client.files.lock().add_waiter(serial, owner, waiter, Instant::now());
            }
        }
        deny(compound, out, client, &conflict)
    }

    /// The open through which a lock of this mode may be taken.
    fn open_for(&self, mode: LockMode) -> Outcome<(Serial, Arc<Open>)> {
        let files = self.client.files.lock();
        let state = (self.find_open)(&files, &self.given)?.unless_revoked()?;
        let needed = if mode == LockMode::Shared { Rights::READ } else { Rights::WRITE };
        if !state.share().access.contains(needed) {
            return Err(Status::OpenMode);
        }
        files.require_room_to_lock(state, self.owner)?;
        Ok((state.stamp.id.serial, state.open().clone()))
    }
}

pub(super) fn test(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let ((mode, _), range) = (lock_type(args)?, range(args)?);
    let (client_id, name) = (args.u64()?, args.opaque(MAX_NAME_LEN)?);
    let (file, client, range) = (compound.regular_file()?, compound.client(client_id)?, range?);
    if compound.in_grace() {
        return Err(Status::Grace);
    }
    let opened = file.fs().open(&file.cx, &file.node, Rights::empty())?;
    let owner = client.files.lock().lock_owners.number(name).map(|number| (client.holder, number));
    match compound.server.arbiter.test(&*opened, owner, range, mode)? {
        Some(conflict) => deny(compound, out, &client, &conflict),
        None => Ok(()),
    }
}

pub(super) fn unlock(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let start = args.clone();
    lock_type(args)?;
    let (seqid, id, range) = (args.u32()?, StateId::decode(args)?, range(args)?);
    let step = Step::new(LOCKU, seqid, &start, args);
    releasing(compound, |compound| {
        let (client, given) = of_current(compound, id)?;
        let owner = client.files.lock().lock_owner(&given.id)?;
        owner.sequence.next(compound, out, step, |compound, out| {
            let mut files = client.files.lock();
            let state = files.open_beneath(&given)?;
            state.open().unlock(owner.number, range?)?;
            let open = state.stamp.id.serial;
            put_stateid(compound, out, files.note_locks(open, owner.number)?);
            Ok(())
        })
    })
}

pub(super) fn release_owner(
    compound: &mut Compound,
    args: &mut Decoder,
    _: &mut Encoder,
) -> Outcome {
    let (client_id, name) = (args.u64()?, args.opaque(MAX_NAME_LEN)?);
    compound.client(client_id)?.files.lock().release_lock_owner(name)
}

/// Encodes `LOCK4denied`. An owner's name says who runs what, so only its own client is told.
fn deny(
    compound: &mut Compound,
    out: &mut Encoder,
    client: &Client,
    conflict: &Conflict,
) -> Outcome {
    let ByteRange { first, last } = conflict.range;
    out.u64(first);
    out.u64(if last == u64::MAX { u64::MAX } else { last - first + 1 });
    out.u32(if conflict.mode == LockMode::Shared { 1 } else { 2 });
    let own = conflict.owner.filter(|(holder, _)| *holder == client.holder);
    let files = client.files.lock();
    let name = own.and_then(|(_, number)| files.lock_owners.name(number));
    out.u64(name.map_or(0, |_| client.id));
    out.opaque(name.unwrap_or_default());
    compound.keep_result = true;
    Err(Status::Denied)
}

/// The mode, and whether the client means to wait.
fn lock_type(args: &mut Decoder) -> Result<(LockMode, bool), Garbage> {
    match args.u32()? {
        kind @ (1 | 3) => Ok((LockMode::Shared, kind == 3)),
        kind @ (2 | 4) => Ok((LockMode::Exclusive, kind == 4)),
        _ => Err(Garbage),
    }
}

/// A bad range is an answer like any other, which uses up the owner's sequence number.
fn range(args: &mut Decoder) -> Result<Outcome<ByteRange>, Garbage> {
    let first = args.u64()?;
    let last = match args.u64()? {
        0 => None,
        u64::MAX => Some(u64::MAX),
        len => first.checked_add(len).map(|end| end - 1),
    };
    Ok(last.map(|last| ByteRange { first, last }).ok_or(Status::Inval))
}

impl From<LockError> for Status {
    fn from(error: LockError) -> Self {
        match error {
            LockError::Conflict(_) => Self::Denied,
            LockError::TooMany => Self::Resource,
            LockError::Recalling => Self::Delay,
            LockError::Failed(error) => error.into(),
        }
    }
}
