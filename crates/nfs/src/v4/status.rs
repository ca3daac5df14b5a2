//! `nfsstat4`, and what the other layers' failures become.

use exports::{Obstacle, Refusal};
use rpc::xdr::Garbage;
use vfs::Error;

pub(super) type Outcome<T = ()> = Result<T, Status>;

/// The values that this server sends (RFC 7863, and RFC 8276 for extended attributes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Status {
    Ok = 0,
    Perm = 1,
    NoEnt = 2,
    Io = 5,
    NxIo = 6,
    Access = 13,
    Exist = 17,
    XDev = 18,
    NotDir = 20,
    IsDir = 21,
    Inval = 22,
    FBig = 27,
    NoSpc = 28,
    RoFs = 30,
    MLink = 31,
    NameTooLong = 63,
    NotEmpty = 66,
    DQuot = 69,
    Stale = 70,
    BadHandle = 10001,
    BadCookie = 10003,
    NotSupp = 10004,
    TooSmall = 10005,
    ServerFault = 10006,
    BadType = 10007,
    Delay = 10008,
    Same = 10009,
    Denied = 10010,
    Expired = 10011,
    Locked = 10012,
    Grace = 10013,
    ShareDenied = 10015,
    WrongSec = 10016,
    ClidInUse = 10017,
    Resource = 10018,
    NoFileHandle = 10020,
    MinorVersMismatch = 10021,
    StaleClientId = 10022,
    StaleStateId = 10023,
    OldStateId = 10024,
    BadStateId = 10025,
    BadSeqId = 10026,
    NotSame = 10027,
    Symlink = 10029,
    RestoreFh = 10030,
    AttrNotSupp = 10032,
    NoGrace = 10033,
    ReclaimConflict = 10035,
    BadXdr = 10036,
    LocksHeld = 10037,
    OpenMode = 10038,
    BadOwner = 10039,
    BadChar = 10040,
    BadName = 10041,
    OpIllegal = 10044,
    CbPathDown = 10048,
    BadSession = 10052,
    BadSlot = 10053,
    CompleteAlready = 10054,
    ConnNotBoundToSession = 10055,
    SeqMisordered = 10063,
    SequencePos = 10064,
    ReqTooBig = 10065,
    RepTooBig = 10066,
    RepTooBigToCache = 10067,
    RetryUncachedRep = 10068,
    TooManyOps = 10070,
    OpNotInSession = 10071,
    ClientIdBusy = 10074,
    SeqFalseRetry = 10076,
    EncrAlgUnsupp = 10079,
    NotOnlyOp = 10081,
    WrongCred = 10082,
    WrongType = 10083,
    AdminRevoked = 10047,
    DelegRevoked = 10087,
    UnionNotSupp = 10090,
    NoXattr = 10095,
    Xattr2Big = 10096,
}

impl From<Garbage> for Status {
    fn from(_: Garbage) -> Self {
        Self::BadXdr
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound => Self::NoEnt,
            Error::Denied => Self::Access,
            Error::NotPermitted => Self::Perm,
            Error::Exists => Self::Exist,
            Error::NotDirectory => Self::NotDir,
            Error::IsDirectory => Self::IsDir,
            Error::NotEmpty => Self::NotEmpty,
            Error::Invalid => Self::Inval,
            Error::NameTooLong => Self::NameTooLong,
            Error::TooLarge => Self::FBig,
            Error::TooManyLinks => Self::MLink,
            Error::CrossDevice => Self::XDev,
            Error::NoSpace => Self::NoSpc,
            Error::OverQuota => Self::DQuot,
            Error::ReadOnly => Self::RoFs,
            Error::Unsupported => Self::NotSupp,
            Error::Stale => Self::Stale,
            Error::BadCookie => Self::BadCookie,
            Error::Changed => Self::Delay,
            Error::Delay => Self::Delay,
            Error::Locked => Self::Locked,
            Error::NoAttribute => Self::NoXattr,
            Error::Io => Self::Io,
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::MalformedHandle => Self::BadHandle,
            Refusal::UnknownHandle => Self::Stale,
            Refusal::NotListed | Refusal::NoGrant(_) => Self::Access,
            // Not WRONGSEC, which promises that SECINFO names a remedy.
            Refusal::WrongTransport => Self::Access,
            Refusal::UnreservedPort => Self::Perm,
            Refusal::WrongSecurity => Self::WrongSec,
            Refusal::NameLookupFailed => Self::Delay,
            Refusal::ReadOnly => Self::RoFs,
        }
    }
}

impl From<Obstacle> for Status {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Refused(refusal) => refusal.into(),
            Obstacle::Failed(error) => error.into(),
        }
    }
}
