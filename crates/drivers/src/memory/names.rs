//! Finding, making, linking, renaming and removing.
//!
//! Each operation makes all its checks, in the order that Linux does, before it changes anything.

use vfs::mode::STICKY;
use vfs::{Attrs, Caller, Delta, Error, Name, New, Result, Rights, SetAttrs, Time};

use super::entries::Entries;
use super::inode::Inode;
use super::tree::{MAX_LINKS, Number, ROOT, Tree};

/// A name in a directory.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) dir: Number,
    pub(super) name: Name<'a>,
}

impl Tree {
    /// The entries of a directory that `caller` may search.
    pub(super) fn search(&self, caller: &Caller, dir: Number) -> Result<&Entries> {
        let dir = self.get(dir)?;
        let entries = dir.entries()?;
        dir.require(caller, Rights::EXECUTE)?;
        Ok(entries)
    }

    pub(super) fn find(&self, caller: &Caller, at: Place) -> Result<Option<Number>> {
        Ok(self.search(caller, at.dir)?.get(at.name))
    }

    pub(super) fn make(
        &mut self,
        caller: &Caller,
        at: Place,
        new: New,
        asked: &SetAttrs,
    ) -> Result<(Number, Delta)> {
        self.check_claim(caller, at)?;
        let (number, now, dir) = (self.last_number + 1, self.tick(), self.get(at.dir)?.attrs);
        let inode = Inode::new(number, caller, self.get(at.dir)?, new, asked, now)?;
        self.names.take(1)?;
        self.space.take(inode.used()).inspect_err(|_| self.names.give_back(1))?;

        self.last_number = number;
        self.inodes.insert(number, inode);
        self.attach(number, at, now)?;
        self.feeds.named(number, at, new == New::Directory);
        Ok((number, self.delta_since(&dir)?))
    }

    pub(super) fn link(
        &mut self,
        caller: &Caller,
        number: Number,
        at: Place,
    ) -> Result<(Attrs, Delta)> {
        self.check_claim(caller, at)?;
        let inode = self.get(number)?;
        if !inode.may_be_linked_by(caller) {
            return Err(Error::NotPermitted);
        }
        if inode.attrs.links == 0 {
            return Err(Error::NotFound);
        }
        if inode.attrs.links >= MAX_LINKS {
            return Err(Error::TooManyLinks);
        }
        self.names.take(1)?;

        let (now, dir) = (self.tick(), self.get(at.dir)?.attrs);
        self.get_mut(number)?.attrs.links += 1;
        self.attach(number, at, now)?;
        self.feeds.named(number, at, false);
        Ok((self.get(number)?.attrs, self.delta_since(&dir)?))
    }

    pub(super) fn rename(
        &mut self,
        caller: &Caller,
        number: Number,
        from: Place,
        to: Place,
        replaced: Option<Number>,
    ) -> Result<(Delta, Delta)> {
        self.check_leads_to(caller, from, number)?;
        match replaced {
            Some(replaced) => self.check_leads_to(caller, to, replaced)?,
            None if self.find(caller, to)?.is_some() => return Err(Error::Exists),
            None => {}
        }
        let (old_dir, new_dir) = (self.get(from.dir)?.attrs, self.get(to.dir)?.attrs);
        // POSIX has a rename between two names of one file do nothing, and succeed.
        if replaced != Some(number) {
            self.check_move(caller, number, from, to, replaced)?;
            let now = self.tick();
            if let Some(replaced) = replaced {
                self.release(replaced, to.dir, now)?;
                self.feeds.forget(replaced, to);
            }
            self.detach(from, now)?;
            let is_dir = self.get(number)?.attrs.is_dir();
            if is_dir {
                self.get_mut(from.dir)?.attrs.links -= 1;
            }
            self.attach(number, to, now)?;
            self.feeds.moved(number, from, to, is_dir);
        }
        Ok((self.delta_since(&old_dir)?, self.delta_since(&new_dir)?))
    }

    pub(super) fn remove(&mut self, caller: &Caller, number: Number, at: Place) -> Result<Delta> {
        self.check_leads_to(caller, at, number)?;
        self.check_unlink(caller, number, at.dir)?;
        self.check_empty(number)?;

        let (now, dir) = (self.tick(), self.get(at.dir)?.attrs);
        self.detach(at, now)?;
        self.feeds.unnamed(number, at, self.get(number)?.attrs.is_dir());
        self.release(number, at.dir, now)?;
        self.delta_since(&dir)
    }

    fn check_leads_to(&self, caller: &Caller, at: Place, number: Number) -> Result<()> {
        if self.find(caller, at)? == Some(number) { Ok(()) } else { Err(Error::Changed) }
    }

    fn check_claim(&self, caller: &Caller, at: Place) -> Result<()> {
        if self.find(caller, at)?.is_some() {
            return Err(Error::Exists);
        }
        self.get(at.dir)?.require(caller, Rights::WRITE)
    }

    fn check_unlink(&self, caller: &Caller, number: Number, dir: Number) -> Result<()> {
        let dir = self.get(dir)?;
        dir.require(caller, Rights::WRITE)?;
        if dir.attrs.mode & STICKY != 0 && !dir.obeys(caller) && !self.get(number)?.obeys(caller) {
            return Err(Error::NotPermitted);
        }
        Ok(())
    }

    fn check_empty(&self, number: Number) -> Result<()> {
        let has_entries = self.get(number)?.entries().is_ok_and(|entries| !entries.is_empty());
        if has_entries { Err(Error::NotEmpty) } else { Ok(()) }
    }

    fn check_move(
        &self,
        caller: &Caller,
        number: Number,
        from: Place,
        to: Place,
        replaced: Option<Number>,
    ) -> Result<()> {
        let inode = self.get(number)?;
        let changes_parent = inode.attrs.is_dir() && from.dir != to.dir;
        if changes_parent && self.is_within(to.dir, number)? {
            return Err(Error::Invalid);
        }
        self.check_unlink(caller, number, from.dir)?;
        match replaced {
            None => self.check_claim(caller, to)?,
            Some(replaced) => {
                self.check_unlink(caller, replaced, to.dir)?;
                match (inode.attrs.is_dir(), self.get(replaced)?.attrs.is_dir()) {
                    (true, false) => return Err(Error::NotDirectory),
                    (false, true) => return Err(Error::IsDirectory),
                    _ => self.check_empty(replaced)?,
                }
            }
        }
        // Its `..` entry changes.
        if changes_parent { inode.require(caller, Rights::WRITE) } else { Ok(()) }
    }

    fn is_within(&self, mut dir: Number, ancestor: Number) -> Result<bool> {
        while dir != ancestor && dir != ROOT {
            dir = self.get(dir)?.entries()?.parent;
        }
        Ok(dir == ancestor)
    }

    /// Makes `at` lead to the inode, whose own link count already says so.
    fn attach(&mut self, number: Number, at: Place, now: Time) -> Result<()> {
        let inode = self.get_mut(number)?;
        inode.attrs.ctime = now;
        if let Ok(entries) = inode.entries_mut() {
            entries.parent = at.dir;
            self.get_mut(at.dir)?.attrs.links += 1;
        }
        self.edit(at.dir, now)?.set(at.name, number);
        Ok(())
    }

    fn detach(&mut self, at: Place, now: Time) -> Result<()> {
        self.edit(at.dir, now)?.remove(at.name);
        Ok(())
    }

    /// Accounts for a name that the inode has lost in `dir`, and frees it with its last.
    fn release(&mut self, number: Number, dir: Number, now: Time) -> Result<()> {
        let attrs = &mut self.get_mut(number)?.attrs;
        attrs.links = if attrs.is_dir() { 0 } else { attrs.links - 1 };
        attrs.ctime = now;
        if attrs.is_dir() {
            self.get_mut(dir)?.attrs.links -= 1;
        }
        self.free_if_unused(number);
        self.names.give_back(1);
        Ok(())
    }

    fn edit(&mut self, dir: Number, now: Time) -> Result<&mut Entries> {
        let dir = self.get_mut(dir)?;
        (dir.attrs.mtime, dir.attrs.ctime) = (now, now);
        dir.entries_mut()
    }

    fn delta_since(&self, old: &Attrs) -> Result<Delta> {
        Ok(Delta { before: old.before(), after: self.get(old.file_id)?.attrs })
    }
}
