//! A node's line to etcd, its lease, and the addresses and ids that it takes for its tenants.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::etcd::{Etcd, If, Lease, Op, Stored};
use super::schema::{self, Entry};
use crate::ids::IdRanges;
use crate::name::Name;
use crate::node::Refusal;
use crate::record::{Phase, Record};

/// Of a change that other nodes' changes keep getting in the way of.
const MAX_TRIES: u32 = 50;

pub(crate) struct Registry {
    pub(super) etcd: Etcd,
    pub(crate) me: Name,
    /// Or why there is none.
    pub(super) tenure: Mutex<Result<Tenure, String>>,
}

#[derive(Clone, Copy)]
pub(super) struct Tenure {
    pub lease: Lease,
    /// Counted from before the renewal was sent, so etcd's own end is later.
    pub until: Instant,
}

impl Registry {
    /// No server is started without this.
    pub(crate) fn check_lease(&self) -> Result<(), Refusal> {
        self.lease().map(drop)
    }

    pub(super) fn lease(&self) -> Result<Lease, Refusal> {
        let why = match &*self.tenure.lock() {
            Ok(tenure) if Instant::now() < tenure.until => return Ok(tenure.lease),
            Ok(_) => "its lease has run out".into(),
            Err(why) => why.clone(),
        };
        Err(Refusal::Unavailable(format!("node {} is not serving: {why}", self.me)))
    }

    /// Whether the node has served without a break since it got `lease`.
    pub(super) fn holds(&self, lease: Lease) -> bool {
        self.lease().is_ok_and(|now| now == lease)
    }

    pub(super) fn is_alive(&self) -> Result<If, Refusal> {
        Ok(schema::pulse(&self.me).has_lease(self.lease()?))
    }

    /// `choose` is given the ids of all other tenants.
    pub(crate) fn reserve_ids(
        &self,
        name: &Name,
        choose: impl Fn(&[IdRanges]) -> Result<IdRanges, Refusal>,
    ) -> Result<IdRanges, Refusal> {
        contended(|| {
            let [all] = self.etcd.read([Op::List(schema::IDS.into())])?;
            let mut taken = Vec::new();
            for found in all.each::<Name, IdRanges>() {
                let (holder, ids) = found?;
                taken.extend((holder != *name).then_some(ids.value));
            }
            let ids = choose(&taken)?;
            let unchanged = If::NoneNewer(schema::IDS.into(), all.revision);
            let done = self.write(name, vec![unchanged], &[schema::ids(name).put(&ids)])?;
            Ok(done.then_some(ids))
        })
    }

    /// It stays the tenant's until a record without it is [published](Self::publish).
    pub(crate) fn reserve_address(&self, name: &Name, address: IpAddr) -> Result<(), Refusal> {
        let (key, entry_key) = (schema::address(address), schema::entry(name));
        contended(|| {
            let [holder, entry] = self.etcd.read([key.get(), entry_key.get()])?;
            let (holder, seen) = (holder.one::<Name>()?, entry.one::<Entry>()?);
            if let Some(Stored { value: other, .. }) =
                holder.as_ref().filter(|it| it.value != *name)
            {
                return Err(Refusal::Conflict(format!("{other} has the address {address}")));
            }
            let conditions = vec![key.is_as(holder.as_ref()), entry_key.is_as(seen.as_ref())];
            let mut entry = seen.map(|seen| seen.value).unwrap_or_default();
            entry.addresses.insert(address);
            Ok(self.write(name, conditions, &[key.put(name), entry_key.put(&entry)])?.then_some(()))
        })
    }

    /// For a record that etcd has not seen. Unless etcd has lost data, it has all this already.
    pub(super) fn reserve_as_found(&self, name: &Name, record: &Record) -> Result<(), Refusal> {
        self.reserve_ids(name, |taken| {
            if taken.iter().any(|ids| ids.shares_host_ids_with(&record.ids)) {
                return Err(Refusal::Conflict(format!(
                    "{name} has host ids that another tenant has"
                )));
            }
            Ok(record.ids.clone())
        })?;
        match record.phase {
            Phase::Removed => Ok(()),
            _ => self.reserve_address(name, record.terms.listen),
        }
    }

    pub(super) fn entry(&self, name: &Name) -> io::Result<Option<Stored<Entry>>> {
        let [entry] = self.etcd.read([schema::entry(name).get()])?;
        entry.one()
    }

    /// Gives up the addresses that `record` does not need. No change may be under way.
    pub(super) fn publish(&self, name: &Name, record: &Record) -> Result<(), Refusal> {
        let address = (record.phase != Phase::Removed).then_some(record.terms.listen);
        contended(|| {
            let seen = self.entry(name)?;
            let mut entry = seen.clone().map(|seen| seen.value).unwrap_or_default();
            let surplus = entry.addresses.extract_if(.., |held| Some(*held) != address);
            let mut ops: Vec<_> = surplus.map(|held| schema::address(held).delete()).collect();
            if ops.is_empty() && entry.record.as_ref() == Some(record) {
                return Ok(Some(()));
            }
            entry.record = Some(record.clone());
            ops.push(schema::entry(name).put(&entry));
            Ok(self
                .write(name, vec![schema::entry(name).is_as(seen.as_ref())], &ops)?
                .then_some(()))
        })
    }

    /// Frees the name, the addresses and the ids.
    pub(super) fn strike(
        &self,
        name: &Name,
        seen: Option<&Stored<Entry>>,
    ) -> Result<bool, Refusal> {
        let mut ops = vec![
            schema::home(name).delete(),
            schema::placed(&self.me, name).delete(),
            schema::entry(name).delete(),
            schema::ids(name).delete(),
        ];
        let addresses = seen.iter().flat_map(|entry| &entry.value.addresses);
        ops.extend(addresses.map(|held| schema::address(*held).delete()));
        self.write(name, vec![schema::entry(name).is_as(seen)], &ops)
    }

    /// Only while this node is the tenant's home.
    pub(super) fn write(
        &self,
        name: &Name,
        mut conditions: Vec<If>,
        ops: &[Op],
    ) -> Result<bool, Refusal> {
        conditions.extend([self.is_alive()?, schema::home(name).holds(&self.me)]);
        Ok(self.etcd.change(&conditions, ops)?)
    }
}

/// Repeats `attempt` while it gives `None`.
pub(super) fn contended<T>(
    mut attempt: impl FnMut() -> Result<Option<T>, Refusal>,
) -> Result<T, Refusal> {
    for _ in 0..MAX_TRIES {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        std::thread::sleep(Duration::from_millis(super::random()? % 40));
    }
    Err(Refusal::Unavailable("other changes to the cluster keep coming between; try again".into()))
}
