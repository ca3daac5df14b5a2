//! Why nothing was published.

use std::io;
use std::path::{Path, PathBuf};

use crate::{KeyId, Malformed, RepositoryError, RepositoryName};

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error(transparent)]
    Repository(#[from] RepositoryError),
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{0:?} keeps changing while it is read; publish when nothing writes to it")]
    Changing(PathBuf),
    #[error(
        "not world-readable: {}; anyone can read a snapshot, so mend the modes or pass \
         --include-private",
        some_of(examples, *count)
    )]
    Private { examples: Vec<PathBuf>, count: u64 },
    #[error("cannot publish {path:?}: {cause}")]
    Unfit { path: PathBuf, cause: &'static str },
    #[error("--opaque {0:?} is not a directory inside the published one")]
    Opaque(PathBuf),
    #[error("cannot publish this: {0}")]
    Limit(#[from] Malformed),
    #[error("cannot get random bytes: {0}")]
    Random(io::Error),
    #[error("nothing has been published to {0:?}")]
    Empty(PathBuf),
    #[error("the folder's name cannot be the repository's ({0}); pass --name")]
    Nameless(Malformed),
    #[error("the repository is named \"{0}\", which is part of its address and cannot change")]
    OtherName(RepositoryName),
    #[error("the repository's key is {current}, not {given}; `key rotate` changes it")]
    OtherKey { current: KeyId, given: KeyId },
    #[error("the key {0} is revoked")]
    Revoked(KeyId),
    #[error("the repository has had the key {0} already; make a new one")]
    UsedKey(KeyId),
    #[error("the key {0} has never signed this repository")]
    StrangeKey(KeyId),
    #[error("serial {0} was never published, or has been collected")]
    NoSuchSerial(u64),
    #[error(
        "the clock is {0} s behind the last root's start, so the new root might be born expired; \
         set the clock, or pass --trust-clock if it is right now"
    )]
    Clock(u64),
    /// Another error has ended the run.
    #[error("stopped")]
    Stopped,
}

impl PublishError {
    pub(super) fn read(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Read { path: path.to_owned(), cause: cause.into() }
    }
}

fn some_of(examples: &[PathBuf], count: u64) -> String {
    let named: Vec<_> = examples.iter().map(|path| format!("{path:?}")).collect();
    match count - examples.len() as u64 {
        0 => named.join(", "),
        others => format!("{} and {others} more", named.join(", ")),
    }
}
