//! Why a command ends early.

use std::fmt::Display;

use exports::Diagnostics;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("tabard: {0}")]
    Failed(String),
    #[error("tabard: {0}")]
    Usage(String),
    #[error(transparent)]
    Exports(#[from] Diagnostics),
    /// Mistakes in a file, as text that starts with their place.
    #[error("{0}")]
    Located(String),
    /// The result has said what failed.
    #[error("tabard: not everything passed")]
    Reported,
}

impl Failure {
    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::Failed(_) | Self::Reported => 1,
            Self::Usage(_) | Self::Exports(_) | Self::Located(_) => 2,
        }
    }
}

pub(crate) trait Context<T> {
    /// Puts the step that failed before the cause.
    fn context(self, step: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> Result<T, Failure> {
        self.map_err(|cause| Failure::Failed(format!("{step}: {cause}")))
    }
}
