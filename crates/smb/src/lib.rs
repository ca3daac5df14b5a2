//! The SMB front end: dialects 2.0.2 to 3.1.1.

pub mod auth;
mod call;
mod dispatch;
mod later;
mod link;
mod metadata;
mod server;
mod session;
mod spelling;
mod status;
mod tree;
mod waiting;
mod wire;
