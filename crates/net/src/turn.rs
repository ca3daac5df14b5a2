//! One worker's turn at one connection: read, run the calls, write the replies.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::MutexGuard;

use crate::connection::{Broken, Connection, Open};
use crate::input::{Reach, Record};
use crate::output::Reply;
use crate::schedule::{Grant, Parked};
use crate::server::{Shared, State};
use crate::service::{HEADER, Outcome, Request, Service};
use crate::splice::Splice;
use crate::stream::Flow;

pub(crate) type TurnId = u64;

pub(crate) struct Turn<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) id: TurnId,
    /// The watchdog's tick when the turn began.
    pub(crate) tick: u64,
    pub(crate) grant: Grant,
}

impl<'a> Turn<'a> {
    /// Takes the turn. Returns with the state locked, as the worker needs it next.
    pub(crate) fn take(self) -> MutexGuard<'a, State> {
        let (shared, connection) = (self.shared, &self.grant.connection);
        let mut guard = connection.lock();
        if let Err(why) = self.run_calls(&mut guard) {
            connection.close_locked(&mut guard, why);
        }
        let mut state = match connection.write_out(&mut guard) {
            Ok(open) if open.owner == Some(self.id) => park(shared, connection, open),
            Ok(open) => {
                let backlog = open.output.park(&shared.pool);
                let mut state = shared.state.lock();
                state.schedule.set_backlog(connection.token(), backlog);
                state
            }
            Err(_) => shared.state.lock(),
        };
        state.schedule.release(connection.token());
        state.crew.end_turn(self.id);
        if state.schedule.total().held > 0 {
            shared.rouse_watchdog(&mut state);
        }
        state
    }

    fn run_calls(&self, guard: &mut MutexGuard<Option<Open>>) -> Result<(), Broken> {
        let shared = self.shared;
        let Some(open) = guard.as_mut() else { return Ok(()) };
        open.owner = Some(self.id);
        open.unread |= self.grant.signals.fresh;
        let service = Arc::clone(&open.service);
        // Nothing is read once a call has begun, so all of the turn's records had arrived by then.
        let mut began = None;
        while let Some(open) = guard.as_mut().filter(|open| self.may_go_on(open, began.is_none())) {
            let Some(record) = open.input.next_record(&*service)? else {
                if began.is_none() && self.read(open)? {
                    continue;
                }
                break;
            };
            let arrived = *began.get_or_insert_with(Instant::now);
            let secured = open.stream.vouch()?.map(|tls| self.grant.connection.over(tls));
            let connection = secured.as_ref().unwrap_or(&self.grant.connection);
            let may_splice = open.stream.is_plain();
            open.running += 1;
            // Whatever holds that call up may hold this one too, and such waits would add up.
            if !open.stalled.is_empty() {
                hand_over(&self.grant.connection, guard, self.id);
            }
            let reply = MutexGuard::unlocked(guard, || {
                self.call(&*service, connection, record, arrived, may_splice)
            });
            let Some(open) = guard.as_mut() else { break };
            open.running -= 1;
            open.stalled.retain(|turn| *turn != self.id);
            match reply? {
                Some((reply, Outcome::StartTls)) => self.start_tls(open, reply)?,
                Some((reply, _)) => open.queue(reply, shared).inspect_err(|why| {
                    tracing::error!("cannot reply to {}: {why}", connection.peer());
                })?,
                None => {}
            }
            if open.output.is_due() {
                open.output.flush(&open.socket, &shared.pool)?;
            }
        }
        Ok(())
    }

    fn may_go_on(&self, open: &Open, first: bool) -> bool {
        open.owner == Some(self.id)
            && !open.output.is_stuck()
            && !open.is_paused()
            && !self.shared.stopping.load(Relaxed)
            && (first || self.shared.tick.load(Relaxed) == self.tick)
    }

    /// Returns whether anything was read.
    fn read(&self, open: &mut Open) -> Result<bool, Broken> {
        if !open.unread || open.ended {
            return Ok(false);
        }
        // A handshake has no record to finish, and uses the space as scratch.
        let reach = if open.stream.is_handshaking() { Reach::Short } else { self.grant.reach };
        let space = open.input.space(&self.shared.pool, reach);
        if space.is_empty() {
            return Ok(false);
        }
        let (len, flow) = open.stream.read(&open.socket, space, &mut open.output, self.shared)?;
        open.input.filled(len);
        open.ended = flow == Flow::Ended;
        // A short read saves the read that would say that the socket is empty.
        open.unread = flow == Flow::More || (flow == Flow::Emptied && self.grant.signals.hung_up);
        Ok(len > 0)
    }

    /// Nothing that came in the clear may be left to run, or to be answered, under TLS.
    fn start_tls(&self, open: &mut Open, reply: Reply) -> Result<(), Broken> {
        let (shared, connection) = (self.shared, &self.grant.connection);
        let is_quiet = open.stream.is_plain() && open.running == 0 && open.input.is_empty();
        let tls = shared.tls.as_ref().filter(|_| is_quiet).ok_or(Broken::ClearText)?;
        open.queue(reply, shared)?;
        if open.owner != Some(self.id) {
            // Only a turn that owns the connection charges it for the handshake, and so times it.
            shared.state.lock().schedule.signal(connection.token(), false);
        }
        open.stream.start_tls(tls, connection.peer())
    }

    fn call(
        &self,
        service: &dyn Service,
        connection: &Connection,
        mut record: Record,
        arrived: Instant,
        may_splice: bool,
    ) -> Result<Option<(Reply, Outcome)>, Broken> {
        let pool = &self.shared.pool;
        let announced = Cell::new(false);
        let will_block = || {
            if !announced.replace(true) {
                hand_over(connection, &mut connection.lock(), self.id);
            }
        };
        let splice = Splice::new(&pool.pipes);
        let request = Request {
            connection,
            will_block: &will_block,
            arrived,
            splice: may_splice.then_some(&splice),
        };
        let mut reply = pool.reply();
        reply.extend_from_slice(&[0; HEADER]);
        self.shared.calls.fetch_add(1, Relaxed);
        let call = || service.call(&request, &mut record, &mut reply);
        let outcome = catch_unwind(AssertUnwindSafe(call));
        record.release(pool);
        match outcome {
            Ok(outcome @ (Outcome::Reply | Outcome::StartTls)) => {
                return Ok(Some((Reply { bytes: reply, pages: splice.into_pages() }, outcome)));
            }
            Ok(Outcome::Silent | Outcome::Close) => pool.return_reply(reply),
            Err(_) => tracing::error!("a call from {} panicked", connection.peer()),
        }
        if matches!(outcome, Ok(Outcome::Silent)) { Ok(None) } else { Err(Broken::Unanswerable) }
    }
}

/// Frees a connection from a turn that is blocked in a call, and finds a worker to take its place.
pub(crate) fn hand_over(connection: &Connection, guard: &mut Option<Open>, turn: TurnId) {
    if guard.as_ref().is_some_and(|open| open.owner != Some(turn)) {
        return;
    }
    let shared = connection.shared();
    let mut state = match connection.write_out(guard) {
        Ok(open) => park(shared, connection, open),
        Err(_) => shared.state.lock(),
    };
    state.crew.block(turn);
    shared.summon(state);
}

/// Ends a turn's ownership. Returns with the state locked.
fn park<'a>(shared: &'a Shared, connection: &Connection, open: &mut Open) -> MutexGuard<'a, State> {
    open.owner = None;
    let paused = open.is_paused();
    let parked = Parked {
        input: open.input.park(&shared.pool),
        stream: open.stream.held(),
        handshaking: open.stream.is_handshaking(),
        backlog: open.output.park(&shared.pool),
        more: !paused && (open.unread || open.input.may_have_record()),
        paused,
        ran_calls: open.input.take_progress(),
    };
    let mut state = shared.state.lock();
    state.schedule.park(connection.token(), &parked);
    state
}
