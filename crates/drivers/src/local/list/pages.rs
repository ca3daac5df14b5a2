//! Stretches of listings that are asked for again and again, kept while watches vouch for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use vfs::{Attrs, Cookie, NodeId, Recent};

use crate::local::watches::Watch;

/// In all pages, at about 300 bytes each.
const MAX_ENTRIES: usize = 65_536;
/// No event tells of a read, or of a write through a mapping, so the times that those set can be
/// this old in a listing. Clients keep attributes for at least as long.
const TIMES_LAST: Duration = Duration::from_secs(3);
/// Entries whose watches have fired are read from the disk each time, until the page is this old.
const MEND_AFTER: Duration = Duration::from_millis(100);
/// A page is kept if it is asked for twice within this time, and until it has rested for as long.
const INTEREST_LASTS: Duration = Duration::from_secs(30);
const ASKED_ONCE_KEPT: usize = 4096;

/// The tree, the directory, and the cookie that the page follows.
pub(super) type PageKey = (u64, NodeId, u64);

pub(super) struct Page {
    pub entries: Vec<Entry>,
    /// No entry follows these.
    pub is_last: bool,
    pub names: Watch,
    pub mounts: u64,
    /// When the oldest attributes were read.
    pub read_at: Instant,
    pub made_at: Instant,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub name: Box<[u8]>,
    pub file_id: u64,
    pub cookie: Cookie,
    /// `None` if the file cannot be watched.
    pub known: Option<Known>,
}

#[derive(Clone)]
pub(super) struct Known {
    pub id: NodeId,
    pub attrs: Attrs,
    pub watch: Watch,
}

pub(super) enum Standing {
    /// Nobody has asked for it lately.
    Cold,
    Wanted,
    Kept(Arc<Page>),
}

pub(in crate::local) struct Pages(Mutex<Shelf>);

struct Shelf {
    kept: HashMap<PageKey, Arc<Page>>,
    entries: usize,
    asked_once: Recent<PageKey, Instant>,
}

impl Entry {
    /// What is known of the file, while its watch vouches for that.
    #[inline]
    pub(super) fn current(&self) -> Option<&Known> {
        self.known.as_ref().filter(|known| known.watch.is_quiet())
    }

    pub(super) fn has_fired(&self) -> bool {
        self.known.as_ref().is_some_and(|known| !known.watch.is_quiet())
    }
}

impl Page {
    pub(super) fn has_old_times(&self) -> bool {
        self.read_at.elapsed() >= TIMES_LAST
    }

    pub(super) fn needs_mending(&self) -> bool {
        self.made_at.elapsed() >= MEND_AFTER && self.entries.iter().any(Entry::has_fired)
    }

    fn weight(&self) -> usize {
        self.entries.len() + 1
    }
}

impl Default for Pages {
    fn default() -> Self {
        let asked_once = Recent::new(ASKED_ONCE_KEPT);
        Self(Mutex::new(Shelf { kept: HashMap::default(), entries: 0, asked_once }))
    }
}

impl Pages {
    /// Nothing is evicted to make room, so a walk of a large tree cannot displace what is in use.
    pub(super) fn ask(&self, key: PageKey) -> Standing {
        let mut shelf = self.0.lock();
        if let Some(page) = shelf.kept.get(&key) {
            return Standing::Kept(Arc::clone(page));
        }
        let before = shelf.asked_once.insert(key, Instant::now());
        let is_wanted = before.is_some_and(|before| before.elapsed() < INTEREST_LASTS);
        if is_wanted && shelf.entries < MAX_ENTRIES { Standing::Wanted } else { Standing::Cold }
    }

    pub(super) fn keep(&self, key: PageKey, page: Arc<Page>) {
        let mut shelf = self.0.lock();
        shelf.entries += page.weight();
        let replaced = shelf.kept.insert(key, page);
        shelf.entries -= replaced.as_ref().map_or(0, |page| page.weight());
        drop(shelf); // Before `replaced`, which is many allocations.
    }

    pub(super) fn discard(&self, key: PageKey) {
        let mut shelf = self.0.lock();
        let discarded = shelf.kept.remove(&key);
        shelf.entries -= discarded.as_ref().map_or(0, |page| page.weight());
        drop(shelf);
    }

    pub(in crate::local) fn tidy(&self) {
        let is_idle = |page: &Page| page.read_at.elapsed() > INTEREST_LASTS;
        let idle: Vec<PageKey> = (self.0.lock().kept.iter())
            .filter_map(|(key, page)| is_idle(page).then_some(*key))
            .collect();
        idle.into_iter().for_each(|key| self.discard(key));
    }
}
