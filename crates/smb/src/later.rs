//! Work that no request is running: time-outs, and requests that have been woken.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A job may wait for a disk, so others get threads of their own, up to this many.
const MAX_THREADS: usize = 16;
const RETIRE_AFTER: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;
/// When a job is due, and a serial number.
type Key = (Instant, u64);

/// Runs jobs on threads that exist only while there are jobs. No lock is held while one runs.
#[derive(Clone, Default)]
pub(crate) struct Later(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: BTreeMap<Key, Job>,
    serial: u64,
    threads: usize,
    busy: usize,
    is_hurried: bool,
}

/// Dropping it withdraws its job, unless that has begun.
#[must_use]
pub(crate) struct Timer(Weak<Shared>, Key);

impl Later {
    pub(crate) fn soon(&self, job: impl FnOnce() + Send + 'static) {
        self.add(Instant::now(), Box::new(job));
    }

    pub(crate) fn after(&self, delay: Duration, job: impl FnOnce() + Send + 'static) -> Timer {
        Timer(Arc::downgrade(&self.0), self.add(Instant::now() + delay, Box::new(job)))
    }

    /// From now on every job is due at once, and no thread waits for more.
    pub(crate) fn hurry(&self) {
        self.0.state.lock().is_hurried = true;
        self.0.changed.notify_all();
    }

    fn add(&self, due: Instant, job: Job) -> Key {
        let mut state = self.0.state.lock();
        state.serial += 1;
        let key = (due, state.serial);
        state.jobs.insert(key, job);
        self.attend(&mut state);
        key
    }

    /// Sees to it that a free thread looks at the first job.
    fn attend(&self, state: &mut State) {
        if state.threads > state.busy || state.threads == MAX_THREADS {
            self.0.changed.notify_one();
            return;
        }
        let later = self.clone();
        match thread::Builder::new().name("smb-later".into()).spawn(move || later.work()) {
            Ok(_) => state.threads += 1,
            Err(error) => tracing::error!("cannot start a thread for SMB: {error}"),
        }
    }

    fn work(&self) {
        let mut state = self.0.state.lock();
        let mut worked = Instant::now();
        loop {
            let (now, is_hurried) = (Instant::now(), state.is_hurried);
            if let Some(due) = state.jobs.first_entry().filter(|it| is_hurried || it.key().0 <= now)
            {
                let job = due.remove();
                self.run(&mut state, job);
                worked = Instant::now();
                continue;
            }
            let next = state.jobs.keys().next().map(|(due, _)| *due);
            let is_needed = next.is_some() && state.threads - state.busy == 1;
            if !is_needed && (is_hurried || now >= worked + RETIRE_AFTER) {
                state.threads -= 1;
                self.0.changed.notify_one();
                return;
            }
            let look_again = now + RETIRE_AFTER;
            self.0
                .changed
                .wait_until(&mut state, next.map_or(look_again, |due| due.min(look_again)));
        }
    }

    fn run(&self, state: &mut MutexGuard<State>, job: Job) {
        state.busy += 1;
        if !state.jobs.is_empty() {
            self.attend(state);
        }
        if MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(job))).is_err() {
            tracing::error!("deferred SMB work panicked");
        }
        state.busy -= 1;
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // The job is dropped with the lock released, since it may own timers itself.
        let _job = self.0.upgrade().and_then(|shared| shared.state.lock().jobs.remove(&self.1));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn a_job_that_waits_holds_up_no_other() {
        let (later, (first, second), (done, finished)) = (Later::default(), channel(), channel());
        later.soon(move || done.send(second.recv()).expect("the test waits"));
        let _timer = later.after(Duration::from_millis(5), move || first.send(7).expect("awaited"));
        assert_eq!(finished.recv_timeout(PATIENCE), Ok(Ok(7)));
    }

    #[test]
    fn dropping_a_timer_drops_its_job() {
        let (later, (sender, receiver)) = (Later::default(), channel());
        drop(later.after(PATIENCE, move || sender.send(()).expect("never run")));
        assert_eq!(receiver.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
    }
}
