//! The contexts that clients have made, and the limits on them.
//!
//! Losing a context costs its client one round trip, so at a limit an old one gives way: the least
//! recently used of the principal that holds the most. The holdings are locked before the handles.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustix::rand::{GetRandomFlags, getrandom};

use super::window::Window;

/// Contexts in all, for one address and for one principal. A whole cluster may be behind one
/// address, with one keytab.
const LIMITS: Limits = Limits { total: 65_536, per_address: 32_768, per_principal: 16_384 };
/// How long a context waits for its first call, in seconds.
const UNUSED_LIFETIME: u64 = 120;
/// The seconds between searches for contexts that have ended.
const SWEEP_INTERVAL: u64 = 10;

/// Random, so that only who has seen the context's calls can name it.
type Handle = [u8; 16];

struct Limits {
    total: usize,
    per_address: usize,
    per_principal: usize,
}

/// Times are in seconds.
pub(super) struct Established<K = krb5::Context> {
    pub(super) keys: K,
    pub(super) principal: Arc<str>,
    pub(super) window: Window,
    handle: Handle,
    /// Where it was made. It may be used from anywhere.
    address: IpAddr,
    end: u64,
    last_use: AtomicU64,
    is_used: AtomicBool,
}

impl<K> Established<K> {
    pub(super) fn new(
        keys: K,
        principal: &str,
        address: IpAddr,
        now: u64,
        lifetime: Duration,
    ) -> rustix::io::Result<Self> {
        let mut handle = Handle::default();
        getrandom(&mut handle, GetRandomFlags::empty())?;
        Ok(Self {
            keys,
            principal: principal.into(),
            window: Window::default(),
            handle,
            address,
            end: now + lifetime.as_secs(),
            last_use: now.into(),
            is_used: false.into(),
        })
    }

    pub(super) fn note_use(&self, now: u64) {
        self.last_use.store(now, Relaxed);
        self.is_used.store(true, Relaxed);
    }

    pub(super) fn has_ended(&self, now: u64) -> bool {
        let is_used = self.is_used.load(Relaxed);
        now >= self.end || (!is_used && now >= self.last_use.load(Relaxed) + UNUSED_LIFETIME)
    }
}

pub(super) struct Contexts<K = krb5::Context> {
    limits: Limits,
    by_handle: RwLock<foldhash::HashMap<Handle, Arc<Established<K>>>>,
    holdings: Mutex<Holdings<K>>,
    last_sweep: AtomicU64,
}

struct Holdings<K> {
    principals: HashMap<Arc<str>, Vec<Arc<Established<K>>>>,
    addresses: HashMap<IpAddr, usize>,
    total: usize,
}

impl<K> Default for Contexts<K> {
    fn default() -> Self {
        let (principals, addresses, total, by_handle, last_sweep) = Default::default();
        let holdings = Mutex::new(Holdings { principals, addresses, total });
        Self { limits: LIMITS, by_handle, holdings, last_sweep }
    }
}

impl<K> Contexts<K> {
    /// What it finds may have ended since the last sweep.
    pub(super) fn find(&self, handle: &[u8], now: u64) -> Option<Arc<Established<K>>> {
        let found = self.by_handle.read().get(handle).cloned();
        self.sweep_if_due(now);
        found
    }

    pub(super) fn insert(&self, new: Established<K>, now: u64) -> Handle {
        self.sweep_if_due(now);
        let (new, holdings) = (Arc::new(new), &mut *self.holdings.lock());
        while let Some(old) = holdings.in_the_way_of(&new, &self.limits) {
            self.remove_from(holdings, &old);
        }
        holdings.principals.entry(Arc::clone(&new.principal)).or_default().push(Arc::clone(&new));
        *holdings.addresses.entry(new.address).or_default() += 1;
        holdings.total += 1;
        self.by_handle.write().insert(new.handle, Arc::clone(&new));
        new.handle
    }

    pub(super) fn remove(&self, context: &Established<K>) {
        self.remove_from(&mut self.holdings.lock(), context);
    }

    fn remove_from(&self, holdings: &mut Holdings<K>, old: &Established<K>) {
        self.forget(holdings, old);
        if let Some(held) = holdings.principals.get_mut(&old.principal) {
            held.retain(|context| !std::ptr::eq(&**context, old));
            if held.is_empty() {
                holdings.principals.remove(&old.principal);
            }
        }
    }

    /// Takes a context out of everything but its principal's list.
    fn forget(&self, holdings: &mut Holdings<K>, old: &Established<K>) {
        if self.by_handle.write().remove(&old.handle).is_none() {
            return;
        }
        holdings.total -= 1;
        if let Some(count) = holdings.addresses.get_mut(&old.address) {
            *count -= 1;
            if *count == 0 {
                holdings.addresses.remove(&old.address);
            }
        }
    }

    fn sweep_if_due(&self, now: u64) {
        let last = self.last_sweep.load(Relaxed);
        if now.abs_diff(last) < SWEEP_INTERVAL
            || self.last_sweep.compare_exchange(last, now, Relaxed, Relaxed).is_err()
        {
            return;
        }
        let (mut ended, holdings) = (Vec::new(), &mut *self.holdings.lock());
        holdings.principals.retain(|_, held| {
            ended.extend(held.extract_if(.., |context| context.has_ended(now)));
            !held.is_empty()
        });
        ended.iter().for_each(|context| self.forget(holdings, context));
    }
}

impl<K> Holdings<K> {
    /// The context to drop, if the new one would pass a limit.
    fn in_the_way_of(&self, new: &Established<K>, limits: &Limits) -> Option<Arc<Established<K>>> {
        let own = self.principals.get(&new.principal);
        let at_address = self.addresses.get(&new.address).copied().unwrap_or(0);
        let is_near = |context: &&Arc<Established<K>>| context.address == new.address;
        let age = |context: &&Arc<Established<K>>| context.last_use.load(Relaxed);
        let old = if own.is_some_and(|held| held.len() >= limits.per_principal) {
            own?.iter().min_by_key(age)
        } else if at_address >= limits.per_address {
            let near = self.principals.values().map(|held| held.iter().filter(is_near));
            near.min_by_key(|held| Reverse(held.clone().count()))?.min_by_key(age)
        } else if self.total >= limits.total {
            self.principals.values().max_by_key(|held| held.len())?.iter().min_by_key(age)
        } else {
            None
        };
        old.cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600;

    struct Table(Contexts<()>);

    impl Table {
        fn new() -> Self {
            let limits = Limits { total: 8, per_address: 6, per_principal: 4 };
            Self(Contexts { limits, ..Contexts::default() })
        }

        fn add_unused(&self, principal: &str, host: u8, now: u64) -> Handle {
            let (address, lifetime) = ([192, 0, 2, host].into(), Duration::from_secs(HOUR));
            self.0.insert(Established::new((), principal, address, now, lifetime).unwrap(), now)
        }

        fn add(&self, principal: &str, host: u8, now: u64) -> Handle {
            let handle = self.add_unused(principal, host, now);
            self.0.find(&handle, now).unwrap().note_use(now);
            handle
        }

        fn has(&self, handle: Handle) -> bool {
            self.0.by_handle.read().contains_key(&handle)
        }

        fn len(&self) -> usize {
            self.0.by_handle.read().len()
        }
    }

    #[test]
    fn a_principal_at_its_limit_loses_the_context_it_used_longest_ago() {
        let table = Table::new();
        let other = table.add("b", 1, 0);
        let own = [1, 2, 3, 4].map(|host| table.add("a", host, host.into()));
        table.0.find(&own[0], 5).unwrap().note_use(5);
        table.add("a", 5, 6);
        assert_eq!(own.map(|handle| table.has(handle)), [true, false, true, true]);
        assert!(table.has(other));
    }

    #[test]
    fn new_logins_displace_stale_contexts_and_not_each_other() {
        let table = Table::new();
        let stale = [1, 2, 3, 4].map(|host| table.add("a", host, 0));
        let new = [1, 2, 3].map(|host| table.add_unused("a", host, 5));
        assert_eq!(new.map(|handle| table.has(handle)), [true; 3]);
        assert_eq!(stale.map(|handle| table.has(handle)), [false, false, false, true]);
    }

    #[test]
    fn a_sweep_keeps_count_of_what_it_leaves() {
        let table = Table::new();
        for host in [1, 2] {
            table.add_unused("a", host, 0);
            table.add("a", 1, 0);
        }
        table.0.find(&[], UNUSED_LIFETIME);
        let holdings = table.0.holdings.lock();
        assert_eq!((holdings.principals["a"].len(), holdings.total, table.len()), (2, 2, 2));
        assert_eq!(holdings.addresses, [([192, 0, 2, 1].into(), 2)].into());
    }

    #[test]
    fn those_who_hold_most_give_way_at_an_address_and_in_all() {
        for (hosts, limit) in [(1, 6), (5, 8)] {
            let table = Table::new();
            let quiet = table.add("quiet", 0, 0);
            for turn in 0..100 {
                table.add(["a", "b", "c"][usize::from(turn % 3)], turn % hosts, turn.into());
            }
            assert!(table.has(quiet));
            assert_eq!(table.len(), limit);
        }
    }

    #[test]
    fn unused_contexts_end_early_and_nothing_is_left_of_the_ended() {
        let table = Table::new();
        let (used, unused) = (table.add("a", 1, 0), table.add_unused("b", 2, 0));
        table.0.find(&[], UNUSED_LIFETIME - SWEEP_INTERVAL);
        assert!(table.has(unused));
        table.0.find(&[], UNUSED_LIFETIME);
        assert!(table.has(used) && !table.has(unused));
        assert!(table.0.find(&used, HOUR).unwrap().has_ended(HOUR));
        let holdings = table.0.holdings.lock();
        assert!(holdings.principals.is_empty() && holdings.addresses.is_empty());
        assert_eq!((holdings.total, table.len()), (0, 0));
    }
}
