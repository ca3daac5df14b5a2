//! Signed snapshots of a tree, which any untrusted mirror can serve.
//!
//! docs/snapshot-format.md specifies what is stored.

mod format;
mod keys;
mod pasted;
pub mod publish;
pub mod read;
mod repository;

pub use format::*;
pub use keys::{KeyError, SigningKey};
pub(crate) use repository::Repository;
pub use repository::{Collected, RepositoryError};
