//! The message ids that a client may use, each of them once (MS-SMB2 3.3.1.1, 3.3.1.2).

use std::collections::VecDeque;

/// The widest window, as on Windows Server. Memory is bounded apart from this, by `net`.
pub(crate) const MAX_CREDITS: u16 = 8192;
/// Before a login, little may be in flight.
pub(crate) const STRANGER_CREDITS: u16 = 64;

pub(crate) struct Credits {
    /// The lowest unused id.
    first: u64,
    /// How many ids from there on have been granted.
    width: u16,
    /// Which of them are used. Empty while requests come in order.
    used: VecDeque<bool>,
}

impl Default for Credits {
    fn default() -> Self {
        Self { first: 0, width: 1, used: VecDeque::new() }
    }
}

impl Credits {
    /// False if one of the `count` ids was never granted, or has been used.
    pub(crate) fn spend(&mut self, id: u64, count: u16) -> bool {
        let start = id.checked_sub(self.first).and_then(|start| u16::try_from(start).ok());
        let Some(start) = start.map(usize::from) else { return false };
        let end = start + usize::from(count);
        if end > self.width.into() || self.used.iter().take(end).skip(start).any(|used| *used) {
            return false;
        }
        self.used.resize(end.max(self.used.len()), false);
        self.used.range_mut(start..end).for_each(|used| *used = true);
        while self.used.pop_front_if(|used| *used).is_some() {
            self.first += 1;
            self.width -= 1;
        }
        true
    }

    /// Returns how many are granted. A client is never left with none.
    pub(crate) fn grant(&mut self, asked: u16, limit: u16) -> u16 {
        let granted = asked.max(1).min(limit.saturating_sub(self.width));
        self.width += granted;
        granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_granted_id_is_good_once_in_any_order() {
        let mut credits = Credits::default();
        assert!(!credits.spend(1, 1) && !credits.spend(0, 2) && !credits.spend(u64::MAX, 1));
        assert!(credits.spend(0, 1) && !credits.spend(0, 1));
        assert_eq!(credits.grant(100, 8), 8);
        assert!(credits.spend(3, 4) && !credits.spend(6, 2) && !credits.spend(2, 2));
        assert!(!credits.spend(8, 2) && credits.spend(8, 1));
    }

    #[test]
    fn a_skipped_id_holds_the_window_back_until_it_is_used() {
        let mut credits = Credits::default();
        assert_eq!(credits.grant(3, 4), 3);
        assert!(credits.spend(1, 3));
        assert_eq!(credits.grant(3, 4), 0);
        assert!(credits.spend(0, 1));
        assert_eq!((credits.grant(0, 4), credits.grant(9, 4)), (1, 3));
    }
}
