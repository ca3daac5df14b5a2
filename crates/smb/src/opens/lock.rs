//! LOCK (MS-SMB2 3.3.5.14).

use locks::LockError;
use vfs::LockMode;

use super::access::Access;
use super::file::Turn;
use super::open::Open;
use super::ranges::{Lock, Locks, Span};
use crate::call::Call;
use crate::status::{Result, Status};
use crate::wire::{Dialect, Writer};

const SHARED: u32 = 0x1;
const EXCLUSIVE: u32 = 0x2;
const UNLOCK: u32 = 0x4;
const FAIL_IMMEDIATELY: u32 = 0x10;

/// Bounds the time for which one request has the file to itself.
const MAX_ELEMENTS: u16 = 1024;

struct Element {
    span: Span,
    flags: u32,
}

/// The last request that succeeded in each of a client's 64 slots. One that is sent again, after a
/// connection was lost, is not carried out twice.
#[derive(Default)]
pub(super) struct Sequences(Vec<u32>);

impl Sequences {
    fn slot(sequence: u32) -> Option<u32> {
        Some(sequence >> 4).filter(|slot| (1..=64).contains(slot))
    }

    fn is_repeat(&mut self, sequence: u32) -> bool {
        self.0.retain(|&done| done == sequence || Self::slot(done) != Self::slot(sequence));
        self.0.contains(&sequence)
    }

    fn note(&mut self, sequence: u32) {
        if Self::slot(sequence).is_some() && !self.is_repeat(sequence) {
            self.0.push(sequence);
        }
    }
}

pub(crate) fn lock(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(48)?;
    let (count, sequence) = (body.u16()?, body.u32()?);
    let open = call.open(&mut body)?;
    if count > MAX_ELEMENTS {
        return Err(Status::INSUFFICIENT_RESOURCES);
    }
    let mut elements = Vec::new();
    for _ in 0..count {
        let span = Span { offset: body.u64()?, len: body.u64()? };
        elements.push(Element { span, flags: body.u32()? });
        body.skip(4)?;
    }
    let first = elements.first().filter(|_| !open.is_dir).ok_or(Status::INVALID_PARAMETER)?;
    open.require(Access::READ_DATA | Access::WRITING)?;

    let is_sequenced =
        call.dialect.is_smb3() || call.dialect == Dialect::Smb210 && open.durable.is_some();
    if !(is_sequenced && open.lock_sequences.lock().is_repeat(sequence)) {
        if first.flags & UNLOCK != 0 {
            unlock_each(&open, &elements)?;
        } else {
            lock_all(call, &open, &elements)?;
        }
        open.lock_sequences.lock().note(sequence);
    }
    out.u16(4).u16(0);
    Ok(())
}

/// What comes before a failure stays unlocked.
fn unlock_each(open: &Open, elements: &[Element]) -> Result<()> {
    let mut turn = open.file.turn();
    let locks = &mut turn.stream_of(open)?.locks;
    let outcome = elements.iter().try_for_each(|&Element { span, flags }| {
        if flags != UNLOCK {
            return Err(Status::INVALID_PARAMETER);
        }
        if !span.is_valid() {
            return Err(Status::INVALID_LOCK_RANGE);
        }
        let mut release =
            |mode| release(open, locks, Lock { owner: open.id.persistent, span, mode });
        let was_held = release(LockMode::Exclusive) || release(LockMode::Shared);
        if was_held { Ok(()) } else { Err(Status::RANGE_NOT_LOCKED) }
    });
    turn.settle();
    outcome
}

/// Takes all of them or none.
fn lock_all(call: &Call, open: &Open, elements: &[Element]) -> Result<()> {
    let may_wait = elements.iter().any(|element| element.flags & FAIL_IMMEDIATELY == 0);
    if may_wait && elements.len() > 1 {
        return Err(Status::INVALID_PARAMETER);
    }
    let wanted = elements.iter().map(|element| element.lock(open)).collect::<Result<Vec<_>>>()?;
    // Whoever can no longer reach the file may still unlock it, but no more.
    open.node(call)?;
    if open.claim.is_some() && call.server.opens.in_grace() {
        return Err(call.ask_again_soon());
    }
    let mut turn = open.file.turn();
    let locks = &mut turn.stream_of(open)?.locks;
    for (index, &lock) in wanted.iter().enumerate() {
        if let Err(obstacle) = acquire(open, locks, lock) {
            wanted[..index].iter().for_each(|&taken| _ = release(open, locks, taken));
            return Err(match obstacle {
                Obstacle::Sibling | Obstacle::Stranger if !may_wait => Status::LOCK_NOT_GRANTED,
                Obstacle::Sibling => turn.wait(call, Some(open)),
                Obstacle::Stranger => wait_for_stranger(call, &mut turn, open, lock),
                Obstacle::Delegation => call.ask_again_soon(),
                Obstacle::Failed(status) => status,
            });
        }
    }
    turn.end_read_caching(open);
    Ok(())
}

impl Element {
    fn lock(&self, open: &Open) -> Result<Lock> {
        let mode = match self.flags & !FAIL_IMMEDIATELY {
            SHARED => LockMode::Shared,
            EXCLUSIVE => LockMode::Exclusive,
            _ => return Err(Status::INVALID_PARAMETER),
        };
        let lock = Lock { owner: open.id.persistent, span: self.span, mode };
        if self.span.is_valid() { Ok(lock) } else { Err(Status::INVALID_LOCK_RANGE) }
    }
}

enum Obstacle {
    /// A lock that was taken over SMB.
    Sibling,
    /// A lock of another protocol, or of a program on the server.
    Stranger,
    Delegation,
    Failed(Status),
}

fn acquire(open: &Open, locks: &mut Locks, lock: Lock) -> Result<(), Obstacle> {
    if locks.bar(lock) {
        return Err(Obstacle::Sibling);
    }
    locks.add(lock).map_err(Obstacle::Failed)?;
    let Err(error) = reflect(open, locks, lock.span) else { return Ok(()) };
    release(open, locks, lock);
    Err(match error {
        LockError::Conflict(_) => Obstacle::Stranger,
        LockError::Recalling => Obstacle::Delegation,
        LockError::TooMany | LockError::Failed(vfs::Error::Delay) => {
            Obstacle::Failed(Status::INSUFFICIENT_RESOURCES)
        }
        LockError::Failed(error) => Obstacle::Failed(error.into()),
    })
}

/// Returns whether there was such a lock.
fn release(open: &Open, locks: &mut Locks, lock: Lock) -> bool {
    let was_held = locks.remove(lock);
    if was_held && let Err(error) = reflect(open, locks, lock.span) {
        tracing::warn!(%error, "a range that SMB has released stays locked until its file is closed");
    }
    was_held
}

/// Makes the arbiter's view of the open's locks in `span` agree with `locks`.
fn reflect(open: &Open, locks: &Locks, span: Span) -> Result<(), LockError> {
    let (Some(claim), owner) = (&open.claim, open.id.persistent) else { return Ok(()) };
    locks.flattened(owner, span).into_iter().try_for_each(|(range, mode)| match mode {
        Some(mode) => claim.lock(owner, range, mode),
        None => claim.unlock(owner, range),
    })
}

fn wait_for_stranger(call: &Call, turn: &mut Turn, open: &Open, lock: Lock) -> Status {
    let waker = call.waker();
    let wake = Box::new(move || waker.wake());
    let claim = open.claim.as_ref().zip(lock.span.bytes());
    let Some(waiter) =
        claim.and_then(|(claim, range)| claim.wait(lock.owner, range, lock.mode, wake))
    else {
        return Status::INSUFFICIENT_RESOURCES;
    };
    call.keep(waiter);
    turn.wait(call, Some(open))
}
