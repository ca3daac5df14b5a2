//! What the node can be asked. The command line and the API both make these.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenants::Name;
use web::http::StatusCode;

use super::values::Content;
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
    List {
        all: bool,
    },
    Show {
        name: Name,
        log: usize,
    },
    Change(Name, Change),
    Users(Name, accounts::tenant::Order),
    Task(u64),
    Status,
    Node(Name, NodeChange),
    /// For one of the tenant's own sockets, from a command on another node.
    Relay {
        name: Name,
        socket: String,
        line: Content,
        patience: Duration,
    },
}

impl Order {
    pub(super) fn may_take_long(&self) -> bool {
        matches!(self, Self::Change(..) | Self::Users(..) | Self::Node(..) | Self::Relay { .. })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeChange {
    Drain,
    Undrain,
    Remove { fenced: bool },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Change {
    Add(Box<Wishes>),
    Set(Box<Wishes>),
    Suspend,
    Resume,
    Remove {
        purge: bool,
    },
    Import(Transfer),
    Export(Transfer),
    Move(Destination),
    /// The two halves of a move, for the node that it leaves and the one that it comes to.
    HandOver {
        to: Name,
    },
    Settle,
    /// Another node has imported or exported.
    Copied {
        inward: bool,
    },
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
            Self::Move(_) => "move",
            Self::HandOver { .. } => "handing over",
            Self::Settle => "taking up",
            Self::Copied { .. } => "note of a copy",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transfer {
    /// On the node's host.
    pub dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Destination {
    /// `None` is the node with the fewest tenants.
    pub to: Option<Name>,
}

pub(crate) fn too_large() -> Answer {
    let why = format!("an order has at most {MAX_ORDER_BYTES} bytes");
    Answer::refusal(StatusCode::PAYLOAD_TOO_LARGE, why)
}
