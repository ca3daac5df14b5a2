//! What a layer's calls down reach: the file system below it, for one request.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ptr;

use plugin::{Call, Changes, Data, Entries, Error, Id, Result};
use smallvec::SmallVec;
use vfs::{Cookie, Cx, Delta, Fs, Node, NodeId, Opened, Spot, Stability, Time, Verifier, Volume};

use crate::convert::{self, error_in, error_out, id_in, node_out};

/// How many of the nodes that a layer has found are kept. Others are resolved again.
const MAX_FOUND: usize = 16;

/// A node that the request names, and its form for the plug-in.
pub(super) struct Given<'a> {
    pub node: &'a Node,
    pub out: plugin::Node,
}

/// Ways round the copying, for a layer that passes down the sink that it was given.
#[derive(Clone, Copy)]
pub(super) enum Shortcut<'a> {
    None,
    Read(&'a dyn Fn(Spot, usize, &Data) -> Taken),
    List(&'a dyn Fn(&Node, Cookie, &Entries) -> Taken),
    /// The only way: a watch belongs to the request's own directory.
    Watch(&'a dyn Fn(&Changes) -> vfs::Result<()>),
}

/// `None` for any other sink.
type Taken = Option<vfs::Result<()>>;

pub(super) struct Below<'a> {
    pub fs: &'a dyn Fs,
    pub cx: &'a Cx<'a>,
    given: &'a [&'a Given<'a>],
    found: RefCell<SmallVec<[Node; 1]>>,
    deltas: RefCell<SmallVec<[(NodeId, Delta); 2]>>,
    pub shortcut: Shortcut<'a>,
    /// What the request asks of writes and commits.
    pub stability: Option<Stability>,
    /// For the first change to the attributes of the request's node.
    pub if_ctime: Cell<Option<Time>>,
    /// The first, since a later one could hide that an earlier write was lost.
    pub verifier: Cell<Option<Verifier>>,
    /// That of a commit of the request's own node.
    pub committed: Cell<Option<Verifier>>,
    pub volume: Cell<Option<Volume>>,
    pub opened: Cell<Option<Box<dyn Opened>>>,
}

impl<'a> Below<'a> {
    pub(super) fn new(fs: &'a dyn Fs, cx: &'a Cx<'a>, given: &'a [&'a Given<'a>]) -> Self {
        Self {
            fs,
            cx,
            given,
            found: RefCell::default(),
            deltas: RefCell::default(),
            shortcut: Shortcut::None,
            stability: None,
            if_ctime: Cell::new(None),
            verifier: Cell::new(None),
            committed: Cell::new(None),
            volume: Cell::new(None),
            opened: Cell::new(None),
        }
    }

    pub(super) fn ask<T>(&self, ask: impl FnOnce(&Call) -> Result<T>) -> vfs::Result<T> {
        ask(&Call::to(self, convert::caller_out(self.cx.caller), None)).map_err(error_in)
    }

    /// Only the id counts, so a layer can keep, copy and alter nodes as it likes.
    pub(super) fn node(&self, node: &plugin::Node) -> Result<Cow<'a, Node>> {
        let given = || self.given.iter();
        let same = given().find(|given| ptr::eq(&given.out, node));
        if let Some(given) = same.or_else(|| given().find(|given| given.out.id == node.id)) {
            return Ok(Cow::Borrowed(given.node));
        }
        let id = id_in(&node.id).ok_or(Error::STALE)?;
        let found = self.found.borrow().iter().rfind(|found| found.id == id).cloned();
        found.map_or_else(|| self.fs.resolve(self.cx, &id), Ok).map(Cow::Owned).map_err(error_out)
    }

    pub(super) fn take_found(&self, id: &Id) -> Option<Node> {
        let mut found = self.found.borrow_mut();
        let index = found.iter().rposition(|found| found.id.as_bytes() == id.as_bytes())?;
        Some(found.swap_remove(index))
    }

    pub(super) fn delta(&self, id: &NodeId) -> Option<Delta> {
        self.deltas.borrow().iter().find(|(of, _)| of == id).map(|(_, delta)| *delta)
    }

    pub(super) fn is_given(&self, node: &Node) -> bool {
        self.given.iter().any(|given| given.node.id == node.id)
    }

    pub(super) fn keep(&self, node: vfs::Result<Node>) -> Result<plugin::Node> {
        let (node, mut found) = (node.map_err(error_out)?, self.found.borrow_mut());
        if found.len() == MAX_FOUND {
            found.remove(0);
        }
        let out = node_out(&node);
        found.push(node);
        Ok(out)
    }

    /// Two changes count as one if no other came between them.
    pub(super) fn note(&self, node: &Node, delta: vfs::Result<Delta>) -> Result<()> {
        let (delta, mut deltas) = (delta.map_err(error_out)?, self.deltas.borrow_mut());
        match deltas.iter_mut().find(|(of, _)| *of == node.id) {
            Some((_, old)) if old.after.before() == delta.before => old.after = delta.after,
            Some((_, old)) => *old = delta,
            None if self.is_given(node) => deltas.push((node.id, delta)),
            None => {}
        }
        Ok(())
    }

    pub(super) fn note_written(
        &self,
        file: &Node,
        written: vfs::Result<vfs::Written>,
    ) -> Result<usize> {
        let written = written.map_err(error_out)?;
        self.verifier.set(self.verifier.get().or(Some(written.verifier)));
        self.note(file, Ok(written.delta)).and(Ok(written.count))
    }
}
