//! The SMB front end: dialects 2.0.2 to 3.1.1.

mod allowance;
pub mod auth;
mod call;
mod compound;
mod counting;
mod credits;
mod crypto;
mod departures;
mod dispatch;
mod files;
mod handshake;
mod later;
mod link;
mod metadata;
mod notify;
mod opens;
mod pipes;
mod security;
mod sequence;
mod server;
mod service;
mod session;
mod spelling;
mod status;
mod strangers;
mod tree;
mod waiting;
mod wire;

pub use service::{SessionReport, Settings, Smb};
