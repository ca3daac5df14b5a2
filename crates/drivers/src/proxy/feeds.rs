//! Telling [`vfs::Watch`]es of the changes that pass through this driver. NFSv3 tells of no others.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use vfs::watch::{Change, Event, Inbox, Source};
use vfs::{FileKey, Recent};

use super::nodes::File;

const PLACES: usize = 16_384;

pub(super) struct Feeds(Arc<Mutex<State>>);

struct State {
    inboxes: HashMap<FileKey, Vec<Arc<Inbox>>>,
    /// The directory and name by which each file was last reached.
    places: Recent<FileKey, (FileKey, Arc<[u8]>)>,
}

struct Feed {
    state: Weak<Mutex<State>>,
    dir: FileKey,
    inbox: Arc<Inbox>,
}

impl Feeds {
    pub(super) fn new() -> Self {
        Self(Arc::new(State { inboxes: HashMap::default(), places: Recent::new(PLACES) }.into()))
    }

    pub(super) fn start(&self, dir: FileKey, inbox: &Arc<Inbox>) -> Box<dyn Source> {
        self.0.lock().inboxes.entry(dir).or_default().push(Arc::clone(inbox));
        Box::new(Feed { state: Arc::downgrade(&self.0), dir, inbox: Arc::clone(inbox) })
    }

    pub(super) fn place(&self, file: FileKey, dir: FileKey, name: &Arc<[u8]>) {
        self.0.lock().places.insert(file, (dir, Arc::clone(name)));
    }

    pub(super) fn named(&self, file: &File, dir: FileKey, name: &[u8], change: Change) {
        self.place(file.key, dir, &name.into());
        self.0.lock().post(file, dir, name, change);
    }

    pub(super) fn unnamed(&self, file: &File, dir: FileKey, name: &[u8]) {
        let mut state = self.0.lock();
        state.places.remove(&file.key);
        state.post(file, dir, name, Change::Removed);
    }

    pub(super) fn changed(&self, file: &File, change: Change) {
        let state = self.0.lock();
        if let Some((dir, name)) = state.places.peek(&file.key) {
            state.post(file, *dir, name, change);
        }
    }
}

impl State {
    fn post(&self, file: &File, dir: FileKey, name: &[u8], change: Change) {
        let Some(inboxes) = self.inboxes.get(&dir) else { return };
        let event = Event::new(change, name.into(), file.attrs.is_dir());
        inboxes.iter().for_each(|inbox| inbox.post(&event));
    }
}

impl Source for Feed {
    fn catch_up(&self) -> bool {
        self.state.strong_count() > 0
    }

    fn hears_all(&self) -> bool {
        false
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let Some(state) = self.state.upgrade() else { return };
        let all = &mut state.lock().inboxes;
        let inboxes = all.entry(self.dir).or_default();
        inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if inboxes.is_empty() {
            all.remove(&self.dir);
        }
    }
}
