//! Making, moving and removing entries, with the side files that go with them.
//!
//! A side file is written before its entry and removed after it. So a crash can leave a long name
//! without a file, or an empty directory without an IV. Neither shows, and neither is in the way.
//! Side files are synced before a file that may be old comes to depend on them.

use data_encoding::BASE64URL_NOPAD;
use vfs::{
    At, Attrs, Cx, Delta, Error, FileKey, New, Node, Result, Rights, SetAttrs, SetTime, Stability,
    mode,
};

use super::folder::Folder;
use super::keys::{Nonce, random};
use super::layout::{MAX_SIZE, shown_attrs, shown_node};
use super::shared::{self, Hold, holding};
use super::side_files::{self, LONG_SUFFIX};
use super::spelling::{MAX_HIDDEN_LEN, Slot};

/// The deltas of a call's steps, by directory.
#[derive(Default)]
struct Steps(Vec<(FileKey, Delta)>);

impl Steps {
    fn add(&mut self, dir: &Node, delta: Delta) {
        shared::carry_over(dir.key, &delta);
        self.0.push((dir.key, delta));
    }

    fn whole(&self, dir: &Node) -> Result<Delta> {
        let mut deltas = self.0.iter().filter(|(key, _)| *key == dir.key).map(|(_, delta)| delta);
        let first = deltas.next().ok_or(Error::Io)?;
        Ok(Delta { before: first.before, after: deltas.next_back().unwrap_or(first).after })
    }
}

impl Folder {
    pub(super) fn make(&self, cx: &Cx, at: At, new: New, set: &SetAttrs) -> Result<(Node, Delta)> {
        let target;
        let stored = match new {
            New::Symlink(plain) if plain.contains(&0) => return Err(Error::Invalid),
            New::Symlink(plain) => {
                target = BASE64URL_NOPAD.encode(&self.keys.seal_value(plain)?);
                New::Symlink(target.as_bytes())
            }
            other => other,
        };
        let size = set.size.filter(|size| new == New::File && *size > 0);
        if size > Some(MAX_SIZE) {
            return Err(Error::TooLarge);
        }
        let (node, steps) = self.adding(cx, at, &mut [self.hold(at)], |slot, steps| {
            let (node, delta) =
                self.fs.make(cx, slot.at()?, stored, &SetAttrs { size: None, ..*set })?;
            steps.add(at.dir, delta);
            Ok(shown_node(node))
        })?;
        if size.is_none() && new != New::Directory {
            return Ok((node, steps.whole(at.dir)?));
        }
        if let Err(error) = self.furnish(cx, &node, &SetAttrs { size, ..*set }) {
            self.remove(cx, &node, at).ok();
            return Err(error);
        }
        let furnished = self.fs.resolve(cx, &node.id).map_or(node, shown_node);
        Ok((furnished, steps.whole(at.dir)?))
    }

    /// Gives a new directory its IV or a new file its size, and puts back what that disturbs.
    fn furnish(&self, cx: &Cx, node: &Node, asked: &SetAttrs) -> Result<()> {
        let mut again = SetAttrs { atime: asked.atime, mtime: asked.mtime, ..SetAttrs::default() };
        if node.attrs.is_dir() {
            self.give_iv(cx, node)?;
        } else {
            again.size = asked.size;
            again.mode =
                Some(node.attrs.mode).filter(|it| it & (mode::SET_UID | mode::SET_GID) != 0);
        }
        let picks_time =
            [again.atime, again.mtime].iter().any(|it| matches!(it, Some(SetTime::To(_))));
        if picks_time || again.size.is_some() {
            self.set_attrs(cx, node, &again, None)?;
        }
        Ok(())
    }

    fn give_iv(&self, cx: &Cx, dir: &Node) -> Result<()> {
        holding(cx, &mut [(dir.key, Hold::Alone)], || match self.write_iv(cx, dir, &random()?) {
            Err(Error::Exists) => Ok(()),
            written => written,
        })
    }

    pub(super) fn link(&self, cx: &Cx, node: &Node, at: At) -> Result<(Attrs, Delta)> {
        let (attrs, steps) = self.adding(cx, at, &mut [self.hold(at)], |slot, steps| {
            self.sync_side_files(cx, Stability::Data)?;
            let (attrs, delta) = self.fs.link(cx, node, slot.at()?)?;
            steps.add(at.dir, delta);
            Ok(attrs)
        })?;
        Ok((shown_attrs(attrs), steps.whole(at.dir)?))
    }

    pub(super) fn rename(
        &self,
        cx: &Cx,
        node: &Node,
        from: At,
        to: At,
        replaced: Option<&Node>,
    ) -> Result<(Delta, Delta)> {
        let mut holds = vec![self.hold(from), self.hold(to)];
        holds.extend(replaced.filter(|old| old.attrs.is_dir()).map(|old| (old.key, Hold::Alone)));
        let ((), steps) = self.adding(cx, to, &mut holds, |target, steps| {
            let source = self.slot(cx, from)?;
            if target.long.is_some() || from.dir.key != to.dir.key {
                self.sync_side_files(cx, Stability::Data)?;
            }
            let (left, entered) = self.despite_side_files(cx, replaced, || {
                self.fs.rename(cx, node, source.at()?, target.at()?, replaced)
            })?;
            steps.add(from.dir, left);
            steps.add(to.dir, entered);
            self.tidy(cx, &source, steps);
            Ok(())
        })?;
        Ok((steps.whole(from.dir)?, steps.whole(to.dir)?))
    }

    pub(super) fn remove(&self, cx: &Cx, node: &Node, at: At) -> Result<Delta> {
        let mut holds = vec![self.hold(at)];
        holds.extend(node.attrs.is_dir().then_some((node.key, Hold::Alone)));
        holding(cx, &mut holds, || {
            let (slot, mut steps) = (self.slot(cx, at)?, Steps::default());
            let remove = || self.fs.remove(cx, node, slot.at()?);
            steps.add(at.dir, self.despite_side_files(cx, Some(node), remove)?);
            self.tidy(cx, &slot, &mut steps);
            steps.whole(at.dir)
        })
    }

    /// A short name takes one step, and needs only that the directory keeps its IV.
    fn hold(&self, at: At) -> (FileKey, Hold) {
        (at.dir.key, if self.is_long(at.name) { Hold::Alone } else { Hold::Shared })
    }

    /// Runs `add`, which makes an entry, once the side files for its name are there.
    fn adding<T>(
        &self,
        cx: &Cx,
        at: At,
        holds: &mut [(FileKey, Hold)],
        add: impl FnOnce(&Slot, &mut Steps) -> Result<T>,
    ) -> Result<(T, Steps)> {
        if self.iv(cx, at.dir)?.is_none() {
            if !self.fs.access(cx, at.dir)?.contains(Rights::WRITE) {
                return Err(Error::Denied);
            }
            self.give_iv(cx, at.dir)?;
        }
        holding(cx, holds, || {
            let slot = self.slot_under(&self.iv(cx, at.dir)?.ok_or(Error::Stale)?, at)?;
            let mut steps = Steps::default();
            let added = self.write_long_name(cx, &slot, &mut steps);
            let added = added.and_then(|()| add(&slot, &mut steps));
            if added.is_err() {
                self.tidy(cx, &slot, &mut steps);
            }
            Ok((added?, steps))
        })
    }

    fn write_long_name(&self, cx: &Cx, slot: &Slot, steps: &mut Steps) -> Result<()> {
        let Some(long) = &slot.long else { return Ok(()) };
        let (files, name) = (self.side_files(cx, slot.dir), slot.stored.clone() + LONG_SUFFIX);
        match files.read(&name, MAX_HIDDEN_LEN) {
            Ok(kept) if kept == long.as_bytes() => return Ok(()),
            Ok(_) | Err(Error::TooLarge) => {
                files.remove(&name)?.inspect(|delta| steps.add(slot.dir, *delta));
            }
            Err(Error::NotFound) => {}
            Err(error) => return Err(error),
        }
        let (id, delta) = files.create(&name, side_files::MODE, long.as_bytes())?;
        steps.add(slot.dir, delta);
        self.sync_later(cx, id)
    }

    /// Removes a long name that has no entry. If that fails, it goes with its directory.
    fn tidy(&self, cx: &Cx, slot: &Slot, steps: &mut Steps) {
        if slot.long.is_some()
            && slot.at().and_then(|at| self.fs.lookup(cx, at)).err() == Some(Error::NotFound)
            && let Ok(Some(delta)) =
                self.side_files(cx, slot.dir).remove(&(slot.stored.clone() + LONG_SUFFIX))
        {
            steps.add(slot.dir, delta);
        }
    }

    /// Runs `act`, which removes or replaces `doomed`. Only once the storage has shown that nothing
    /// but a directory's contents stops the caller are the side files taken out of it.
    fn despite_side_files<T>(
        &self,
        cx: &Cx,
        doomed: Option<&Node>,
        act: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let dir = match (act(), doomed) {
            (Err(Error::NotEmpty), Some(dir)) => dir,
            (result, _) => return result,
        };
        let mut iv: Option<Nonce> = None;
        let emptied = self.side_files(cx, dir).forcing(|files| {
            let names = files.sole_contents()?;
            iv = iv.or(files.iv()?);
            names.iter().try_for_each(|name| files.remove(name).map(drop))
        });
        let result = emptied.and_then(|()| act());
        if let (Err(_), Some(iv)) = (&result, iv) {
            self.write_iv(cx, dir, &iv).ok();
        }
        shared::forget(dir.key);
        result
    }
}
