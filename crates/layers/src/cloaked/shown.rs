//! Which events a cloaked watcher may hear.
//!
//! Nobody can ask who owned a file that is gone. So each watch remembers the names that its caller
//! could see, and hears only how that view changes: a file that becomes hidden is removed from it,
//! and one that was never in it leaves no trace.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vfs::watch::{Change, Event, Heard};
use vfs::{At, Cookie, Cx, Detail, Error, Fs, Name, Node, Result, Watch};

/// For all watches together, at about 20 bytes each. A watch that finds no room hears only that
/// something has changed, which the directory's times tell anyway.
const MAX_NAMES: usize = 1 << 20;

static NAMES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Shown {
    /// Whether each is a directory, by a keyed hash of its name.
    names: HashMap<u64, bool>,
    is_whole: bool,
}

/// A directory, as one caller sees it.
pub(super) struct View<'a> {
    pub cloaked: &'a dyn Fs,
    pub cx: &'a Cx<'a>,
    pub dir: &'a Node,
}

impl View<'_> {
    pub(super) fn filter(&self, heard: Heard, watch: &mut Watch) -> Heard {
        let known = watch.memory.take().and_then(|memory| memory.downcast::<Shown>().ok());
        let is_quiet = heard == Heard::NOTHING;
        let (shown, heard) = match (known, heard) {
            (Some(mut shown), Heard::Events(events)) if shown.is_whole => {
                match self.sift(events, &mut shown) {
                    Ok(events) if shown.is_whole => (shown, Heard::Events(events)),
                    _ => (self.survey(), Heard::Lost),
                }
            }
            (Some(shown), Heard::Events(_)) if is_quiet => (shown, Heard::NOTHING),
            (Some(shown), Heard::Events(_)) => (shown, Heard::Lost),
            _ => (self.survey(), if is_quiet { Heard::NOTHING } else { Heard::Lost }),
        };
        watch.memory = Some(shown);
        heard
    }

    fn survey(&self) -> Box<Shown> {
        let mut shown = Box::new(Shown { names: HashMap::new(), is_whole: true });
        let ended =
            self.cloaked.list(self.cx, self.dir, Cookie::START, Detail::Attributes, &mut |entry| {
                shown.add(entry.name.as_bytes(), entry.attrs.is_some_and(|attrs| attrs.is_dir()));
                if shown.is_whole { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        if ended == Ok(true) { shown } else { Box::default() }
    }

    fn sift(&self, events: Vec<Event>, shown: &mut Shown) -> Result<Vec<Event>> {
        let mut heard = Vec::new();
        for event in events {
            let mut tell = |change, name: &_, is_dir| {
                heard.push(Event { change, name: Clone::clone(name), is_dir, ..event });
            };
            let before = shown.remove(&event.name);
            let now = if event.change == Change::Removed { None } else { self.look(&event)? };
            now.inspect(|is_dir| shown.add(&event.name, *is_dir));
            if let Change::Renamed { from } = &event.change
                && let Some(is_dir) = shown.remove(from)
            {
                if now.is_some() {
                    tell(event.change.clone(), &event.name, is_dir);
                    continue;
                }
                tell(Change::Removed, from, is_dir);
            }
            match (before, now, &event.change) {
                (Some(_), Some(is_dir), change @ (Change::Data | Change::Attributes))
                | (_, Some(is_dir), change @ Change::MovedIn) => {
                    tell(change.clone(), &event.name, is_dir);
                }
                (_, Some(is_dir), _) => tell(Change::Added, &event.name, is_dir),
                (Some(is_dir), None, _) => tell(Change::Removed, &event.name, is_dir),
                (None, None, _) => {}
            }
        }
        Ok(heard)
    }

    /// Whether the name now leads to a directory, if to anything visible.
    fn look(&self, event: &Event) -> Result<Option<bool>> {
        match self.cloaked.lookup(self.cx, At { dir: self.dir, name: Name::new(&event.name)? }) {
            Ok(node) => Ok(Some(node.attrs.is_dir())),
            Err(Error::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Shown {
    fn add(&mut self, name: &[u8], is_dir: bool) {
        if NAMES.load(Relaxed) >= MAX_NAMES {
            self.is_whole = false;
        } else if self.names.insert(self.names.hasher().hash_one(name), is_dir).is_none() {
            NAMES.fetch_add(1, Relaxed);
        }
    }

    fn remove(&mut self, name: &[u8]) -> Option<bool> {
        let is_dir = self.names.remove(&self.names.hasher().hash_one(name))?;
        NAMES.fetch_sub(1, Relaxed);
        Some(is_dir)
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        NAMES.fetch_sub(self.names.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_that_finds_no_room_for_a_name_is_no_longer_whole() {
        NAMES.store(MAX_NAMES - 1, Relaxed);
        let mut shown = Shown { names: HashMap::new(), is_whole: true };
        let wholeness = [b"a", b"b"].map(|name| {
            shown.add(name, false);
            shown.is_whole
        });
        assert_eq!(wholeness, [true, false]);
        drop(shown);
        assert_eq!(NAMES.swap(0, Relaxed), MAX_NAMES - 1);
    }
}
