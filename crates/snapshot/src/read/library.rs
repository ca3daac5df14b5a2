//! What the readers of one process share, so that its limits hold however many there are.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use web::Bytes;

use super::crew::Crew;
use super::disk::Disk;
use super::memory::Memory;
use super::trust::Trust;
use crate::{Branch, Content, Directory, Entry, History, Index, Node, ObjectId, Page};

const PAGE_BYTES: usize = 32 << 20;
const INDEX_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 48 << 20;
const HISTORY_BYTES: usize = 16 << 20;
const PREFETCH_THREADS: usize = 8;
/// What the allocator adds to a short string.
const ALLOCATION: usize = 24;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The state folder. Several processes may use one at the same time.
    pub state: PathBuf,
    /// The most room that cached objects take there. 0 turns the cache off.
    pub cache_bytes: u64,
    /// The authorities that may vouch for `https:` mirrors, as PEM. `None` is the system's.
    pub ca: Option<PathBuf>,
    /// How long a mirror may keep a reader waiting.
    pub timeout: Duration,
    /// How often mirrors are asked for a newer root.
    pub refresh: Duration,
}

impl Settings {
    /// With the defaults.
    pub fn new(state: PathBuf) -> Self {
        let (timeout, refresh) = (Duration::from_secs(10), Duration::from_secs(5));
        Self { state, cache_bytes: 4 << 30, ca: None, timeout, refresh }
    }
}

/// A reference, and the number of the store that it belongs to. No repository sees what another
/// has loaded, or waits for another's mirrors.
type Key<T> = (u64, T);

pub struct Library {
    pub(super) settings: Settings,
    pub(super) trust: Trust,
    pub(super) disk: Disk,
    pub(super) pages: Memory<Key<Directory>, Page>,
    pub(super) indexes: Memory<Key<Content>, Index>,
    pub(super) chunks: Memory<Key<Content>, Bytes>,
    pub(super) histories: Memory<Key<(u64, ObjectId)>, History>,
    pub(super) prefetchers: Arc<Crew>,
}

impl Library {
    /// Touches nothing yet.
    pub fn new(settings: Settings) -> Arc<Self> {
        let folder = settings.state.join("snapshots");
        Arc::new(Self {
            trust: Trust::within(&folder),
            disk: Disk::new(folder.join("cache.1"), settings.cache_bytes),
            pages: Memory::new(PAGE_BYTES, weigh_page),
            indexes: Memory::new(INDEX_BYTES, |index| size_of_val(&*index.0)),
            chunks: Memory::new(CHUNK_BYTES, Bytes::len),
            histories: Memory::new(HISTORY_BYTES, |history| size_of_val(&*history.0)),
            prefetchers: Crew::new(PREFETCH_THREADS),
            settings,
        })
    }

    /// Gives what has been fetched a moment to reach the disk cache. For a process about to end.
    pub fn flush(&self) {
        self.disk.flush();
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.flush();
    }
}

fn weigh_page(page: &Page) -> usize {
    let of_entry = |entry: &Entry| match &entry.node {
        Node::Symlink { target } => entry.name.len() + target.len() + 2 * ALLOCATION,
        Node::File { .. } | Node::Directory { .. } => entry.name.len() + ALLOCATION,
    };
    match page {
        Page::Leaf(entries) => {
            entries.capacity() * size_of::<Entry>() + entries.iter().map(of_entry).sum::<usize>()
        }
        Page::Branches(branches) => {
            let names = branches.iter().map(|branch| branch.first.len() + ALLOCATION);
            branches.capacity() * size_of::<Branch>() + names.sum::<usize>()
        }
    }
}
