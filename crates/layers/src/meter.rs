//! A rate, and how far its users have run ahead of it.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// After a rest, this much time's worth passes at once.
const BURST: Duration = Duration::from_millis(100);
/// Debt beyond this is forgiven, so that a client that waits does not lose its lease.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Meter {
    per_second: NonZeroU64,
    /// When all that has been charged will have been earned.
    earned_at: Mutex<Option<Instant>>,
}

impl Meter {
    pub fn new(per_second: NonZeroU64) -> Self {
        Self { per_second, earned_at: Mutex::new(None) }
    }

    /// Returns until when the user must wait, if it must.
    pub(crate) fn charge(&self, amount: u64, now: Instant) -> Option<Instant> {
        let seconds = amount as f64 / self.per_second.get() as f64;
        let cost = Duration::from_secs_f64(seconds.min(2.0 * LONGEST_WAIT.as_secs_f64()));
        let mut earned_at = self.earned_at.lock();
        let due = (earned_at.unwrap_or(now).max(now) + cost).min(now + BURST + LONGEST_WAIT);
        *earned_at = Some(due);
        (due > now + BURST).then(|| due - BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn meter(per_second: u64) -> Meter {
        Meter::new(per_second.try_into().unwrap())
    }

    #[test]
    fn whoever_waits_as_told_gets_the_rate_and_one_burst() {
        let (meter, start) = (meter(1000), Instant::now());
        let end = (0..400).fold(start, |now, _| meter.charge(25, now).unwrap_or(now));
        assert_eq!(end - start, 10 * SECOND - BURST);
    }

    #[test]
    fn a_long_rest_earns_only_one_burst() {
        let (meter, start) = (meter(1000), Instant::now());
        assert_eq!(meter.charge(1, start), None);
        let later = start + 3600 * SECOND;
        assert_eq!(meter.charge(100, later), None);
        assert_eq!(meter.charge(1000, later), Some(later + SECOND));
    }

    #[test]
    fn no_debt_outlasts_the_longest_wait() {
        let (meter, now) = (meter(1), Instant::now());
        assert_eq!([u64::MAX; 2].map(|all| meter.charge(all, now)), [Some(now + LONGEST_WAIT); 2]);
    }
}
