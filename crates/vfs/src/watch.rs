//! Hearing of changes to the entries of one directory.
//!
//! A driver posts events to a [`Watch`] and rings its bell. They come out only through
//! [`crate::Fs::watch`], so every layer judges them by who is asking and by the rules of the moment.

use std::any::Any;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Entries come, go and are renamed.
    Names,
    /// Their data and attributes change as well.
    Everything,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    /// From another directory. Like a rename, it may have replaced an entry.
    MovedIn,
    /// Or moved out.
    Removed,
    /// Within the directory.
    Renamed {
        from: Arc<[u8]>,
    },
    /// Its data, size or time of modification.
    Data,
    /// Its owner, mode, times, ACLs or extended attributes.
    Attributes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub change: Change,
    pub name: Arc<[u8]>,
    pub is_dir: bool,
    /// Orders the events of different directories.
    pub heard_at: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    /// Oldest first.
    Events(Vec<Event>),
    /// Anything may have changed.
    Lost,
}

/// One listener's place in the history of one directory. Dropping it ends the watch.
pub struct Watch {
    inbox: Arc<Inbox>,
    source: Option<Box<dyn Source>>,
    /// What a layer that hides entries remembers between calls.
    pub memory: Option<Box<dyn Any + Send>>,
}

/// A driver's side of a watch. It stops posting when this is dropped.
pub trait Source: Send {
    /// Posts every change that has been completed. False if it will hear of no more.
    fn catch_up(&self) -> bool;

    /// False where files can change unheard, as on storage that other machines share.
    fn hears_all(&self) -> bool;
}

/// Where a driver posts events.
pub struct Inbox {
    pub interest: Interest,
    bell: Option<Box<dyn Fn() + Send + Sync>>,
    queue: Mutex<Queue>,
}

struct Queue {
    heard: Heard,
    capacity: usize,
}

impl Event {
    pub fn new(change: Change, name: Arc<[u8]>, is_dir: bool) -> Self {
        Self { change, name, is_dir, heard_at: Instant::now() }
    }

    fn is_of_contents(&self) -> bool {
        matches!(self.change, Change::Data | Change::Attributes)
    }
}

impl Heard {
    pub const NOTHING: Self = Self::Events(Vec::new());
}

impl Watch {
    /// Past `capacity` events between two calls, all are lost. `bell` is rung when there is
    /// something to collect: on any thread and under a driver's locks, so it must only queue work.
    pub fn new(
        interest: Interest,
        capacity: usize,
        bell: Option<Box<dyn Fn() + Send + Sync>>,
    ) -> Self {
        let queue = Mutex::new(Queue { heard: Heard::NOTHING, capacity });
        Self { inbox: Arc::new(Inbox { interest, bell, queue }), source: None, memory: None }
    }

    pub fn set_capacity(&self, capacity: usize) {
        self.inbox.queue().capacity = capacity;
    }

    pub fn is_started(&self) -> bool {
        self.source.is_some()
    }

    /// Whether silence means that nothing has changed.
    pub fn hears_all(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.hears_all())
    }

    /// For drivers. Does nothing if the watch is running.
    pub fn start(
        &mut self,
        source: impl FnOnce(&Arc<Inbox>) -> crate::Result<Box<dyn Source>>,
    ) -> crate::Result<()> {
        if self.source.is_none() {
            self.source = Some(source(&self.inbox)?);
        }
        Ok(())
    }

    /// What has happened since the last time, judged by nobody. Not for front ends.
    pub fn collect(&mut self) -> Heard {
        let has_ended = self.source.take_if(|source| !source.catch_up()).is_some();
        let heard = mem::replace(&mut self.inbox.queue().heard, Heard::NOTHING);
        if has_ended { Heard::Lost } else { heard }
    }
}

impl Inbox {
    /// Whether its listener wants to hear at once.
    pub fn has_bell(&self) -> bool {
        self.bell.is_some()
    }

    pub fn post(&self, event: &Event) {
        if self.interest == Interest::Names && event.is_of_contents() {
            return;
        }
        self.edit(|Queue { heard, capacity }| {
            let Heard::Events(events) = heard else { return };
            let is_same = |last: &Event| last.change == event.change && last.name == event.name;
            if event.is_of_contents() && events.last().is_some_and(is_same) {
                return;
            }
            if events.len() < *capacity { events.push(event.clone()) } else { *heard = Heard::Lost }
        });
    }

    pub fn lose(&self) {
        self.edit(|queue| queue.heard = Heard::Lost);
    }

    fn edit(&self, edit: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue();
        let was_empty = queue.heard == Heard::NOTHING;
        edit(&mut queue);
        drop(queue);
        if let Some(bell) = self.bell.as_ref().filter(|_| was_empty) {
            bell();
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
