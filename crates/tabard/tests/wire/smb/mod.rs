//! SMB.

pub(crate) mod claims;
mod cloaking;
mod descriptors;
mod files;
mod logins;
mod connection;
mod naming;
mod notify;
mod opens;
mod serving;
mod torture;
