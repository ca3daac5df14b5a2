//! Telling watches of changes, and ending leases.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use plugin::Event;
use vfs::watch::{self, Change, Inbox, Interest, Source};
use vfs::{FileKey, Lease, LockMirror, NodeId, Opened, Result, Uncontested};

use crate::convert::{change_in, id_in};

/// The most names that are kept for all watches together.
const MAX_NAMES: usize = 1 << 18;

/// A directory, and a name in it.
type Place = (NodeId, Arc<[u8]>);
type OnChange = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(crate) struct Feeds(Mutex<State>);

#[derive(Default)]
struct State {
    watched: HashMap<NodeId, Watched>,
    /// A change of contents names a node, and is told by name. These are the watched names of each.
    places: HashMap<NodeId, Vec<Place>>,
    name_count: usize,
    leases: HashMap<NodeId, Vec<OnChange>>,
}

#[derive(Default)]
struct Watched {
    inboxes: Vec<Arc<Inbox>>,
    names: HashMap<Arc<[u8]>, NodeId>,
    /// Its names are no longer known, so its watches must start over.
    is_lost: bool,
}

impl Feeds {
    /// For a change that the plug-in reports. One that makes no sense may mean anything.
    pub(crate) fn report(&self, change: &plugin::Change) {
        let mut state = self.0.lock();
        let node = state.post(change).and(id_in(&change.node));
        let broken: Vec<_> = match node {
            Some(node) => state.leases.get(&node).into_iter().flatten().cloned().collect(),
            None => {
                state.watched.values_mut().for_each(Watched::lose);
                state.leases.values().flatten().cloned().collect()
            }
        };
        drop(state);
        broken.iter().for_each(|on_change| on_change());
    }

    /// For a change that a client has made. The arbiter has dealt with the leases.
    pub(super) fn post(&self, change: &plugin::Change) {
        let mut state = self.0.lock();
        if !state.watched.is_empty() {
            state.post(change);
        }
    }

    pub(super) fn watch(
        self: &Arc<Self>,
        dir: NodeId,
        inbox: &Arc<Inbox>,
        hears_all: bool,
    ) -> Feed {
        let mut state = self.0.lock();
        if state.watched.get(&dir).is_some_and(|watched| watched.is_lost) {
            state.forget(dir);
        }
        state.watched.entry(dir).or_default().inboxes.push(Arc::clone(inbox));
        Feed { feeds: Arc::clone(self), dir, inbox: Arc::clone(inbox), hears_all }
    }

    /// False if there is no room.
    pub(super) fn learn(&self, dir: NodeId, name: &[u8], node: NodeId) -> bool {
        self.0.lock().name(dir, name.into(), node)
    }
}

impl Watched {
    fn lose(&mut self) {
        self.is_lost = true;
        self.inboxes.iter().for_each(|inbox| inbox.lose());
    }
}

impl State {
    fn post(&mut self, change: &plugin::Change) -> Option<()> {
        let node = id_in(&change.node)?;
        if let Event::DATA | Event::ATTRIBUTES = change.event {
            let what = if change.event == Event::DATA { Change::Data } else { Change::Attributes };
            for (dir, name) in self.places.get(&node).into_iter().flatten() {
                self.tell(dir, &watch::Event::new(what.clone(), Arc::clone(name), change.is_dir));
            }
            return Some(());
        }
        let (dir, event) = (id_in(&change.dir)?, change_in(change)?);
        self.tell(&dir, &event);
        if let Change::Renamed { from } = &event.change {
            self.unname(dir, from);
        }
        self.unname(dir, &event.name);
        let wants_contents = |it: &Arc<Inbox>| it.interest == Interest::Everything;
        if event.change != Change::Removed
            && self.watched.get(&dir).is_some_and(|it| it.inboxes.iter().any(wants_contents))
            && !self.name(dir, event.name, node)
        {
            self.watched.get_mut(&dir)?.lose();
        }
        Some(())
    }

    fn tell(&self, dir: &NodeId, event: &watch::Event) {
        let inboxes = self.watched.get(dir).into_iter().flat_map(|watched| &watched.inboxes);
        inboxes.for_each(|inbox| inbox.post(event));
    }

    fn name(&mut self, dir: NodeId, name: Arc<[u8]>, node: NodeId) -> bool {
        self.unname(dir, &name);
        let has_room = self.name_count < MAX_NAMES;
        let Some(watched) = self.watched.get_mut(&dir).filter(|_| has_room) else { return false };
        watched.names.insert(Arc::clone(&name), node);
        self.places.entry(node).or_default().push((dir, name));
        self.name_count += 1;
        true
    }

    fn unname(&mut self, dir: NodeId, name: &[u8]) {
        if let Some(node) = self.watched.get_mut(&dir).and_then(|it| it.names.remove(name)) {
            self.unplace(node, |place| place.0 == dir && *place.1 == *name);
            self.name_count -= 1;
        }
    }

    fn unplace(&mut self, node: NodeId, is_gone: impl Fn(&Place) -> bool) {
        if let Entry::Occupied(mut places) = self.places.entry(node) {
            places.get_mut().retain(|place| !is_gone(place));
            if places.get().is_empty() {
                places.remove();
            }
        }
    }

    fn forget(&mut self, dir: NodeId) {
        for node in self.watched.remove(&dir).into_iter().flat_map(|it| it.names.into_values()) {
            self.unplace(node, |place| place.0 == dir);
            self.name_count -= 1;
        }
    }
}

pub(super) struct Feed {
    feeds: Arc<Feeds>,
    dir: NodeId,
    inbox: Arc<Inbox>,
    hears_all: bool,
}

impl Source for Feed {
    fn catch_up(&self) -> bool {
        self.feeds.0.lock().watched.get(&self.dir).is_some_and(|watched| {
            !watched.is_lost && watched.inboxes.iter().any(|it| Arc::ptr_eq(it, &self.inbox))
        })
    }

    fn hears_all(&self) -> bool {
        self.hears_all
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut state = self.feeds.0.lock();
        let Some(watched) = state.watched.get_mut(&self.dir) else { return };
        watched.inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if watched.inboxes.is_empty() {
            state.forget(self.dir);
        }
    }
}

/// The server's own part of an open file.
pub(super) struct Leasable {
    pub key: FileKey,
    pub id: NodeId,
    /// Only if the plug-in reports every change.
    pub feeds: Option<Arc<Feeds>>,
}

impl Opened for Leasable {
    fn key(&self) -> FileKey {
        self.key
    }

    fn mirror(&self) -> Result<Box<dyn LockMirror>> {
        Ok(Box::new(Uncontested))
    }

    fn lease(&self, on_change: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>> {
        let (feeds, on_change) = (Arc::clone(self.feeds.as_ref()?), OnChange::from(on_change));
        feeds.0.lock().leases.entry(self.id).or_default().push(Arc::clone(&on_change));
        Some(Box::new(Leased { feeds, id: self.id, on_change }))
    }
}

struct Leased {
    feeds: Arc<Feeds>,
    id: NodeId,
    on_change: OnChange,
}

impl Lease for Leased {}

impl Drop for Leased {
    fn drop(&mut self) {
        if let Entry::Occupied(mut leases) = self.feeds.0.lock().leases.entry(self.id) {
            leases.get_mut().retain(|it| !Arc::ptr_eq(it, &self.on_change));
            if leases.get().is_empty() {
                leases.remove();
            }
        }
    }
}
