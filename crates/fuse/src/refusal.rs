//! Why a request fails, and waiting out the failures that pass.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fuser::Errno;
use vfs::Error;

/// Longer than the 45 s that Linux gives the holder of a lease to let go.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Outcome<T> = Result<T, Refusal>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    /// Asking again may succeed.
    NotYet,
    Final(Errno),
}

/// Unlike an NFS client, the kernel cannot be told to ask again later.
pub(crate) fn patiently<T>(mut attempt: impl FnMut() -> Outcome<T>) -> Result<T, Errno> {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Refusal::Final(errno)) => return Err(errno),
            Err(Refusal::NotYet) if started.elapsed() > PATIENCE => return Err(Errno::ETIMEDOUT),
            Err(Refusal::NotYet) => sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Final(errno)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Final(match error {
            Error::Delay | Error::Changed => return Self::NotYet,
            Error::NotFound => Errno::ENOENT,
            Error::Denied | Error::Locked => Errno::EACCES,
            Error::NotPermitted => Errno::EPERM,
            Error::Exists => Errno::EEXIST,
            Error::NotDirectory => Errno::ENOTDIR,
            Error::IsDirectory => Errno::EISDIR,
            Error::NotEmpty => Errno::ENOTEMPTY,
            Error::Invalid | Error::BadCookie => Errno::EINVAL,
            Error::NameTooLong => Errno::ENAMETOOLONG,
            Error::TooLarge => Errno::EFBIG,
            Error::TooManyLinks => Errno::EMLINK,
            Error::CrossDevice => Errno::EXDEV,
            Error::NoSpace => Errno::ENOSPC,
            Error::OverQuota => Errno::EDQUOT,
            Error::ReadOnly => Errno::EROFS,
            // Never ENOSYS, after which the kernel would stop asking, for every file.
            Error::Unsupported => Errno::EOPNOTSUPP,
            Error::Stale => Errno::ESTALE,
            Error::NoAttribute => Errno::ENODATA,
            Error::Io => Errno::EIO,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "waits a minute"]
    fn a_source_that_stays_unready_is_given_up() {
        let started = Instant::now();
        let outcome = patiently(|| Outcome::<()>::Err(Refusal::NotYet));
        assert_eq!(outcome.map_err(|errno| errno.code()), Err(Errno::ETIMEDOUT.code()));
        assert!(started.elapsed() > PATIENCE);
    }
}
