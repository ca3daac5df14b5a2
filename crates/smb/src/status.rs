//! How a request ended (MS-ERREF 2.3.1).

use std::fmt;

use vfs::Error;

pub(crate) type Result<T, E = Status> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status(pub u32);

macro_rules! statuses {
    ($($name:ident = $code:literal,)*) => {
        impl Status {
            $(pub(crate) const $name: Self = Self($code);)*
        }

        impl fmt::Debug for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str(stringify!($name)),)*
                    Self(code) => write!(f, "{code:#010x}"),
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0x0000_0000,
    PENDING = 0x0000_0103,
    NOTIFY_CLEANUP = 0x0000_010B,
    NOTIFY_ENUM_DIR = 0x0000_010C,
    BUFFER_OVERFLOW = 0x8000_0005,
    NO_MORE_FILES = 0x8000_0006,
    NO_MORE_EAS = 0x8000_0012,
    INVALID_EA_NAME = 0x8000_0013,
    EA_LIST_INCONSISTENT = 0x8000_0014,
    UNSUCCESSFUL = 0xC000_0001,
    NOT_IMPLEMENTED = 0xC000_0002,
    INVALID_INFO_CLASS = 0xC000_0003,
    INFO_LENGTH_MISMATCH = 0xC000_0004,
    INVALID_HANDLE = 0xC000_0008,
    INVALID_PARAMETER = 0xC000_000D,
    NO_SUCH_FILE = 0xC000_000F,
    INVALID_DEVICE_REQUEST = 0xC000_0010,
    END_OF_FILE = 0xC000_0011,
    MORE_PROCESSING_REQUIRED = 0xC000_0016,
    INVALID_VIEW_SIZE = 0xC000_001F,
    ACCESS_DENIED = 0xC000_0022,
    BUFFER_TOO_SMALL = 0xC000_0023,
    OBJECT_NAME_INVALID = 0xC000_0033,
    OBJECT_NAME_NOT_FOUND = 0xC000_0034,
    OBJECT_NAME_COLLISION = 0xC000_0035,
    OBJECT_PATH_NOT_FOUND = 0xC000_003A,
    OBJECT_PATH_SYNTAX_BAD = 0xC000_003B,
    SHARING_VIOLATION = 0xC000_0043,
    EAS_NOT_SUPPORTED = 0xC000_004F,
    EA_TOO_LARGE = 0xC000_0050,
    NONEXISTENT_EA_ENTRY = 0xC000_0051,
    NO_EAS_ON_FILE = 0xC000_0052,
    FILE_LOCK_CONFLICT = 0xC000_0054,
    LOCK_NOT_GRANTED = 0xC000_0055,
    DELETE_PENDING = 0xC000_0056,
    UNKNOWN_REVISION = 0xC000_0058,
    INVALID_OWNER = 0xC000_005A,
    INVALID_PRIMARY_GROUP = 0xC000_005B,
    NO_LOGON_SERVERS = 0xC000_005E,
    PRIVILEGE_NOT_HELD = 0xC000_0061,
    LOGON_FAILURE = 0xC000_006D,
    NONE_MAPPED = 0xC000_0073,
    INVALID_ACL = 0xC000_0077,
    INVALID_SID = 0xC000_0078,
    INVALID_SECURITY_DESCR = 0xC000_0079,
    RANGE_NOT_LOCKED = 0xC000_007E,
    DISK_FULL = 0xC000_007F,
    FILE_INVALID = 0xC000_0098,
    INSUFFICIENT_RESOURCES = 0xC000_009A,
    MEDIA_WRITE_PROTECTED = 0xC000_00A2,
    BAD_IMPERSONATION_LEVEL = 0xC000_00A5,
    PIPE_BUSY = 0xC000_00AE,
    PIPE_DISCONNECTED = 0xC000_00B0,
    FILE_IS_A_DIRECTORY = 0xC000_00BA,
    NOT_SUPPORTED = 0xC000_00BB,
    NETWORK_NAME_DELETED = 0xC000_00C9,
    BAD_NETWORK_NAME = 0xC000_00CC,
    REQUEST_NOT_ACCEPTED = 0xC000_00D0,
    NOT_SAME_DEVICE = 0xC000_00D4,
    PIPE_EMPTY = 0xC000_00D9,
    INVALID_OPLOCK_PROTOCOL = 0xC000_00E3,
    INTERNAL_ERROR = 0xC000_00E5,
    UNEXPECTED_IO_ERROR = 0xC000_00E9,
    DIRECTORY_NOT_EMPTY = 0xC000_0101,
    NOT_A_DIRECTORY = 0xC000_0103,
    CANCELLED = 0xC000_0120,
    CANNOT_DELETE = 0xC000_0121,
    FILE_CLOSED = 0xC000_0128,
    FS_DRIVER_REQUIRED = 0xC000_019C,
    INVALID_LOCK_RANGE = 0xC000_01A1,
    USER_SESSION_DELETED = 0xC000_0203,
    DUPLICATE_OBJECTID = 0xC000_022A,
    RETRY = 0xC000_022D,
    ACCOUNT_LOCKED_OUT = 0xC000_0234,
    TOO_MANY_LINKS = 0xC000_0265,
    NOT_A_REPARSE_POINT = 0xC000_0275,
    CONNECTION_DISCONNECTED = 0xC000_020C,
    REQUEST_OUT_OF_SEQUENCE = 0xC000_042A,
    NETWORK_SESSION_EXPIRED = 0xC000_035C,
    FILE_NOT_AVAILABLE = 0xC000_0467,
    SMB_NO_PREAUTH_INTEGRITY_HASH_OVERLAP = 0xC05D_0000,
}

impl Status {
    /// As opposed to a success or a warning.
    pub(crate) fn is_error(self) -> bool {
        self.0 >> 30 == 0b11
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound | Error::NoAttribute => Self::OBJECT_NAME_NOT_FOUND,
            Error::Denied | Error::NotPermitted => Self::ACCESS_DENIED,
            Error::Exists => Self::OBJECT_NAME_COLLISION,
            Error::NotDirectory => Self::NOT_A_DIRECTORY,
            Error::IsDirectory => Self::FILE_IS_A_DIRECTORY,
            Error::NotEmpty => Self::DIRECTORY_NOT_EMPTY,
            Error::Invalid | Error::BadCookie => Self::INVALID_PARAMETER,
            Error::NameTooLong => Self::OBJECT_NAME_INVALID,
            Error::TooLarge | Error::NoSpace | Error::OverQuota => Self::DISK_FULL,
            Error::TooManyLinks => Self::TOO_MANY_LINKS,
            Error::CrossDevice => Self::NOT_SAME_DEVICE,
            Error::ReadOnly => Self::MEDIA_WRITE_PROTECTED,
            Error::Unsupported => Self::NOT_SUPPORTED,
            Error::Stale => Self::FILE_INVALID,
            Error::Locked => Self::SHARING_VIOLATION,
            Error::Changed | Error::Delay => Self::RETRY,
            Error::Io => Self::UNEXPECTED_IO_ERROR,
        }
    }
}
