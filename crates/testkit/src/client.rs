//! Clients that speak the wire protocols directly.
//!
//! They share no code with the server, so a misreading of an RFC on one side does not cancel out.
//! A reply that is malformed, or has bytes left over, fails the test.

pub mod gss;
pub mod mount;
pub mod nfs2;
pub mod nfs3;
pub mod nfs4;
pub mod nfs_acl;
pub mod nlm;
pub mod rpc;
pub mod tls;
pub mod udp;
pub mod xdr;
