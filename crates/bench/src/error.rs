//! Why a run ends early.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use rpc::Refusal;
use rpc::xdr::Garbage;

use crate::status::Status;

pub(crate) type Outcome<T = ()> = Result<T, Cause>;

/// What failed, and why.
#[derive(Debug, thiserror::Error)]
#[error("{step}: {cause}")]
pub struct Error {
    step: String,
    pub(crate) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the server closed the connection")]
    Closed,
    #[error("no reply within {0:?}")]
    Silent(Duration),
    #[error("the reply is malformed")]
    Malformed,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the server answered {0}")]
    Status(Status),
    #[error("the server still answered {0} after {1:?}")]
    PutOff(Status, Duration),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Other(String),
}

impl From<Garbage> for Cause {
    fn from(_: Garbage) -> Self {
        Self::Malformed
    }
}

impl From<rpc::client::Error> for Cause {
    fn from(error: rpc::client::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl Cause {
    pub(crate) fn during(self, step: impl Display) -> Error {
        Error { step: step.to_string(), cause: self }
    }
}

impl Error {
    pub(crate) fn during(self, stage: impl Display) -> Self {
        Self { step: format!("{stage}: {}", self.step), ..self }
    }

    /// Adds a failure that came after this one.
    pub(crate) fn followed_by(self, later: &Self) -> Self {
        Self { cause: Cause::Other(format!("{}; {later}", self.cause)), ..self }
    }
}

/// Returns with the formatted complaint unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($complaint:tt)+) => {
        if !$condition {
            return Err($crate::error::Cause::Other(format!($($complaint)+)));
        }
    };
}
pub(crate) use ensure;
