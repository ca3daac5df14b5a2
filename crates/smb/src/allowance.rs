//! A bound on something that clients make the server hold, for each address and for all. An IPv6
//! /64 counts as one address.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::status::{Result, Status};

pub(crate) struct Allowance {
    per_address: usize,
    total: usize,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    by_address: HashMap<IpAddr, usize>,
    total: usize,
}

/// Given back when dropped.
pub(crate) struct Portion {
    from: Arc<Mutex<Taken>>,
    address: IpAddr,
    amount: usize,
}

impl Allowance {
    pub(crate) fn new(per_address: usize, total: usize) -> Self {
        Self { per_address, total, taken: Arc::default() }
    }

    pub(crate) fn take(&self, address: IpAddr, amount: usize) -> Result<Portion> {
        let address = net::network_of(address);
        let mut taken = self.taken.lock();
        let own = taken.by_address.get(&address).unwrap_or(&0) + amount;
        if own > self.per_address || taken.total + amount > self.total {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        taken.by_address.insert(address, own);
        taken.total += amount;
        Ok(Portion { from: Arc::clone(&self.taken), address, amount })
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        let mut taken = self.from.lock();
        taken.total -= self.amount;
        let own = taken.by_address.remove(&self.address).filter(|own| *own > self.amount);
        taken.by_address.extend(own.map(|own| (self.address, own - self.amount)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_take_all_and_portions_come_back() {
        let (allowance, [a, b]) = (Allowance::new(2, 3), [1, 2].map(|n| [10, 0, 0, n].into()));
        let first = allowance.take(a, 2).unwrap();
        assert!(allowance.take(a, 1).is_err() && allowance.take(b, 2).is_err());
        let second = allowance.take(b, 1).unwrap();
        drop((first, second));
        assert!(allowance.taken.lock().by_address.is_empty());
        assert!(allowance.take(b, 2).is_ok());
    }

    #[test]
    fn another_address_of_the_same_ipv6_network_brings_no_more() {
        let [own, neighbour, other] =
            ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"].map(|it| it.parse().unwrap());
        let allowance = Allowance::new(1, 3);
        let first = allowance.take(own, 1).unwrap();
        assert!(allowance.take(neighbour, 1).is_err() && allowance.take(other, 1).is_ok());
        drop(first);
        assert!(allowance.take(neighbour, 1).is_ok());
    }
}
