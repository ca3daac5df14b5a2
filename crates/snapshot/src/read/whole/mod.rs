//! Jobs that go through all of a snapshot, many objects at a time. They ask the mirrors, never the
//! disk cache.

mod copy;
mod pull;
mod staging;
mod survey;
mod swarm;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::mirrors::Fetched;
use super::{Result, Snapshot};
use crate::{History, Object};
pub use copy::copy;
pub use pull::pull;
use survey::{Obtained, Survey};

/// What has come from the mirrors so far.
#[derive(Default)]
pub struct Progress {
    pub objects: AtomicU64,
    pub bytes: AtomicU64,
}

/// Fetches and checks every object of the snapshot, and its root's list of older ones.
pub fn verify(snapshot: &Snapshot, progress: &Progress) -> Result<()> {
    let plain = |object: &Object| Ok(fetch(snapshot, object, progress)?.plain);
    History::decode(&plain(&snapshot.root().history_object())?, snapshot.root())?;
    Survey::new(&|object| plain(object).map(Obtained::Unexplored)).explore([snapshot.tree])
}

fn fetch(snapshot: &Snapshot, object: &Object, progress: &Progress) -> Result<Fetched> {
    let fetched = snapshot.store.mirrors.fetch(&snapshot.store.salt, object)?;
    progress.objects.fetch_add(1, Relaxed);
    progress.bytes.fetch_add(fetched.stored.len() as u64, Relaxed);
    Ok(fetched)
}
