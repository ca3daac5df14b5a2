//! Requests that wait, holding no thread.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::call::Request;
use crate::later::Later;
use crate::server::Server;
use crate::status::{Result, Status};

/// Goes on with a request: to run it again, or to fail it.
type Resume = Box<dyn FnOnce(Result<()>) + Send>;

/// The way back to a request that has answered `PENDING`. Waking and failing only queue work, so
/// they may be done from any thread and under any lock. Once the request has ended they do nothing.
#[derive(Clone)]
pub(crate) struct Waker(Arc<Inner>);

struct Inner {
    later: Later,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while the request runs, or is about to.
    parked: Option<Resume>,
    /// What has been decided since it last began to run.
    verdict: Option<Result<()>>,
    has_ended: bool,
}

impl Waker {
    pub(crate) fn new(server: &Arc<Server>) -> Self {
        Self::on(server.later.clone())
    }

    fn on(later: Later) -> Self {
        Self(Arc::new(Inner { later, state: Mutex::default() }))
    }

    /// Has the request run again.
    pub(crate) fn wake(&self) {
        self.decide(Ok(()));
    }

    /// Ends the request with an error reply, unless it is running and finishes by itself.
    pub(crate) fn fail(&self, status: Status) {
        self.decide(Err(status));
    }

    /// False once the request has been answered or cancelled, or has lost its connection.
    pub(crate) fn is_waiting(&self) -> bool {
        let state = self.0.state.lock();
        !state.has_ended && !matches!(state.verdict, Some(Err(_)))
    }

    /// If the request is parked, its reply is sent by this thread, and so before later ones.
    pub(crate) fn cancel(&self) {
        let parked = self.0.state.lock().parked.take();
        self.fail(Status::CANCELLED);
        if let Some(resume) = parked {
            resume(Err(Status::CANCELLED));
        }
    }

    pub(crate) fn park(&self, resume: impl FnOnce(Result<()>) + Send + 'static) {
        let mut state = self.0.state.lock();
        if !state.has_ended {
            state.parked = Some(Box::new(resume));
            self.resume_if_due(&mut state);
        }
    }

    pub(crate) fn end(&self) {
        let ended = State { has_ended: true, ..State::default() };
        // What the request kept is dropped with the lock released.
        let _former = mem::replace(&mut *self.0.state.lock(), ended);
    }

    fn decide(&self, verdict: Result<()>) {
        let mut state = self.0.state.lock();
        if !state.has_ended && !matches!(state.verdict, Some(Err(_))) {
            state.verdict = Some(verdict);
            self.resume_if_due(&mut state);
        }
    }

    fn resume_if_due(&self, state: &mut State) {
        let is_due = state.verdict.is_some();
        let Some(resume) = state.parked.take_if(|_| is_due) else { return };
        let waker = self.clone();
        self.0.later.soon(move || {
            let mut state = waker.0.state.lock();
            let verdict = state.verdict;
            state.verdict.take_if(|verdict| verdict.is_ok());
            drop(state);
            if let Some(verdict) = verdict {
                resume(verdict);
            }
        });
    }
}

impl PartialEq for Waker {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Request<'_> {
    /// Has the request run again shortly, for obstacles whose end nothing announces.
    pub(crate) fn ask_again_soon(&self) -> Status {
        const PAUSE: Duration = Duration::from_millis(100);
        let waker = self.waker();
        self.keep(self.server.later.after(PAUSE, move || waker.wake()));
        Status::PENDING
    }

    /// Waits where the stack has said to try again, as it does while a delegation is recalled.
    pub(crate) fn outwait_delay<T>(&self, result: Result<T>) -> Result<T> {
        result
            .map_err(|status| if status == Status::RETRY { self.ask_again_soon() } else { status })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use super::*;

    fn park(waker: &Waker) -> Receiver<Result<()>> {
        let (sender, receiver) = channel();
        waker.park(move |verdict| sender.send(verdict).unwrap());
        receiver
    }

    #[test]
    fn nothing_decided_before_parking_is_lost_and_failure_wins() {
        let waker = Waker::on(Later::default());
        waker.wake();
        assert_eq!(park(&waker).recv(), Ok(Ok(())));
        waker.fail(Status::CANCELLED);
        waker.wake();
        assert!(!waker.is_waiting());
        assert_eq!(park(&waker).recv(), Ok(Err(Status::CANCELLED)));
    }

    #[test]
    fn ending_drops_the_request() {
        let waker = Waker::on(Later::default());
        let resumed = park(&waker);
        waker.end();
        waker.wake();
        assert!(resumed.recv().is_err());
    }
}
