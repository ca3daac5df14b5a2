//! Counting connections, in all and by address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Limits;

#[derive(Clone, Default)]
pub(crate) struct Seats(Arc<Mutex<HashMap<IpAddr, usize>>>);

/// Given back when it is dropped.
pub(crate) struct Seat(Seats, IpAddr);

impl Seats {
    pub(crate) fn take(&self, address: IpAddr, limits: &Limits) -> Option<Seat> {
        let mut taken = self.0.lock();
        let own = taken.get(&address).copied().unwrap_or(0);
        let is_free = own < limits.connections_per_address
            && taken.values().sum::<usize>() < limits.connections;
        is_free.then(|| {
            taken.insert(address, own + 1);
            Seat(self.clone(), address)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Self(Seats(taken), address) = self;
        let mut taken = taken.lock();
        if let Some(own @ 2..) = taken.remove(address) {
            taken.insert(*address, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn seats_are_limited_and_given_back() {
        let (greeting, exchange) = (Duration::ZERO, Duration::ZERO);
        let limits = Limits {
            connections: 3,
            connections_per_address: 2,
            body_bytes: 0,
            greeting,
            exchange,
        };
        let seats = Seats::default();
        let take = |host| seats.take([192, 0, 2, host].into(), &limits);
        let (first, second) = (take(1).unwrap(), take(1).unwrap());
        assert!(take(1).is_none());
        let third = take(2).unwrap();
        assert!(take(3).is_none());
        drop(first);
        let fourth = take(1).unwrap();
        drop((second, third, fourth));
        assert!(seats.0.lock().is_empty());
    }
}
