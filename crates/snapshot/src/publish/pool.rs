//! Threads that work through a short queue.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::Scope;

use parking_lot::Mutex;

use super::{PublishError, Result};

/// Its threads end when it is dropped and the queue is empty.
pub(super) struct Pool<J, R>(SyncSender<(J, SyncSender<Result<R>>)>);

/// Stands for the result of one job.
pub(super) struct Ticket<R>(Receiver<Result<R>>);

impl<J: Send, R: Send> Pool<J, R> {
    /// Starts a thread for each of `workers`.
    pub(super) fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        queue: usize,
        workers: impl Iterator<Item = impl FnMut(J) -> Result<R> + Send + 'scope>,
    ) -> Self
    where
        J: 'scope,
        R: 'scope,
    {
        let (sender, jobs) = sync_channel::<(J, SyncSender<_>)>(queue);
        let jobs = Arc::new(Mutex::new(jobs));
        for mut work in workers {
            let jobs = Arc::clone(&jobs);
            scope.spawn(move || {
                let next = || jobs.lock().recv();
                while let Ok((job, reply)) = next() {
                    reply.send(work(job)).ok();
                }
            });
        }
        Self(sender)
    }

    /// Waits while the queue is full.
    pub(super) fn submit(&self, job: J) -> Ticket<R> {
        let (reply, result) = sync_channel(1);
        self.0.send((job, reply)).ok();
        Ticket(result)
    }
}

impl<J, R> Clone for Pool<J, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> Ticket<R> {
    pub(super) fn wait(self) -> Result<R> {
        self.0.recv().unwrap_or(Err(PublishError::Stopped))
    }
}
