//! READDIR.
//!
//! Cookies stay good for ever, so the verifier is always zero. They are those of version 3.

use std::ops::ControlFlow;

use exports::{Place, PseudoDir};
use rpc::xdr::{Decoder, Encoder};
use vfs::{Cookie, Detail, Listed, Name};

use super::MAX_TRANSFER;
use super::attributes::{self, Bitmap, Subject};
use super::current::{plainly_not_dir, require_dir};
use crate::cookies;
use crate::numbers::TRAILER_SIZE;
use crate::request::File;
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

/// So many entries are set aside at a time to be looked up, which cannot be done while listing.
const BATCH: usize = 64;

pub(super) fn readdir(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    // `dircount` is only a hint.
    let (cookie, _verifier, _dircount, size) = (args.u64()?, args.u64()?, args.u32()?, args.u32()?);
    let (asked, dir) = (Bitmap::decode(args)?, compound.object()?.place()?);
    if let Place::Real(_, node) = &dir {
        require_dir(&node.attrs).map_err(plainly_not_dir)?;
    }
    attributes::require_readable(compound.minor, asked)?;
    if matches!(cookie, cookies::AFTER_DOT | cookies::AFTER_DOTS) || cookie > cookies::LAST {
        return Err(Status::BadCookie);
    }
    let asked_end = out.position() + size.min(MAX_TRANSFER) as usize;
    out.u64(0);
    let end = asked_end.min(compound.reply_end);
    let mut page = Page { compound, dir: &dir, asked, out, end, entries: 0 };
    let at_end = match &dir {
        Place::Pseudo(dir) => page.fill_from_table(dir, cookie)?,
        Place::Real(export, node) => {
            let cx = export.cx(&compound.request.visitor, compound.request.caller);
            compound.take_turn(export, node);
            page.fill(&File { export: *export, cx, node: node.clone() }, cookies::inward(cookie))?
        }
    };
    if (page.entries == 0 && !at_end) || out.position() + TRAILER_SIZE > asked_end {
        return Err(Status::TooSmall);
    }
    out.bool(false);
    out.bool(at_end);
    Ok(())
}

struct Page<'p, 'a, 'o> {
    compound: &'p Compound<'a>,
    dir: &'p Place<'a>,
    asked: Bitmap,
    out: &'p mut Encoder<'o>,
    end: usize,
    entries: usize,
}

#[derive(Clone, Copy)]
struct Entry<'n> {
    name: Name<'n>,
    cookie: u64,
    file_id: u64,
}

/// Each of these returns whether there was room for all.
impl<'a> Page<'_, 'a, '_> {
    fn fill_from_table(&mut self, dir: &PseudoDir, cookie: u64) -> Outcome<bool> {
        for (name, id) in dir.entries(cookie, &self.compound.request.visitor)? {
            let Ok(name) = Name::new(name) else { continue };
            let entry = Entry { name, cookie: id, file_id: id };
            let is_bare = attributes::detail(self.asked) == Some(Detail::Names);
            if !if is_bare { self.add_bare(entry, Status::Ok)? } else { self.look_up(entry)? } {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn fill(&mut self, dir: &File<'a>, mut after: Cookie) -> Outcome<bool> {
        let detail = attributes::detail(self.asked).unwrap_or(Detail::Names);
        loop {
            let (mut batch, mut had_room) = (Vec::new(), Ok(true));
            let at_end = dir.fs().list(&dir.cx, &dir.node, after, detail, &mut |listed| {
                if batch.len() == BATCH {
                    return ControlFlow::Break(());
                }
                after = listed.cookie;
                match batch.is_empty().then(|| self.add_listed(dir, listed)).flatten() {
                    Some(added) => had_room = added,
                    None => batch.push((listed.name.as_bytes().to_vec(), after, listed.file_id)),
                }
                if had_room == Ok(true) {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            if !had_room? {
                return Ok(false);
            }
            for (name, cookie, file_id) in batch {
                let (name, cookie) = (Name::new(&name)?, cookies::outward(cookie));
                if !self.look_up(Entry { name, cookie, file_id })? {
                    return Ok(false);
                }
            }
            if at_end {
                return Ok(true);
            }
        }
    }

    /// `None` if the listing does not tell enough.
    fn add_listed(&mut self, dir: &File<'a>, listed: &Listed) -> Option<Outcome<bool>> {
        let Listed { name, file_id, .. } = *listed;
        let entry = Entry { name, cookie: cookies::outward(listed.cookie), file_id };
        if attributes::detail(self.asked)? == Detail::Names {
            return Some(self.add_bare(entry, Status::Ok));
        }
        let (id, attrs) =
            listed.id.zip(listed.attrs).filter(|_| !dir.export.may_hold_export(name))?;
        let (compound, asked) = (self.compound, self.asked);
        let subject = Subject::listed(compound, dir.export, id, attrs);
        Some(self.add(entry, |out| subject.put(compound, asked, out)))
    }

    fn look_up(&mut self, entry: Entry) -> Outcome<bool> {
        let (compound, asked) = (self.compound, self.asked);
        let added = compound.child(self.dir, entry.name).and_then(|object| {
            let subject = Subject::mentioned(compound, &object, asked)?;
            self.add(entry, |out| subject.put(compound, asked, out))
        });
        match added {
            Err(Status::NoEnt) => Ok(true),
            Err(status) if status != Status::Delay && asked.contains(attributes::RDATTR_ERROR) => {
                self.add_bare(entry, status)
            }
            added => added,
        }
    }

    fn add_bare(&mut self, entry: Entry, status: Status) -> Outcome<bool> {
        let asked = self.asked;
        self.add(entry, |out| attributes::put_bare(asked, status, entry.file_id, out))
    }

    fn add(&mut self, entry: Entry, put: impl FnOnce(&mut Encoder) -> Outcome) -> Outcome<bool> {
        let start = self.out.position();
        self.out.bool(true);
        self.out.u64(entry.cookie);
        self.out.opaque(entry.name.as_bytes());
        let fits = put(self.out).map(|()| self.out.position() + TRAILER_SIZE <= self.end);
        if fits == Ok(true) {
            self.entries += 1;
        } else {
            self.out.truncate(start);
        }
        fits
    }
}
