//! Watching a directory and those below it, one watch for each.
//!
//! They are found as the user, so nothing is heard from a directory that the user could not list.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use locks::{Account, Charge};
use vfs::watch::{Change, Event, Interest};
use vfs::{Cookie, Detail, Error, Heard, Node, NodeId, Result, Time, Watch};

use super::view::View;
use crate::spelling;

const TOP: Slot = 0;
/// For each directory, between two collections.
const MAX_EVENTS: usize = 256;
/// Entries that one collection lists, so that a large tree holds no thread for long.
const ENTRIES_AT_ONCE: usize = 1024;
/// Of a directory's path. The longest path on Linux fits.
const MAX_PATH_BYTES: usize = 4096;

/// A watched directory. No number is used twice.
pub(super) type Slot = u64;
type Bell = Arc<dyn Fn(Slot) + Send + Sync>;
type Tell<'a> = &'a mut dyn FnMut(News);

pub(super) enum News<'a> {
    /// `dir` is empty, or a path that ends in `\`.
    Of {
        change: &'a Change,
        dir: &'a str,
        name: &'a [u8],
        is_dir: bool,
    },
    Lost,
}

pub(super) struct Subtree {
    dirs: HashMap<Slot, Dir>,
    last: Slot,
    interest: Interest,
    bell: Bell,
    /// `None` if only the top is watched.
    account: Option<Account>,
    /// Watched, and yet to be searched for subdirectories.
    unread: VecDeque<Unread>,
    /// `None` until the first collection has ended. The client knows of nothing later.
    began: Option<Time>,
    is_partial: bool,
}

struct Dir {
    id: NodeId,
    place: Option<(Slot, Arc<[u8]>)>,
    children: HashMap<Arc<[u8]>, Slot>,
    watch: Watch,
    _charge: Option<Charge>,
}

struct Unread {
    slot: Slot,
    after: Cookie,
    /// It has only just appeared, and entries may have come before its watch did.
    is_new: bool,
}

impl Subtree {
    pub(super) fn new(
        top: NodeId,
        interest: Interest,
        account: Option<Account>,
        bell: Bell,
    ) -> Self {
        let (dirs, unread, began, is_partial) = Default::default();
        let mut subtree =
            Self { dirs, last: TOP, interest, bell, account, unread, began, is_partial };
        let watch = subtree.new_watch(TOP);
        let top = Dir { id: top, place: None, children: HashMap::new(), watch, _charge: None };
        subtree.dirs.insert(TOP, top);
        subtree.read_anew(TOP);
        subtree
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Whether a limit has kept some directory from being watched.
    pub(super) fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Tells what has happened at the top, and in the directories whose bells have `rung`.
    pub(super) fn collect(
        &mut self,
        view: View,
        rung: impl FnOnce() -> Vec<Slot>,
        tell: Tell,
    ) -> Result<()> {
        let (mut events, now) = (Vec::new(), Time::now());
        // This also has the driver ring every bell that is due.
        self.listen(view, TOP, &mut events, tell)?;
        for slot in rung() {
            if let Err(error) = self.listen(view, slot, &mut events, tell) {
                self.give_up(slot, error);
            }
        }
        events.sort_by_key(|(_, event)| event.heard_at);
        events.iter().for_each(|(slot, event)| self.apply(view, *slot, event, tell));

        let mut allowance = ENTRIES_AT_ONCE;
        while let Some(unread) = self.unread.pop_front_if(|_| allowance > 0) {
            if let Err(error) = self.read(view, &unread, &mut allowance, tell) {
                self.give_up(unread.slot, error);
            }
        }
        self.began.get_or_insert(now);
        Ok(())
    }

    fn listen(
        &mut self,
        view: View,
        slot: Slot,
        into: &mut Vec<(Slot, Event)>,
        tell: Tell,
    ) -> Result<()> {
        let Some(dir) = self.dirs.get_mut(&slot) else { return Ok(()) };
        match view.export.fs().watch(view.cx, &view.resolve(&dir.id)?, &mut dir.watch)? {
            Heard::Events(events) => into.extend(events.into_iter().map(|event| (slot, event))),
            Heard::Lost => {
                tell(News::Lost);
                self.read_anew(slot);
            }
        }
        Ok(())
    }

    fn apply(&mut self, view: View, slot: Slot, event: &Event, tell: Tell) {
        let Some(path) = self.path(slot) else { return };
        let Event { change, name, is_dir, .. } = event;
        tell(News::Of { change, dir: &path, name, is_dir: *is_dir });
        if !is_dir || self.account.is_none() {
            return;
        }
        if !matches!(change, Change::Data | Change::Attributes) {
            self.child(slot, name).inspect(|replaced| self.forget(*replaced));
        }
        if let Change::Renamed { from } = change {
            self.rename(slot, from, name);
        }
        if *change != Change::Removed
            && let Some(dir) = self.dirs.get(&slot).and_then(|dir| view.resolve(&dir.id).ok())
        {
            self.enter(view, (slot, &dir), name, *change != Change::Attributes, tell);
        }
    }

    fn read(
        &mut self,
        view: View,
        unread: &Unread,
        allowance: &mut usize,
        tell: Tell,
    ) -> Result<()> {
        let Unread { slot, mut after, is_new } = *unread;
        let (Some(dir), Some(path)) = (self.dirs.get(&slot), self.path(slot)) else {
            return Ok(());
        };
        let (dir, mut found) = (view.resolve(&dir.id)?, Vec::<Arc<[u8]>>::new());
        // A link count of two says that there are no subdirectories.
        if dir.attrs.links == 2 && !is_new {
            return Ok(());
        }
        let ended =
            view.export.fs().list(view.cx, &dir, after, Detail::Attributes, &mut |entry| {
                let Some(left) = allowance.checked_sub(1) else { return ControlFlow::Break(()) };
                (*allowance, after) = (left, entry.cookie);
                let (name, is_dir) =
                    (entry.name.as_bytes(), entry.attrs.is_some_and(|it| it.is_dir()));
                if is_new {
                    tell(News::Of { change: &Change::Added, dir: &path, name, is_dir });
                }
                found.extend(is_dir.then(|| name.into()));
                ControlFlow::Continue(())
            })?;
        if !ended {
            self.unread.push_front(Unread { after, ..*unread });
        }
        found.iter().for_each(|name| self.enter(view, (slot, &dir), name, is_new, tell));
        Ok(())
    }

    /// Starts or stops watching a subdirectory, as befits it now.
    fn enter(
        &mut self,
        view: View,
        (parent, dir): (Slot, &Node),
        name: &Arc<[u8]>,
        is_new: bool,
        tell: Tell,
    ) {
        let (found, known) = (view.subdirectory(dir, name), self.child(parent, name));
        if let Some(slot) = known {
            if found
                .as_ref()
                .is_ok_and(|node| self.dirs.get(&slot).is_some_and(|it| it.id == node.id))
            {
                return;
            }
            self.forget(slot);
        }
        let slot = self.last + 1;
        let mut watch = self.new_watch(slot);
        let started = found.and_then(|node| {
            let is_shallow = self.path(parent).is_some_and(|path| path.len() < MAX_PATH_BYTES);
            let account = self.account.as_ref().filter(|it| is_shallow && it.has_room());
            let charge = account.ok_or(Error::Delay)?.charge(1);
            Ok((view.export.fs().watch(view.cx, &node, &mut watch)?, node, charge))
        });
        self.last = slot;
        let (heard, node, charge) = match started {
            Ok(started) => started,
            Err(error) => return self.give_up(slot, error),
        };
        let was_missed = self.began.is_some_and(|began| node.attrs.mtime > began);
        if heard != Heard::NOTHING || (was_missed && !is_new) {
            tell(News::Lost);
        }
        let (place, children) = (Some((parent, Arc::clone(name))), HashMap::new());
        self.dirs.insert(slot, Dir { id: node.id, place, children, watch, _charge: Some(charge) });
        self.dirs.entry(parent).and_modify(|dir| _ = dir.children.insert(Arc::clone(name), slot));
        self.unread.push_back(Unread { slot, after: Cookie::START, is_new });
    }

    fn rename(&mut self, parent: Slot, from: &[u8], to: &Arc<[u8]>) {
        let Some(dir) = self.dirs.get_mut(&parent) else { return };
        let Some(slot) = dir.children.remove(from) else { return };
        dir.children.insert(Arc::clone(to), slot);
        self.dirs.entry(slot).and_modify(|dir| dir.place = Some((parent, Arc::clone(to))));
    }

    /// A directory that is gone or closed needs no watch. Any other failure leaves a gap.
    fn give_up(&mut self, slot: Slot, error: Error) {
        self.is_partial |= !matches!(error, Error::NotFound | Error::Stale | Error::Denied);
        if slot != TOP {
            self.forget(slot);
        }
    }

    fn read_anew(&mut self, slot: Slot) {
        let children = self.dirs.get_mut(&slot).map(|dir| std::mem::take(&mut dir.children));
        children.into_iter().flat_map(HashMap::into_values).for_each(|child| self.forget(child));
        self.unread.retain(|unread| unread.slot != slot);
        if self.account.is_some() {
            self.unread.push_back(Unread { slot, after: Cookie::START, is_new: false });
        }
    }

    fn forget(&mut self, slot: Slot) {
        let mut doomed = vec![slot];
        while let Some(slot) = doomed.pop() {
            let Some(dir) = self.dirs.remove(&slot) else { continue };
            doomed.extend(dir.children.into_values());
            if let Some((parent, name)) = dir.place {
                self.dirs.entry(parent).and_modify(|parent| _ = parent.children.remove(&name));
            }
        }
    }

    fn child(&self, parent: Slot, name: &[u8]) -> Option<Slot> {
        self.dirs.get(&parent)?.children.get(name).copied()
    }

    /// `None` if it is no longer watched.
    fn path(&self, mut slot: Slot) -> Option<String> {
        let mut names = Vec::new();
        while let Some((parent, name)) = &self.dirs.get(&slot)?.place {
            names.extend(["\\".into(), spelling::shown(name)]);
            slot = *parent;
        }
        Some(names.into_iter().rev().collect())
    }

    fn new_watch(&self, slot: Slot) -> Watch {
        let bell = Arc::clone(&self.bell);
        Watch::new(self.interest, MAX_EVENTS, Some(Box::new(move || bell(slot))))
    }
}
