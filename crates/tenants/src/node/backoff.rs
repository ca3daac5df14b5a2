//! How long a tenant that has failed waits for its next start.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A server that has run for so long is forgiven its earlier failures.
const GOOD_RUN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Backoff {
    last_pause: Duration,
}

impl Backoff {
    pub(super) fn pause_after(&mut self, run: Duration) -> Duration {
        let doubled = if run >= GOOD_RUN { Duration::ZERO } else { self.last_pause * 2 };
        self.last_pause = doubled.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.last_pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_minute_and_a_good_run_resets_them() {
        let mut backoff = Backoff::default();
        let mut pause = |seconds| backoff.pause_after(Duration::from_secs(seconds)).as_millis();
        assert_eq!([0, 0, 59, 1].map(&mut pause), [100, 200, 400, 800]);
        assert_eq!([0; 8].map(&mut pause)[5..], [51_200, 60_000, 60_000]);
        assert_eq!([60, 0].map(&mut pause), [100, 200]);
    }
}
