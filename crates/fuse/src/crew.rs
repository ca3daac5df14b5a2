//! Keeps a thread free to hear the kernel, however many requests are stuck.
//!
//! Interrupts and unlocks then still arrive while a mirror is slow. So do the requests that a
//! driver itself causes by touching the mount, which the stuck ones may be waiting for.

use std::collections::VecDeque;

use parking_lot::Mutex;

pub(crate) struct Crew {
    most_busy: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    busy: usize,
    /// The kernel bounds these: one for each thread that waits, and a few in the background.
    queued: VecDeque<Box<dyn FnOnce() + Send>>,
}

impl Crew {
    pub(crate) fn new(most_busy: usize) -> Self {
        Self { most_busy, state: Mutex::default() }
    }

    /// Does `job` on this thread, or leaves it to the first busy one that finishes.
    pub(crate) fn run(&self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.busy == self.most_busy {
            return state.queued.push_back(Box::new(job));
        }
        state.busy += 1;
        drop(state);
        job();
        while let Some(job) = self.next_or_rest() {
            job();
        }
    }

    fn next_or_rest(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut state = self.state.lock();
        let next = state.queued.pop_front();
        state.busy -= usize::from(next.is_none());
        next
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_job_beyond_the_limit_waits_without_holding_its_thread() {
        let (crew, (log, logged)) = (Arc::new(Crew::new(1)), channel());
        let (same_crew, outer_log) = (Arc::clone(&crew), log.clone());
        crew.run(move || {
            let inner_log = outer_log.clone();
            same_crew.run(move || inner_log.send("queued").unwrap());
            outer_log.send("first").unwrap();
        });
        crew.run(move || log.send("later").unwrap());
        assert_eq!(Vec::from_iter(logged), ["first", "queued", "later"]);
    }
}
