//! Orders for a tenant's server. Its store is the tenant's own work, so no command opens that.

use std::time::Duration;

use super::desk::{self, MAX_ORDER_BYTES, Order};
use super::{Setback, local};
use crate::answer::Answer;
use crate::control::SOCKET;
use crate::node::server::{self, Reach};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn ask(contact: &dyn Reach, order: &Order) -> Result<String, Setback> {
    if serde_json::to_vec(order).is_ok_and(|json| json.len() >= MAX_ORDER_BYTES) {
        return Ok(desk::too_large().accepted()?);
    }
    let answer: Answer =
        server::ask(contact, &format!("{}/{SOCKET}", local::FOLDER), order, PATIENCE)
            .map_err(|error| Setback::Passing(format!("no answer from the tenant: {error}")))?;
    Ok(answer.accepted()?)
}
