//! Carrying out an order, whichever way it came.

use std::fmt::Display;

use grants::{Add, Grants, List, Refusal, Remove};
use serde::{Deserialize, Serialize};
use web::http::StatusCode;

use super::report::Report;
use crate::failure::Failure;

/// Room for the largest job, with names of 50 characters.
pub(super) const MAX_ORDER_BYTES: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Add(Add),
    Remove(Remove),
    List(List),
}

/// An HTTP status and a body of JSON, also on the socket.
#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub status: u16,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
struct Problem {
    error: String,
}

impl Answer {
    pub(super) fn refusal(status: StatusCode, why: impl Display) -> Self {
        Self::new(status, &Problem { error: why.to_string() })
    }

    pub(super) fn too_large() -> Self {
        let why = format!("an order has at most {MAX_ORDER_BYTES} bytes; split its clients");
        Self::refusal(StatusCode::PAYLOAD_TOO_LARGE, why)
    }

    /// The body, if the order was carried out.
    pub(super) fn accepted(self) -> Result<String, Failure> {
        if self.status == StatusCode::OK {
            return Ok(self.body);
        }
        let why = match serde_json::from_str(&self.body) {
            Ok(Problem { error }) => error.replace(char::is_control, " "),
            Err(_) => format!("the server answered with HTTP status {}", self.status),
        };
        let is_senseless = self.status == StatusCode::BAD_REQUEST;
        Err(if is_senseless { Failure::Usage(why) } else { Failure::Failed(why) })
    }

    fn new(status: StatusCode, body: &impl Serialize) -> Self {
        // None of these types can fail to become JSON.
        Self { status: status.as_u16(), body: serde_json::to_string(body).unwrap_or_default() }
    }
}

/// `log` hears of each change.
pub(super) fn obey(grants: &Grants, order: Order, log: impl Fn(String)) -> Answer {
    let done = match order {
        Order::Add(add) => grants.add(add).map(|added| announce(&Report(added), log)),
        Order::Remove(remove) => grants.remove(remove).map(|done| announce(&Report(done), log)),
        Order::List(list) => Ok(Answer::new(StatusCode::OK, &grants.list(&list))),
    };
    done.unwrap_or_else(|refusal| {
        let status = match refusal {
            Refusal::NoUser | Refusal::NoClients | Refusal::Lifetime => StatusCode::BAD_REQUEST,
            Refusal::OtherUser { .. } | Refusal::JobFull | Refusal::Full => StatusCode::CONFLICT,
            Refusal::NotSaved(_) | Refusal::RemovalNotSaved(_) => {
                tracing::error!("{refusal}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Answer::refusal(status, refusal)
    })
}

fn announce(change: &(impl Display + Serialize), log: impl Fn(String)) -> Answer {
    log(change.to_string());
    Answer::new(StatusCode::OK, change)
}
