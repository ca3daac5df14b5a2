//! Making, linking, renaming and removing. All checks come before the plug-in is asked.

use std::ops::ControlFlow;

use plugin::{Change, Event};
use vfs::permission::{check_values, new_ownership};
use vfs::{
    AclKind, At, Attrs, Cookie, Cx, Delta, Error, Kind, Name, New, Node, Ownership, Position,
    Result, Rights, SetAttrs, SetTime,
};

use super::Driver;
use crate::convert::{id_out, new_out, node_out};

pub(super) const MAX_LINKS: u32 = 65_000;

/// A longer way to the root is taken for a loop.
const MAX_DEPTH: usize = 1 << 16;

impl Driver {
    pub(super) fn find(&self, cx: &Cx, dir: &Node, name: Name) -> Result<Option<Node>> {
        self.require_of_dir(cx, dir, Rights::EXECUTE)?;
        match self.ask(cx, |call| call.lookup(&node_out(dir), name.as_bytes())) {
            Err(Error::NotFound) => Ok(None),
            found => self.node(cx, &found?).map(Some),
        }
    }

    pub(super) fn parent_of(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        if dir.position == Position::Root {
            return self.fresh(cx, dir);
        }
        let parent = self.node(cx, &self.ask(cx, |call| call.parent(&node_out(dir)))?)?;
        if parent.attrs.is_dir() {
            Ok(parent)
        } else {
            Err(self.plugin.fault("a file as a parent"))
        }
    }

    pub(super) fn make_at(
        &self,
        cx: &Cx,
        at: At,
        new: New,
        asked: &SetAttrs,
    ) -> Result<(Node, Delta)> {
        self.require_writable()?;
        let _turn = self.turns.take(cx, [at.dir]);
        let dir = self.fresh(cx, at.dir)?;
        self.require_claimable(cx, &dir, at.name)?;
        let mut set = attrs_for(cx, &dir, new, asked)?;
        let is_link = new.kind() == Kind::Symlink;
        let handed_down = self.stored_acl(cx, &dir, AclKind::Default)?.filter(|_| !is_link);
        let mode = set.mode.unwrap_or_default();
        if handed_down.is_some() {
            // Until it has its ACL, the group's bits would grant what they are meant to limit.
            set.mode = Some(mode & !0o077);
        }

        let (name, what) = (at.name.as_bytes(), new_out(new, &set));
        let made = self.node(cx, &self.ask(cx, |call| call.make(&node_out(&dir), name, &what))?)?;
        if made.attrs.kind != new.kind() {
            return Err(self.plugin.fault("another kind of node than it was asked to make"));
        }
        self.tell(Event::ADDED, &made, &dir, at.name, None);
        let made = match handed_down {
            Some(acl) => self.inherit(cx, &made, &acl, mode)?,
            None => made,
        };
        Ok((made, self.delta_since(cx, &dir)?))
    }

    pub(super) fn link_at(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        self.require_writable()?;
        let _turn = self.turns.take(cx, [node, at.dir]);
        let (node, dir) = (self.fresh(cx, node)?, self.fresh(cx, at.dir)?);
        self.require_claimable(cx, &dir, at.name)?;
        self.require_linkable(cx, &node)?;
        match node.attrs.links {
            0 => return Err(Error::NotFound),
            MAX_LINKS.. => return Err(Error::TooManyLinks),
            _ => {}
        }
        self.ask(cx, |call| call.link(&node_out(&node), &node_out(&dir), at.name.as_bytes()))?;
        self.tell(Event::ADDED, &node, &dir, at.name, None);
        Ok((self.by_id(cx, &node.id)?.attrs, self.delta_since(cx, &dir)?))
    }

    pub(super) fn move_to(
        &self,
        cx: &Cx,
        node: &Node,
        (from, to): (At, At),
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        self.require_writable()?;
        let is_within_one = from.dir.id == to.dir.id;
        let changes_parent = node.attrs.is_dir() && !is_within_one;
        let _moving = changes_parent.then(|| self.turns.moving.lock());
        let _turn = self.turns.take(cx, [node, from.dir, to.dir].into_iter().chain(replaced));
        let (old_dir, new_dir) = (self.fresh(cx, from.dir)?, self.fresh(cx, to.dir)?);
        let node = self.still_at(cx, node, &old_dir, from.name)?;
        let replaced = replaced.map(|it| self.still_at(cx, it, &new_dir, to.name)).transpose()?;
        if replaced.is_none() && self.find(cx, &new_dir, to.name)?.is_some() {
            return Err(Error::Exists);
        }
        let deltas = || Ok((self.delta_since(cx, &old_dir)?, self.delta_since(cx, &new_dir)?));
        // POSIX has a rename between two names of one file do nothing, and succeed.
        if replaced.as_ref().is_some_and(|replaced| replaced.id == node.id) {
            return deltas();
        }

        if changes_parent && self.is_within(cx, &new_dir, &node)? {
            return Err(Error::Invalid);
        }
        self.require_unlinkable(cx, &node, &old_dir)?;
        self.require_replaceable(cx, &node, &new_dir, replaced.as_ref())?;
        if changes_parent {
            self.require(cx, &node, Rights::WRITE)?;
        }
        let [moved, old, new] = [&node, &old_dir, &new_dir].map(node_out);
        let (old_name, new_name) = (from.name.as_bytes(), to.name.as_bytes());
        let replaced = replaced.as_ref().map(node_out);
        self.ask(cx, |call| {
            call.rename(&moved, &old, old_name, &new, new_name, replaced.as_ref())
        })?;
        if is_within_one {
            self.tell(Event::RENAMED, &node, &new_dir, to.name, Some(from.name));
        } else {
            self.tell(Event::REMOVED, &node, &old_dir, from.name, None);
            self.tell(Event::MOVED_IN, &node, &new_dir, to.name, None);
        }
        deltas()
    }

    pub(super) fn remove_at(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        self.require_writable()?;
        let _turn = self.turns.take(cx, [node, at.dir]);
        let dir = self.fresh(cx, at.dir)?;
        let node = self.still_at(cx, node, &dir, at.name)?;
        self.require_unlinkable(cx, &node, &dir)?;
        self.require_empty(cx, &node)?;
        self.ask(cx, |call| call.remove(&node_out(&node), &node_out(&dir), at.name.as_bytes()))?;
        self.tell(Event::REMOVED, &node, &dir, at.name, None);
        self.delta_since(cx, &dir)
    }

    fn still_at(&self, cx: &Cx, node: &Node, dir: &Node, name: Name) -> Result<Node> {
        self.own(node)?;
        self.find(cx, dir, name)?.filter(|found| found.id == node.id).ok_or(Error::Changed)
    }

    fn require_claimable(&self, cx: &Cx, dir: &Node, name: Name) -> Result<()> {
        if self.find(cx, dir, name)?.is_some() {
            return Err(Error::Exists);
        }
        self.require(cx, dir, Rights::WRITE)
    }

    fn require_replaceable(
        &self,
        cx: &Cx,
        by: &Node,
        dir: &Node,
        old: Option<&Node>,
    ) -> Result<()> {
        let Some(old) = old else { return self.require(cx, dir, Rights::WRITE) };
        self.require_unlinkable(cx, old, dir)?;
        match (by.attrs.is_dir(), old.attrs.is_dir()) {
            (true, false) => Err(Error::NotDirectory),
            (false, true) => Err(Error::IsDirectory),
            _ => self.require_empty(cx, old),
        }
    }

    fn require_empty(&self, cx: &Cx, node: &Node) -> Result<()> {
        let is_empty = !node.attrs.is_dir()
            || self.entries(cx, node, Cookie::START, &mut |_| ControlFlow::Break(()))?;
        if is_empty { Ok(()) } else { Err(Error::NotEmpty) }
    }

    fn is_within(&self, cx: &Cx, dir: &Node, ancestor: &Node) -> Result<bool> {
        let mut dir = dir.clone();
        for _ in 0..MAX_DEPTH {
            if dir.id == ancestor.id || dir.position == Position::Root {
                return Ok(dir.id == ancestor.id);
            }
            dir = self.parent_of(cx, &dir)?;
        }
        Err(self.plugin.fault("parents that do not lead to the root"))
    }

    fn tell(&self, event: Event, node: &Node, dir: &Node, name: Name, old_name: Option<Name>) {
        self.feeds.post(&Change {
            event,
            is_dir: node.attrs.is_dir(),
            node: id_out(&node.id),
            dir: id_out(&dir.id),
            name: name.as_bytes().into(),
            old_name: old_name.map(Name::as_bytes).unwrap_or_default().into(),
        });
    }
}

/// Leaves the plug-in nothing to decide.
fn attrs_for(cx: &Cx, dir: &Node, new: New, asked: &SetAttrs) -> Result<SetAttrs> {
    let Ownership { uid, gid, mode } = new_ownership(&cx.caller, &dir.attrs, new, asked)?;
    let set = SetAttrs {
        mode: Some(mode),
        uid: Some(uid),
        gid: Some(gid),
        size: asked.size.filter(|_| new == New::File),
        atime: asked.atime.or(Some(SetTime::Now)),
        mtime: asked.mtime.or(Some(SetTime::Now)),
    };
    check_values(&set).and(Ok(set))
}
