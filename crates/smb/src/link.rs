//! What is known of one connection.

pub(crate) struct Link {
    pub connection: net::Connection,
}
