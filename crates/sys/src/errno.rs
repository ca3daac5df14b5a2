//! Failures as C reports them.

use rustix::io::{Errno, Result};

/// For a call that has just returned, and that fails with a negative number and `errno`.
pub(crate) fn checked<T: Default + PartialOrd>(result: T) -> Result<T> {
    if result < T::default() {
        return Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO));
    }
    Ok(result)
}
