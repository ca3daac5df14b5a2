//! The open connections in order of last use, to choose which one makes way for a new one.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashMap;

use crate::connection::Token;

/// A moment on a clock that gives no two uses the same time.
pub(crate) type Stamp = u64;

/// Calls do not update the order, as that would cost each of them. An entry is put in its right
/// place only when it is about to be chosen.
#[derive(Default)]
pub(crate) struct Roster {
    all: BTreeMap<Stamp, Token>,
    by_address: HashMap<IpAddr, BTreeMap<Stamp, Token>>,
    filed: HashMap<Token, (IpAddr, Stamp)>,
}

impl Roster {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn count(&self, address: IpAddr) -> usize {
        self.by_address.get(&address).map_or(0, BTreeMap::len)
    }

    pub(crate) fn counts(&self) -> impl Iterator<Item = (IpAddr, usize)> {
        self.by_address.iter().map(|(address, connections)| (*address, connections.len()))
    }

    pub(crate) fn newest_first(&self, address: IpAddr) -> impl Iterator<Item = Token> {
        self.by_address.get(&address).into_iter().flat_map(|order| order.values().rev().copied())
    }

    pub(crate) fn insert(&mut self, token: Token, address: IpAddr, used: Stamp) {
        self.all.insert(used, token);
        self.by_address.entry(address).or_default().insert(used, token);
        self.filed.insert(token, (address, used));
    }

    pub(crate) fn remove(&mut self, token: Token) -> Option<IpAddr> {
        let (address, used) = self.filed.remove(&token)?;
        self.all.remove(&used);
        let of_address = self.by_address.get_mut(&address)?;
        of_address.remove(&used);
        if of_address.is_empty() {
            self.by_address.remove(&address);
        }
        Some(address)
    }

    /// The connection, of one address or of any, that has been idle longest. `idle_since` gives
    /// `None` for one that is busy.
    pub(crate) fn longest_idle(
        &mut self,
        among: Option<IpAddr>,
        idle_since: impl Fn(Token) -> Option<Stamp>,
    ) -> Option<Token> {
        loop {
            let order = among.map_or(Some(&self.all), |address| self.by_address.get(&address))?;
            let (token, filed, used) = order
                .iter()
                .find_map(|(&filed, &token)| Some((token, filed, idle_since(token)?)))?;
            if filed == used {
                return Some(token);
            }
            let address = self.remove(token)?;
            self.insert(token, address, used);
        }
    }
}
