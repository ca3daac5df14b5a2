//! Kerberos through MIT's GSS-API library (RFC 2744, RFC 4121), which is loaded on first use, so
//! that one binary runs with and without it.
//!
//! The library opens its configuration, keytabs and caches on the calling thread. Whatever here
//! can lead to that acts as the server first: see [`crate::credentials`].

mod acceptor;
mod context;
mod error;
mod exported;
mod initiator;
mod library;

pub use acceptor::{Accepted, Acceptor, system_keytab};
pub use context::Context;
pub use error::{Cause, Error};
pub use exported::{Exported, Terms};
pub use initiator::{Initiation, Login};
pub use library::{KERBEROS, SONAME};
