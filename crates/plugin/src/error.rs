//! Failures, as Linux's error numbers.

use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

/// A number that has no name here reaches clients as the nearest that has, or as [`Self::IO`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error(pub i32);

macro_rules! errors {
    ($($(#[$doc:meta])* $name:ident = $number:literal $in_c:ident,)*) => {
        impl Error {
            $($(#[$doc])* pub const $name: Self = Self($number);)*

            /// Each with its name in C.
            pub(crate) const NAMED: &[(Self, &str)] = &[$((Self::$name, stringify!($in_c)),)*];
        }
    };
}

errors! {
    NOT_PERMITTED = 1 EPERM,
    NOT_FOUND = 2 ENOENT,
    IO = 5 EIO,
    /// For `seek`: there is no such place before the end of the file.
    PAST_THE_END = 6 ENXIO,
    /// The client is told to ask again later.
    DELAY = 11 EAGAIN,
    DENIED = 13 EACCES,
    EXISTS = 17 EEXIST,
    CROSS_DEVICE = 18 EXDEV,
    NOT_DIRECTORY = 20 ENOTDIR,
    IS_DIRECTORY = 21 EISDIR,
    INVALID = 22 EINVAL,
    TOO_LARGE = 27 EFBIG,
    NO_SPACE = 28 ENOSPC,
    /// For `list`: the directory has no such place.
    BAD_COOKIE = 29 ESPIPE,
    READ_ONLY = 30 EROFS,
    TOO_MANY_LINKS = 31 EMLINK,
    NAME_TOO_LONG = 36 ENAMETOOLONG,
    /// Another client denies this use of the file.
    LOCKED = 37 ENOLCK,
    NOT_EMPTY = 39 ENOTEMPTY,
    NO_ATTRIBUTE = 61 ENODATA,
    UNSUPPORTED = 95 EOPNOTSUPP,
    /// No file has this id any more.
    STALE = 116 ESTALE,
    OVER_QUOTA = 122 EDQUOT,
    /// A name no longer leads to the node that the call names. The server starts over.
    CHANGED = 125 ECANCELED,
    /// No failure: the server is to do what it does for a plug-in that lacks this call.
    DEFAULT = 4096 TABARD_DEFAULT,
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMED.iter().find(|(error, _)| error == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "error {}", self.0),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        io::Error::from_raw_os_error(self.0).fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::IO, Self)
    }
}
