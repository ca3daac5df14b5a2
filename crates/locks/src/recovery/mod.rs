//! Which clients may take their claims back after a restart, and for how long.
//!
//! The claims themselves are not kept: each client knows its own. A client is recorded before it
//! gets its first claim, and forgotten before anyone else gets what it held. After a restart comes
//! a grace period, in which recorded clients reclaim and nothing new is granted.

mod folder;
mod summaries;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use folder::Folder;
use summaries::Summaries;
pub use summaries::Summary;

/// How soon to try again to end grace, if records could not be removed.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// NLM clients reclaim only once they have been notified, which may take several tries.
const LEAST_NLM_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Nfs4,
    Nlm,
}

impl Protocol {
    const ALL: [Self; 2] = [Self::Nfs4, Self::Nlm];
}

/// A method that touches the disk leaves the thread acting as the server.
pub struct Recovery {
    boot: u32,
    deadline: Instant,
    grace_is_over: AtomicBool,
    /// Taken before `book`, which is never held across a wait for the disk.
    folder: Mutex<Folder>,
    book: Mutex<Book>,
    summaries: Mutex<Summaries>,
}

#[derive(Default)]
struct Book {
    /// By protocol and name. Each of them is on disk.
    records: [HashMap<Vec<u8>, Record>; 2],
    /// How many of them are awaited.
    awaited: usize,
    /// Records that are void but may still be on disk.
    void: Vec<(Protocol, Vec<u8>)>,
    retry_at: Option<Instant>,
}

struct Record {
    /// It dates from before the restart, and its client may still reclaim.
    awaited: bool,
    /// Its client has been given claims since the restart.
    current: bool,
}

impl Recovery {
    pub const MAX_NAME_LEN: usize = 2048;
    /// For each protocol.
    pub const MAX_RECORDS: usize = 65_536;

    /// Makes `folder` if it is missing. Nothing else may be kept in it.
    pub fn open(folder: &Path, grace: Duration, now: Instant) -> io::Result<Arc<Self>> {
        let mut folder = Folder::open(folder)?;
        let boot = folder.count_boot()?;
        let mut book = Book::default();
        folder.load(|protocol, name| {
            let fits = book.require_room(protocol, name).is_ok();
            if fits {
                book.of(protocol).insert(name.to_vec(), Record { awaited: true, current: false });
                book.awaited += 1;
            }
            fits
        })?;
        let summaries =
            Summaries::open(&mut folder, book.of(Protocol::Nlm).keys().map(|name| &**name))?;
        let awaits_nlm = !book.of(Protocol::Nlm).is_empty();
        let grace = if awaits_nlm { grace.max(LEAST_NLM_GRACE) } else { grace };
        if book.awaited > 0 {
            let (clients, seconds) = (book.awaited, grace.as_secs());
            tracing::info!(clients, seconds, "grace begins: waiting for clients to reclaim locks");
        }
        Ok(Arc::new(Self {
            boot,
            deadline: now + grace,
            grace_is_over: AtomicBool::new(book.awaited == 0),
            folder: Mutex::new(folder),
            book: Mutex::new(book),
            summaries: Mutex::new(summaries),
        }))
    }

    /// Rises with each start.
    pub fn boot(&self) -> u32 {
        self.boot
    }

    /// While this holds, nothing may be granted but reclaims.
    pub fn in_grace(&self, now: Instant) -> bool {
        if self.grace_is_over.load(Ordering::Acquire) {
            return false;
        }
        let book = self.book.lock();
        if (book.awaited > 0 && now < self.deadline) || book.retry_at.is_some_and(|at| now < at) {
            return true;
        }
        drop(book);
        !self.end_grace(now)
    }

    pub fn may_reclaim(&self, protocol: Protocol, name: &[u8], now: Instant) -> bool {
        now < self.deadline && self.book.lock().of(protocol).get(name).is_some_and(|r| r.awaited)
    }

    /// The clients from before the restart that have yet to finish reclaiming.
    pub fn previous(&self, protocol: Protocol) -> Vec<Vec<u8>> {
        let mut book = self.book.lock();
        let awaited = book.of(protocol).iter().filter(|(_, record)| record.awaited);
        awaited.map(|(name, _)| name.clone()).collect()
    }

    /// To be called before a client is given a claim, a reclaimed one too. It waits for the disk
    /// only if the client has no record yet.
    pub fn record(&self, protocol: Protocol, name: &[u8]) -> io::Result<()> {
        if self.book.lock().renew(protocol, name) {
            return Ok(());
        }
        let mut folder = self.folder.lock();
        let mut book = self.book.lock();
        if book.renew(protocol, name) {
            return Ok(());
        }
        book.require_room(protocol, name)?;
        book.void.retain(|void| (void.0, &*void.1) != (protocol, name));
        drop(book);
        folder.add(protocol, name)?;
        let record = Record { awaited: false, current: true };
        self.book.lock().of(protocol).insert(name.to_vec(), record);
        Ok(())
    }

    /// To be called before a client's claims are taken from it, and when it has none left.
    pub fn forget(&self, protocol: Protocol, name: &[u8]) {
        if protocol == Protocol::Nlm {
            self.summaries.lock().remove(name);
        }
        let mut folder = self.folder.lock();
        let mut book = self.book.lock();
        let Some(record) = book.of(protocol).remove(name) else { return };
        book.awaited -= usize::from(record.awaited);
        book.void.push((protocol, name.to_vec()));
        drop(book);
        if let Err(error) = self.remove_void(&mut folder) {
            tracing::error!(%error, "cannot remove a client's record from the state folder");
        }
    }

    /// The client has reclaimed all that it means to. Its record stays at least until grace ends.
    pub fn finished(&self, protocol: Protocol, name: &[u8]) {
        let mut book = self.book.lock();
        if let Some(record) = book.of(protocol).get_mut(name).filter(|record| record.awaited) {
            record.awaited = false;
            book.awaited -= 1;
        }
    }

    /// What an NLM host last held, if that is known for certain.
    pub fn summary(&self, name: &[u8]) -> Option<Summary> {
        self.summaries.lock().get(name)
    }

    /// Must succeed before an NLM host hears that it has been given a new claim. It does not wait
    /// for the disk.
    pub fn summarise(&self, name: &[u8], summary: Summary) -> io::Result<()> {
        self.summaries.lock().set(name, summary)
    }

    /// For a clean stop. The summaries now outlast a reboot, and can no longer change.
    pub fn seal_summaries(&self) -> io::Result<()> {
        self.summaries.lock().seal()
    }

    /// Others are about to get what the absent clients held, so those must not be able to reclaim
    /// after a later restart (RFC 7530, 9.6.3.4). Grace lasts until that is certain.
    fn end_grace(&self, now: Instant) -> bool {
        let mut folder = self.folder.lock();
        if self.grace_is_over.load(Ordering::Acquire) {
            return true;
        }
        self.book.lock().void_the_absent();
        if let Err(error) = self.remove_void(&mut folder) {
            tracing::error!(%error, "grace goes on: cannot remove records from the state folder");
            self.book.lock().retry_at = Some(now + RETRY_AFTER);
            return false;
        }
        tracing::info!("grace is over");
        self.grace_is_over.store(true, Ordering::Release);
        true
    }

    fn remove_void(&self, folder: &mut Folder) -> io::Result<()> {
        let void = std::mem::take(&mut self.book.lock().void);
        if void.is_empty() {
            return Ok(());
        }
        let removed = folder.remove(void.iter().map(|(protocol, name)| (*protocol, &**name)));
        removed.inspect_err(|_| self.book.lock().void = void)
    }
}

impl Book {
    fn of(&mut self, protocol: Protocol) -> &mut HashMap<Vec<u8>, Record> {
        &mut self.records[protocol as usize]
    }

    /// Returns whether there is such a record.
    fn renew(&mut self, protocol: Protocol, name: &[u8]) -> bool {
        self.of(protocol).get_mut(name).map(|record| record.current = true).is_some()
    }

    fn require_room(&mut self, protocol: Protocol, name: &[u8]) -> io::Result<()> {
        if name.len() > Recovery::MAX_NAME_LEN {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the client's name is too long",
            ));
        }
        if self.of(protocol).len() >= Recovery::MAX_RECORDS {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, "too many recorded clients"));
        }
        Ok(())
    }

    fn void_the_absent(&mut self) {
        for (protocol, records) in Protocol::ALL.into_iter().zip(&mut self.records) {
            let absent = records.extract_if(|_, record| !record.current);
            self.void.extend(absent.map(|(name, _)| (protocol, name)));
            records.values_mut().for_each(|record| record.awaited = false);
        }
        self.awaited = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_protocol_has_room_for_only_so_many_records() {
        let mut book = Book::default();
        for name in (0..Recovery::MAX_RECORDS).map(usize::to_be_bytes) {
            book.require_room(Protocol::Nfs4, &name).unwrap();
            book.of(Protocol::Nfs4).insert(name.into(), Record { awaited: false, current: true });
        }
        let has_room = |protocol| book.require_room(protocol, b"one more").is_ok();
        assert_eq!(Protocol::ALL.map(has_room), [false, true]);
    }
}
