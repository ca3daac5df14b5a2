//! Commands and statuses in the words that calls are counted under.

use activity::{Failure, Operation};

use crate::status::Status;
use crate::wire::Command;

pub(crate) fn operation(command: Command) -> Operation {
    match command {
        Command::NEGOTIATE
        | Command::SESSION_SETUP
        | Command::LOGOFF
        | Command::TREE_CONNECT
        | Command::TREE_DISCONNECT
        | Command::ECHO => Operation::Session,
        Command::CREATE => Operation::Open,
        Command::CLOSE => Operation::Close,
        Command::FLUSH => Operation::Commit,
        Command::READ => Operation::Read,
        Command::WRITE => Operation::Write,
        Command::LOCK | Command::OPLOCK_BREAK => Operation::Lock,
        Command::QUERY_DIRECTORY => Operation::List,
        Command::CHANGE_NOTIFY => Operation::Notify,
        Command::QUERY_INFO => Operation::Getattr,
        Command::SET_INFO => Operation::Setattr,
        _ => Operation::Other,
    }
}

/// `None` also for the errors by which an exchange goes on or ends as it should.
pub(crate) fn failure(status: Status) -> Option<Failure> {
    Some(match status {
        _ if !status.is_error() => return None,
        Status::MORE_PROCESSING_REQUIRED | Status::END_OF_FILE | Status::CANCELLED => return None,
        Status::OBJECT_NAME_NOT_FOUND
        | Status::OBJECT_PATH_NOT_FOUND
        | Status::NO_SUCH_FILE
        | Status::BAD_NETWORK_NAME => Failure::NotFound,
        Status::ACCESS_DENIED
        | Status::PRIVILEGE_NOT_HELD
        | Status::LOGON_FAILURE
        | Status::ACCOUNT_LOCKED_OUT => Failure::Denied,
        Status::MEDIA_WRITE_PROTECTED => Failure::ReadOnly,
        Status::FILE_INVALID | Status::NETWORK_NAME_DELETED => Failure::Stale,
        Status::DISK_FULL => Failure::NoSpace,
        Status::UNEXPECTED_IO_ERROR => Failure::Io,
        Status::SHARING_VIOLATION | Status::FILE_LOCK_CONFLICT | Status::LOCK_NOT_GRANTED => {
            Failure::Conflict
        }
        Status::RETRY | Status::FILE_NOT_AVAILABLE | Status::NO_LOGON_SERVERS => Failure::Retry,
        Status::INSUFFICIENT_RESOURCES => Failure::Limit,
        _ => Failure::Other,
    })
}
