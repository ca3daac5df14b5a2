//! The table of clients (RFC 7530, 16.33.5 and 16.34.5; RFC 8881, 18.35.4 and 18.36.4).
//!
//! An owner has at most one confirmed incarnation, and one that awaits confirmation.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use locks::Quota;
use vfs::Recent;

use super::callbacks::Callbacks;
use super::client::{Client, Introduction, Owner};
use super::origin::{Claimant, Origin};
use super::session::CacheBudget;
use crate::v4::files::Files;
use crate::v4::status::{Outcome, Status};

const MAX_CLIENTS: usize = 131_072;
/// Containers on one machine, or machines behind one router, each count.
const MAX_CLIENTS_PER_ADDRESS: usize = 4096;
/// So many ended clients are told that they expired, rather than that they are unknown.
const ENDED_KEPT: usize = 16_384;

pub(super) struct Registry {
    boot: u32,
    by_id: HashMap<u64, Arc<Client>>,
    by_owner: HashMap<Owner, Incarnations>,
    by_address: HashMap<IpAddr, Address>,
    ended: Recent<u64, Origin>,
    reply_cache: CacheBudget,
    callbacks: Arc<Callbacks>,
    entries: Arc<Quota>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Incarnations {
    confirmed: Option<u64>,
    unconfirmed: Option<u64>,
}

#[derive(Default)]
struct Address {
    clients: usize,
    reply_cache: CacheBudget,
}

impl Registry {
    pub(super) fn new(boot: u32, callbacks: Arc<Callbacks>) -> Self {
        let (by_id, by_owner, by_address, reply_cache) = Default::default();
        let ended = Recent::new(ENDED_KEPT);
        let entries = Arc::new(Quota::new(Files::ENTRIES));
        Self { boot, by_id, by_owner, by_address, ended, reply_cache, callbacks, entries }
    }

    /// Confirmed or not, and whoever asks.
    pub(super) fn find(&self, id: u64, uses_sessions: bool) -> Option<Arc<Client>> {
        self.by_id.get(&id).filter(|client| client.owner.uses_sessions == uses_sessions).cloned()
    }

    /// The same, but to a stranger a client does not exist.
    pub(super) fn get(&self, id: u64, by: &Claimant, uses_sessions: bool) -> Outcome<Arc<Client>> {
        self.find(id, uses_sessions).filter(|it| it.answers_to(by)).ok_or(Status::StaleClientId)
    }

    pub(super) fn confirmed(
        &self,
        id: u64,
        by: &Claimant,
        uses_sessions: bool,
    ) -> Outcome<Arc<Client>> {
        // Where a principal's users were is forgotten, and they must hear of it too.
        let is_theirs = |origin: &Origin| by.is(*origin) || matches!(origin, Origin::Principal(_));
        match self.get(id, by, uses_sessions) {
            Ok(client) if self.is_confirmed(&client) => Ok(client),
            _ if self.ended.peek(&id).is_some_and(is_theirs) => Err(Status::Expired),
            _ => Err(Status::StaleClientId),
        }
    }

    pub(super) fn is_confirmed(&self, client: &Client) -> bool {
        self.incarnations(&client.owner).confirmed == Some(client.id)
    }

    pub(super) fn confirmed_of(&self, owner: &Owner) -> Option<Arc<Client>> {
        self.by_id.get(&self.incarnations(owner).confirmed?).cloned()
    }

    pub(super) fn all_confirmed(&self) -> Vec<Arc<Client>> {
        self.by_id.values().filter(|client| self.is_confirmed(client)).cloned().collect()
    }

    pub(super) fn is_of_another_boot(&self, id: u64) -> bool {
        id >> 32 != u64::from(self.boot)
    }

    /// Makes an unconfirmed incarnation, in place of any other.
    pub(super) fn introduce(&mut self, said: Introduction, now: Instant) -> Outcome<Arc<Client>> {
        self.remove_unconfirmed(&said.owner);
        let address = said.address;
        let of_address = self.by_address.get(&address).map_or(0, |address| address.clients);
        if self.by_id.len() >= MAX_CLIENTS || of_address >= MAX_CLIENTS_PER_ADDRESS {
            return Err(Status::Resource);
        }
        let client =
            Client::new(self.new_id(), said, Arc::clone(&self.callbacks), &self.entries, now);
        self.by_address.entry(address).or_default().clients += 1;
        self.by_owner.entry(client.owner.clone()).or_default().unconfirmed = Some(client.id);
        self.by_id.insert(client.id, Arc::clone(&client));
        Ok(client)
    }

    /// Returns the incarnation that this displaces, which the caller must end.
    pub(super) fn confirm(&mut self, client: &Client) -> Option<Arc<Client>> {
        let displaced = self.confirmed_of(&client.owner).filter(|old| old.id != client.id);
        if let Some(old) = &displaced {
            self.remove(old);
        }
        let incarnations = self.by_owner.get_mut(&client.owner)?;
        incarnations.confirmed = Some(client.id);
        incarnations.unconfirmed.take_if(|id| *id == client.id);
        displaced
    }

    pub(super) fn remove_unconfirmed(&mut self, owner: &Owner) {
        let unconfirmed = self.incarnations(owner).unconfirmed;
        if let Some(client) = unconfirmed.and_then(|id| self.by_id.get(&id)).cloned() {
            self.remove(&client);
        }
    }

    /// Returns whether the client was confirmed. If so, the caller must end it.
    pub(super) fn remove(&mut self, client: &Client) -> bool {
        if self.by_id.remove(&client.id).is_none() {
            return false;
        }
        let mut left = self.incarnations(&client.owner);
        let was_confirmed = left.confirmed.take_if(|id| *id == client.id).is_some();
        left.unconfirmed.take_if(|id| *id == client.id);
        if left == Incarnations::default() {
            self.by_owner.remove(&client.owner);
        } else {
            self.by_owner.insert(client.owner.clone(), left);
        }
        let address = self.by_address.entry(client.address).or_default();
        address.clients -= 1;
        if address.clients == 0 {
            self.by_address.remove(&client.address);
        }
        if was_confirmed {
            self.ended.insert(client.id, client.owner.origin);
        }
        was_confirmed
    }

    /// Removes every client whose lease has run out, and returns those that must be ended.
    pub(super) fn take_lapsed(&mut self, now: Instant, lease: Duration) -> Vec<Arc<Client>> {
        let lapsed = self.by_id.values().filter(|client| client.has_lapsed(now, lease));
        let mut lapsed: Vec<Arc<Client>> = lapsed.cloned().collect();
        lapsed.retain(|client| self.remove(client));
        lapsed
    }

    /// The budgets that a session of `client` draws on: its address's, and the server's.
    pub(super) fn reply_cache(&self, client: &Client) -> [CacheBudget; 2] {
        let address = self.by_address.get(&client.address);
        [address.map(|a| a.reply_cache.clone()).unwrap_or_default(), self.reply_cache.clone()]
    }

    fn incarnations(&self, owner: &Owner) -> Incarnations {
        self.by_owner.get(owner).copied().unwrap_or_default()
    }

    /// The boot's number, then a random one that tells nothing of other clients.
    fn new_id(&self) -> u64 {
        loop {
            let id = u64::from(self.boot) << 32 | random() >> 32;
            if !self.by_id.contains_key(&id) && self.ended.peek(&id).is_none() {
                return id;
            }
        }
    }
}

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v4::clients::client::Principal;

    const LEASE: Duration = Duration::from_secs(90);

    fn at(host: u8, is_reserved_port: bool) -> Claimant {
        let address = [192, 0, 2, host].into();
        let place = Origin::Address { address, is_reserved_port, has_tls: false };
        Claimant { principal: None, place }
    }

    fn said(host: u8, name: &str) -> Introduction {
        let owner = Owner {
            origin: at(host, true).place,
            uses_sessions: false,
            name: name.as_bytes().into(),
        };
        let (principal, address) = (Principal::Uid(0), [192, 0, 2, host].into());
        Introduction { owner, verifier: [0; 8], principal, address, protected: None }
    }

    fn joined(
        registry: &mut Registry,
        host: u8,
        name: &str,
        now: Instant,
    ) -> (Arc<Client>, Option<u64>) {
        let client = registry.introduce(said(host, name), now).unwrap();
        let displaced = registry.confirm(&client).map(|old| old.id);
        (client, displaced)
    }

    #[test]
    fn a_restart_displaces_only_the_same_owner_at_the_same_origin() {
        let (mut registry, now) = (Registry::new(1, Arc::default()), Instant::now());
        let (first, _) = joined(&mut registry, 1, "pc", now);
        assert_eq!(joined(&mut registry, 2, "pc", now).1, None);
        for stranger in [at(2, true), at(1, false)] {
            assert_eq!(
                registry.confirmed(first.id, &stranger, false).err(),
                Some(Status::StaleClientId)
            );
        }
        assert_eq!(joined(&mut registry, 1, "pc", now).1, Some(first.id));
        assert_eq!(registry.confirmed(first.id, &at(1, true), false).err(), Some(Status::Expired));
    }

    #[test]
    fn a_lease_lasts_from_its_last_renewal_and_leaves_nothing_behind() {
        let (mut registry, start) = (Registry::new(1, Arc::default()), Instant::now());
        let (client, _) = joined(&mut registry, 1, "pc", start);
        registry.introduce(said(1, "never confirmed"), start).unwrap();
        client.renew(start + LEASE);
        assert!(registry.take_lapsed(start + 2 * LEASE, LEASE).is_empty());
        assert_eq!(registry.by_id.len(), 1);
        assert_eq!(registry.take_lapsed(start + 3 * LEASE, LEASE).len(), 1);
        assert!(registry.by_owner.is_empty() && registry.by_address.is_empty());
    }

    #[test]
    fn an_address_at_its_limit_leaves_room_for_others() {
        let (mut registry, now) = (Registry::new(1, Arc::default()), Instant::now());
        for number in 0..MAX_CLIENTS_PER_ADDRESS {
            registry.introduce(said(1, &number.to_string()), now).unwrap();
        }
        assert_eq!(registry.introduce(said(1, "one more"), now).err(), Some(Status::Resource));
        assert!(registry.introduce(said(2, "one more"), now).is_ok());
    }

    #[test]
    fn the_stored_name_stays_as_it_is() {
        assert_eq!(said(1, "pc").owner.record_name(), b"192.0.2.1 reserved 4.0 pc");
    }

    #[test]
    fn all_addresses_together_have_only_so_many_clients() {
        let (mut registry, now) = (Registry::new(1, Arc::default()), Instant::now());
        let first = registry.introduce(said(1, "first"), now).unwrap();
        registry.by_id.extend((0..).take(MAX_CLIENTS - 2).map(|id| (id, Arc::clone(&first))));
        let refusals = [2, 3].map(|host| registry.introduce(said(host, "pc"), now).err());
        assert_eq!(refusals, [None, Some(Status::Resource)]);
    }
}
