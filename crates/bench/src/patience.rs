//! Waiting for a server that asks for time.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::error::{Cause, Outcome};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// How long one call has been put off.
#[derive(Clone, Copy, Default)]
pub(crate) struct Patience {
    since: Option<Instant>,
}

impl Patience {
    /// How long to pause before another try. Any failure that calls for none is returned.
    pub(crate) fn pause_after(&mut self, cause: Cause, timeout: Duration) -> Outcome<Duration> {
        match cause {
            Cause::Status(status) if status.asks_for_time() => {
                let waited = self.since.get_or_insert_with(Instant::now).elapsed();
                if waited >= timeout {
                    return Err(Cause::PutOff(status, timeout));
                }
                Ok(waited.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
            }
            _ => Err(cause),
        }
    }
}

/// Repeats a call that has the connection to itself.
pub(crate) fn patiently<T>(timeout: Duration, mut call: impl FnMut() -> Outcome<T>) -> Outcome<T> {
    let mut patience = Patience::default();
    loop {
        match call() {
            Ok(results) => return Ok(results),
            Err(cause) => sleep(patience.pause_after(cause, timeout)?),
        }
    }
}
