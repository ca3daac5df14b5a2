//! Connections that may start no call for a while. They hold no thread meanwhile.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Instant;

use foldhash::HashMap;

use crate::connection::{Connection, Token};

#[derive(Default)]
pub(crate) struct Pauses {
    ends: BTreeSet<(Instant, Token, IpAddr)>,
    /// The last end of each address. New connections start with it, or they would be a way out.
    by_address: HashMap<IpAddr, Instant>,
}

impl Pauses {
    pub(crate) fn of_address(&self, address: IpAddr) -> Option<Instant> {
        self.by_address.get(&address).copied()
    }

    pub(crate) fn next_end(&self) -> Option<Instant> {
        self.ends.first().map(|(end, ..)| *end)
    }

    pub(crate) fn add(&mut self, token: Token, address: IpAddr, end: Instant) {
        self.ends.insert((end, token, address));
        let last = self.by_address.entry(address).or_insert(end);
        *last = end.max(*last);
    }

    pub(crate) fn take_ended(&mut self, now: Instant) -> Option<Token> {
        self.next_end().filter(|end| *end <= now)?;
        let (end, token, address) = self.ends.pop_first()?;
        if self.of_address(address) == Some(end) {
            self.by_address.remove(&address);
        }
        Some(token)
    }
}

impl Connection {
    /// Starts no further call before `until`. Replies are still sent.
    pub fn pause(&self, until: Instant) {
        let mut guard = self.lock();
        let Some(open) = guard.as_mut().filter(|open| open.paused_until < Some(until)) else {
            return;
        };
        let (shared, address) = (self.shared(), self.peer().ip());
        let pauses = &mut shared.state.lock().pauses;
        if let Some(earlier) = open.paused_until.replace(until) {
            pauses.ends.remove(&(earlier, self.token(), address));
        }
        pauses.add(self.token(), address, until);
        shared.alarm.notify_one();
    }
}
