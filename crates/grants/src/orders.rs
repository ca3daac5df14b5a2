//! What an issuer asks and is told. As JSON, these are version 1 of the endpoint's bodies.

use std::io;

use serde::{Deserialize, Serialize};

use crate::ledger::{MAX_CLIENTS_IN_ALL, MAX_CLIENTS_OF_A_JOB};
use crate::{Client, Job, MAX_SECONDS, Moment};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Add {
    pub job: Job,
    /// As the machines send it, before any mapping.
    pub uid: u32,
    pub clients: Vec<Client>,
    pub seconds: u64,
}

impl Add {
    /// The same order, with each client once.
    pub(crate) fn checked(mut self) -> Result<Self, Refusal> {
        self.clients.sort_unstable();
        self.clients.dedup();
        match self {
            Self { uid: u32::MAX, .. } => Err(Refusal::NoUser),
            Self { seconds: 1..=MAX_SECONDS, .. } if !self.clients.is_empty() => Ok(self),
            Self { seconds: 1..=MAX_SECONDS, .. } => Err(Refusal::NoClients),
            _ => Err(Refusal::Lifetime),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    pub job: Job,
    pub uid: u32,
    /// How many machines the order named.
    pub clients: usize,
    pub expires_ms: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    pub job: Job,
    /// `None` is all of them.
    pub clients: Option<Vec<Client>>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removed {
    pub job: Job,
    /// How many machines the job lost.
    pub removed: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The previous page's `next`.
    pub after: Option<Job>,
}

/// Whole jobs, in the order of their names.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub grants: Vec<Grant>,
    pub next: Option<Job>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub job: Job,
    pub uid: u32,
    /// The earliest first.
    pub terms: Vec<Term>,
}

/// The machines of a job that end together.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub expires_ms: Moment,
    pub clients: Vec<Client>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} is not a uid", u32::MAX)]
    NoUser,
    #[error("a grant needs at least one client")]
    NoClients,
    #[error("a grant lasts from 1 second to {} days", MAX_SECONDS / 86_400)]
    Lifetime,
    #[error("job {job} is granted to uid {uid}; remove it first, or use another name")]
    OtherUser { job: Job, uid: u32 },
    #[error("a job may have at most {MAX_CLIENTS_OF_A_JOB} clients")]
    JobFull,
    #[error("all jobs together may have at most {MAX_CLIENTS_IN_ALL} clients")]
    Full,
    #[error("cannot save the grant: {0}")]
    NotSaved(io::Error),
    #[error(
        "the grant has ended, but may return at a restart; repeat the removal. Cannot save it: {0}"
    )]
    RemovalNotSaved(io::Error),
}
