//! What all the local directories of one server share.

use std::hash::BuildHasher;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::Mode;
use vfs::{Delta, Result, Time, Verifier};

use super::cache::Cache;
use super::descriptor;
use super::feeds::Feeds;
use super::fixtures::Fixtures;
use super::freshness::Clock;
use super::held::Held;
use super::index::Index;
use super::list::Pages;
use super::pinned::Pinned;
use super::reserved::Reserved;
use super::stat::{Inode, Stat};
use super::watches::Watches;

const LOCKS: usize = 1024;
const TIDY_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct HostSettings {
    /// How many descriptors may be kept open between calls. Half are for the cache, and half for
    /// files that are locked, leased, or open and removed.
    pub descriptors: usize,
    /// An existing folder that no client may see.
    pub state_folder: Option<PathBuf>,
    /// Where to keep the index. Without one, files are searched for after a restart.
    pub index_file: Option<PathBuf>,
}

pub struct Host {
    pub(super) cache: Cache,
    pub(super) clock: Clock,
    pub(super) feeds: Feeds,
    pub(super) held: Held,
    pub(super) index: Index,
    pub(super) pages: Pages,
    pub(super) watches: Watches,
    pub(super) reserved: Option<Reserved>,
    pub(super) fixtures: ArcSwap<Fixtures>,
    /// Directories that are reached by descriptor, whatever their paths lead to now.
    pub(super) anchors: Mutex<HashMap<PathBuf, OwnedFd>>,
    verifier: AtomicU64,
    /// Chosen by inode, so that overlapping exports agree.
    locks: Box<[Mutex<()>]>,
}

impl Host {
    /// Clears the process's umask, since clients apply their own.
    pub fn new(settings: &HostSettings) -> io::Result<Arc<Self>> {
        let folder = descriptor::folder()
            .map_err(|errno| io::Error::other(format!("/proc must be mounted: {errno}")))?;
        Stat::of(folder).map_err(|_| io::Error::other("Linux 5.8 or later is needed"))?;
        rustix::process::umask(Mode::empty());
        let started = Time::now();
        let host = Arc::new(Self {
            cache: Cache::new(settings.descriptors / 2),
            clock: Clock::new(),
            feeds: Feeds::default(),
            held: Held::new(settings.descriptors / 2),
            index: Index::new(settings.index_file.as_deref())?,
            pages: Pages::default(),
            watches: Watches::default(),
            reserved: settings.state_folder.as_deref().map(Reserved::new).transpose()?,
            fixtures: ArcSwap::default(),
            anchors: Mutex::default(),
            verifier: AtomicU64::new(started.secs.cast_unsigned() << 32 | u64::from(started.nanos)),
            locks: (0..LOCKS).map(|_| Mutex::new(())).collect(),
        });
        host.fix_in_place(&[]);
        let weak = Arc::downgrade(&host);
        std::thread::Builder::new().name("tidy".into()).spawn(move || tidy_until_dropped(&weak))?;
        Ok(host)
    }

    /// How many files can be locked at once.
    pub fn lockable_files(&self) -> usize {
        self.held.descriptors()
    }

    /// Whether `path` is the state folder or lies inside it.
    pub fn is_reserved_path(&self, path: &Path) -> bool {
        self.reserved.as_ref().is_some_and(|reserved| reserved.contains(path))
    }

    /// Keeps clients from moving or removing these, the state folder, and what leads to them. It
    /// replaces the earlier list.
    pub fn fix_in_place(&self, paths: &[&Path]) {
        let paths = paths.iter().copied().chain(self.reserved.iter().flat_map(Reserved::paths));
        self.fixtures.store(Arc::new(Fixtures::on_the_way_to(paths)));
    }

    /// Keeps the directory that is now at `path` in reach, even once something is mounted over it.
    pub fn anchor(&self, path: &Path) -> io::Result<()> {
        self.anchors.lock().insert(path.into(), descriptor::open_directory(path)?);
        Ok(())
    }

    /// Writes out what is still unstable, for a clean stop.
    pub fn finish(&self) {
        self.cache.write_back_all(self);
        self.index.finish();
    }

    pub(super) fn is_reserved(&self, inode: Inode) -> bool {
        self.reserved.as_ref().is_some_and(|reserved| reserved.is(inode))
    }

    pub(super) fn is_reserved_place(&self, dir: &Pinned, name: &[u8]) -> bool {
        self.reserved.as_ref().is_some_and(|reserved| reserved.is_place(dir.inode, name))
    }

    pub(super) fn verifier(&self) -> Verifier {
        Verifier(self.verifier.load(Ordering::SeqCst))
    }

    /// Tells every client to send its uncommitted writes again.
    pub(super) fn change_verifier(&self) {
        self.verifier.fetch_add(1, Ordering::SeqCst);
    }

    /// Keeps other clients from changing the file. No other lock may be taken under it but the
    /// cache's and the index's.
    pub(super) fn lock(&self, file: Inode) -> MutexGuard<'_, ()> {
        self.locks[slot(file)].lock()
    }

    /// Runs `change` with the file locked, and reports its effect.
    pub(super) fn changing<T>(
        &self,
        file: &Pinned,
        change: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Delta)> {
        let _lock = self.lock(file.inode);
        self.measured(file, change)
    }

    pub(super) fn changing_both(
        &self,
        first: &Pinned,
        second: &Pinned,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<(Delta, Delta)> {
        let (one, other) = (slot(first.inode), slot(second.inode));
        let (low, high) = (one.min(other), one.max(other));
        let _locks = (self.locks[low].lock(), (high != low).then(|| self.locks[high].lock()));
        let (((), of_second), of_first) = self.measured(first, || self.measured(second, change))?;
        Ok((of_first, of_second))
    }

    fn measured<T>(&self, file: &Pinned, change: impl FnOnce() -> Result<T>) -> Result<(T, Delta)> {
        let before = file.attrs()?.before();
        let result = change();
        self.clock.note_change();
        Ok((result?, Delta { before, after: file.attrs()? }))
    }
}

fn slot(file: Inode) -> usize {
    let hash = foldhash::fast::FixedState::default().hash_one(file);
    usize::try_from(hash % LOCKS as u64).unwrap_or_default()
}

fn tidy_until_dropped(host: &Weak<Host>) {
    loop {
        std::thread::sleep(TIDY_EVERY);
        let Some(host) = host.upgrade() else { return };
        host.pages.tidy();
        host.watches.tidy();
        host.cache.tidy(&host);
    }
}
