//! Connections that have closed, and whose opens are still being let go on another thread.
//!
//! A client that connects again at once must not meet its own old opens: they would keep it from
//! deleting a file, or from taking back a durable handle.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

/// Closing a file can wait for a disk.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Departures {
    under_way: Mutex<HashMap<IpAddr, usize>>,
    ended: Condvar,
}

/// Under way until it is dropped.
pub(crate) struct Departure(Arc<Departures>, IpAddr);

impl Departures {
    pub(crate) fn begin(self: &Arc<Self>, address: IpAddr) -> Departure {
        *self.under_way.lock().entry(address).or_default() += 1;
        Departure(Arc::clone(self), address)
    }

    pub(crate) fn wait_for(&self, address: IpAddr, will_block: &dyn Fn()) {
        let is_leaving = |all: &mut HashMap<IpAddr, usize>| all.contains_key(&address);
        if is_leaving(&mut self.under_way.lock()) {
            will_block();
            self.ended.wait_while_for(&mut self.under_way.lock(), is_leaving, PATIENCE);
        }
    }
}

impl Drop for Departure {
    fn drop(&mut self) {
        let Self(departures, address) = self;
        let mut under_way = departures.under_way.lock();
        match under_way.get_mut(address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = under_way.remove(address),
        }
        departures.ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    #[test]
    fn an_address_waits_only_while_one_of_its_own_is_leaving() {
        let (departures, waits) = (Arc::new(Departures::default()), Cell::new(0));
        let [own, other] = [1, 2].map(|last| IpAddr::from([192, 0, 2, last]));
        let _unrelated = departures.begin(other);
        let leaving = RefCell::new(vec![departures.begin(own), departures.begin(own)]);
        leaving.borrow_mut().pop();
        let will_block = || {
            waits.set(waits.get() + 1);
            leaving.borrow_mut().clear();
        };
        (0..2).for_each(|_| departures.wait_for(own, &will_block));
        assert_eq!(waits.get(), 1);
    }
}
