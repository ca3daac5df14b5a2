//! Where each file was last seen: its parent and its name.
//!
//! These are hints. A wrong or lost one costs a search, never a wrong file, so they are written in
//! the background and dropped when that falls behind.

mod store;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use sys::kernel_handle::KernelHandle;
use vfs::{Name, NodeId, Recent};

use store::Store;

const KEPT_IN_MEMORY: usize = 32_768;
const MAX_UNWRITTEN: usize = 196_608;
/// Changes are gathered for this long, so that many share a commit.
const GATHER: Duration = Duration::from_millis(500);
/// A commit rewrites a page for each row, up to all the pages. So while changes pour in, it waits
/// for this many, but for no more than `MAX_GATHERS` times the usual.
const FULL_BATCH: usize = MAX_UNWRITTEN / 2;
const MAX_GATHERS: usize = 10;
/// New changes in one wait, for that to count as pouring.
const POURING: usize = 2048;

/// The tree, and the two halves of the file's id.
pub(super) type Key = (u64, u64, u64);

#[derive(Clone)]
pub(super) enum Hint {
    At(Arc<Place>),
    Deleted,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub parent: NodeId,
    pub name: Box<[u8]>,
    handle: Option<StoredHandle>,
    /// The place before this one, which may be another link to the file. It is not stored.
    earlier: Option<(NodeId, Box<[u8]>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct StoredHandle {
    region: u64,
    kind: i32,
    bytes: Box<[u8]>,
}

impl Place {
    fn is(&self, parent: &NodeId, name: Name) -> bool {
        self.parent == *parent && *self.name == *name.as_bytes()
    }

    /// The kernel's handle, if the file is in that region. Elsewhere it would name another file.
    pub(super) fn handle_in(&self, region: u64) -> Option<KernelHandle> {
        let handle = self.handle.as_ref().filter(|handle| handle.region == region)?;
        KernelHandle::from_parts(handle.kind, &handle.bytes)
    }
}

pub(super) struct Index {
    recent: Mutex<Recent<Key, Hint>>,
    disk: Option<(Arc<Disk>, SyncSender<()>)>,
}

struct Disk {
    file: PathBuf,
    /// Opening takes several syncs, which the first reply need not wait for.
    store: OnceLock<Store>,
    unwritten: Mutex<HashMap<Key, Hint>>,
    /// Keeps batches in order.
    writing: Mutex<()>,
}

impl Index {
    pub(super) fn new(file: Option<&Path>) -> io::Result<Self> {
        let disk = file.map(Disk::start).transpose()?;
        Ok(Self { recent: Mutex::new(Recent::new(KEPT_IN_MEMORY)), disk })
    }

    pub(super) fn get(&self, key: &Key) -> Option<Hint> {
        let recent = self.recent.lock().peek(key).cloned();
        recent.or_else(|| {
            let (disk, _) = self.disk.as_ref()?;
            let unwritten = disk.unwritten.lock().get(key).cloned();
            unwritten.or_else(|| disk.store().get(key))
        })
    }

    /// `handle` comes with the tag of its region.
    pub(super) fn note(
        &self,
        key: Key,
        parent: &NodeId,
        name: Name,
        handle: Option<(u64, &KernelHandle)>,
    ) {
        let earlier = match self.recent.lock().peek(&key) {
            Some(Hint::At(place)) if place.is(parent, name) => return,
            Some(Hint::At(place)) => Some((place.parent, place.name.clone())),
            Some(Hint::Deleted) | None => None,
        };
        let handle = handle.map(|(region, handle)| StoredHandle {
            region,
            kind: handle.kind(),
            bytes: handle.bytes().into(),
        });
        let place = Place { parent: *parent, name: name.as_bytes().into(), handle, earlier };
        self.record(key, Hint::At(Arc::new(place)));
    }

    /// For a file that lives on under other names.
    pub(super) fn note_unlinked(&self, key: Key, parent: &NodeId, name: Name) {
        let Some(Hint::At(place)) = self.recent.lock().peek(&key).cloned() else { return };
        if let Some((parent, name)) = place.earlier.clone().filter(|_| place.is(parent, name)) {
            let place = Place { parent, name, handle: place.handle.clone(), earlier: None };
            self.record(key, Hint::At(Arc::new(place)));
        }
    }

    pub(super) fn note_deleted(&self, key: Key) {
        self.record(key, Hint::Deleted);
    }

    fn record(&self, key: Key, hint: Hint) {
        self.recent.lock().insert(key, hint.clone());
        let Some((disk, wake)) = &self.disk else { return };
        let mut unwritten = disk.unwritten.lock();
        if unwritten.is_empty() {
            wake.try_send(()).ok(); // If the channel is full, the writer is due to wake anyway.
        }
        if unwritten.len() < MAX_UNWRITTEN {
            unwritten.insert(key, hint);
        }
    }

    pub(super) fn finish(&self) {
        if let Some((disk, _)) = &self.disk {
            disk.write();
            disk.store().close();
        }
    }
}

impl Disk {
    fn start(file: &Path) -> io::Result<(Arc<Self>, SyncSender<()>)> {
        let disk = Arc::new(Self {
            file: file.to_owned(),
            store: OnceLock::new(),
            unwritten: Mutex::default(),
            writing: Mutex::default(),
        });
        let (wake, woken) = sync_channel(1);
        let writer = Arc::clone(&disk);
        std::thread::Builder::new().name("index".into()).spawn(move || writer.run(&woken))?;
        Ok((disk, wake))
    }

    /// May leave the thread acting as the server.
    fn store(&self) -> &Store {
        self.store.get_or_init(|| Store::open(&self.file))
    }

    fn run(&self, woken: &Receiver<()>) {
        self.store();
        while woken.recv().is_ok() {
            self.gather();
            self.write();
        }
    }

    fn gather(&self) {
        let mut gathered = 0;
        for _ in 0..MAX_GATHERS {
            std::thread::sleep(GATHER);
            let before = std::mem::replace(&mut gathered, self.unwritten.lock().len());
            if gathered < before + POURING || gathered >= FULL_BATCH {
                return;
            }
        }
    }

    fn write(&self) {
        let _in_order = self.writing.lock();
        let batch = std::mem::take(&mut *self.unwritten.lock());
        let mut batch = Vec::from_iter(batch);
        batch.sort_unstable_by_key(|(key, _)| *key);
        if !batch.is_empty() {
            self.store().write(&batch);
        }
    }
}
