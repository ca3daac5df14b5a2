//! A login, and the connections that it is bound to.

use crate::wire::{Dialect, Guid};

pub(crate) struct Session {
    pub id: u64,
    pub client_guid: Guid,
    pub dialect: Dialect,
}

impl Session {
    /// Whether both are logins of one user, as a durable handle's owner must be.
    pub(crate) fn is_same_user(&self, other: &Self) -> bool {
        false
    }
}
