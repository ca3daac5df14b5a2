//! Runs tasks that beget tasks. The newest goes first, so those that wait are few: the siblings
//! along a few paths from the top.

use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::read::{Error, Result};

/// Enough to hide a distant mirror's latency.
const THREADS: usize = 16;
/// Only a tree that was built to exhaust memory comes near this.
const MAX_WAITING: usize = 1 << 18;

struct Swarm<T> {
    state: Mutex<State<T>>,
    has_news: Condvar,
}

struct State<T> {
    waiting: Vec<T>,
    running: usize,
    failure: Option<Error>,
}

/// `step` puts the tasks that it begets in its second argument, in the order in which to start
/// them. The first failure ends the run.
pub(super) fn run<T: Send>(
    waiting: Vec<T>,
    step: impl Fn(T, &mut Vec<T>) -> Result<()> + Sync,
) -> Result<()> {
    let state = Mutex::new(State { waiting, running: 0, failure: None });
    let swarm = Swarm { state, has_news: Condvar::new() };
    thread::scope(|scope| {
        for _ in 1..THREADS {
            // With fewer threads it is only slower.
            thread::Builder::new().spawn_scoped(scope, || swarm.work(&step)).ok();
        }
        swarm.work(&step);
    });
    swarm.state.into_inner().failure.map_or(Ok(()), Err)
}

impl<T> Swarm<T> {
    fn work(&self, step: &impl Fn(T, &mut Vec<T>) -> Result<()>) {
        let mut begotten = Vec::new();
        while let Some(task) = self.next() {
            let outcome = step(task, &mut begotten);
            let mut state = self.state.lock();
            state.running -= 1;
            state.waiting.extend(begotten.drain(..).rev());
            if let Err(error) = outcome {
                state.failure.get_or_insert(error);
            } else if state.waiting.len() > MAX_WAITING {
                let why = "the snapshot is too wide and too deep at once to be walked";
                state.failure.get_or_insert(Error::Local(why.into()));
            }
            self.has_news.notify_all();
        }
    }

    fn next(&self) -> Option<T> {
        let mut state = self.state.lock();
        self.has_news.wait_while(&mut state, |state| {
            state.waiting.is_empty() && state.running > 0 && state.failure.is_none()
        });
        let task = state.waiting.pop().filter(|_| state.failure.is_none())?;
        state.running += 1;
        Some(task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_tasks_may_wait() {
        // Each of the begotten fails, so that the run is short.
        let failure = |count| {
            let step = |is_first, begotten: &mut Vec<bool>| {
                begotten.resize(if is_first { count } else { 0 }, false);
                if is_first { Ok(()) } else { Err(Error::Local("it went on".into())) }
            };
            run(vec![true], step).unwrap_err().to_string()
        };
        assert!(failure(MAX_WAITING).contains("it went on"));
        assert!(failure(MAX_WAITING + 1).contains("too wide"));
    }
}
