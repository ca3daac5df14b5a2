//! Which machines may act as which users, for the life of a batch job.
//!
//! A job has one uid and many machines, each with an end of its own. Changes take turns: each is
//! checked against the ledger, made durable in the journal, and then shown to calls in the index.

mod index;
mod journal;
mod ledger;
mod names;
mod orders;
#[cfg(test)]
mod tests;

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use index::{Holder, Index};
use journal::{Journal, Record};
use ledger::Ledger;
pub use names::{Client, Job, is_host_name};
pub use orders::{Add, Added, Grant, List, Page, Refusal, Remove, Removed, Term};

/// The longest that a grant may last, unless it is added again.
const MAX_SECONDS: u64 = 366 * 24 * 3600;

/// Milliseconds since 1970. Only the wall clock runs on while the server is down.
pub type Moment = u64;

pub struct Grants {
    index: Arc<Index>,
    books: Mutex<Books>,
}

struct Books {
    ledger: Ledger,
    journal: Journal,
}

impl Grants {
    /// Takes `folder`, making it if need be. Fails with `WouldBlock` while someone else has it,
    /// and with `InvalidData` if it is damaged.
    pub fn open(folder: &Path) -> io::Result<Arc<Self>> {
        let index = Arc::new(Index::default());
        let mut ledger = Ledger::new(Arc::clone(&index));
        let journal = Journal::open(folder, |record| ledger.apply(&record))?;
        ledger.forget_ended(now());
        Ok(Arc::new(Self { index, books: Mutex::new(Books { ledger, journal }) }))
    }

    /// Whether a grant lets a machine act as `uid` at this moment. The machine is known by its
    /// address and by the names in its verified certificate, if any. Never waits for the disk.
    pub fn admits<'a>(
        &self,
        address: IpAddr,
        certified_names: impl IntoIterator<Item = &'a str>,
        uid: u32,
    ) -> bool {
        let now = now();
        let holds = |holder| self.index.holds(holder, uid, now);
        holds(Holder::address(address)) || certified_names.into_iter().map(Holder::name).any(holds)
    }

    /// Adds machines to a job. Those that it already has get the new end, and its others keep theirs.
    pub fn add(&self, order: Add) -> Result<Added, Refusal> {
        self.add_at(order, now)
    }

    /// Removing what is not there succeeds, so that an epilog can be repeated.
    pub fn remove(&self, Remove { job, clients }: Remove) -> Result<Removed, Refusal> {
        let Books { ledger, journal } = &mut *self.books.lock();
        ledger.forget_ended(now());
        let before = ledger.len();
        let record = Record::Remove { job: job.clone(), clients };
        // Access ends even if the disk fails.
        ledger.apply(&record);
        let removed = before - ledger.len();
        let saved = if removed > 0 { journal.append(&record) } else { Ok(()) };
        if saved.is_err() || journal.is_behind() {
            journal.rewrite(ledger.records()).map_err(Refusal::RemovalNotSaved)?;
        }
        Ok(Removed { job, removed })
    }

    pub fn list(&self, List { after }: &List) -> Page {
        let ledger = &mut self.books.lock().ledger;
        ledger.forget_ended(now());
        ledger.page(after.as_ref())
    }

    /// The clock is read once it is this order's turn.
    fn add_at(&self, order: Add, clock: impl Fn() -> Moment) -> Result<Added, Refusal> {
        let Add { job, uid, clients, seconds } = order.checked()?;
        let Books { ledger, journal } = &mut *self.books.lock();
        let now = clock();
        ledger.forget_ended(now);
        ledger.check_room(&job, uid, &clients)?;
        if journal.is_behind() || journal.is_wasteful(ledger.len()) {
            journal.rewrite(ledger.records()).map_err(Refusal::NotSaved)?;
        }
        let expires_ms = now + seconds * 1000;
        let added = Added { job: job.clone(), uid, clients: clients.len(), expires_ms };
        let record = Record::Add { job, uid, clients, expires_ms };
        journal.append(&record).map_err(Refusal::NotSaved)?;
        ledger.apply(&record);
        Ok(added)
    }
}

pub fn now() -> Moment {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
}
