//! Which handler a request on a tree goes to.

use std::sync::Arc;

use crate::call::{Call, Request};
use crate::server::Server;
use crate::status::{Result, Status};
use crate::tree::{Ending, Tree};
use crate::wire::{Command, Writer};

pub(crate) fn on_share(call: &Call, out: &mut Writer) -> Result<()> {
    match call.header.command {
        Command::CREATE => Err(Status::NOT_SUPPORTED),
        Command::CLOSE => Err(Status::NOT_SUPPORTED),
        Command::LOCK => Err(Status::NOT_SUPPORTED),
        Command::OPLOCK_BREAK => Err(Status::NOT_SUPPORTED),
        Command::READ => Err(Status::NOT_SUPPORTED),
        Command::WRITE => Err(Status::NOT_SUPPORTED),
        Command::FLUSH => Err(Status::NOT_SUPPORTED),
        Command::IOCTL => Err(Status::NOT_SUPPORTED),
        Command::QUERY_DIRECTORY => Err(Status::NOT_SUPPORTED),
        Command::QUERY_INFO => Err(Status::NOT_SUPPORTED),
        Command::SET_INFO => Err(Status::NOT_SUPPORTED),
        Command::CHANGE_NOTIFY => Err(Status::NOT_SUPPORTED),
        _ => Err(Status::INVALID_PARAMETER),
    }
}

/// On `IPC$`.
pub(crate) fn on_pipes(request: &Request, out: &mut Writer) -> Result<()> {
    Err(Status::NOT_SUPPORTED)
}

/// Ends what was opened through a tree. Its waiting requests are ended afterwards, if this has not.
pub(crate) fn tree_ended(server: &Arc<Server>, tree: &Arc<Tree>, ending: Ending) {}
