//! The calls of NFS 2 and 3 in the words that they are counted under, and the end of any call.

use activity::{Failure as Told, Operation, User};
use rpc::{Auth, Call, Fault};

use crate::failure::{Failure, Status};

pub(crate) fn end(counted: activity::Call, call: &Call, what: Operation, told: Option<Told>) {
    counted.end(what, Some((call.peer.ip(), user(&call.auth))), told);
}

pub(crate) fn user<'a>(auth: &Auth<'a>) -> User<'a> {
    match auth {
        Auth::None => User::Anonymous,
        Auth::Sys(sys) => User::Id(sys.uid),
        Auth::Gss { principal, .. } => User::Name(principal),
    }
}

impl From<Failure> for Told {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::Status(status) => status,
            Failure::Rpc(Fault::TooWeak) => return Self::Denied,
            Failure::Rpc(Fault::NoReply) => return Self::Retry,
            Failure::Rpc(_) => return Self::Other,
        };
        match status {
            Status::NoEnt => Self::NotFound,
            Status::Acces | Status::Perm => Self::Denied,
            Status::RoFs => Self::ReadOnly,
            Status::Stale | Status::BadHandle => Self::Stale,
            Status::NoSpc | Status::DQuot => Self::NoSpace,
            Status::Io => Self::Io,
            Status::Jukebox => Self::Retry,
            _ => Self::Other,
        }
    }
}

pub(crate) fn operation(version: u32, procedure: u32) -> Operation {
    match (version, procedure) {
        (_, 1 | 18..=20) | (2, 17) => Operation::Getattr,
        (_, 2) => Operation::Setattr,
        (2, 4) | (3, 3) => Operation::Lookup,
        (3, 4) => Operation::Access,
        (_, 5 | 6) => Operation::Read,
        (2, 8) | (3, 7) => Operation::Write,
        (2, 9 | 12..=14) | (3, 8..=11 | 15) => Operation::Create,
        (2, 10 | 15) | (3, 12 | 13) => Operation::Remove,
        (2, 11) | (3, 14) => Operation::Rename,
        (_, 16 | 17) => Operation::List,
        (3, 21) => Operation::Commit,
        _ => Operation::Other,
    }
}
