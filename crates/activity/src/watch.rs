//! Calls by client and user, which are counted only while someone is watching.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::call::Notes;
use crate::counters::add_any;
use crate::export::Slot;
use crate::{Protocol, User};

/// So many are told apart. A caller is one user of one client, protocol and export.
pub const MAX_CALLERS: usize = 1024;
/// Half stay empty, so a search is short.
const PLACES: usize = 2 * MAX_CALLERS;
/// Counting stops so many seconds after the last sample.
const WATCHED_FOR: u64 = 120;

/// Cheaper to ask than `SHEET`.
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static SHEET: ArcSwapOption<Sheet> = ArcSwapOption::const_empty();

/// All that one sheet has counted.
#[derive(Default, Serialize, Deserialize)]
pub struct Sample {
    /// Samples of different sheets have nothing in common.
    pub sheet: u64,
    /// Since the sheet was begun.
    pub micros: u64,
    pub callers: Vec<Traffic>,
    /// Of those that found no room.
    pub others: Totals,
}

#[derive(Serialize, Deserialize)]
pub struct Traffic {
    pub client: IpAddr,
    pub user: String,
    pub protocol: Protocol,
    pub export: String,
    pub totals: Totals,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub errors: u64,
    pub nanos: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

/// Rows are only ever added, so no call waits for another.
struct Sheet {
    began: Instant,
    /// In seconds since then.
    sampled: AtomicU64,
    hasher: RandomState,
    places: Box<[OnceLock<Box<Row>>]>,
    rows: AtomicUsize,
    others: Tally,
}

struct Row {
    /// Stands for the four that follow. It has 64 bits and a secret seed.
    hash: u64,
    client: IpAddr,
    user: String,
    protocol: Protocol,
    export: String,
    tally: Tally,
}

/// The fields of [`Totals`], in order.
#[derive(Default)]
struct Tally([AtomicU64; 5]);

type Caller<'a> = (IpAddr, User<'a>, Protocol, Slot);

/// Starts the counting, or keeps it going.
pub fn sample() -> Sample {
    let sheet = SHEET.load_full().unwrap_or_else(begin);
    sheet.sampled.store(sheet.began.elapsed().as_secs(), Relaxed);
    IS_WATCHED.store(true, Relaxed);
    if sheet.is_full() {
        // So that those who have left make way.
        begin();
    }
    sheet.sample()
}

fn begin() -> Arc<Sheet> {
    let sheet = Arc::new(Sheet::new());
    SHEET.store(Some(Arc::clone(&sheet)));
    sheet
}

#[inline]
pub(crate) fn count(
    client: IpAddr,
    user: User,
    protocol: Protocol,
    nanos: u64,
    has_failed: bool,
    notes: &Notes,
) {
    if !IS_WATCHED.load(Relaxed) {
        return;
    }
    let sheet = SHEET.load();
    let Some(sheet) = sheet.as_deref() else { return };
    if sheet.began.elapsed().as_secs() > sheet.sampled.load(Relaxed) + WATCHED_FOR {
        IS_WATCHED.store(false, Relaxed);
        return SHEET.store(None);
    }
    let tally = sheet.tally_of((client, user.shortened(), protocol, notes.slot));
    let amounts = [1, has_failed.into(), nanos, notes.read, notes.written];
    tally.0.iter().zip(amounts).for_each(|(counter, amount)| add_any(counter, amount));
}

impl Sheet {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            sampled: AtomicU64::new(0),
            hasher: RandomState::default(),
            places: (0..PLACES).map(|_| OnceLock::new()).collect(),
            rows: AtomicUsize::new(0),
            others: Tally::default(),
        }
    }

    fn is_full(&self) -> bool {
        self.rows.load(Relaxed) >= MAX_CALLERS
    }

    fn tally_of(&self, caller: Caller) -> &Tally {
        let ((client, user, protocol, slot), hash) = (caller, self.hasher.hash_one(caller));
        let new_row = || {
            self.rows.fetch_add(1, Relaxed);
            let (user, export, tally) = (user.to_string(), slot.name(), Tally::default());
            Box::new(Row { hash, client, user, protocol, export, tally })
        };
        let first = usize::try_from(hash % PLACES as u64).unwrap_or_default();
        let (before, after) = self.places.split_at(first);
        let places = after.iter().chain(before);
        let mut rows = places
            .take_while(|place| place.get().is_some() || !self.is_full())
            .map(|place| place.get_or_init(new_row));
        rows.find(|row| row.hash == hash).map_or(&self.others, |row| &row.tally)
    }

    fn sample(&self) -> Sample {
        let callers = self.places.iter().filter_map(OnceLock::get).map(|row| Traffic {
            client: row.client,
            user: row.user.clone(),
            protocol: row.protocol,
            export: row.export.clone(),
            totals: row.tally.totals(),
        });
        Sample {
            sheet: self.hasher.hash_one(self.began),
            micros: self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            callers: callers.collect(),
            others: self.others.totals(),
        }
    }
}

impl Tally {
    fn totals(&self) -> Totals {
        let [calls, errors, nanos, bytes_read, bytes_written] =
            self.0.each_ref().map(|counter| counter.load(Relaxed));
        Totals { calls, errors, nanos, bytes_read, bytes_written }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_sheet_keeps_its_callers_apart_and_adds_up_the_rest() {
        let sheet = Sheet::new();
        for uid in (0..1025).chain(0..1025) {
            let caller = ([192, 0, 2, 1].into(), User::Id(uid), Protocol::Nfs3, Slot::NO_EXPORT);
            add_any(&sheet.tally_of(caller).0[0], 1);
        }
        let Sample { callers, others, .. } = sheet.sample();
        assert_eq!((callers.len(), others.calls), (MAX_CALLERS, 2));
        assert!(callers.iter().all(|caller| caller.totals.calls == 2));
    }
}
