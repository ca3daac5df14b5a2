//! Why a call fails, and the status that says so.

use exports::{Obstacle, Refusal};
use rpc::Fault;
use rpc::xdr::Garbage;
use vfs::Error;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// Answered by the procedure.
    Status(Status),
    /// Answered by the RPC layer.
    Rpc(Fault),
}

/// `nfsstat3` (RFC 1813, 2.6). `mountstat3` is a subset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Status {
    Ok = 0,
    Perm = 1,
    NoEnt = 2,
    Io = 5,
    Acces = 13,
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
    NotSync = 10002,
    BadCookie = 10003,
    NotSupp = 10004,
    TooSmall = 10005,
    BadType = 10007,
    Jukebox = 10008,
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Status(status)
    }
}

impl From<Garbage> for Failure {
    fn from(_: Garbage) -> Self {
        Self::Rpc(Fault::Garbage)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Status(match error {
            Error::NotFound | Error::NoAttribute => Status::NoEnt,
            Error::Denied | Error::Locked => Status::Acces,
            Error::NotPermitted => Status::Perm,
            Error::Exists => Status::Exist,
            Error::NotDirectory => Status::NotDir,
            Error::IsDirectory => Status::IsDir,
            Error::NotEmpty => Status::NotEmpty,
            Error::Invalid => Status::Inval,
            Error::NameTooLong => Status::NameTooLong,
            Error::TooLarge => Status::FBig,
            Error::TooManyLinks => Status::MLink,
            Error::CrossDevice => Status::XDev,
            Error::NoSpace => Status::NoSpc,
            Error::OverQuota => Status::DQuot,
            Error::ReadOnly => Status::RoFs,
            Error::Unsupported => Status::NotSupp,
            Error::Stale => Status::Stale,
            Error::BadCookie => Status::BadCookie,
            Error::Changed => Status::NotSync,
            Error::Delay => Status::Jukebox,
            Error::Io => Status::Io,
        })
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Status(match refusal {
            Refusal::MalformedHandle => Status::BadHandle,
            Refusal::UnknownHandle => Status::Stale,
            // Not STALE, so that open files survive an edit of the exports that is soon undone.
            Refusal::NotListed | Refusal::WrongTransport | Refusal::NoGrant(_) => Status::Acces,
            Refusal::UnreservedPort => Status::Perm,
            Refusal::NameLookupFailed => Status::Jukebox,
            Refusal::ReadOnly => Status::RoFs,
            Refusal::WrongSecurity => return Self::Rpc(Fault::TooWeak),
        })
    }
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Refused(refusal) => refusal.into(),
            Obstacle::Failed(error) => error.into(),
        }
    }
}
