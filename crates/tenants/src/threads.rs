//! Work on threads that end with it.

use std::panic::resume_unwind;
use std::{io, thread};

/// For work that mostly waits, for other programs or for the disk.
pub(crate) fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> A,
    beside: impl FnOnce() -> B + Send,
) -> io::Result<(A, B)> {
    thread::scope(|scope| {
        let beside = thread::Builder::new().spawn_scoped(scope, beside)?;
        Ok((here(), beside.join().unwrap_or_else(|panic| resume_unwind(panic))))
    })
}

/// For work that changes its thread's namespaces or credentials.
pub(crate) fn on_spare_thread<T: Send>(
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    side_by_side(|| (), work)?.1
}
