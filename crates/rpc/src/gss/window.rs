//! The sequence window, which lets each call in once (RFC 2203, section 5.3.3.1).
//!
//! A number is used up only when all of its call has been checked. That takes a while for a long
//! call, so it holds its place meanwhile, however far other calls move the window.

use parking_lot::Mutex;

/// How far a call may be overtaken. Many connections may share one context.
pub(super) const SIZE: u32 = 2048;

#[derive(Default)]
pub(super) struct Window(Mutex<Numbers>);

#[derive(Default)]
struct Numbers {
    highest: u32,
    /// Number `n` has bit `n % SIZE`.
    seen: [u64; (SIZE / u64::BITS) as usize],
    /// An entry for each call that is being checked, so no more than there are workers.
    held: Vec<u32>,
}

/// Dropping it leaves the window as it was.
pub(super) struct Place<'a> {
    window: &'a Window,
    number: u32,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Stale {
    /// The number has been used.
    Seen,
    /// The number is too old to tell.
    Behind,
}

impl Window {
    pub(super) fn hold(&self, number: u32) -> Result<Place<'_>, Stale> {
        let numbers = &mut *self.0.lock();
        let (word, bit) = position(number);
        if number <= numbers.highest {
            if numbers.is_behind(number) {
                return Err(Stale::Behind);
            }
            if numbers.seen[word] & bit != 0 {
                return Err(Stale::Seen);
            }
        }
        numbers.held.push(number);
        Ok(Place { window: self, number })
    }
}

impl Place<'_> {
    /// Uses the number up. False if a copy of the call did so first.
    pub(super) fn take(self) -> bool {
        let (numbers, number) = (&mut *self.window.0.lock(), self.number);
        std::mem::forget(self);
        if numbers.held.extract_if(.., |held| *held == number).count() == 0 {
            return false;
        }
        for passed in (numbers.highest..number).rev().take(SIZE as usize) {
            let (word, bit) = position(passed + 1);
            numbers.seen[word] &= !bit;
        }
        numbers.highest = numbers.highest.max(number);
        if !numbers.is_behind(number) {
            let (word, bit) = position(number);
            numbers.seen[word] |= bit;
        }
        true
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let held = &mut self.window.0.lock().held;
        if let Some(index) = held.iter().position(|held| *held == self.number) {
            held.swap_remove(index);
        }
    }
}

impl Numbers {
    fn is_behind(&self, number: u32) -> bool {
        self.highest - number >= SIZE
    }
}

fn position(number: u32) -> (usize, u64) {
    ((number % SIZE / u64::BITS) as usize, 1 << (number % u64::BITS))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_list_of_every_number(
            calls in vec((0..7_u32, 0..4_u32, any::<bool>()), 0..60),
        ) {
            let (window, mut used) = (Window::default(), BTreeSet::new());
            for (half, offset, is_sound) in calls {
                let number = half * SIZE / 2 + offset;
                let is_late = used.last().is_some_and(|highest| number + SIZE <= *highest);
                let place = window.hold(number);
                let seen = used.contains(&number).then_some(Stale::Seen);
                let stale = if is_late { Some(Stale::Behind) } else { seen };
                prop_assert_eq!(place.as_ref().err().copied(), stale);
                if let Some(place) = place.ok().filter(|_| is_sound) {
                    prop_assert!(place.take() && used.insert(number));
                }
                prop_assert!(window.0.lock().held.is_empty());
            }
        }
    }

    #[test]
    fn of_copies_checked_together_the_first_sound_one_gets_in() {
        let window = Window::default();
        let [altered, first, second] = [5; 3].map(|number| window.hold(number).unwrap());
        drop(altered);
        assert!(first.take());
        assert!(!second.take());
    }

    #[test]
    fn a_call_that_is_overtaken_while_it_is_checked_gets_in_once() {
        let window = Window::default();
        let [slow, copy] = [5; 2].map(|number| window.hold(number).unwrap());
        assert!(window.hold(6 + SIZE).unwrap().take());
        assert!(slow.take() && !copy.take() && window.hold(5).is_err());
        assert!(window.hold(5 + SIZE).is_ok());
    }
}
