//! Writes a snapshot out as ordinary files.
//!
//! Whatever a publisher signs, nothing lands outside the folder. A name is one component, each is
//! made anew or not at all, and each is made through its parent's descriptor, so no link is ever
//! followed, even where a file system takes two names for one.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{
    AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, fstatvfs, futimens, mkdirat, openat,
    symlinkat, utimensat,
};
use vfs::Time;

use super::staging::Staging;
use super::{Progress, fetch, swarm};
use crate::read::store::Place;
use crate::read::{Error, Result, Snapshot};
use crate::{Content, Entry, Index, Node, Page, Totals};

/// The least room that a file system needs for a name.
const MIN_ENTRY_BYTES: u64 = 32;

/// Makes the folder `to`, or fills it if it is empty. After a failure it is as it was.
pub fn copy(snapshot: &Snapshot, to: &Path, progress: &Progress) -> Result<()> {
    let failed = |cause: io::Error| Error::Local(format!("cannot copy to {to:?}: {cause}"));
    let tree = snapshot.tree();
    let staging = Staging::new(to).map_err(failed)?;
    let file = staging.open().map_err(failed)?;
    check_room(&file, tree.directory.totals).map_err(failed)?;
    let top = Arc::new(Made { file, modified: tree.modified, path: None });
    let copier = Copier { snapshot, progress };
    swarm::run(vec![(top, Work::Page(Place::top(&tree.directory)))], |(made, work), next| {
        copier.step(&made, work, next)?;
        Made::release(made)
    })?;
    let destination = staging.finish().map_err(failed)?;
    // A folder that was there already may be another user's.
    futimens(destination, &times(tree.modified)).ok();
    Ok(())
}

/// A few small objects can describe a tree that no disk holds.
fn check_room(folder: &File, Totals { entries, bytes, .. }: Totals) -> io::Result<()> {
    let room = fstatvfs(folder)?;
    // A file system that does not count something says that it has none at all.
    let free = room.f_bavail.saturating_mul(room.f_frsize);
    if room.f_blocks > 0 && bytes.saturating_add(entries * MIN_ENTRY_BYTES) > free {
        let why = format!("no space for {entries} entries and {bytes} bytes; {free} are free");
        return Err(io::Error::other(why));
    }
    if room.f_files > 0 && entries > room.f_favail {
        let why = format!("no space for {entries} entries; {} inodes are free", room.f_favail);
        return Err(io::Error::other(why));
    }
    Ok(())
}

/// A file or a directory that is being filled.
struct Made {
    file: File,
    modified: Time,
    /// `None` for the top.
    path: Option<Arc<Trail>>,
}

/// A path within the snapshot, for errors.
struct Trail {
    parent: Option<Arc<Trail>>,
    name: Box<[u8]>,
}

/// Something to put in a [`Made`].
enum Work {
    Page(Place),
    Entry(Entry),
    Bytes { offset: u64, content: Content },
}

type Task = (Arc<Made>, Work);

struct Copier<'a> {
    snapshot: &'a Snapshot,
    progress: &'a Progress,
}

impl Copier<'_> {
    fn step(&self, made: &Arc<Made>, work: Work, next: &mut Vec<Task>) -> Result<()> {
        let plain = |object| Ok::<_, Error>(fetch(self.snapshot, &object, self.progress)?.plain);
        match work {
            Work::Page(place) => {
                let page = Page::decode(&plain(place.page.object())?, &place.page)?;
                place.check(&page)?;
                match page {
                    Page::Branches(branches) => next.extend((0..branches.len()).map(|index| {
                        (Arc::clone(made), Work::Page(place.below(&branches, index)))
                    })),
                    Page::Leaf(mut entries) => {
                        // Files first, so that they do not wait while subdirectories add to the queue.
                        entries.sort_by_key(|entry| matches!(entry.node, Node::Directory { .. }));
                        next.extend(
                            entries.into_iter().map(|entry| (Arc::clone(made), Work::Entry(entry))),
                        );
                    }
                }
            }
            Work::Entry(entry) => {
                if let Some((child, work)) = made.make(entry)? {
                    self.step(&child, work, next)?;
                    Made::release(child)?;
                }
            }
            Work::Bytes { content: Content { size: 0, .. }, .. } => {}
            Work::Bytes { offset, content: chunk @ Content { level: 0, .. } } => {
                let bytes = self.snapshot.store.chunk_from(&chunk, || plain(chunk.object()))?;
                made.file
                    .write_all_at(&bytes, offset)
                    .map_err(|error| failed(&made.path, error))?;
            }
            Work::Bytes { mut offset, content } => {
                for content in Index::decode(&plain(content.object())?, &content)?.0 {
                    next.push((Arc::clone(made), Work::Bytes { offset, content }));
                    offset += content.size;
                }
            }
        }
        Ok(())
    }
}

impl Made {
    /// Makes the entry in this directory, and returns it if it has yet to be filled.
    fn make(&self, Entry { name, modified, node }: Entry) -> Result<Option<(Arc<Self>, Work)>> {
        let (parent, flags) = (&self.file, OFlags::NOFOLLOW | OFlags::CLOEXEC);
        let opened = match node {
            Node::Symlink { target } => symlinkat(&*target, parent, &*name)
                .and_then(|()| {
                    utimensat(parent, &*name, &times(modified), AtFlags::SYMLINK_NOFOLLOW)
                })
                .map(|()| None),
            Node::Directory { directory, .. } => mkdirat(parent, &*name, Mode::from(0o755))
                .and_then(|()| openat(parent, &*name, flags | OFlags::DIRECTORY, Mode::empty()))
                .map(|opened| Some((opened, Work::Page(Place::top(&directory))))),
            Node::File { content, executable } => {
                let flags = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                openat(parent, &*name, flags, Mode::from(if executable { 0o755 } else { 0o644 }))
                    .map(|opened| Some((opened, Work::Bytes { offset: 0, content })))
            }
        };
        let path = Some(Arc::new(Trail { parent: self.path.clone(), name }));
        let opened = opened.map_err(|error| failed(&path, error))?;
        Ok(opened.map(|(file, work)| (Arc::new(Self { file: file.into(), modified, path }), work)))
    }

    /// Whoever is the last to work on it sets its time, which each change would have spoilt.
    fn release(this: Arc<Self>) -> Result<()> {
        let Some(Self { file, modified, path }) = Arc::into_inner(this) else { return Ok(()) };
        futimens(file, &times(modified)).map_err(|error| failed(&path, error))
    }
}

fn times(modified: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: modified.secs, tv_nsec: modified.nanos.into() },
    }
}

fn failed(path: &Option<Arc<Trail>>, cause: impl Display) -> Error {
    let steps = std::iter::successors(path.as_deref(), |step| step.parent.as_deref());
    let path =
        steps.fold(String::new(), |rest, step| format!("/{}{rest}", step.name.escape_ascii()));
    Error::Local(format!("cannot write \".{path}\": {cause}"))
}
