//! A session's connection to a share.

use std::sync::Arc;

use exports::Shared;
use vfs::Cx;

use crate::server::Server;
use crate::session::Session;
use crate::status::{Result, Status};

pub(crate) struct Tree {
    /// No other tree of the server has it.
    pub id: u32,
    pub session: Arc<Session>,
    /// [`Shared::export_id`], or `None` for `IPC$`.
    pub export_id: Option<u64>,
}

/// Why a tree ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Disconnected,
    LoggedOff,
    /// The session's last connection is gone, or a new session has named it as its previous one.
    Lost,
    /// A reload has taken the share from this user.
    Withdrawn,
}

impl Tree {
    /// Acts as the tree's user outside any request, even after the tree has ended, if the exports
    /// still allow that.
    pub(crate) fn act<T>(
        &self,
        server: &Server,
        act: impl FnOnce(&Shared, &Cx) -> Result<T>,
    ) -> Result<T> {
        Err(Status::NETWORK_NAME_DELETED)
    }

    /// Sends an oplock or lease break, given from its structure size on. False if no connection of
    /// the session took it. It never waits, and may be called under any lock of this crate.
    pub(crate) fn send_break(&self, body: &[u8]) -> bool {
        false
    }

    /// True from just before its opens are ended, so that one made meanwhile can be taken back.
    pub(crate) fn has_ended(&self) -> bool {
        false
    }
}
