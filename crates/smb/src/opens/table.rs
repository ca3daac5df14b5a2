//! Every open of the server, and the files that they are on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

use foldhash::HashMap;
use locks::{Arbiter, Charge, Holder, Limit, Quota, Recovery};
use parking_lot::{Mutex, RwLock};
use vfs::FileKey;

use super::file::{File, StreamId};
use super::lease::LeaseKey;
use super::open::Open;
use super::sentry::Sentry;
use crate::call::Call;
use crate::later::Timer;
use crate::server::Server;
use crate::status::{Result, Status};
use crate::wire::{FileId, Reader};

/// A holder is a tree.
const OPENS: Limit = Limit { per_holder: 16_384, total: 262_144 };

pub(crate) struct Opens {
    pub(super) arbiter: Arc<Arbiter>,
    recovery: Arc<Recovery>,
    quota: Arc<Quota>,
    next_id: AtomicU64,
    handles: RwLock<Handles>,
    holders: Mutex<HashMap<u32, Holder>>,
    pub(super) files: Mutex<HashMap<FileKey, Weak<File>>>,
    /// Where each lease is.
    pub(super) leases: Mutex<HashMap<LeaseKey, (FileKey, StreamId)>>,
    /// When each durable open that has lost its client will be closed.
    pub(super) expiries: Mutex<HashMap<u64, Timer>>,
    /// Counts removals and renames, so that a look-up can tell that it may be out of date.
    pub(super) unnamings: AtomicU64,
    pub(super) sentry: Sentry,
}

#[derive(Default)]
struct Handles {
    /// By persistent id, with the id of the tree. An orphan has none.
    all: HashMap<u64, (Option<u32>, Arc<Open>)>,
    by_tree: BTreeSet<(u32, u64)>,
}

impl Opens {
    pub(crate) fn new(arbiter: Arc<Arbiter>, recovery: Arc<Recovery>) -> Self {
        Self {
            // A durable handle from before a restart must not name a new open.
            next_id: AtomicU64::new(u64::from(recovery.boot()) << 32 | 1),
            arbiter,
            recovery,
            quota: Arc::new(Quota::new(OPENS)),
            handles: RwLock::default(),
            holders: Mutex::default(),
            files: Mutex::default(),
            leases: Mutex::default(),
            expiries: Mutex::default(),
            unnamings: AtomicU64::default(),
            sentry: Sentry::default(),
        }
    }

    /// Whether NFS clients may still reclaim what they held before a restart.
    pub(super) fn in_grace(&self) -> bool {
        self.recovery.in_grace(Instant::now())
    }

    pub(super) fn new_id(&self) -> FileId {
        let serial = self.next_id.fetch_add(1, SeqCst);
        FileId { persistent: serial, volatile: serial }
    }

    /// Counts one more open against the tree, its address and the server.
    pub(super) fn charge(&self, tree: u32, address: IpAddr) -> Result<(Holder, Charge)> {
        let holder = *self.holders.lock().entry(tree).or_insert_with(|| Holder::new(address));
        let account = self.quota.account(holder);
        if !account.has_room() {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        Ok((holder, account.charge(1)))
    }

    /// Enters the open, or moves it to another tree or to none.
    pub(super) fn put(&self, open: &Arc<Open>, tree: Option<u32>) {
        let (mut handles, id) = (self.handles.write(), open.id.persistent);
        if let Some((Some(former), _)) = handles.all.insert(id, (tree, Arc::clone(open))) {
            handles.by_tree.remove(&(former, id));
        }
        handles.by_tree.extend(tree.map(|tree| (tree, id)));
    }

    pub(super) fn remove(&self, open: &Open) {
        let (mut handles, id) = (self.handles.write(), open.id.persistent);
        if let Some((Some(tree), _)) = handles.all.remove(&id) {
            handles.by_tree.remove(&(tree, id));
        }
    }

    pub(super) fn find(&self, persistent_id: u64) -> Option<(Option<u32>, Arc<Open>)> {
        self.handles.read().all.get(&persistent_id).cloned()
    }

    pub(super) fn matching(&self, wanted: impl Fn(&Open) -> bool) -> Vec<Arc<Open>> {
        let all: Vec<_> = self.handles.read().all.values().map(|(_, it)| Arc::clone(it)).collect();
        all.into_iter().filter(|open| wanted(open)).collect()
    }

    /// Forgets the tree, and returns what is open through it.
    pub(super) fn leave(&self, tree: u32) -> Vec<Arc<Open>> {
        self.holders.lock().remove(&tree);
        let handles = self.handles.read();
        let ids = handles.by_tree.range((tree, 0)..=(tree, u64::MAX));
        ids.filter_map(|(_, id)| Some(Arc::clone(&handles.all.get(id)?.1))).collect()
    }

    pub(super) fn file(&self, key: FileKey) -> Option<Arc<File>> {
        self.files.lock().get(&key)?.upgrade()
    }

    pub(super) fn file_or_new(&self, server: &Arc<Server>, key: FileKey) -> Arc<File> {
        let mut files = self.files.lock();
        files.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let file = Arc::new(File::new(Arc::clone(server), key));
            files.insert(key, Arc::downgrade(&file));
            file
        })
    }
}

impl Call<'_> {
    /// Reads a file id, and finds its open.
    pub(crate) fn open(&self, body: &mut Reader) -> Result<Arc<Open>> {
        self.open_by_id(self.file_id(body)?)
    }

    pub(crate) fn open_by_id(&self, id: FileId) -> Result<Arc<Open>> {
        match self.server.opens.find(id.persistent) {
            Some((tree, open)) if tree == Some(self.tree.id) && open.id == id => Ok(open),
            _ => Err(Status::FILE_CLOSED),
        }
    }

    /// On any of the session's trees.
    pub(crate) fn open_in_session(&self, id: FileId) -> Option<Arc<Open>> {
        let (tree, open) = self.server.opens.find(id.persistent)?;
        let is_ours = tree.is_some() && open.tree().session.id == self.session.id;
        (is_ours && open.id == id).then_some(open)
    }
}
