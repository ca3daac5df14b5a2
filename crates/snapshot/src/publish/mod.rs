//! Turning a folder into a snapshot, and signing.
//!
//! One thread walks the folder in the order of its names and builds the pages. It hands each file
//! that may have changed to a pool of readers, which hand the chunks of large files to a second
//! pool. Every queue is bounded, so neither a large file nor a large directory fills the memory.

mod assembly;
mod digests;
mod error;
mod files;
mod names;
mod pool;
mod publisher;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod towers;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub use error::PublishError;
pub use publisher::{Published, Publisher, Terms, revoke};

type Result<T> = std::result::Result<T, PublishError>;

const DELETED: &str = "it was deleted meanwhile";

/// What to publish.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub dir: PathBuf,
    /// Directories, relative to `dir`, that list only the names already looked up.
    pub opaque: Vec<PathBuf>,
    /// Also takes what not every local user may read.
    pub include_private: bool,
    /// Reads every file and verifies every object, instead of trusting the last run.
    pub recheck: bool,
    /// Files and folders to leave out if they are inside `dir`, as the repository always is.
    pub secrets: Vec<PathBuf>,
    /// A private folder that remembers which files were read. Without it, all are read again.
    pub memory: Option<PathBuf>,
}

/// How far a run has come. Another thread may watch.
#[derive(Debug, Default)]
pub struct Progress {
    /// Files, links and directories that were found.
    pub entries: AtomicU64,
    pub files_read: AtomicU64,
    pub bytes_read: AtomicU64,
    pub objects_written: AtomicU64,
    pub bytes_written: AtomicU64,
    /// Entries that were left out, each with a warning.
    pub skipped: AtomicU64,
}

impl Progress {
    fn skip(&self, path: &Path, why: &str) {
        tracing::warn!("left out {path:?}: {why}");
        self.skipped.fetch_add(1, Ordering::Relaxed);
    }
}
