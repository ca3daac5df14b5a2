//! What these commands remember of an open.

use std::mem;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vfs::{Time, Verifier};

use super::listing::Search;
use crate::metadata::{CLUSTER, Facts};

/// How long Windows up to Server 2016 takes to show an open the time of its own first write.
const WRITE_TIME_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Slot {
    pub(super) state: Mutex<State>,
    pub(super) search: Mutex<Option<Box<Search>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub position: u64,
    /// Once it has been set, in place of what CREATE said (MS-FSCC 2.4.31).
    pub mode: Option<u32>,
    pub next_ea: usize,
    /// The size that the client expects the file to reach. No storage is set aside for it.
    pub allocation: u64,
    pub write_time: WriteTime,
    has_written: bool,
    /// That of the oldest write whose loss would not have been reported yet.
    pub unflushed: Option<Verifier>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum WriteTime {
    #[default]
    Live,
    /// Only this open sees `shown`, and only while nobody else has changed the time from `stored`.
    Lagging { shown: Time, stored: Time, since: Instant },
    /// The client has chosen the time, or asked that its writes leave it (MS-FSCC 2.4.7).
    Frozen(Time),
}

impl State {
    /// Returns whether it is the open's first, and the write time that must be put back.
    pub(super) fn note_change(&mut self, before: Time, after: Time) -> (bool, Option<Time>) {
        let is_first = !mem::replace(&mut self.has_written, true);
        match &mut self.write_time {
            time @ WriteTime::Live if is_first => {
                *time = WriteTime::Lagging { shown: before, stored: after, since: Instant::now() };
            }
            WriteTime::Live => {}
            WriteTime::Lagging { stored, .. } => *stored = after,
            WriteTime::Frozen(time) => return (is_first, Some(*time)),
        }
        (is_first, None)
    }
}

impl Slot {
    pub(crate) fn expect_size(&self, allocation: u64) {
        self.state.lock().allocation = allocation.min(u64::MAX >> 2).next_multiple_of(CLUSTER);
    }

    /// A file's facts as this open sees them.
    pub(crate) fn view(&self, mut facts: Facts) -> Facts {
        let state = self.state.lock();
        facts.allocation = facts.allocation.max(state.allocation);
        if let WriteTime::Lagging { shown, stored, since } = state.write_time
            && facts.written == stored.into()
            && since.elapsed() < WRITE_TIME_LAG
        {
            facts.written = shown.into();
        }
        facts
    }

    pub(super) fn end_lag(&self) {
        let time = &mut self.state.lock().write_time;
        if matches!(time, WriteTime::Lagging { .. }) {
            *time = WriteTime::Live;
        }
    }
}
