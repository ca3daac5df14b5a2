//! Counting connections, in all and by address. At a limit, the oldest that is not protected gives
//! way, so that strangers cannot keep others out by sitting still.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Seats {
    in_all: usize,
    per_address: usize,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    by_arrival: BTreeMap<u64, Occupant>,
    by_network: HashMap<IpAddr, usize>,
    arrivals: u64,
}

struct Occupant {
    network: IpAddr,
    is_protected: Arc<AtomicBool>,
    /// Dropping it tells the [`Tenure`].
    _stay: oneshot::Sender<()>,
}

/// Given back when it is dropped.
pub(crate) struct Seat {
    taken: Arc<Mutex<Taken>>,
    arrival: u64,
    is_protected: Arc<AtomicBool>,
}

/// Ends when its seat goes to another.
pub(crate) struct Tenure(oneshot::Receiver<()>);

impl Seats {
    pub(crate) fn new(in_all: usize, per_address: usize) -> Self {
        Self { in_all, per_address, taken: Arc::default() }
    }

    /// `None` if all who are in the way are protected.
    pub(crate) fn take(&self, address: IpAddr) -> Option<(Seat, Tenure)> {
        let network = net::network_of(address);
        let mut taken = self.taken.lock();
        let own = taken.by_network.get(&network).copied().unwrap_or(0);
        let has_its_share = own >= self.per_address;
        if has_its_share || taken.by_arrival.len() >= self.in_all {
            let (&oldest, _) = taken.by_arrival.iter().find(|(_, occupant)| {
                (!has_its_share || occupant.network == network)
                    && !occupant.is_protected.load(Ordering::Relaxed)
            })?;
            taken.vacate(oldest);
        }
        taken.arrivals += 1;
        let (arrival, is_protected) = (taken.arrivals, Arc::default());
        let (stay, tenure) = oneshot::channel();
        let occupant = Occupant { network, is_protected: Arc::clone(&is_protected), _stay: stay };
        taken.by_arrival.insert(arrival, occupant);
        *taken.by_network.entry(network).or_default() += 1;
        Some((Seat { taken: Arc::clone(&self.taken), arrival, is_protected }, Tenure(tenure)))
    }
}

impl Taken {
    fn vacate(&mut self, arrival: u64) {
        let Some(Occupant { network, .. }) = self.by_arrival.remove(&arrival) else { return };
        match self.by_network.get_mut(&network) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.by_network.remove(&network),
        }
    }
}

impl Seat {
    pub(crate) fn protect(&self) {
        self.is_protected.store(true, Ordering::Relaxed);
    }

    pub(crate) fn expose(&self) {
        self.is_protected.store(false, Ordering::Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.taken.lock().vacate(self.arrival);
    }
}

impl Tenure {
    /// `None` if the tenure ends before the work does.
    pub(crate) async fn run<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| match Pin::new(&mut self.0).poll(context) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => work.as_mut().poll(context).map(Some),
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(seats: &Seats, address: &str) -> Option<Seat> {
        seats.take(address.parse().unwrap()).map(|(seat, _)| seat)
    }

    fn protected(seats: &Seats, address: &str) -> Option<Seat> {
        take(seats, address).inspect(Seat::protect)
    }

    #[test]
    fn seats_are_limited_and_given_back() {
        let seats = Seats::new(3, 2);
        let take = |host| protected(&seats, &format!("192.0.2.{host}"));
        let (first, second) = (take(1).unwrap(), take(1).unwrap());
        assert!(take(1).is_none());
        let third = take(2).unwrap();
        assert!(take(3).is_none());
        drop(first);
        let fourth = take(1).unwrap();
        drop((second, third, fourth));
        let taken = seats.taken.lock();
        assert!(taken.by_arrival.is_empty() && taken.by_network.is_empty());
    }

    #[test]
    fn the_oldest_stranger_gives_way_and_an_address_at_its_limit_displaces_only_its_own() {
        for (hosts, left) in [([1, 2, 3, 4], [2, 3, 4]), ([1, 2, 2, 2], [1, 3, 4])] {
            let seats = Seats::new(3, 2);
            let _held = hosts.map(|host| take(&seats, &format!("192.0.2.{host}")).unwrap());
            assert!(seats.taken.lock().by_arrival.keys().eq(&left));
        }
    }

    #[test]
    fn ipv6_counts_by_network_and_mapped_ipv4_by_address() {
        for addresses in [
            ["2001:db8::1", "2001:db8::2", "2001:db8::8000:0:0:3", "2001:db8:0:1::1"],
            ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"],
        ] {
            let seats = Seats::new(3, 2);
            let held = addresses.map(|address| protected(&seats, address));
            assert_eq!(held.map(|seat| seat.is_some()), [true, true, false, true]);
        }
    }
}
