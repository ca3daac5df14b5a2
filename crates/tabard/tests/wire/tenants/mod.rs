//! Tenants: the node, its commands, and the confined server.

mod api;
mod boarding;
mod changes;
mod confined;
mod crashes;
mod neighbours;
mod schema;
mod shared;
pub(crate) mod shares;
mod supervision;
