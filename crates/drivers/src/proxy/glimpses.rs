//! The attributes that came with recent replies, which spare most calls a GETATTR.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vfs::{Attrs, Cx, FileKey, Recent};

/// How old attributes may be that are wanted only [in passing](Cx::in_passing).
pub(super) const MOMENT: Duration = Duration::from_millis(100);
const CAPACITY: usize = 4096;

/// What a call does to the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Looks,
    /// Writes data or entries. Of two such calls, the later leaves the later time or greater size.
    Writes,
    Alters,
}

pub(super) struct Glimpses(Mutex<Recent<FileKey, Glimpse>>);

#[derive(Default)]
struct Glimpse {
    /// With when they were asked for.
    seen: Option<(Attrs, Instant)>,
    /// When the last call returned that writes or alters, and the last that alters.
    changed: Option<Instant>,
    altered: Option<Instant>,
}

impl Glimpses {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Recent::new(CAPACITY)))
    }

    pub(super) fn get(&self, cx: &Cx, key: FileKey) -> Option<Attrs> {
        let (attrs, asked) = self.0.lock().peek(&key)?.seen?;
        let is_current = cx.arrived.is_some_and(|arrived| asked >= arrived);
        (is_current || (cx.in_passing && !cx.current && asked.elapsed() < MOMENT)).then_some(attrs)
    }

    /// However old.
    pub(super) fn last(&self, key: FileKey) -> Option<Attrs> {
        Some(self.0.lock().peek(&key)?.seen?.0)
    }

    /// Replies overtake each other, and one from before a change must not outlast it.
    pub(super) fn note(&self, key: FileKey, attrs: Option<Attrs>, asked: Instant, effect: Effect) {
        let mut all = self.0.lock();
        let glimpse = all.get_or_insert_with(key, Glimpse::default);
        let (old, new) = (glimpse.seen, attrs.map(|attrs| (attrs, asked)));
        let is_overtaken = glimpse.changed >= Some(asked);
        glimpse.seen = match effect {
            Effect::Looks if is_overtaken || old.is_some_and(|(_, at)| at > asked) => old,
            _ if !is_overtaken => new,
            Effect::Writes if glimpse.altered < Some(asked) => old.zip(new).and_then(later),
            _ => None,
        };
        if effect != Effect::Looks {
            glimpse.changed = Some(Instant::now());
        }
        if effect == Effect::Alters {
            glimpse.altered = glimpse.changed;
        }
    }

    /// The file has changed, to what is not known.
    pub(super) fn forget(&self, key: FileKey) {
        self.note(key, None, Instant::now(), Effect::Alters);
    }
}

fn later((one, other): ((Attrs, Instant), (Attrs, Instant))) -> Option<(Attrs, Instant)> {
    let rest = |attrs: Attrs| (attrs.ownership(), attrs.links);
    let later = std::cmp::max_by_key(one.0, other.0, |attrs| (attrs.ctime, attrs.size));
    (rest(one.0) == rest(other.0)).then_some((later, one.1.min(other.1)))
}

#[cfg(test)]
mod tests {
    use vfs::{Caller, Fs};

    use super::Effect::{Alters, Looks, Writes};
    use super::*;

    #[test]
    fn of_calls_that_overlap_no_outdated_reply_is_kept() {
        let asked = Instant::now();
        let cx = Cx { arrived: Some(asked), ..Cx::new(Caller::ROOT) };
        let node = crate::Memory::new(0).root(&cx).unwrap();
        for (replies, kept) in [
            ([(Writes, 2), (Looks, 1)], Some(2)),
            ([(Looks, 1), (Writes, 2)], Some(2)),
            ([(Writes, 2), (Writes, 1)], Some(2)),
            ([(Writes, 1), (Writes, 2)], Some(2)),
            ([(Writes, 2), (Alters, 0)], None),
            ([(Alters, 0), (Writes, 2)], None),
        ] {
            let glimpses = Glimpses::new();
            for (effect, size) in replies {
                glimpses.note(node.key, Some(Attrs { size, ..node.attrs }), asked, effect);
            }
            assert_eq!(glimpses.get(&cx, node.key).map(|attrs| attrs.size), kept);
        }
    }
}
