//! Telling [`vfs::Watch`]es what happens in directories.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::RwLock;
use vfs::watch::{Change, Event, Inbox, Source};

use super::names::Place;
use super::tree::{Number, Tree};

#[derive(Default)]
pub(super) struct Feeds {
    inboxes: HashMap<Number, Vec<Arc<Inbox>>>,
    /// Each inode with each of its directories and names.
    names: BTreeSet<(Number, Number, Arc<[u8]>)>,
}

pub(super) struct Feed {
    pub(super) tree: Weak<RwLock<Tree>>,
    pub(super) dir: Number,
    pub(super) inbox: Arc<Inbox>,
}

impl Feeds {
    pub(super) fn add(&mut self, feed: &Feed) {
        self.inboxes.entry(feed.dir).or_default().push(Arc::clone(&feed.inbox));
    }

    pub(super) fn named(&mut self, number: Number, at: Place, is_dir: bool) {
        self.names.insert((number, at.dir, at.name.as_bytes().into()));
        self.post(at.dir, Change::Added, at.name.as_bytes(), is_dir);
    }

    pub(super) fn unnamed(&mut self, number: Number, at: Place, is_dir: bool) {
        self.forget(number, at);
        self.post(at.dir, Change::Removed, at.name.as_bytes(), is_dir);
    }

    pub(super) fn moved(&mut self, number: Number, from: Place, to: Place, is_dir: bool) {
        let change = if from.dir == to.dir {
            self.forget(number, from);
            Change::Renamed { from: from.name.as_bytes().into() }
        } else {
            self.unnamed(number, from, is_dir);
            Change::MovedIn
        };
        self.names.insert((number, to.dir, to.name.as_bytes().into()));
        self.post(to.dir, change, to.name.as_bytes(), is_dir);
    }

    pub(super) fn forget(&mut self, number: Number, at: Place) {
        self.names.remove(&(number, at.dir, at.name.as_bytes().into()));
    }

    pub(super) fn changed(&self, number: Number, change: &Change, is_dir: bool) {
        if self.inboxes.is_empty() {
            return;
        }
        let from_first = self.names.range((number, 0, Arc::default())..);
        for (_, dir, name) in from_first.take_while(|(of, ..)| *of == number) {
            self.post(*dir, change.clone(), name, is_dir);
        }
    }

    fn post(&self, dir: Number, change: Change, name: &[u8], is_dir: bool) {
        let Some(inboxes) = self.inboxes.get(&dir) else { return };
        let event = Event::new(change, name.into(), is_dir);
        inboxes.iter().for_each(|inbox| inbox.post(&event));
    }
}

impl fmt::Debug for Feeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.inboxes.keys()).finish()
    }
}

impl Source for Feed {
    fn catch_up(&self) -> bool {
        self.tree.strong_count() > 0
    }

    fn hears_all(&self) -> bool {
        true
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let Some(tree) = self.tree.upgrade() else { return };
        let all = &mut tree.write().feeds.inboxes;
        let inboxes = all.entry(self.dir).or_default();
        inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if inboxes.is_empty() {
            all.remove(&self.dir);
        }
    }
}
