//! Carrying out an order, whichever way it came.

use std::fmt::Display;

use grants::{Add, Grants, List, Refusal, Remove};
use serde::{Deserialize, Serialize};
use web::http::StatusCode;

use super::report::Report;
use crate::answer::Answer;

/// Room for the largest job, with names of 50 characters.
pub(super) const MAX_ORDER_BYTES: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Add(Add),
    Remove(Remove),
    List(List),
}

pub(super) fn too_large() -> Answer {
    let why = format!("an order has at most {MAX_ORDER_BYTES} bytes; split its clients");
    Answer::refusal(StatusCode::PAYLOAD_TOO_LARGE, why)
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
