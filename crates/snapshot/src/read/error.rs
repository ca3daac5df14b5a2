//! Why something cannot be read. None of these means that a name is absent.

use std::fmt::Display;
use std::path::Path;

use crate::{Malformed, Revocation, Signed};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Names each mirror that was asked, and what was wrong with its answer.
    #[error("{0}")]
    Unavailable(String),
    #[error("the root expired at {}, and no mirror has a newer one: {mirrors}", super::date(*at))]
    Expired { at: u64, mirrors: String },
    #[error("the key {} is revoked", .0.key)]
    Revoked(Signed<Revocation>),
    #[error("serial {0} has been collected")]
    Collected(u64),
    /// No other mirror can do better.
    #[error("the publisher signed a malformed snapshot: {0}")]
    Malformed(#[from] Malformed),
    /// A mirror's URL, or the setting for it, is a mistake.
    #[error("{0}")]
    Unusable(String),
    /// A fault of this machine.
    #[error("{0}")]
    Local(String),
}

impl Error {
    pub(super) fn at(path: &Path, cause: impl Display) -> Self {
        Self::Local(format!("cannot use {path:?}: {cause}"))
    }
}
