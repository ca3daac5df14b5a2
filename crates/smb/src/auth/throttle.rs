//! Slows the guessing of passwords.
//!
//! An address with several recent failures takes turns. A turn is given with each challenge, and an
//! answer is not looked at before its turn, so more connections bring no more guesses. A success
//! forgives nothing, or one known password would help to find the others.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use net::network_of;
use parking_lot::Mutex;
use vfs::Recent;

const FREE_FAILURES: u32 = 5;
/// The gap between turns. It doubles with each further failure.
const SHORTEST_GAP: Duration = Duration::from_millis(250);
const LONGEST_GAP: Duration = Duration::from_secs(2);
/// Whoever would wait longer for a turn is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// An address starts afresh after this long without a failure.
const MEMORY: Duration = Duration::from_secs(300);
const MAX_ADDRESSES: usize = 16_384;
/// Of all addresses together, so that strangers cannot fill the log.
const LINES_PER_MINUTE: u32 = 30;
/// How much of a cause is logged, as it may quote the client.
const MAX_DETAIL: usize = 400;

pub(super) struct Throttle {
    records: Mutex<Recent<IpAddr, Record>>,
    /// When the minute began, and the lines in it.
    logged: Mutex<(Instant, u32)>,
}

#[derive(Clone, Copy)]
struct Record {
    failures: u32,
    last_failure: Instant,
    last_turn: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// Good for as long as the address need not take turns.
    Free,
    At(Instant),
}

impl Default for Throttle {
    fn default() -> Self {
        Self { records: Recent::new(MAX_ADDRESSES).into(), logged: (Instant::now(), 0).into() }
    }
}

impl Throttle {
    /// `None` if too many wait already.
    pub(super) fn next_turn(&self, address: IpAddr, now: Instant) -> Option<Turn> {
        let (key, mut records) = (network_of(address), self.records.lock());
        let Some(&record) = records.peek(&key) else { return Some(Turn::Free) };
        let Some(gap) = record.gap(now) else { return Some(Turn::Free) };
        let last_turn = record.last_turn.max(now) + gap;
        if last_turn > now + LONGEST_WAIT {
            return None;
        }
        records.insert(key, Record { last_turn, ..record });
        Some(Turn::At(last_turn))
    }

    pub(super) fn has_come(&self, turn: Turn, address: IpAddr, now: Instant) -> bool {
        match turn {
            Turn::At(start) => now >= start,
            Turn::Free => {
                self.records.lock().peek(&network_of(address)).and_then(|it| it.gap(now)).is_none()
            }
        }
    }

    pub(super) fn note_failure(&self, address: IpAddr, now: Instant) {
        let fresh = Record { failures: 0, last_failure: now, last_turn: now };
        let mut records = self.records.lock();
        let record = records.get_or_insert_with(network_of(address), || fresh);
        if now > record.last_failure + MEMORY {
            *record = fresh;
        }
        (record.failures, record.last_failure) = (record.failures.saturating_add(1), now);
    }

    pub(super) fn log(&self, address: IpAddr, why: fmt::Arguments) {
        let lines = {
            let mut logged = self.logged.lock();
            if logged.0.elapsed() >= Duration::from_secs(60) {
                *logged = (Instant::now(), 0);
            }
            logged.1 = logged.1.saturating_add(1);
            logged.1
        };
        if lines <= LINES_PER_MINUTE {
            tracing::warn!("refused an SMB login from {address}: {:.MAX_DETAIL$}", why.to_string());
        } else if lines == LINES_PER_MINUTE + 1 {
            tracing::warn!("further refused SMB logins of this minute are not logged");
        }
    }
}

impl Record {
    fn gap(&self, now: Instant) -> Option<Duration> {
        let excess = self.failures.checked_sub(FREE_FAILURES)?;
        let gap = SHORTEST_GAP.saturating_mul(2_u32.saturating_pow(excess)).min(LONGEST_GAP);
        (now <= self.last_failure + MEMORY).then_some(gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_fails_takes_turns_until_it_has_been_quiet() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let [bad, neighbour, other] =
            ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"].map(|it| it.parse().unwrap());
        for _ in 0..FREE_FAILURES {
            assert_eq!(throttle.next_turn(bad, now), Some(Turn::Free));
            assert!(throttle.has_come(Turn::Free, bad, now));
            throttle.note_failure(bad, now);
        }
        assert!(!throttle.has_come(Turn::Free, bad, now), "challenges were hoarded");
        assert_eq!(throttle.next_turn(other, now), Some(Turn::Free));
        let turn = throttle.next_turn(neighbour, now).unwrap();
        assert_eq!(turn, Turn::At(now + SHORTEST_GAP));
        assert!(!throttle.has_come(turn, bad, now));
        assert!(throttle.has_come(turn, bad, now + SHORTEST_GAP));

        (0..100).for_each(|_| throttle.note_failure(bad, now));
        let turns: Vec<_> = std::iter::from_fn(|| throttle.next_turn(bad, now)).collect();
        assert_eq!(turns, [1, 2, 3, 4].map(|n| Turn::At(now + SHORTEST_GAP + LONGEST_GAP * n)));
        assert_eq!(throttle.next_turn(bad, now + MEMORY * 2), Some(Turn::Free));
    }
}
