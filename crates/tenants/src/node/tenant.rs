//! One tenant, and the two locks around it.
//!
//! [`Life`] is held for a whole change, however slow. [`Standing`] is what others may know
//! meanwhile: it is held for moments, and no other lock is taken under it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backoff::Backoff;
use super::machine::Machine;
use super::storage::Storage;
use super::{Health, Refusal};
use crate::folder::Folder;
use crate::name::Name;
use crate::network::Callers;
use crate::record::Record;
use crate::sandbox::Process;

/// How long a change waits for the one before it: longer than a server has to stop and start.
const PATIENCE: Duration = Duration::from_secs(120);
/// So that one stuck tenant cannot collect all of the node's threads.
const MAX_WAITING: usize = 16;

pub(super) struct Tenant {
    pub name: Name,
    pub folder: Folder,
    pub machine: Arc<Machine>,
    pub life: Mutex<Life>,
    /// Wakes the tenant's keeper.
    pub changed: Condvar,
    pub standing: Mutex<Standing>,
    /// Held by an import or export, and by what would take the volume away. Nobody waits for it.
    transfer: Mutex<()>,
    waiting: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Life {
    /// Whether what an earlier node left has been taken over.
    pub is_adopted: bool,
    /// Or gone to another node.
    pub is_purged: bool,
    pub process: Option<Arc<Process>>,
    /// When the keeper is to try again.
    pub due: Option<Instant>,
    pub backoff: Backoff,
    /// As the back end was last told.
    pub callers: Option<Callers>,
}

pub(super) struct Standing {
    pub record: Record,
    /// The two sides of a change that is under way. Their addresses and ids are taken too.
    pub claims: Vec<Record>,
    pub volume: Option<Storage>,
    pub health: Health,
    pub failures: u64,
    pub last_failure: Option<(SystemTime, String)>,
}

/// The right to change a tenant. Its keeper takes a new look when this is dropped.
pub(super) struct Turn<'a> {
    life: MutexGuard<'a, Life>,
    changed: &'a Condvar,
}

impl Tenant {
    pub(super) fn new(name: Name, record: Record, machine: &Arc<Machine>) -> Arc<Self> {
        let standing = Standing {
            record,
            claims: Vec::new(),
            volume: None,
            health: Health::Down,
            failures: 0,
            last_failure: None,
        };
        Arc::new(Self {
            folder: machine.folder(&name),
            name,
            machine: Arc::clone(machine),
            life: Mutex::default(),
            changed: Condvar::new(),
            standing: Mutex::new(standing),
            transfer: Mutex::new(()),
            waiting: AtomicUsize::new(0),
        })
    }

    pub(super) fn record(&self) -> Record {
        self.standing.lock().record.clone()
    }

    pub(super) fn store(&self, record: Record) -> Result<(), Refusal> {
        self.folder.write_record(&record)?;
        self.standing.lock().record = record;
        Ok(())
    }

    pub(super) fn take_turn(&self) -> Result<Turn<'_>, Refusal> {
        let has_room = self.waiting.fetch_add(1, Relaxed) < MAX_WAITING;
        let life = has_room.then(|| self.life.try_lock_for(PATIENCE)).flatten();
        self.waiting.fetch_sub(1, Relaxed);
        let busy = || Refusal::Conflict(format!("{} is busy with another change", self.name));
        let mut turn = Turn { life: life.ok_or_else(busy)?, changed: &self.changed };
        if turn.is_purged {
            return Err(Refusal::Unknown(self.name.clone()));
        }
        self.adopt(&mut turn)?;
        Ok(turn)
    }

    pub(super) fn is_transferring(&self) -> bool {
        self.transfer.is_locked()
    }

    pub(super) fn claim_volume(&self) -> Result<MutexGuard<'_, ()>, Refusal> {
        self.transfer.try_lock().ok_or_else(|| {
            Refusal::Conflict(format!(
                "the volume of {} is busy with an import or export",
                self.name
            ))
        })
    }
}

impl Deref for Turn<'_> {
    type Target = Life;

    fn deref(&self) -> &Life {
        &self.life
    }
}

impl DerefMut for Turn<'_> {
    fn deref_mut(&mut self) -> &mut Life {
        &mut self.life
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.changed.notify_all();
    }
}
