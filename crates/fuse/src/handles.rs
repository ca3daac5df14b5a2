//! The files and directories that programs have open.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use fuser::{Errno, FileHandle};
use locks::{Arbiter, Holder, Open};
use parking_lot::Mutex;
use vfs::{Node, NodeId, Rights, Verifier};

use crate::credentials::Credentials;
use crate::refusal::Outcome;

pub(crate) struct Handles {
    pub arbiter: Arc<Arbiter>,
    /// To the arbiter, the whole mount is one client.
    pub holder: Holder,
    most: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    last: u64,
    handles: HashMap<u64, Arc<Handle>>,
    files: HashMap<NodeId, (Arc<File>, HashSet<u64>)>,
}

/// One open file description.
pub(crate) struct Handle {
    pub opening: Opening,
    pub file: Arc<File>,
    /// How many of the file's losses it has been told of.
    pub losses_seen: AtomicU64,
    /// The process behind each owner that has locked through it.
    pub lockers: Mutex<HashMap<u64, u32>>,
}

pub(crate) struct Opening {
    pub inode: u64,
    /// What is done through the handle is done as this user, whoever has the descriptor now.
    pub opener: Credentials,
    pub access: Rights,
    /// As it was then. It keeps the driver from having to search for the file.
    pub node: Node,
    /// A directory has none.
    pub claim: Option<Open>,
}

/// What all the handles of one file share.
#[derive(Default)]
pub(crate) struct File {
    /// Held from finding the end of the file until writing there.
    pub appending: Mutex<()>,
    /// Held during a sync, so that no other takes the writes that it covers for synced.
    pub syncing: Mutex<()>,
    pub durability: Mutex<Durability>,
    /// When a descriptor for it was last closed.
    pub closed: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub(crate) struct Durability {
    /// The verifier of the oldest write that has not been synced.
    pub unsynced: Option<Verifier>,
    /// How often writes may have been lost.
    pub losses: u64,
}

impl Handles {
    pub(crate) fn new(arbiter: Arc<Arbiter>, most: usize) -> Self {
        let holder = Holder::new(Ipv4Addr::LOCALHOST.into());
        Self { arbiter, holder, most, table: Mutex::default() }
    }

    /// To be asked before anything is made. Opens under way can pass the limit by their number.
    pub(crate) fn require_room(&self) -> Outcome<()> {
        if self.table.lock().handles.len() < self.most { Ok(()) } else { Err(Errno::ENFILE.into()) }
    }

    pub(crate) fn add(&self, opening: Opening) -> FileHandle {
        let Table { last, handles, files } = &mut *self.table.lock();
        *last += 1;
        let (file, numbers) = files.entry(opening.node.id).or_default();
        numbers.insert(*last);
        let losses_seen = file.durability.lock().losses.into();
        let (file, lockers) = (Arc::clone(file), Mutex::default());
        handles.insert(*last, Arc::new(Handle { opening, file, losses_seen, lockers }));
        FileHandle(*last)
    }

    pub(crate) fn get(&self, FileHandle(number): FileHandle) -> Result<Arc<Handle>, Errno> {
        self.table.lock().handles.get(&number).cloned().ok_or(Errno::EBADF)
    }

    /// Releases the locks that were taken through it.
    pub(crate) fn remove(&self, FileHandle(number): FileHandle) {
        let mut table = self.table.lock();
        let Some(handle) = table.handles.remove(&number) else { return };
        let id = handle.opening.node.id;
        if let Some((_, numbers)) = table.files.get_mut(&id)
            && numbers.remove(&number)
            && numbers.is_empty()
        {
            table.files.remove(&id);
        }
        drop(table); // Before `handle`, whose closing may free a large file.
    }

    pub(crate) fn of_file(&self, id: &NodeId) -> Vec<Arc<Handle>> {
        let table = self.table.lock();
        let numbers = table.files.get(id).into_iter().flat_map(|(_, numbers)| numbers);
        numbers.filter_map(|number| table.handles.get(number).cloned()).collect()
    }

    pub(crate) fn inodes_being_written(&self) -> HashSet<u64> {
        let table = self.table.lock();
        let openings = table.handles.values().map(|handle| &handle.opening);
        openings.filter(|it| it.access.contains(Rights::WRITE)).map(|it| it.inode).collect()
    }
}
