//! Listing directories.

use std::time::Instant;

use parking_lot::Mutex;
use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{
    Attrs, Cookie, Cx, Detail, Error, FileKey, ListSink, Listed, Name, Recent, Result, Rights,
};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::nodes::{File, as_owner};
use super::wire::{self, Handle, READDIR, READDIRPLUS};

/// What a caller declines was fetched in vain, so pages start small and grow.
const FIRST_PAGE: u32 = 8 << 10;
const LARGEST_PAGE: u32 = 256 << 10;
/// For one call. It ends a listing that goes round in circles.
const MAX_PAGES: usize = 16_384;
const REMEMBERED: usize = 16_384;
const TOP_BIT: u64 = 1 << 63;

/// What the upstream wants back, and our cookies have no room for.
pub(super) struct Cursors {
    verifiers: Mutex<Recent<FileKey, u64>>,
    /// The cookies that had their top bit set, as few servers' have.
    high: Mutex<Recent<(FileKey, u64), ()>>,
}

struct Page {
    entries: Vec<Entry>,
    /// The last cookie, counting the entries that were left out.
    next: Option<u64>,
    is_last: bool,
}

struct Entry {
    file_id: u64,
    name: Vec<u8>,
    cookie: u64,
    attrs: Option<Attrs>,
    handle: Option<Handle>,
}

impl Cursors {
    pub(super) fn new() -> Self {
        Self { verifiers: Recent::new(REMEMBERED).into(), high: Recent::new(REMEMBERED).into() }
    }

    fn outward(&self, dir: FileKey, upstreams: u64) -> Cookie {
        let cookie = Cookie(upstreams & !TOP_BIT);
        if cookie.0 != upstreams {
            self.high.lock().insert((dir, upstreams), ());
        }
        cookie
    }

    fn inward(&self, dir: FileKey, cookie: Cookie) -> Result<u64> {
        if cookie.0 >= TOP_BIT {
            return Err(Error::BadCookie);
        }
        let high = cookie.0 | TOP_BIT;
        let was_high = cookie != Cookie::START && self.high.lock().peek(&(dir, high)).is_some();
        Ok(if was_high { high } else { cookie.0 })
    }
}

impl Remote {
    pub(super) fn list(
        &self,
        cx: &Cx,
        dir: &File,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        let (mut cookie, mut size) = (self.cursors.inward(dir.key, after)?, FIRST_PAGE);
        let gives_ids = detail == Detail::AttributesAndIds
            && (dir.attrs.mode & 0o111 == 0o111 || self.access(cx, dir)?.contains(Rights::EXECUTE));
        for _ in 0..MAX_PAGES {
            let size_now = size.min(dir.mounted.max_read.max(FIRST_PAGE));
            let mut page = match self.page(cx, dir, cookie, size_now, detail > Detail::Names) {
                Err(Error::Unsupported) => self.page(cx, dir, cookie, size_now, false),
                page => page,
            }?;
            if gives_ids {
                dir.mounted.ids.keep(cx, page.entries.iter().flat_map(|entry| &entry.handle))?;
            }
            for entry in &mut page.entries {
                let lacks = entry.attrs.is_none() || (gives_ids && entry.handle.is_none());
                if detail > Detail::Names && lacks && !self.complete(cx, dir, entry)? {
                    continue;
                }
                let handle = entry.handle.filter(|_| gives_ids && entry.attrs.is_some());
                let listed = Listed {
                    name: Name::new(&entry.name)?,
                    file_id: entry.file_id,
                    cookie: self.cursors.outward(dir.key, entry.cookie),
                    attrs: entry.attrs,
                    id: handle.map(|handle| dir.mounted.ids.id(&handle)),
                    next: None,
                };
                if sink(&listed).is_break() {
                    return Ok(false);
                }
            }
            if page.is_last {
                return Ok(true);
            }
            cookie = page.next.filter(|next| *next != cookie).ok_or(Error::Io)?;
            size = LARGEST_PAGE.min(size * 4);
        }
        Err(Error::Io)
    }

    /// Looks up what the upstream left out. False if the entry is gone.
    fn complete(&self, cx: &Cx, dir: &File, entry: &mut Entry) -> Result<bool> {
        match self.find(cx, dir, &entry.name) {
            Ok(file) => {
                dir.mounted.ids.keep(cx, [&file.handle])?;
                (entry.attrs, entry.handle) = (Some(file.attrs), Some(file.handle));
            }
            // Layers still need the attributes, to judge the entry by.
            Err(Error::Denied) => {
                let found = self.find(&as_owner(cx, dir), dir, &entry.name);
                if matches!(found, Err(Error::Delay)) {
                    return Err(Error::Delay);
                }
                (entry.attrs, entry.handle) = (found.ok().map(|file| file.attrs), None);
            }
            Err(Error::NotFound) => return Ok(false),
            Err(Error::Delay) => return Err(Error::Delay),
            Err(_) => {}
        }
        Ok(true)
    }

    fn page(&self, cx: &Cx, dir: &File, cookie: u64, size: u32, plus: bool) -> Result<Page> {
        let ask = |verifier| {
            let args = |out: &mut Encoder| {
                out.hypers([cookie, verifier]);
                (0..=u32::from(plus)).for_each(|_| out.u32(size));
            };
            let results = |reply: &mut Decoder| {
                Ok((wire::post_op(reply)?, reply.u64()?, self.entries(reply, plus)?))
            };
            self.call(cx, Request::to(dir, if plus { READDIRPLUS } else { READDIR }), args, results)
        };
        let known = self.cursors.verifiers.lock().peek(&dir.key).copied().filter(|_| cookie != 0);
        let asked = Instant::now();
        // Zero asks a server not to mind that the directory has changed.
        let (attrs, verifier, page) = match ask(known.unwrap_or(0)) {
            Err(Error::BadCookie) if known.is_some_and(|known| known != 0) => ask(0),
            outcome => outcome,
        }?;
        self.cursors.verifiers.lock().insert(dir.key, verifier);
        self.glimpses.note(dir.key, attrs, asked, Effect::Looks);
        Ok(page)
    }

    /// Leaves out `.`, `..`, and whatever else is no name.
    fn entries(&self, reply: &mut Decoder, plus: bool) -> Result<Page, Garbage> {
        let (mut entries, mut next) = (Vec::new(), None);
        while reply.bool()? {
            let (file_id, name, cookie) = (reply.u64()?, reply.opaque(usize::MAX)?, reply.u64()?);
            let (attrs, handle) = match plus {
                true => (wire::post_op(reply)?, reply.optional(Handle::decode)?),
                false => (None, None),
            };
            next = Some(cookie);
            if Name::new(name).is_ok() && !self.opens.is_name_aside(name) {
                entries.push(Entry { file_id, name: name.into(), cookie, attrs, handle });
            }
        }
        Ok(Page { entries, next, is_last: reply.bool()? })
    }
}
