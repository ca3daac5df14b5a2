//! Byte-range locks that belong to an open file description, as in `fcntl_locking(2)`.

use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::{Errno, Result};

use crate::errno::checked;

/// Offsets beyond `i64::MAX` count as that one. A range that reaches it has no end, and is
/// reported as reaching `u64::MAX`.
pub type Range = RangeInclusive<u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Takes a descriptor that is open for reading.
    Read,
    /// Takes a descriptor that is open for writing.
    Write,
}

/// Replaces what `file` holds in `range`. Fails with `AGAIN` if another holder is in the way.
pub fn set(file: BorrowedFd, range: Range, lock: Option<Lock>) -> Result<()> {
    call(file, libc::F_OFD_SETLK, range, lock).map(drop)
}

/// Another holder's lock that is in the way of this one. Any open descriptor will do.
pub fn obstacle(file: BorrowedFd, range: Range, lock: Lock) -> Result<Option<(Range, Lock)>> {
    let found = call(file, libc::F_OFD_GETLK, range, Some(lock))?;
    let (first, len) = (found.l_start.cast_unsigned(), found.l_len.cast_unsigned());
    let range = first..=len.checked_sub(1).map_or(u64::MAX, |more| first.saturating_add(more));
    Ok(match found.l_type.into() {
        libc::F_RDLCK => Some((range, Lock::Read)),
        libc::F_WRLCK => Some((range, Lock::Write)),
        _ => None,
    })
}

fn call(file: BorrowedFd, command: i32, range: Range, lock: Option<Lock>) -> Result<libc::flock> {
    if range.is_empty() {
        return Err(Errno::INVAL);
    }
    let [first, last] = [*range.start(), *range.end()].map(|at| at.try_into().unwrap_or(i64::MAX));
    let kind = match lock {
        Some(Lock::Read) => libc::F_RDLCK,
        Some(Lock::Write) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    };
    let mut request = libc::flock {
        l_type: kind.try_into().map_err(|_| Errno::INVAL)?,
        l_whence: 0, // From the start of the file.
        l_start: first,
        l_len: if last == i64::MAX { 0 } else { last - first + 1 },
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to a `struct flock`, and write to nothing else.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) };
    checked(result).and(Ok(request))
}
