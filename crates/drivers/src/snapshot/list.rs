//! Listings that go on, with no name repeated or skipped, when a new root arrives.
//!
//! A cookie counts the entries that have been listed, and has a tag of the directory's version.
//! One from an older version stands for the last name that it counted there, and the listing goes
//! on after that name in the current version. So no old entry is ever offered as a current one.

use std::ops::ControlFlow;

use snapshot::{Directory, Entry};
use vfs::{Cookie, Cx, Detail, Error, ListSink, Listed, Name, Result};

use super::Snapshot;
use super::found::Found;
use super::id::first_word;
use super::looked_up::LookedUp;
use super::root::Root;
use super::search::Goal;

const COUNT_BITS: u32 = 33;
const TAG_BITS: u32 = 29;

/// How many versions of directories are remembered, for listings that outlast their root.
pub(super) const VERSIONS_KEPT: usize = 1024;

pub(super) fn tag_of(directory: &Directory) -> u64 {
    first_word(&directory.id.0) >> (u64::BITS - TAG_BITS)
}

impl Snapshot {
    pub(super) fn list_found(
        &self,
        cx: &Cx,
        root: &Root,
        dir: &Found,
        (after, detail): (Cookie, Detail),
        sink: ListSink,
    ) -> Result<bool> {
        if after != Cookie::START && LookedUp::gave(after) != dir.is_opaque() {
            return Err(Error::BadCookie);
        }
        let directory = dir.directory()?;
        let mut offer = |entry: &Entry, cookie| {
            let Ok(name) = Name::new(&entry.name) else { return ControlFlow::Continue(()) };
            let found = dir.child(self.seed(), entry.clone());
            let attrs = (detail >= Detail::Attributes).then(|| self.attrs(root, &found));
            let file_id = found.id.stamp;
            let id = (detail == Detail::AttributesAndIds)
                .then(|| self.node_id(self.keep_child(dir, found).id));
            sink(&Listed { name, file_id, cookie, attrs, id, next: None })
        };
        if dir.is_opaque() {
            for (cookie, name) in self.looked_up.after(dir.id.stamp, after) {
                let entry = root.lookup(cx, directory, &name)?;
                if entry.is_some_and(|entry| offer(&entry, cookie).is_break()) {
                    return Ok(false);
                }
            }
            return Ok(true);
        }

        let (tag, mut count) = (tag_of(directory), self.count_before(cx, root, dir, after)?);
        self.versions.lock().insert((dir.id, tag), *directory);
        root.list(cx, directory, count, |entry| {
            offer(entry, Cookie(tag << COUNT_BITS | (count + 1)))?;
            count += 1;
            ControlFlow::Continue(())
        })
    }

    /// How many entries of the current version a listing has passed when it is at `cookie`.
    fn count_before(&self, cx: &Cx, root: &Root, dir: &Found, cookie: Cookie) -> Result<u64> {
        if cookie == Cookie::START {
            return Ok(0);
        }
        let (tag, count) = (cookie.0 >> COUNT_BITS, cookie.0 & ((1 << COUNT_BITS) - 1));
        let current = *dir.directory()?;
        let counted = if tag == tag_of(&current) { current } else { self.old(cx, root, dir, tag)? };
        if !(1..=counted.entries).contains(&count) {
            return Err(Error::BadCookie);
        }
        if counted == current {
            return Ok(count);
        }
        let last = name_at(cx, root, &counted, count - 1)?;
        let (mut low, mut high) = (0, current.entries);
        while low < high {
            let middle = low.midpoint(high);
            if name_at(cx, root, &current, middle)? <= last {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    fn old(&self, cx: &Cx, root: &Root, dir: &Found, tag: u64) -> Result<Directory> {
        if let Some(version) = self.versions.lock().peek(&(dir.id, tag)) {
            return Ok(*version);
        }
        match self.search(cx, root, Goal { id: dir.id, tag: Some(tag) }, Some(dir.path.clone())) {
            Err(Error::Stale) => Err(Error::BadCookie),
            found => found?.directory().copied(),
        }
    }
}

fn name_at(cx: &Cx, root: &Root, directory: &Directory, index: u64) -> Result<Box<[u8]>> {
    let mut name = None;
    root.list(cx, directory, index, |entry| {
        name = Some(entry.name.clone());
        ControlFlow::Break(())
    })?;
    name.ok_or(Error::Io)
}
