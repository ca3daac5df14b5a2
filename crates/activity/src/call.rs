//! The call that this thread is running.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::Instant;

use crate::export::Slot;
use crate::{Cause, Failure, Operation, Protocol, User, watch};

#[derive(Clone, Copy)]
pub(crate) struct Notes {
    pub slot: Slot,
    pub cause: Option<Cause>,
    pub read: u64,
    pub written: u64,
}

impl Notes {
    const BLANK: Self = Self { slot: Slot::NO_EXPORT, cause: None, read: 0, written: 0 };
}

thread_local! {
    static NOTES: Cell<Notes> = const { Cell::new(Notes::BLANK) };
}

/// One that is dropped is not counted.
#[must_use]
pub struct Call {
    protocol: Protocol,
    arrived: Instant,
}

impl Call {
    /// It must end on the same thread.
    #[inline]
    pub fn begin(protocol: Protocol, arrived: Instant) -> Self {
        NOTES.set(Notes::BLANK);
        Self { protocol, arrived }
    }

    /// A call from this machine's own kernel has no `sender`.
    pub fn end(
        self,
        operation: Operation,
        sender: Option<(IpAddr, User)>,
        failure: Option<Failure>,
    ) {
        let (notes, took) = (NOTES.get(), self.arrived.elapsed());
        let nanos = took.as_nanos().try_into().unwrap_or(u64::MAX);
        let counters = notes.slot.counters();
        counters.of(self.protocol).count(operation, nanos, failure, &notes);
        if let Some(cause) = failure.and_then(|failure| notes.cause.or(failure.cause())) {
            counters.count_refusal(cause);
        }
        if let Some((client, user)) = sender {
            watch::count(client, user, self.protocol, nanos, failure.is_some(), &notes);
        }
    }
}

#[inline]
pub(crate) fn note(change: impl FnOnce(&mut Notes)) {
    let mut notes = NOTES.get();
    change(&mut notes);
    NOTES.set(notes);
}

/// It counts only if the call goes on to fail, and then once.
pub fn note_refusal(cause: Cause) {
    note(|notes| notes.cause = Some(cause));
}

pub fn note_read(bytes: usize) {
    note(|notes| notes.read += bytes as u64);
}

pub fn note_written(bytes: usize) {
    note(|notes| notes.written += bytes as u64);
}

/// For what is turned away before it becomes a call.
pub fn count_refusal(cause: Cause) {
    Slot::NO_EXPORT.counters().count_refusal(cause);
}
