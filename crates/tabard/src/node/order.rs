//! What the node can be asked. The command line and the API both make these.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tenants::Name;
use web::http::StatusCode;

use super::wishes::Wishes;
use crate::accounts;
use crate::answer::Answer;

/// Room for all the files that a tenant may have, in Base64.
pub(crate) const MAX_ORDER_BYTES: usize = 24 << 20;
/// How much of its log is shown with a tenant, unless the order says.
pub(crate) const LOG_LINES: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Describe,
    List { all: bool },
    Show { name: Name, log: usize },
    Change(Name, Change),
    Users(Name, accounts::tenant::Order),
    Task(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Change {
    Add(Box<Wishes>),
    Set(Box<Wishes>),
    Suspend,
    Resume,
    Remove { purge: bool },
    Import(Transfer),
    Export(Transfer),
}

impl Change {
    pub(super) fn verb(&self) -> &'static str {
        match self {
            Self::Add(_) => "add",
            Self::Set(_) => "set",
            Self::Suspend => "suspend",
            Self::Resume => "resume",
            Self::Remove { purge: false } => "remove",
            Self::Remove { purge: true } => "purge",
            Self::Import(_) => "import",
            Self::Export(_) => "export",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transfer {
    /// On the node's host.
    pub dir: PathBuf,
}

pub(crate) fn too_large() -> Answer {
    let why = format!("an order has at most {MAX_ORDER_BYTES} bytes");
    Answer::refusal(StatusCode::PAYLOAD_TOO_LARGE, why)
}
