//! Open files, and what they claim: share modes, locks, leases and names.
//!
//! Windows's rules among SMB's own opens are kept here, file by file. Whatever another protocol
//! could contend for is also claimed from the arbiter.
//!
//! Mutexes are taken in this order: a file's turn, an open's `whence`, the table's, the arbiter's.

mod access;
mod breaks;
mod close;
mod create;
mod deletion;
mod durable;
mod file;
mod lease;
mod listing;
mod lock;
mod open;
mod path;
mod ranges;
mod rename;
mod sentry;
mod table;

pub(crate) use access::Access;
pub(crate) use breaks::{OPLOCK_BREAK_LEN, acknowledge};
pub(crate) use close::{close, tree_ended};
pub(crate) use create::create;
pub(crate) use deletion::set_disposition;
pub(crate) use lock::lock;
pub(crate) use open::{CreateOptions, Open};
pub(crate) use path::lies_in;
pub(crate) use rename::{link, rename};
pub(crate) use table::Opens;
