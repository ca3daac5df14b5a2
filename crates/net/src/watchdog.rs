//! The thread that keeps time: it ends long turns, hands over stalled ones, ends pauses, and
//! enforces deadlines.
//! It ticks only while turns are being taken, and sleeps for good once nothing is held.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::connection::Broken;
use crate::crew::Running;
use crate::listener;
use crate::server::{Shared, State};
use crate::turn::hand_over;

/// A turn that began this many ticks ago is stalled: after one, it starts no further call.
const STALL_TICKS: u32 = 2;
/// The longest time between checks of deadlines and of listeners that could not accept.
const SWEEP: Duration = Duration::from_millis(500);

impl Shared {
    pub(crate) fn rouse_watchdog(&self, state: &mut State) {
        if !state.ticking {
            state.ticking = true;
            self.alarm.notify_one();
        }
    }
}

pub(crate) fn watch(shared: &Arc<Shared>) {
    let limits = &shared.limits;
    let tick_period = limits.stall / STALL_TICKS;
    let shortest = limits.deadline.min(limits.crowded_deadline).min(limits.handshake_deadline);
    let sweep_period = SWEEP.min(shortest / 2);
    let (mut ticked, mut swept) = (Instant::now(), Instant::now());
    let mut last_turn = 0;
    let mut state = shared.state.lock();
    while !state.halted {
        if state.ticking {
            shared.alarm.wait_for(&mut state, tick_period.min(sweep_period));
        } else {
            doze(shared, &mut state, sweep_period);
            ticked = Instant::now();
        }
        let now = Instant::now();
        if state.ticking && now - ticked >= tick_period {
            ticked = now;
            state.ticking = state.crew.last_turn != last_turn || !state.crew.running.is_empty();
            last_turn = state.crew.last_turn;
            tick(shared, state);
            state = shared.state.lock();
        }
        state = end_pauses(shared, state, now);
        if now - swept >= sweep_period {
            swept = now;
            sweep(shared, &mut state, now);
        }
    }
}

fn doze(shared: &Shared, state: &mut MutexGuard<State>, sweep_period: Duration) {
    if let Some(end) = state.pauses.next_end() {
        shared.alarm.wait_until(state, end.min(Instant::now() + sweep_period));
        return;
    }
    if state.schedule.total().held > 0 || !state.resting_listeners.is_empty() {
        shared.alarm.wait_for(state, sweep_period);
        return;
    }
    shared.alarm.wait_for(state, shared.limits.retire_after);
    if !state.ticking && !state.halted && state.pauses.next_end().is_none() {
        shared.pool.clear();
        shared.alarm.wait(state);
    }
}

fn tick(shared: &Arc<Shared>, state: MutexGuard<State>) {
    let now = shared.tick.fetch_add(1, Relaxed) + 1;
    let is_stalled = |turn: &&Running| now - turn.tick >= STALL_TICKS.into();
    let stalled: Vec<_> = state.crew.running.iter().filter(is_stalled).cloned().collect();
    shared.summon(state);
    for Running { id, connection, .. } in stalled {
        // A worker that holds the lock is not in a call.
        if let Some(mut guard) = connection.try_lock() {
            if let Some(open) = guard.as_mut().filter(|open| open.owner == Some(id)) {
                open.stalled.push(id);
            }
            hand_over(&connection, &mut guard, id);
        }
    }
}

fn end_pauses<'a>(
    shared: &'a Arc<Shared>,
    mut state: MutexGuard<'a, State>,
    now: Instant,
) -> MutexGuard<'a, State> {
    while let Some(token) = state.pauses.take_ended(now) {
        state.schedule.signal(token, false);
        shared.summon_if_ready(state);
        state = shared.state.lock();
    }
    state
}

fn sweep(shared: &Shared, state: &mut MutexGuard<State>, now: Instant) {
    listener::resume(shared, state);
    if state.schedule.total().held > 0 {
        let overdue = state.schedule.overdue(now, &shared.limits);
        MutexGuard::unlocked(state, || {
            overdue.into_iter().for_each(|connection| connection.close(Broken::Overdue));
        });
    }
}
