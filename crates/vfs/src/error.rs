//! Failures in terms that no protocol owns. Each front end translates them.

use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no such file or directory")]
    NotFound,
    #[error("permission denied")]
    Denied,
    /// Only the owner, or only root, may do this.
    #[error("operation not permitted")]
    NotPermitted,
    #[error("the name is taken")]
    Exists,
    #[error("not a directory")]
    NotDirectory,
    #[error("is a directory")]
    IsDirectory,
    #[error("the directory is not empty")]
    NotEmpty,
    #[error("invalid argument")]
    Invalid,
    #[error("the name is too long")]
    NameTooLong,
    #[error("the file is too large")]
    TooLarge,
    #[error("too many links")]
    TooManyLinks,
    #[error("not on the same file system")]
    CrossDevice,
    #[error("no space left")]
    NoSpace,
    #[error("over quota")]
    OverQuota,
    #[error("read-only")]
    ReadOnly,
    #[error("not supported")]
    Unsupported,
    /// The node is gone, or is no longer inside this file system.
    #[error("the file no longer exists here")]
    Stale,
    #[error("no such place in the directory")]
    BadCookie,
    /// What the caller expected, a change time or the node that a name leads to, no longer holds.
    /// Nothing was done.
    #[error("changed in the meantime")]
    Changed,
    /// Another client has opened the file and denies others this use of it.
    #[error("reserved by another client")]
    Locked,
    #[error("no such extended attribute")]
    NoAttribute,
    /// There is no answer yet. The client should ask again.
    #[error("not ready; try again")]
    Delay,
    #[error("input/output error")]
    Io,
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT => Self::NotFound,
            Errno::ACCESS | Errno::BUSY | Errno::TXTBSY => Self::Denied,
            Errno::PERM => Self::NotPermitted,
            Errno::EXIST => Self::Exists,
            Errno::NOTDIR => Self::NotDirectory,
            Errno::ISDIR => Self::IsDirectory,
            Errno::NOTEMPTY => Self::NotEmpty,
            Errno::INVAL | Errno::ILSEQ | Errno::LOOP | Errno::OVERFLOW => Self::Invalid,
            Errno::NAMETOOLONG => Self::NameTooLong,
            Errno::FBIG => Self::TooLarge,
            Errno::MLINK => Self::TooManyLinks,
            Errno::XDEV => Self::CrossDevice,
            Errno::NOSPC => Self::NoSpace,
            Errno::DQUOT => Self::OverQuota,
            Errno::ROFS => Self::ReadOnly,
            Errno::OPNOTSUPP | Errno::NOSYS => Self::Unsupported,
            Errno::STALE => Self::Stale,
            Errno::AGAIN | Errno::INTR | Errno::MFILE | Errno::NFILE | Errno::NOMEM => Self::Delay,
            // A network or FUSE file system has lost its server, and another may take over.
            Errno::NOTCONN | Errno::CONNABORTED | Errno::SHUTDOWN => Self::Delay,
            _ => Self::Io,
        }
    }
}
