//! Threads for work that nobody waits for yet, and that may as well be left undone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Jobs that wait for a thread. More are dropped.
const MAX_WAITING: usize = 256;
/// A thread ends after this long without work.
const MAX_IDLE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Crew {
    max_threads: usize,
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
}

impl Crew {
    pub(super) fn new(max_threads: usize) -> Arc<Self> {
        Arc::new(Self { max_threads, state: Mutex::default(), has_work: Condvar::new() })
    }

    pub(super) fn offer(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.jobs.len() == MAX_WAITING {
            return;
        }
        state.jobs.push_back(Box::new(job));
        if !self.has_work.notify_one() && state.threads < self.max_threads {
            let crew = Arc::clone(self);
            let thread = thread::Builder::new().name("prefetch".into());
            state.threads += usize::from(thread.spawn(move || crew.work()).is_ok());
        }
    }

    fn work(&self) {
        while let Some(job) = self.next() {
            job();
        }
    }

    fn next(&self) -> Option<Job> {
        let mut state = self.state.lock();
        self.has_work.wait_while_for(&mut state, |state| state.jobs.is_empty(), MAX_IDLE);
        let job = state.jobs.pop_front();
        state.threads -= usize::from(job.is_none());
        job
    }
}
