//! Visits the objects of some trees and checks each reference, in time that grows with the number
//! of objects and not with the number of paths to them.

use std::hash::{BuildHasher, Hash, RandomState};

use foldhash::HashSet;
use parking_lot::Mutex;
use vfs::Recent;
use web::Bytes;

use super::swarm;
use crate::read::Result;
use crate::read::store::Place;
use crate::{Content, Index, Node, Object, Page, Tree};

/// A chunk that is met again after this many others may be obtained again.
const REMEMBERED_CHUNKS: usize = 400_000;

/// An object's plain bytes.
pub(super) enum Obtained {
    Unexplored(Bytes),
    /// All that it refers to has been dealt with.
    Complete(Bytes),
}

type Obtain<'a> = &'a (dyn Fn(&Object) -> Result<Obtained> + Sync);

#[derive(Hash)]
enum Task {
    Page(Place),
    Content(Content),
}

pub(super) struct Survey<'a> {
    obtain: Obtain<'a>,
    hashers: [RandomState; 2],
    pages: Mutex<HashSet<Digest>>,
    chunks: Mutex<Recent<Digest, ()>>,
}

/// Stands for a task in a tenth of its room. A publisher cannot aim at one: the keys are random.
type Digest = [u64; 2];

impl<'a> Survey<'a> {
    /// What `obtain` says of a chunk is not looked at.
    pub(super) fn new(obtain: Obtain<'a>) -> Self {
        let (hashers, pages) = Default::default();
        Self { obtain, hashers, pages, chunks: Mutex::new(Recent::new(REMEMBERED_CHUNKS)) }
    }

    pub(super) fn explore(&self, trees: impl IntoIterator<Item = Tree>) -> Result<()> {
        let tops = trees.into_iter().map(|tree| Task::Page(Place::top(&tree.directory)));
        swarm::run(tops.collect(), |task, next| self.step(task, next))
    }

    fn step(&self, task: Task, next: &mut Vec<Task>) -> Result<()> {
        if !self.is_new(&task) {
            return Ok(());
        }
        let object = match &task {
            Task::Page(place) => place.page.object(),
            Task::Content(content) => content.object(),
        };
        let obtained = (self.obtain)(&object)?;
        let (Obtained::Unexplored(plain) | Obtained::Complete(plain)) = &obtained;
        match task {
            Task::Content(Content { level: 0, .. }) => {}
            Task::Content(content) => {
                next.extend(Index::decode(plain, &content)?.0.into_iter().map(Task::Content));
            }
            Task::Page(place) => {
                let page = Page::decode(plain, &place.page)?;
                place.check(&page)?;
                beget(&place, &page, next);
            }
        }
        if matches!(obtained, Obtained::Complete(_)) {
            next.clear();
        }
        Ok(())
    }

    fn is_new(&self, task: &Task) -> bool {
        let digest = self.hashers.each_ref().map(|hasher| hasher.hash_one(task));
        match task {
            Task::Content(Content { level: 0, .. }) => {
                self.chunks.lock().insert(digest, ()).is_none()
            }
            Task::Content(_) | Task::Page(_) => self.pages.lock().insert(digest),
        }
    }
}

fn beget(place: &Place, page: &Page, next: &mut Vec<Task>) {
    match page {
        Page::Branches(branches) => {
            next.extend((0..branches.len()).map(|index| Task::Page(place.below(branches, index))));
        }
        Page::Leaf(entries) => {
            next.extend(entries.iter().filter_map(|entry| match &entry.node {
                Node::File { content, .. } => Some(Task::Content(*content)),
                Node::Directory { directory, .. } => Some(Task::Page(Place::top(directory))),
                Node::Symlink { .. } => None,
            }));
            // Files first, so that they do not wait while subdirectories add to the queue.
            next.sort_by_key(|task| matches!(task, Task::Page(_)));
        }
    }
}
