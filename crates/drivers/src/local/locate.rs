//! From an id back to its file: by the cache, the index, the kernel's handle, then a search.
//!
//! Only the cache yields a file directly, and only while the kernel places it below the root. The
//! others suggest names, which are opened from the root down and compared with the id. The one
//! exception is a file that a client holds open after its name was removed.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use vfs::{Cx, Error, Kind, Name, NodeId, Result};

use super::freshness::Moment;
use super::index::{Hint, Place};
use super::open_file::Use;
use super::pinned::{Found, Pinned};
use super::stat::Stat;
use super::tree::Tree;
use super::whereabouts::Sighting;
use super::{acting, contents, search};

/// How many directories deep a file may lie and still be found by its id.
pub(super) const MAX_DEPTH: usize = 1024;

/// How far the index led.
pub(super) enum Trail {
    Found(Found),
    /// The deepest directory on the way that is still where it was.
    Lost(Arc<Pinned>),
}

impl Tree {
    pub(super) fn locate(self: &Arc<Self>, cx: &Cx, id: &NodeId) -> Result<Found> {
        let cached = self.cached(id, self.host.clock.horizon(cx));
        if let Ok(Some(found)) = cached {
            return Ok(found);
        }
        if let Some(pinned) = self.host.held.kept(self.serial, id) {
            return Ok(Found { stat: Stat::of(&pinned.fd)?, pinned });
        }
        cached?;
        id.to_pair().ok_or(Error::Stale)?;
        let near = match self.follow_index(id)? {
            Trail::Found(found) => return Ok(found),
            Trail::Lost(near) => near,
        };
        match self.hint(id) {
            Some(Hint::Deleted) => return Err(Error::Stale),
            Some(Hint::At(place)) => {
                if let Some(found) = self.ask_kernel(id, &place, &near)? {
                    return Ok(found);
                }
            }
            None => {}
        }
        (cx.will_block)();
        let searched = search::find(self, id, &near.id);
        // Even after a miss: a client may have moved the file behind the search's back.
        match self.follow_index(id)? {
            Trail::Found(found) => Ok(found),
            Trail::Lost(_) => searched.and(Err(Error::Delay)),
        }
    }

    pub(super) fn parent(self: &Arc<Self>, cx: &Cx, dir: &Pinned) -> Result<Found> {
        if dir.id == self.root_id {
            return self.root();
        }
        if let Some(known) = self.host.cache.by_stat(self.serial, &Stat::at(&dir.fd, c"..")?)
            && let Some(found) = self.cached(&known.id, self.host.clock.horizon(cx))?
        {
            return Ok(found);
        }
        // Walking down to the directory brings its hint up to date.
        if let Some(path) = self.path_to(&dir.fd)? {
            self.walk(&path)?;
        }
        match self.hint(&dir.id) {
            Some(Hint::At(place)) => self.locate(cx, &place.parent),
            _ => Err(Error::Stale),
        }
    }

    /// `Stale` if the cached descriptor proves that the file is gone or has left the tree.
    fn cached(&self, id: &NodeId, horizon: Moment) -> Result<Option<Found>> {
        if *id == self.root_id {
            return self.root().map(Some);
        }
        let Some(pinned) = self.host.cache.by_id(self.serial, id) else { return Ok(None) };
        let has_one_name = |stat: &Stat| stat.attrs.is_dir() || stat.attrs.links == 1;
        match self.sight(&pinned, horizon) {
            Ok(Sighting::Inside(stat)) => Ok(Some(Found { pinned, stat })),
            // A file system that was unmounted may be back under another mount.
            Ok(Sighting::Outside(stat))
                if has_one_name(&stat) && self.root()?.pinned.mount == pinned.mount =>
            {
                Err(Error::Stale)
            }
            Ok(Sighting::Unplaced(stat)) if stat.attrs.links == 0 => {
                self.forget_if_deleted(&pinned);
                Err(Error::Stale)
            }
            Ok(_) | Err(Error::Stale | Error::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Climbs from hint to hint until a directory is at hand, then opens the names on the way down.
    pub(super) fn follow_index(&self, id: &NodeId) -> Result<Trail> {
        acting::as_server()?;
        let mut way: Vec<(NodeId, Arc<Place>)> = Vec::new();
        let mut next = *id;
        let mut at = loop {
            match self.cached(&next, Moment::NEVER) {
                Ok(Some(found)) => break found,
                Ok(None) | Err(Error::Stale) => {}
                Err(error) => return Err(error),
            }
            match self.hint(&next) {
                // Hints of different ages can form a loop.
                Some(Hint::At(place)) if way.len() < MAX_DEPTH => {
                    let child = std::mem::replace(&mut next, place.parent);
                    way.push((child, place));
                }
                _ => return Ok(Trail::Lost(self.root()?.pinned)),
            }
        };
        for (id, place) in way.iter().rev() {
            let child = Name::new(&place.name).and_then(|name| self.open_child(&at.pinned, name));
            // Behind a directory that this server may not search, the file may well be alive.
            if matches!(child, Err(Error::Denied)) {
                return Err(Error::Denied);
            }
            match absent_as_none(child)? {
                Some(child) if child.pinned.id == *id => at = child,
                _ => return Ok(Trail::Lost(at.pinned)),
            }
        }
        Ok(Trail::Found(at))
    }

    /// A privileged server can learn at once that a file was deleted, and often where it went.
    fn ask_kernel(&self, id: &NodeId, place: &Place, near: &Pinned) -> Result<Option<Found>> {
        let Some(handle) = place.handle_in(near.region.tag) else { return Ok(None) };
        if near.kind != Kind::Directory || near.region.sealed {
            return Ok(None);
        }
        let Ok(neighbour) = contents::open(&self.host, near, Use::Read) else { return Ok(None) };
        let fd = match handle.open(neighbour.as_fd()) {
            Ok(fd) if Stat::of(&fd)?.attrs.links > 0 => fd,
            Ok(_) | Err(rustix::io::Errno::STALE) => {
                self.note_deleted(id);
                return Err(Error::Stale);
            }
            Err(_) => return Ok(None),
        };
        let Some(path) = self.path_to(&fd)? else { return Ok(None) };
        Ok(self.walk(&path)?.filter(|found| found.pinned.id == *id))
    }

    fn walk(&self, path: &Path) -> Result<Option<Found>> {
        acting::as_server()?;
        absent_as_none(path.iter().try_fold(self.root()?, |at, name| {
            self.open_child(&at.pinned, Name::new(name.as_bytes())?)
        }))
    }
}

/// Tells "not here" from a failure to look.
pub(super) fn absent_as_none<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(
            Error::NotFound | Error::NotDirectory | Error::Denied | Error::Stale | Error::Invalid,
        ) => Ok(None),
        Err(error) => Err(error),
    }
}
