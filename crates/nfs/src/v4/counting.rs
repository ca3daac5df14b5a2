//! Operations and statuses in the words that calls are counted under.

use activity::{Failure, Operation};

use super::opcodes::*;
use super::status::Status;

pub(super) fn operation(opcode: u32) -> Operation {
    match opcode {
        GETATTR | GETXATTR | LISTXATTRS | NVERIFY | VERIFY => Operation::Getattr,
        ACCESS => Operation::Access,
        LOOKUP | LOOKUPP | SECINFO | SECINFO_NO_NAME => Operation::Lookup,
        READDIR => Operation::List,
        SETATTR | SETXATTR | REMOVEXATTR => Operation::Setattr,
        CLOSE | DELEGRETURN | OPEN_DOWNGRADE => Operation::Close,
        LOCK | LOCKT | LOCKU | RELEASE_LOCKOWNER => Operation::Lock,
        OPEN | OPEN_CONFIRM => Operation::Open,
        READ | READLINK | SEEK => Operation::Read,
        COMMIT => Operation::Commit,
        WRITE | ALLOCATE | DEALLOCATE | COPY | CLONE => Operation::Write,
        CREATE | LINK => Operation::Create,
        REMOVE => Operation::Remove,
        RENAME => Operation::Rename,
        RENEW | SETCLIENTID | SETCLIENTID_CONFIRM | BACKCHANNEL_CTL..=FREE_STATEID => {
            Operation::Session
        }
        SEQUENCE | TEST_STATEID | DESTROY_CLIENTID | RECLAIM_COMPLETE => Operation::Session,
        _ => Operation::Other,
    }
}

/// `None` for what is only the answer to a question.
pub(super) fn failure(status: Status) -> Option<Failure> {
    Some(match status {
        Status::Same | Status::NotSame => return None,
        Status::NoEnt | Status::NoXattr => Failure::NotFound,
        Status::Access | Status::Perm | Status::WrongSec | Status::WrongCred => Failure::Denied,
        Status::RoFs => Failure::ReadOnly,
        Status::Stale | Status::BadHandle => Failure::Stale,
        Status::NoSpc | Status::DQuot => Failure::NoSpace,
        Status::Io | Status::ServerFault => Failure::Io,
        Status::Denied | Status::Locked | Status::ShareDenied => Failure::Conflict,
        Status::Delay | Status::Grace => Failure::Retry,
        Status::Resource => Failure::Limit,
        _ => Failure::Other,
    })
}
