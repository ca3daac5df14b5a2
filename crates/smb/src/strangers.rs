//! Connections on which nobody has logged in yet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

/// Long enough to type a password: some clients connect first and ask afterwards.
pub(crate) const TIME_TO_LOG_IN: Duration = Duration::from_secs(60);
/// The longest record that one may send. A Kerberos ticket has up to 64 KiB.
pub(crate) const MAX_RECORD: usize = 68 << 10;
const MAX_PER_ADDRESS: usize = 256;
const MAX_TOTAL: usize = 2048;

/// By their ids, which is by age.
#[derive(Default)]
pub(crate) struct Strangers {
    all: BTreeMap<u64, IpAddr>,
    by_address: BTreeSet<(IpAddr, u64)>,
}

impl Strangers {
    /// Returns the one that must make way, if there are too many.
    pub(crate) fn add(&mut self, id: u64, address: IpAddr) -> Option<u64> {
        self.all.insert(id, address);
        self.by_address.insert((address, id));
        let mut own = self.by_address.range((address, 0)..=(address, u64::MAX));
        let oldest = if own.clone().count() > MAX_PER_ADDRESS {
            own.next().map(|(_, id)| *id)
        } else {
            self.all.keys().next().copied().filter(|_| self.all.len() > MAX_TOTAL)
        };
        oldest.inspect(|id| self.remove(*id))
    }

    pub(crate) fn remove(&mut self, id: u64) {
        if let Some(address) = self.all.remove(&id) {
            self.by_address.remove(&(address, id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_makes_way_for_itself_before_others_do() {
        let mut strangers = Strangers::default();
        let mut add = |id: u64, host: u16| strangers.add(id, [0, 0, 0, 0, 0, 0, 0, host].into());
        assert_eq!(add(0, 0), None);
        assert!((1..=256).all(|id| add(id, 1).is_none()));
        assert_eq!(add(257, 1), Some(1));
        assert!((258..=2048).all(|id| add(id.into(), id).is_none()));
        assert_eq!(add(2049, 2), Some(0));
    }
}
