//! Listing from kept pages, for a caller who may read and search the directory.
//!
//! The directory's watch vouches for a page's names. It would miss a change that is made through a
//! link elsewhere, so each entry's attributes have a watch of their own.

use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use vfs::{Attrs, Cookie, Detail, Listed, Name, Result, Rights};

use super::pages::{Entry, Known, Page, PageKey, Standing};
use super::{Listing, bare, each_entry};
use crate::local::stat::Stat;
use crate::local::watches::Interest;
use crate::local::{acting, descriptor};

/// A page ends where its first reader stopped, or after this many entries.
const MAX_PAGE_ENTRIES: usize = 1024;

/// What follows a page that has been offered.
enum Next {
    PageAfter(Cookie),
    Stop { at_end: bool },
}

impl Listing<'_> {
    pub(super) fn offer_pages(&mut self, mut after: Cookie) -> Result<bool> {
        let host = &*self.tree.host;
        loop {
            let key = (self.tree.serial, self.dir.id, after.0);
            let next = match host.pages.ask(key) {
                Standing::Kept(page) => self.offer_kept(key, page)?,
                Standing::Wanted => self.offer_and_keep(key)?,
                Standing::Cold => None,
            };
            match next {
                Some(Next::PageAfter(cookie)) => after = cookie,
                Some(Next::Stop { at_end }) => return Ok(at_end),
                None => return self.offer_from_disk(&self.open_at(after)?),
            }
        }
    }

    /// `None` if the names are out of date.
    fn offer_kept(&mut self, key: PageKey, mut page: Arc<Page>) -> Result<Option<Next>> {
        let host = &*self.tree.host;
        host.watches.catch_up();
        if !page.names.is_quiet() || host.watches.mounts() != Some(page.mounts) {
            host.pages.discard(key);
            return Ok(None);
        }
        if page.has_old_times() || page.needs_mending() {
            if !self.act_as_watcher()? {
                host.pages.discard(key);
                return Ok(None);
            }
            page = Arc::new(self.renewed(&page)?);
            host.pages.keep(key, Arc::clone(&page));
        }
        let mut entries = page.entries.iter();
        while let Some(entry) = entries.next() {
            if self.offer_entry(entry, entries.as_slice().first())?.is_break() {
                return Ok(Some(Next::Stop { at_end: false }));
            }
        }
        Ok(Some(follow(&page)))
    }

    /// `None` if the page cannot be watched.
    fn offer_and_keep(&mut self, key @ (.., after): PageKey) -> Result<Option<Next>> {
        let host = &*self.tree.host;
        if !host.watches.has_room_for(MAX_PAGE_ENTRIES) || !self.act_as_watcher()? {
            return Ok(None);
        }
        host.watches.catch_up();
        let watched = host.watches.add(&self.dir.fd, Interest::Names);
        let Some((names, mounts)) = watched.zip(host.watches.mounts()) else { return Ok(None) };
        let (mut entries, read_at, mut is_declined) = (Vec::new(), Instant::now(), false);
        let is_last = each_entry(&self.open_at(Cookie(after))?, |name, raw| {
            let entry = self.learn(bare(name, raw.ino(), Cookie(raw.next_entry_cookie())));
            is_declined = self.offer_entry(&entry, None)?.is_break();
            entries.push(entry);
            let is_full = is_declined || entries.len() == MAX_PAGE_ENTRIES;
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let page = Arc::new(Page { entries, is_last, names, mounts, read_at, made_at: read_at });
        host.pages.keep(key, Arc::clone(&page));
        Ok(Some(if is_declined { Next::Stop { at_end: false } } else { follow(&page) }))
    }

    /// Only the server can watch files that the caller may not read. Where the server could not
    /// list the directory, the thread goes on as the caller, and this returns false.
    fn act_as_watcher(&self) -> Result<bool> {
        acting::as_server()?;
        let to_list = (Rights::READ | Rights::EXECUTE).bits();
        let can_list = sys::file::check_access(self.dir.fd.as_fd(), to_list).is_ok();
        if !can_list {
            acting::impersonate(self.caller)?;
        }
        Ok(can_list)
    }

    fn offer_entry(&mut self, entry: &Entry, next: Option<&Entry>) -> Result<ControlFlow<()>> {
        let bare = bare(Name::new(&entry.name)?, entry.file_id, entry.cookie);
        let Some(Known { id, attrs, .. }) = entry.current() else {
            return self.offer(&bare, self.describe(bare, self.detail));
        };
        let id = Some(*id).filter(|_| self.detail == Detail::AttributesAndIds);
        let next = next.and_then(Entry::current).map(|next| next.attrs.ownership());
        Ok((self.sink)(&Listed { attrs: Some(*attrs), id, next, ..bare }))
    }

    fn learn(&self, bare: Listed) -> Entry {
        let know = || {
            let file = descriptor::open_within_mount(&self.dir.fd, bare.name.as_bytes()).ok()?;
            let watch = self.tree.host.watches.add(&file, Interest::Attributes)?;
            let listed = self.describe(bare, Detail::AttributesAndIds).ok()?;
            // The top of a subvolume is described anew each time, like a mount point.
            let attrs = listed.attrs.filter(|attrs| attrs.file_id == bare.file_id)?;
            Some(Known { id: listed.id?, attrs, watch })
        };
        let (name, known) = (bare.name.as_bytes().into(), know());
        Entry { name, file_id: bare.file_id, cookie: bare.cookie, known }
    }

    /// The same names, with fired watches replaced, and all attributes read again if they are old.
    fn renewed(&self, page: &Page) -> Result<Page> {
        let (made_at, is_old) = (Instant::now(), page.has_old_times());
        let carried_over = |entry: &Entry| {
            let mut entry = Some(entry).filter(|entry| !entry.has_fired())?.clone();
            if is_old {
                let known = entry.known.as_mut()?;
                known.attrs = self.attrs_now(&entry.name, entry.file_id)?;
            }
            Some(entry)
        };
        let renew = |entry: &Entry| match carried_over(entry) {
            Some(entry) => Ok(entry),
            None => Ok(self.learn(bare(Name::new(&entry.name)?, entry.file_id, entry.cookie))),
        };
        let entries = page.entries.iter().map(renew).collect::<Result<_>>()?;
        let read_at = if is_old { made_at } else { page.read_at };
        Ok(Page { entries, names: page.names.clone(), read_at, made_at, ..*page })
    }

    /// `None` if the name has just gone to another file.
    fn attrs_now(&self, name: &[u8], file_id: u64) -> Option<Attrs> {
        let (region, stat) = (&self.dir.region, Stat::at(&self.dir.fd, name).ok()?);
        (region.holds(&stat) && stat.inode.number == file_id).then(|| region.attrs(&stat))
    }
}

fn follow(page: &Page) -> Next {
    match page.entries.last() {
        Some(last) if !page.is_last => Next::PageAfter(last.cookie),
        _ => Next::Stop { at_end: true },
    }
}
