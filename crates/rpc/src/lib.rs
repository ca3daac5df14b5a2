//! ONC RPC (RFC 5531) with its encoding, a duplicate-request cache and rpcbind (RFC 1833).

mod auth;
pub mod client;
mod dispatcher;
mod duplicates;
pub mod gss;
pub mod message;
pub mod portmap;
mod program;
pub mod udp;
pub mod xdr;

pub use auth::{AUTH_NONE, AUTH_SYS, Auth, AuthSys, Protection, TLS_PROBE};
pub use dispatcher::Dispatcher;
pub use gss::Gss;
pub use message::{AuthError, Refusal};
pub use program::{Call, Fault, Program, Udp};
