//! Counting the requests that reach the file system.

use std::time::Instant;

use activity::{Call, Export, Failure, Operation, Protocol};
use fuser::Errno;

use crate::refusal::{Outcome, patiently};

/// Runs `attempt` [`patiently`], as one call.
pub(crate) fn counted<T>(
    export: &Export,
    operation: Operation,
    attempt: impl FnMut() -> Outcome<T>,
) -> Result<T, Errno> {
    let call = Call::begin(Protocol::Fuse, Instant::now());
    export.note_call();
    let result = patiently(attempt);
    call.end(operation, None, result.as_ref().err().map(|errno| failure(*errno)));
    result
}

fn failure(errno: Errno) -> Failure {
    match errno.code() {
        libc::ENOENT | libc::ENODATA => Failure::NotFound,
        libc::EACCES | libc::EPERM => Failure::Denied,
        libc::EROFS => Failure::ReadOnly,
        libc::ESTALE => Failure::Stale,
        libc::ENOSPC | libc::EDQUOT => Failure::NoSpace,
        libc::EIO | libc::ETIMEDOUT => Failure::Io,
        libc::ENOLCK | libc::ENFILE | libc::EMFILE => Failure::Limit,
        _ => Failure::Other,
    }
}
