//! Putting what the walk and the readers find back in order.

use std::collections::VecDeque;
use std::path::PathBuf;

use vfs::Time;

use super::digests::Draft;
use super::files::Version;
use super::pool::Ticket;
use super::stamp::{Stamp, Trust};
use super::store::Store;
use super::towers::Pages;
use super::{DELETED, Result};
use crate::{Content, Directory, Entry, Node};

/// How far the walk may run ahead of the oldest file that is still being read.
const STEPS_AHEAD: usize = 4096;

/// What the walk has found, in its order.
pub(super) enum Step {
    Ready(Entry),
    Known(Box<[u8]>, Stamp, Content),
    Reading(PathBuf, Box<[u8]>, Ticket<Option<Version>>),
    Enter,
    Leave { name: Box<[u8]>, modified: Time, opaque: bool },
}

/// Follows the walk at a distance, and builds the pages.
pub(super) struct Assembly<'a> {
    pub store: Store<'a>,
    draft: Option<&'a mut Draft>,
    steps: VecDeque<Step>,
    pages: Pages,
    parents: Vec<Pages>,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(store: Store<'a>, draft: Option<&'a mut Draft>) -> Self {
        Self { store, draft, steps: VecDeque::new(), pages: Pages::default(), parents: Vec::new() }
    }

    pub(super) fn push(&mut self, step: Step) -> Result<()> {
        self.steps.push_back(step);
        self.catch_up(STEPS_AHEAD)
    }

    pub(super) fn finish(mut self) -> Result<Directory> {
        self.catch_up(0)?;
        self.pages.finish(&self.store)
    }

    fn catch_up(&mut self, distance: usize) -> Result<()> {
        while self.steps.len() > distance
            && let Some(step) = self.steps.pop_front()
        {
            let entry = match step {
                Step::Ready(entry) => entry,
                Step::Known(name, stamp, content) => {
                    self.file(name, &Version { stamp, content, trust: Trust::Settled })
                }
                Step::Reading(path, name, ticket) => match ticket.wait()? {
                    Some(version) => self.file(name, &version),
                    None => {
                        self.store.progress.skip(&path, DELETED);
                        continue;
                    }
                },
                Step::Enter => {
                    self.parents.push(std::mem::take(&mut self.pages));
                    continue;
                }
                Step::Leave { name, modified, opaque } => {
                    let parent = self.parents.pop().unwrap_or_default();
                    let directory =
                        std::mem::replace(&mut self.pages, parent).finish(&self.store)?;
                    Entry { name, modified, node: Node::Directory { directory, opaque } }
                }
            };
            self.pages.push(entry, &self.store)?;
        }
        Ok(())
    }

    fn file(&mut self, name: Box<[u8]>, Version { stamp, content, trust }: &Version) -> Entry {
        if let (Some(draft), Trust::Settled) = (&mut self.draft, trust) {
            draft.add(stamp, content);
        }
        let node = Node::File { content: *content, executable: stamp.mode & 0o111 != 0 };
        Entry { name, modified: stamp.modified, node }
    }
}
