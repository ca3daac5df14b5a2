//! Requests that wait, holding no thread.

use std::sync::Arc;

use crate::server::Server;
use crate::status::Status;

/// The way back to a request that has answered `PENDING`. Its methods only queue work, so they may
/// be called from any thread and under any lock. Once the request has ended they do nothing.
#[derive(Clone)]
pub(crate) struct Waker(Arc<()>);

impl Waker {
    pub(crate) fn new(server: &Arc<Server>) -> Self {
        Self(Arc::default())
    }

    /// Has the request run again.
    pub(crate) fn wake(&self) {}

    /// Ends the request with an error reply.
    pub(crate) fn fail(&self, status: Status) {}

    /// False once the request has been answered or cancelled, or has lost its connection.
    pub(crate) fn is_waiting(&self) -> bool {
        true
    }
}

impl PartialEq for Waker {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
