//! Keeping every slot busy: splitting transfers, matching replies, and trying again.

use std::thread::sleep;
use std::time::Instant;

use super::Client;
use crate::call::{Action, Answer, Call, File, Span};
use crate::error::{Cause, Error, Outcome, ensure};
use crate::patience::Patience;
use crate::protocol::Sizes;

/// A source of operations, each of which is a chain of calls in one slot.
pub(crate) trait Task {
    /// The first call of a new operation, or `None` if the slot is to stay free.
    fn start(&mut self, slot: usize) -> Option<Call>;

    /// The operation's next call, or `None` if it is done. A read or write is answered once all
    /// of it is done, however many calls that took.
    fn follow(&mut self, slot: usize, call: &Call, answer: Answer) -> Outcome<Option<Call>>;

    /// Whether this failure ends only its own operation.
    fn forgives(&self, _: &Cause) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub calls: u64,
    /// Those of the calls that the server put off.
    pub retries: u64,
    /// Of files' data.
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Slot {
    /// As it was sent.
    call: Call,
    /// How much of a transfer lies beyond that call.
    beyond: u32,
    patience: Patience,
}

impl Slot {
    fn new(mut call: Call, sizes: Sizes) -> Self {
        let cut = |span: &mut Span, max: u32| {
            let beyond = span.len.saturating_sub(max);
            span.len -= beyond;
            beyond
        };
        let beyond = match &mut call.action {
            Action::Read(span) => cut(span, sizes.read),
            Action::Write(span) => cut(span, sizes.write),
            _ => 0,
        };
        Self { call, beyond, patience: Patience::default() }
    }

    /// What is left of a transfer.
    fn rest(&self, moved: u32) -> Option<Call> {
        let rest = |Span { offset, len }| {
            let rest = Span { offset: offset + u64::from(moved), len: len - moved + self.beyond };
            (rest.len > 0).then_some(rest)
        };
        let action = match self.call.action {
            Action::Read(span) => Action::Read(rest(span)?),
            Action::Write(span) => Action::Write(rest(span)?),
            _ => return None,
        };
        Some(self.call.file.call(action))
    }
}

struct Pipeline<'a, 'b, T> {
    client: &'a mut Client<'b>,
    task: &'a mut T,
    slots: Vec<Slot>,
    in_flight: usize,
    /// Slots whose calls were put off or held back, and when to send each.
    postponed: Vec<(Instant, usize)>,
    failure: Option<Error>,
}

impl Client<'_> {
    /// Runs the task to its end. After a wrong reply no operation is started, but those under way
    /// are finished, so that none is still making files when they are removed.
    pub(crate) fn run(&mut self, task: &mut impl Task) -> Result<(), Error> {
        let free = Slot::new(File::NONE.call(Action::Null), self.server.sizes);
        let slots = vec![free; self.depth.into()];
        let mut pipeline =
            Pipeline { client: self, task, slots, in_flight: 0, postponed: vec![], failure: None };
        if let Err(cause) = pipeline.run() {
            pipeline.fail(pipeline.client.link.awaited_slot().unwrap_or_default(), cause);
        }
        pipeline.failure.map_or(Ok(()), Err)
    }
}

impl<T: Task> Pipeline<'_, '_, T> {
    /// Fails only if the connection does.
    fn run(&mut self) -> Outcome {
        for slot in 0..self.slots.len() {
            self.proceed(slot, None)?;
        }
        while self.in_flight > 0 || !self.postponed.is_empty() {
            self.resend_what_is_due()?;
            match self.receive()? {
                (slot, Ok(next)) => self.proceed(slot, next)?,
                (slot, Err(cause)) if self.task.forgives(&cause) => self.proceed(slot, None)?,
                (slot, Err(cause)) => self.postpone_or_fail(slot, cause),
            }
        }
        Ok(())
    }

    /// Sends an operation's next call, or else the first of a new one.
    fn proceed(&mut self, slot: usize, next: Option<Call>) -> Outcome {
        let start = || if self.failure.is_none() { self.task.start(slot) } else { None };
        let Some(call) = next.or_else(start) else { return Ok(()) };
        self.slots[slot] = Slot::new(call, self.client.server.sizes);
        self.send(slot)
    }

    fn send(&mut self, slot: usize) -> Outcome {
        let Client { protocol, link, server, traffic, .. } = &mut *self.client;
        if !link.may_send() {
            self.postponed.push((Instant::now(), slot));
            return Ok(());
        }
        traffic.calls += 1;
        self.in_flight += 1;
        protocol.send(link, slot, &self.slots[slot].call, server.sizes)
    }

    /// Returns the slot that was answered, and its operation's next call.
    fn receive(&mut self) -> Outcome<(usize, Outcome<Option<Call>>)> {
        let Client { protocol, link, checks, traffic, .. } = &mut *self.client;
        let (index, results) = link.receive()?;
        self.in_flight -= 1;
        let slot = &self.slots[index];
        let next = results.and_then(|mut results| {
            let answer = protocol.decode(index, &slot.call.action, &mut results)?;
            ensure!(results.rest().is_empty(), "the reply goes on after its results");
            let moved = checks.check(&slot.call.action, &answer)?;
            traffic.bytes += u64::from(moved);
            match slot.rest(moved) {
                None => self.task.follow(index, &slot.call, answer),
                rest => Ok(rest),
            }
        });
        Ok((index, next))
    }

    fn postpone_or_fail(&mut self, index: usize, cause: Cause) {
        let slot = &mut self.slots[index];
        let tidies = matches!(
            slot.call.action,
            Action::Close | Action::Remove(_) | Action::RemoveDirectory(_)
        );
        match slot.patience.pause_after(cause, self.client.link.timeout()) {
            Ok(_) if self.client.server.is_interrupted() && !tidies => {
                self.fail(index, Cause::Interrupted);
            }
            Ok(pause) => {
                self.client.traffic.retries += 1;
                self.postponed.push((Instant::now() + pause, index));
            }
            Err(cause) => self.fail(index, cause),
        }
    }

    /// Leaves at least one call in flight.
    fn resend_what_is_due(&mut self) -> Outcome {
        while let Some(&(due, slot)) = self.postponed.iter().min() {
            let left = due.saturating_duration_since(Instant::now());
            if self.in_flight > 0 && !(left.is_zero() && self.client.link.may_send()) {
                break;
            }
            sleep(left);
            self.postponed.retain(|&(_, other)| other != slot);
            self.send(slot)?;
        }
        Ok(())
    }

    fn fail(&mut self, slot: usize, cause: Cause) {
        let action = &self.slots[slot].call.action;
        let name = self.client.protocol.name(action);
        self.failure.get_or_insert_with(|| cause.during(format_args!("{name}{}", action.detail())));
    }
}
