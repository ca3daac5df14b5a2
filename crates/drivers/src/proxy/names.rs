//! Linking, renaming and removing.

use std::sync::Arc;
use std::time::Instant;

use rpc::xdr::{Decoder, Encoder};
use vfs::watch::Change;
use vfs::{At, Attrs, Cx, Delta, Error, FileKey, Result};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::nodes::File;
use super::wire::{self, LINK, REMOVE, RENAME, RMDIR};

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub dir: &'a File,
    pub name: &'a [u8],
}

impl<'a> Place<'a> {
    fn key(self) -> (FileKey, &'a [u8]) {
        (self.dir.key, self.name)
    }

    fn put(self, out: &mut Encoder) {
        out.opaque(self.dir.handle.as_bytes());
        out.opaque(self.name);
    }
}

impl Remote {
    pub(super) fn place<'a>(&self, at: At<'a>) -> Result<Place<'a>> {
        Ok(Place { dir: self.dir(at.dir)?, name: at.name.as_bytes() })
    }

    pub(super) fn link(&self, cx: &Cx, file: &File, at: Place) -> Result<(Attrs, Delta)> {
        if file.attrs.is_dir() {
            return Err(Error::NotPermitted);
        }
        if self.opens.is_aside(file.key) {
            return Err(Error::NotFound);
        }
        let _lock = self.name_locks.lock(cx, &[at.key()])?;
        let (attrs, delta) = self.send_link(cx, file, at)?;
        self.feeds.named(file, at.dir.key, at.name, Change::Added);
        Ok((attrs.map_or_else(|| self.getattr(cx, &file.handle, file.key), Ok)?, delta))
    }

    pub(super) fn remove(self: &Arc<Self>, cx: &Cx, file: &File, at: Place) -> Result<Delta> {
        self.remove_leftovers(cx.will_block);
        let _lock = self.name_locks.lock(cx, &[at.key()])?;
        self.require_leads(cx, at, file)?;
        let delta = match self.keeper(cx, file, at.dir) {
            Some(keeper) => {
                let aside = Place { name: keeper.name(), ..at };
                let outcome = self.send_rename(cx, file, at, aside);
                if matches!(outcome, Ok(_) | Err(Error::Delay)) {
                    keeper.settle(outcome.map(drop), cx.will_block);
                }
                outcome.map(|(delta, _)| delta)
            }
            None => self.send_remove(cx, file, at),
        }?;
        self.feeds.unnamed(file, at.dir.key, at.name);
        Ok(delta)
    }

    pub(super) fn rename(
        self: &Arc<Self>,
        cx: &Cx,
        file: &File,
        from: Place,
        to: Place,
        replaced: Option<&File>,
    ) -> Result<(Delta, Delta)> {
        let _locks = self.name_locks.lock(cx, &[from.key(), to.key()])?;
        self.require_leads(cx, from, file)?;
        match replaced {
            Some(replaced) => self.require_leads(cx, to, replaced)?,
            None => self.holder(cx, to)?.map_or(Ok(()), |_| Err(Error::Exists))?,
        }
        let is_to_itself = replaced.is_some_and(|replaced| replaced.key == file.key);
        // A further link keeps the file, and the rename stays one step.
        let kept = replaced.filter(|_| !is_to_itself).and_then(|replaced| {
            let keeper = self.keeper(cx, replaced, to.dir)?;
            self.send_link(cx, replaced, Place { name: keeper.name(), ..to }).ok()?;
            Some(keeper)
        });
        let outcome = self.send_rename(cx, file, from, to);
        replaced.inspect(|replaced| self.glimpses.forget(replaced.key));
        kept.into_iter().for_each(|keeper| keeper.settle(outcome.map(drop), cx.will_block));
        if outcome.is_ok() && !is_to_itself {
            let change = if from.dir.key == to.dir.key {
                Change::Renamed { from: from.name.into() }
            } else {
                self.feeds.unnamed(file, from.dir.key, from.name);
                Change::MovedIn
            };
            self.feeds.named(file, to.dir.key, to.name, change);
        }
        outcome
    }

    fn require_leads(&self, cx: &Cx, at: Place, file: &File) -> Result<()> {
        let still_holds = |it| self.name_locks.still_holds(it, at.dir.key, at.name);
        let leads = file.sighting.as_ref().is_some_and(still_holds)
            || self.holder(cx, at)? == Some(file.key);
        if leads { Ok(()) } else { Err(Error::Changed) }
    }

    fn holder(&self, cx: &Cx, at: Place) -> Result<Option<FileKey>> {
        match self.find(cx, at.dir, at.name) {
            Err(Error::NotFound) => Ok(None),
            found => Ok(Some(found?.key)),
        }
    }

    fn send_link(&self, cx: &Cx, file: &File, at: Place) -> Result<(Option<Attrs>, Delta)> {
        let request = Request { creates: Some(at.key()), ..Request::to(file, LINK) };
        let request = request.minding(Some(at.dir.attrs.gid));
        let results = |reply: &mut Decoder| Ok((wire::post_op(reply)?, wire::wcc(reply)?));
        let asked = Instant::now();
        let outcome = self.call(cx, request, |out| at.put(out), results);
        self.glimpses.note(file.key, outcome.ok().and_then(|it| it.0), asked, Effect::Alters);
        let delta = self.delta(cx, at.dir, (asked, Effect::Writes), outcome.map(|it| it.1))?;
        Ok((outcome?.0, delta))
    }

    fn send_remove(&self, cx: &Cx, file: &File, at: Place) -> Result<Delta> {
        let request = Request::to(at.dir, if file.attrs.is_dir() { RMDIR } else { REMOVE });
        self.calls.forget_creations(at.dir.key, at.name);
        let asked = Instant::now();
        let outcome = self.call(cx, request, |out| out.opaque(at.name), wire::wcc);
        self.glimpses.forget(file.key);
        self.delta(cx, at.dir, (asked, Effect::Writes), outcome).map_err(as_not_empty)
    }

    fn send_rename(&self, cx: &Cx, file: &File, from: Place, to: Place) -> Result<(Delta, Delta)> {
        let request = Request::to(from.dir, RENAME).minding(Some(to.dir.attrs.gid));
        self.calls.forget_creations(from.dir.key, from.name);
        let args = |out: &mut Encoder| {
            out.opaque(from.name);
            to.put(out);
        };
        let results = |reply: &mut Decoder| Ok([wire::wcc(reply)?, wire::wcc(reply)?]);
        let asked = Instant::now();
        let outcome = self.call(cx, request.minding(Some(file.attrs.gid)), args, results);
        self.glimpses.forget(file.key);
        let [of_from, of_to] = [(from, 0), (to, 1)].map(|(at, index)| {
            self.delta(cx, at.dir, (asked, Effect::Writes), outcome.map(|both| both[index]))
        });
        Ok((of_from.map_err(as_not_empty)?, of_to?))
    }
}

/// POSIX lets a server answer either.
fn as_not_empty(error: Error) -> Error {
    if error == Error::Exists { Error::NotEmpty } else { error }
}
