//! Tenants: the node, its commands, and the confined server.

mod confined;
