//! Reading and changing attributes.

use fuser::{FileHandle, INodeNo, TimeOrNow};
use vfs::{Attrs, Cx, Error, Node, Rights, SetAttrs, SetTime, Volume};

use crate::Views;
use crate::inodes::{ROOT, Removed};
use crate::refusal::Outcome;
use crate::replies::{Described, time_of};
use crate::tree::Tree;

impl Tree {
    pub(crate) fn attributes(&self, cx: &Cx, inode: INodeNo) -> Outcome<Described> {
        // Whoever is refused all else must still be able to see the mount, and to unmount it.
        let cx = Cx { mounting: inode.0 == ROOT, ..*cx };
        match self.node(&cx, inode) {
            Ok(node) => Ok(self.describe(&node, &node.attrs)),
            Err(Error::Stale) => self.last_attributes(&cx, inode),
            Err(error) => Err(error.into()),
        }
    }

    /// The kernel asks this before each read, on behalf of whoever opened the file.
    pub(crate) fn attributes_of_open(&self, handle: FileHandle) -> Outcome<Described> {
        self.through(handle, |_, _, file| Ok(self.describe(file, &file.attrs)))
    }

    pub(crate) fn set_attributes(
        &self,
        cx: &Cx,
        inode: INodeNo,
        set: &SetAttrs,
    ) -> Outcome<Described> {
        let node = self.node(cx, inode)?;
        if set.size.is_some() && !self.settings.read_only {
            self.require(cx, &node, Rights::WRITE)?;
        }
        self.change(cx, &node, set)
    }

    pub(crate) fn truncate_open(
        &self,
        handle: FileHandle,
        set: &SetAttrs,
        drops_set_id: bool,
    ) -> Outcome<Described> {
        self.through(handle, |cx, _, file| {
            if drops_set_id {
                self.drop_set_id(cx, file)?;
            }
            self.change(cx, file, set)
        })
    }

    pub(crate) fn check_access(&self, cx: &Cx, inode: INodeNo, wanted: Rights) -> Outcome<()> {
        self.require(cx, &self.node(cx, inode)?, wanted)
    }

    pub(crate) fn volume(&self, cx: &Cx, inode: INodeNo) -> Outcome<Volume> {
        let cx = Cx { mounting: inode.0 == ROOT, ..*cx };
        Ok(self.fs.volume(&cx, &self.node(&cx, inode)?)?)
    }

    fn change(&self, cx: &Cx, node: &Node, set: &SetAttrs) -> Outcome<Described> {
        Ok(self.describe(node, &self.fs.set_attrs(cx, node, set, None)?.after))
    }

    fn describe(&self, node: &Node, attrs: &Attrs) -> Described {
        self.described(self.shown_number(&node.id), attrs)
    }

    /// Only regular files are kept for those who have them open. A FIFO or a directory that is
    /// removed must still answer `fstat`.
    fn last_attributes(&self, cx: &Cx, INodeNo(number): INodeNo) -> Outcome<Described> {
        let is_told = |it: &Removed| self.settings.views == Views::Alike || it.by == cx.caller.uid;
        let removed = self.inodes.lock().removed(number).filter(is_told).ok_or(Error::Stale)?;
        Ok(self.described(number, &Attrs { links: 0, ..removed.attrs }))
    }
}

pub(crate) fn time_to_set(time: TimeOrNow) -> SetTime {
    match time {
        TimeOrNow::Now => SetTime::Now,
        TimeOrNow::SpecificTime(time) => SetTime::To(time_of(time)),
    }
}
