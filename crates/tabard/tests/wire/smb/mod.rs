//! SMB.

pub(crate) mod claims;
mod cloaking;
mod connection;
mod descriptors;
mod files;
mod limits;
mod logins;
mod naming;
mod notify;
mod opens;
mod serving;
pub(crate) mod torture;
