//! Why a client is turned away, and telling the administrator once.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use activity::Cause;
use parking_lot::Mutex;
use vfs::Recent;

use crate::spelling;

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

impl Refusal {
    /// Makes it the cause of this thread's call, should that fail.
    #[cold]
    pub(super) fn noted(self) -> Self {
        activity::note_refusal(self.into());
        self
    }
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::MalformedHandle | Refusal::UnknownHandle => Self::BadHandle,
            Refusal::NotListed => Self::NotListed,
            Refusal::UnreservedPort => Self::InsecurePort,
            Refusal::WrongSecurity => Self::WrongFlavour,
            Refusal::WrongTransport => Self::WrongTransport,
            Refusal::NoGrant(_) => Self::NoGrant,
            Refusal::NameLookupFailed => Self::NameService,
            Refusal::ReadOnly => Self::ReadOnly,
        }
    }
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
            let (cause, export) = (Cause::from(refusal).name(), export.map(spelling));
            let export = export.map(tracing::field::display);
            tracing::warn!(%client, cause, export, "refused {client}: {detail}");
        }
        refusal.noted()
    }
}
