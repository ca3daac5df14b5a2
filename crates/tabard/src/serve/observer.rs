//! A server's view of itself, which waits for no reload.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use activity::{MAX_CALLERS, MAX_EXPORTS};
use locks::Recovery;
use parking_lot::Mutex;

use crate::confined;
use crate::monitor::{Report, ServerGauges, Storage};
use crate::top::Reading;

pub(super) struct Observer {
    pub started: Instant,
    /// Of the exports in force.
    pub skipped_entries: AtomicUsize,
    gauge: net::Gauge,
    recovery: Arc<Recovery>,
    storage: Mutex<Arc<Storage>>,
    last_reload_failed: AtomicBool,
}

impl Observer {
    pub(super) fn new(gauge: net::Gauge, recovery: Arc<Recovery>, storage: Arc<Storage>) -> Self {
        let (started, last_reload_failed) = (Instant::now(), AtomicBool::new(false));
        let (skipped_entries, storage) = (AtomicUsize::new(0), Mutex::new(storage));
        Self { started, skipped_entries, gauge, recovery, storage, last_reload_failed }
    }

    /// `None` if the reload has failed.
    pub(super) fn note_reload(&self, storage: Option<Arc<Storage>>) {
        self.last_reload_failed.store(storage.is_none(), Relaxed);
        let _former = storage.map(|new| std::mem::replace(&mut *self.storage.lock(), new));
    }

    pub(super) fn storage(&self) -> Arc<Storage> {
        Arc::clone(&self.storage.lock())
    }

    pub(super) fn report(&self) -> Report {
        let net::Stats { connections, workers, buffered_bytes, .. } = self.gauge.stats();
        let server = Some(ServerGauges {
            uptime_seconds: self.started.elapsed().as_secs(),
            connections,
            workers,
            buffered_bytes,
            in_grace: self.recovery.in_grace(Instant::now()),
            last_reload_failed: self.last_reload_failed.load(Relaxed),
            skipped_entries: self.skipped_entries.load(Relaxed),
        });
        if confined::is_on() {
            Report { server, ..self.storage().report(Report::MAX_ITEMS) }.bounded()
        } else {
            Report { server, ..self.storage().report(MAX_EXPORTS) }
        }
    }

    pub(super) fn reading(&self) -> Reading {
        Reading {
            connections: self.gauge.stats().connections,
            connected: self.gauge.clients(MAX_CALLERS),
            sample: activity::sample(),
        }
    }
}
