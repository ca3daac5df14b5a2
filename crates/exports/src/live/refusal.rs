//! Why a client is turned away, and telling the administrator once.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use vfs::Recent;

/// So many refusals are remembered as logged. A reload forgets them.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    MalformedHandle,
    /// Its export is gone, or this server never made it.
    UnknownHandle,
    /// No export that covers the path lists the client.
    NotListed,
    UnreservedPort,
    /// The entry does not take this kind of credentials.
    WrongSecurity,
    /// The entry does not take this kind of connection.
    WrongTransport,
    /// No grant names the client and this uid.
    NoGrant(u32),
    /// The client's host name, or the user of its principal, is needed and cannot be had just now.
    NameLookupFailed,
    ReadOnly,
}

/// Why a handle or a path leads to no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Refused(Refusal),
    Failed(vfs::Error),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<vfs::Error> for Obstacle {
    fn from(error: vfs::Error) -> Self {
        Self::Failed(error)
    }
}

/// The client, the cause and the export.
type Logged = (IpAddr, Refusal, Option<PathBuf>);

pub(super) struct RefusalLog(Mutex<Recent<Logged, ()>>);

impl RefusalLog {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Recent::new(REMEMBERED)))
    }

    /// Logs once for each client, cause and export. Returns `refusal`.
    pub(super) fn note(
        &self,
        client: IpAddr,
        refusal: Refusal,
        export: Option<&Path>,
        detail: fmt::Arguments,
    ) -> Refusal {
        if self.0.lock().insert((client, refusal, export.map(Path::to_owned)), ()).is_none() {
            tracing::warn!("refused {client}: {detail}");
        }
        refusal
    }
}
