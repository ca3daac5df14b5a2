//! Which of an open's requests is told which changes: first come, first served (MS-SMB2 3.3.1.3).

use super::backlog::{Backlog, Report};
use crate::status::{Result, Status};
use crate::waiting::Waker;

pub(super) struct Queue {
    backlog: Backlog,
    /// By message id, since requests that were sent in turn may run side by side.
    requests: Vec<Request>,
    is_closed: bool,
}

struct Request {
    message_id: u64,
    waker: Waker,
    /// False until it has caught up with what happened before it came, which it is told as one.
    is_ready: bool,
    set_aside: Option<Backlog>,
}

impl Queue {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { backlog: Backlog::new(max_bytes), requests: Vec::new(), is_closed: false }
    }

    pub(super) fn join(&mut self, waker: Waker, message_id: u64) {
        let at = self.requests.partition_point(|earlier| earlier.message_id < message_id);
        self.requests.insert(at, Request { message_id, waker, is_ready: false, set_aside: None });
    }

    /// With `None`, the request will be woken.
    pub(super) fn take_for(&mut self, waker: &Waker) -> Result<Option<Backlog>> {
        let at = self.position(waker).filter(|_| !self.is_closed).ok_or(Status::NOTIFY_CLEANUP)?;
        self.requests[at].is_ready = true;
        self.serve();
        let news = self.requests[at].set_aside.take();
        Ok(news.inspect(|_| drop(self.requests.remove(at))))
    }

    /// What the request was never told goes to the next.
    pub(super) fn leave(&mut self, waker: &Waker) {
        if let Some(untold) = self.position(waker).and_then(|at| self.requests.remove(at).set_aside)
        {
            self.backlog.restore(untold);
        }
        self.serve();
    }

    /// `None` stands for changes that cannot be named.
    pub(super) fn tell(&mut self, report: Option<Report>) {
        match report {
            Some(report) => self.backlog.push(report),
            None => self.note_gap(),
        }
        self.serve();
    }

    /// For a later request to find. It wakes none.
    pub(super) fn note_gap(&mut self) {
        self.backlog.lose();
    }

    pub(super) fn fail_all(&self, status: Status) {
        self.requests.iter().for_each(|request| request.waker.fail(status));
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.fail_all(Status::NOTIFY_CLEANUP);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The first change completes the oldest request, and later ones wait for the next.
    fn serve(&mut self) {
        let first = self.requests.iter_mut().find(|request| request.set_aside.is_none());
        if let Some(request) = first.filter(|first| first.is_ready && !self.backlog.is_empty()) {
            request.set_aside = Some(self.backlog.take());
            request.waker.wake();
        }
    }

    fn position(&self, waker: &Waker) -> Option<usize> {
        self.requests.iter().position(|request| request.waker == *waker)
    }
}
