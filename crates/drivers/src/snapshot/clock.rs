//! Change times for directories.

use parking_lot::Mutex;
use vfs::Time;

/// NFSv2 has no finer times.
const STEP_NANOS: u32 = 1000;

/// The time now, but always later than the last answer: clients compare change times, and
/// disregard attributes that seem older than those they have.
pub(crate) fn tick() -> Time {
    static LAST: Mutex<Time> = Mutex::new(Time { secs: 0, nanos: 0 });
    let mut last = LAST.lock();
    let nanos = last.nanos + STEP_NANOS;
    let carried = i64::from(nanos / Time::NANOS_PER_SEC);
    *last = Time::now().max(Time { secs: last.secs + carried, nanos: nanos % Time::NANOS_PER_SEC });
    *last
}
