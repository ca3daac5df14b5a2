//! Reading from mirrors that nobody trusts. Nothing leaves here unverified.
//!
//! A process has one [`Library`], with its caches and its records. A [`Reader`] follows one address
//! and hands out its current [`Snapshot`]. Calls that may wait take `will_block`, and call it first.
//! They can leave the thread acting as the server.

mod authority;
mod crew;
mod disk;
mod error;
mod library;
mod memory;
mod mirror;
mod mirrors;
mod read_ahead;
mod reader;
mod snapshot;
mod store;
mod trust;
mod whole;

pub use error::{Error, Result};
pub use library::{Library, Settings};
pub use mirrors::MirrorStatus;
pub use reader::{Origin, Reader, Status};
pub use snapshot::Snapshot;
pub use whole::{Progress, copy, pull, verify};

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// In seconds since 1970.
fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

fn date(seconds: u64) -> humantime::Rfc3339Timestamp {
    let seconds = seconds.min(crate::Root::MAX_TIME);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds))
}
