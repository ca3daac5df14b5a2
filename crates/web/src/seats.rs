//! Counting connections, in all and by address. At a limit, the oldest that has not authenticated
//! gives way, so that strangers cannot keep others out by sitting still.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::{IpAddr, Ipv6Addr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Limits;

/// One host may use any address of its /64.
const IPV6_NETWORK: Ipv6Addr = Ipv6Addr::from_bits(u128::MAX << 64);

#[derive(Default)]
pub(crate) struct Seats {
    taken: Arc<Taken>,
    arrivals: u64,
}

/// In the order of arrival.
type Taken = Mutex<BTreeMap<u64, Occupant>>;

struct Occupant {
    network: IpAddr,
    has_authenticated: bool,
    /// Dropping it tells the [`Tenure`].
    _stay: oneshot::Sender<()>,
}

/// Given back when it is dropped.
pub(crate) struct Seat {
    taken: Arc<Taken>,
    arrival: u64,
}

/// Ends when its seat goes to another.
pub(crate) struct Tenure(oneshot::Receiver<()>);

impl Seats {
    /// `None` if all who are in the way have authenticated.
    pub(crate) fn take(&mut self, address: IpAddr, limits: &Limits) -> Option<(Seat, Tenure)> {
        let network = match address.to_canonical() {
            IpAddr::V6(address) => IpAddr::V6(address & IPV6_NETWORK),
            address @ IpAddr::V4(_) => address,
        };
        let mut taken = self.taken.lock();
        let own = taken.values().filter(|occupant| occupant.network == network).count();
        let has_its_share = own >= limits.connections_per_address;
        if has_its_share || taken.len() >= limits.connections {
            let (&oldest, _) = taken.iter().find(|(_, occupant)| {
                !occupant.has_authenticated && (!has_its_share || occupant.network == network)
            })?;
            taken.remove(&oldest);
        }
        self.arrivals += 1;
        let (stay, tenure) = oneshot::channel();
        taken.insert(self.arrivals, Occupant { network, has_authenticated: false, _stay: stay });
        Some((Seat { taken: Arc::clone(&self.taken), arrival: self.arrivals }, Tenure(tenure)))
    }
}

impl Seat {
    pub(crate) fn note_authenticated(&self) {
        if let Some(occupant) = self.taken.lock().get_mut(&self.arrival) {
            occupant.has_authenticated = true;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.taken.lock().remove(&self.arrival);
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
    use std::time::Duration;

    use super::*;

    const LIMITS: Limits = Limits {
        connections: 3,
        connections_per_address: 2,
        body_bytes: 0,
        greeting: Duration::ZERO,
        exchange: Duration::ZERO,
    };

    fn take(seats: &mut Seats, address: &str) -> Option<Seat> {
        seats.take(address.parse().unwrap(), &LIMITS).map(|(seat, _)| seat)
    }

    fn authenticated(seats: &mut Seats, address: &str) -> Option<Seat> {
        take(seats, address).inspect(Seat::note_authenticated)
    }

    #[test]
    fn seats_are_limited_and_given_back() {
        let mut seats = Seats::default();
        let mut take = |host| authenticated(&mut seats, &format!("192.0.2.{host}"));
        let (first, second) = (take(1).unwrap(), take(1).unwrap());
        assert!(take(1).is_none());
        let third = take(2).unwrap();
        assert!(take(3).is_none());
        drop(first);
        let fourth = take(1).unwrap();
        drop((second, third, fourth));
        assert!(seats.taken.lock().is_empty());
    }

    #[test]
    fn the_oldest_stranger_gives_way_and_an_address_at_its_limit_displaces_only_its_own() {
        for (hosts, left) in [([1, 2, 3, 4], [2, 3, 4]), ([1, 2, 2, 2], [1, 3, 4])] {
            let mut seats = Seats::default();
            let _held = hosts.map(|host| take(&mut seats, &format!("192.0.2.{host}")).unwrap());
            assert!(seats.taken.lock().keys().eq(&left));
        }
    }

    #[test]
    fn ipv6_counts_by_network_and_mapped_ipv4_by_address() {
        for addresses in [
            ["2001:db8::1", "2001:db8::2", "2001:db8::8000:0:0:3", "2001:db8:0:1::1"],
            ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"],
        ] {
            let mut seats = Seats::default();
            let held = addresses.map(|address| authenticated(&mut seats, address));
            assert_eq!(held.map(|seat| seat.is_some()), [true, true, false, true]);
        }
    }
}
