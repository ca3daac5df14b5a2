//! Running the tenants that etcd places here, and telling etcd what has become of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::etcd::Stored;
use super::schema;
use super::{Cluster, Complaints};
use crate::name::Name;
use crate::node::Refusal;
use crate::record::{Phase, Record};

/// Before a tenant's next look. It doubles each time that one was not enough.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// For whatever else is being done about a tenant's place.
const PATIENCE: Duration = Duration::from_secs(120);

/// The tenants that need a look.
#[derive(Default)]
pub(super) struct Chores {
    lists: Mutex<Lists>,
    changed: Condvar,
}

#[derive(Default)]
struct Lists {
    /// When, and the pause that is to follow.
    due: BTreeMap<Name, (Instant, Duration)>,
    /// Those that are coming or going. Nobody else may decide where they are.
    in_hand: BTreeSet<Name>,
}

/// The tenant gets another look afterwards, unless it has been [tended](Cluster::tend) to the end.
pub(super) struct InHand<'a> {
    chores: &'a Chores,
    name: Name,
    pause: Duration,
    settled: bool,
}

impl Chores {
    pub(super) fn add(&self, names: impl IntoIterator<Item = Name>) {
        let now = (Instant::now(), FIRST_PAUSE);
        self.lists.lock().due.extend(names.into_iter().map(|name| (name, now)));
        self.changed.notify_all();
    }

    pub(super) fn take(&self, name: &Name) -> Result<InHand<'_>, Refusal> {
        let mut lists = self.lists.lock();
        self.changed.wait_while_for(&mut lists, |lists| lists.in_hand.contains(name), PATIENCE);
        if !lists.in_hand.insert(name.clone()) {
            return Err(Refusal::Conflict(format!("{name} is busy with another change")));
        }
        Ok(InHand { chores: self, name: name.clone(), pause: FIRST_PAUSE, settled: false })
    }

    fn next(&self) -> InHand<'_> {
        let mut lists = self.lists.lock();
        loop {
            let (Lists { due, in_hand }, now) = (&mut *lists, Instant::now());
            let ready =
                due.extract_if(.., |name, (due, _)| *due <= now && !in_hand.contains(name)).next();
            if let Some((name, (_, pause))) = ready {
                in_hand.insert(name.clone());
                return InHand { chores: self, name, pause, settled: false };
            }
            if due.is_empty() {
                self.changed.wait(&mut lists);
            } else {
                self.changed.wait_for(&mut lists, FIRST_PAUSE);
            }
        }
    }
}

impl Drop for InHand<'_> {
    fn drop(&mut self) {
        let mut lists = self.chores.lists.lock();
        lists.in_hand.remove(&self.name);
        if !self.settled {
            let next = (Instant::now() + self.pause, LONGEST_PAUSE.min(self.pause * 2));
            lists.due.entry(self.name.clone()).or_insert(next);
        }
        self.chores.changed.notify_all();
    }
}

impl Cluster {
    pub(super) fn keep_house(&self) {
        let mut complaints = Complaints::default();
        loop {
            let mut hand = self.chores.next();
            if self.registry.lease().is_ok()
                && let Err(why) = self.tend(&mut hand)
            {
                complaints.note(format_args!("{}: {why}", hand.name));
            }
        }
    }

    /// For when the bell has rung.
    pub(super) fn look_for_newcomers(&self) -> io::Result<()> {
        self.chores
            .add(self.tenants_of(self.name())?.into_iter().filter(|it| !self.node.hosts(it)));
        Ok(())
    }

    /// Makes this node and etcd agree about a tenant.
    pub(super) fn tend(&self, hand: &mut InHand) -> Result<(), Refusal> {
        let name = &hand.name;
        let [home] = self.registry.etcd.read([schema::home(name).get()])?;
        hand.settled = match home.one::<Name>()?.filter(|home| home.value == self.registry.me) {
            None => self.node.evict(name).map(|()| true)?,
            Some(_) if self.node.hosts(name) => {
                self.node.when_idle(name, |record| self.registry.publish(name, record))?
            }
            Some(home) => self.take_up(name, &home)?,
        };
        Ok(())
    }

    /// Whether that is all for now.
    fn take_up(&self, name: &Name, home: &Stored<Name>) -> Result<bool, Refusal> {
        let (key, lease) = (schema::home(name), self.registry.lease()?);
        // A move that was given up for lost may still be on its way to etcd. This makes it fail.
        if !self.registry.write(name, vec![key.is_as(Some(home))], &[key.put(&home.value)])? {
            return Ok(false);
        }
        let is_in_force = || self.registry.holds(lease);
        let entry = self.registry.entry(name)?;
        let known = entry.as_ref().and_then(|entry| entry.value.record.as_ref());
        let admit = |record: &Record, next: Option<&Record>| match next {
            None if known == Some(record) || !Phase::LASTING.contains(&record.phase) => Ok(()),
            _ => self.registry.reserve_as_found(name, next.unwrap_or(record)),
        };
        if self.node.take_up(name, admit, is_in_force)? {
            // Its last node may have died between a change and the telling of it.
            return Ok(false);
        }
        if known.is_some_and(|record| Phase::LASTING.contains(&record.phase)) {
            let folder = self.backend.folder(name);
            return Err(self.node.set_aside(
                name,
                format!("{folder:?} is missing; restore it, or run `tenant remove {name} --purge`"),
            ));
        }
        self.node.evict(name)?;
        self.registry.strike(name, entry.as_ref())
    }
}
