//! The front end for NFS, MOUNT, NLM, NSM and NFS_ACL: from the wire to the file-system trait and
//! back, and nothing else.

mod acl;
mod cookies;
mod counting;
mod credentials;
mod exchange;
mod exclusive;
mod failure;
mod mount;
mod nlm;
mod numbers;
mod reading;
mod request;
mod stateless;
mod turns;
mod v2;
mod v3;
mod v4;
mod vouchers;

pub use acl::NfsAcl;
pub use mount::{Mount, Mounted};
pub use nlm::Nlm;
pub use stateless::Nfs;
pub use v4::Nfs4;
