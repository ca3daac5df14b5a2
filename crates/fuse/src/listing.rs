//! Listing directories.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use fuser::{INodeNo, ReplyDirectory, ReplyDirectoryPlus};
use vfs::extent::MAX_OFFSET;
use vfs::{Attrs, Cookie, Detail, Kind, NodeId};

use crate::data::Cursor;
use crate::inodes::{self, ROOT};
use crate::refusal::Outcome;
use crate::replies::{Described, Entry, GENERATION, file_type};
use crate::tree::Tree;

/// The offsets that `.` and `..` take, before those of the cookies.
const DOTS: u64 = 2;

/// One entry of a listing.
pub(crate) struct Row<'a> {
    name: &'a OsStr,
    /// Where to go on after it.
    offset: u64,
    number: u64,
    kind: Kind,
    /// If the caller may be shown the node. With how long the kernel may keep its name.
    node: Option<(NodeId, Attrs, Duration)>,
}

/// A reply that is filled row by row.
pub(crate) trait Page: Send + 'static {
    /// Returns whether there was room.
    fn push(&mut self, tree: &Tree, row: &Row) -> bool;
    fn finish(self, result: Result<(), fuser::Errno>);
}

impl Tree {
    pub(crate) fn list(&self, from: Cursor, page: &mut impl Page) -> Outcome<()> {
        self.through(from.handle, |cx, _, dir| {
            let own = self.shown_number(&dir.id);
            let parent = || self.fs.parent(cx, dir).map_or(own, |it| self.shown_number(&it.id));
            for offset in from.offset.saturating_add(1)..=DOTS {
                let (name, number) = if offset == 1 { (".", own) } else { ("..", parent()) };
                let (name, kind) = (OsStr::new(name), Kind::Directory);
                if !page.push(self, &Row { name, offset, number, kind, node: None }) {
                    return Ok(());
                }
            }
            let mut has_rows = from.offset < DOTS;
            let (after, name_for) = (cookie_at(from.offset), self.names_cached(cx, dir));
            let listed = self.fs.list(cx, dir, after, Detail::AttributesAndIds, &mut |entry| {
                let row = Row {
                    name: OsStr::from_bytes(entry.name.as_bytes()),
                    offset: offset_of(entry.cookie),
                    // The C library skips an entry whose number is 0.
                    number: entry.id.map_or(entry.file_id.max(ROOT), |id| inodes::number_of(&id)),
                    kind: entry.attrs.map_or(Kind::File, |attrs| attrs.kind),
                    node: entry.id.zip(entry.attrs).map(|(id, attrs)| (id, attrs, name_for)),
                };
                if !page.push(self, &row) {
                    return ControlFlow::Break(());
                }
                has_rows = true;
                ControlFlow::Continue(())
            });
            // The next request meets the failure again, if it lasts.
            match listed {
                Err(error) if !has_rows => Err(error.into()),
                _ => Ok(()),
            }
        })
    }
}

/// The largest cookie, with which ext4 marks the end, has no room above it and stands for itself.
fn offset_of(Cookie(cookie): Cookie) -> u64 {
    cookie.saturating_add(DOTS).min(MAX_OFFSET)
}

fn cookie_at(offset: u64) -> Cookie {
    Cookie(if offset < MAX_OFFSET { offset.saturating_sub(DOTS) } else { MAX_OFFSET })
}

impl Page for ReplyDirectory {
    fn push(&mut self, _: &Tree, row: &Row) -> bool {
        !self.add(INodeNo(row.number), row.offset, file_type(row.kind), row.name)
    }

    fn finish(self, result: Result<(), fuser::Errno>) {
        match result {
            Ok(()) => self.ok(),
            Err(errno) => self.error(errno),
        }
    }
}

impl Page for ReplyDirectoryPlus {
    fn push(&mut self, tree: &Tree, row: &Row) -> bool {
        let mut add = |Entry { node, name_for }| {
            let (Described { attr, cached_for }, Row { offset, name, .. }) = (&node, row);
            !self.add_with_ttls(attr.ino, *offset, name, cached_for, &name_for, attr, GENERATION)
        };
        let mut inodes = tree.inodes.lock();
        if let Some((id, attrs, name_for)) = &row.node
            && let Some(number) = inodes.place(id, row.number)
        {
            let has_room = add(tree.entry_numbered(number, attrs, *name_for));
            if has_room {
                inodes.remember(id, number);
            }
            return has_room;
        }
        // The kernel lists these but keeps nothing of them: dots by their names, and the others
        // because no entry can have the root's number.
        let number = if row.offset <= DOTS { row.number } else { ROOT };
        add(Entry { node: Described::blank(number, row.kind), name_for: Duration::ZERO })
    }

    fn finish(self, result: Result<(), fuser::Errno>) {
        match result {
            Ok(()) => self.ok(),
            Err(errno) => self.error(errno),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cookies_come_back_from_offsets_that_follow_the_dots() {
        assert_eq!([0, 1, DOTS].map(cookie_at), [Cookie::START; 3]);
        for cookie in [1, 2, 1 << 40, MAX_OFFSET - DOTS - 1, MAX_OFFSET].map(Cookie) {
            assert!((DOTS + 1..=MAX_OFFSET).contains(&offset_of(cookie)));
            assert_eq!(cookie_at(offset_of(cookie)), cookie);
        }
    }
}
