//! Kerberos's signed and sealed messages (RFC 4121), with the four AES encryption types.
//!
//! MIT's library makes a context and hands over its key. Its own ciphers, as distributions build
//! them, can be several times slower than the processor allows, so those of AWS-LC do the rest.

mod cipher;
mod context;

pub use context::{Context, Mic, SEAL_HEADER};
