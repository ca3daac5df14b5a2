//! READDIR and READDIRPLUS.
//!
//! Cookies stay good for ever, so the verifier is always zero.

use std::ops::ControlFlow;

use rpc::xdr::{Decoder, Encoder, opaque_size};
use vfs::permission::require_dir;
use vfs::{Attrs, Detail, Error, Listed, NodeId};

use super::wire;
use crate::cookies::{self, AFTER_DOT, AFTER_DOTS};
use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::numbers::TRAILER_SIZE;
use crate::request::File;
use crate::turns::Visit;

/// Linux carries on from a page of this many entries even if the directory has changed.
const FULL_PAGE: usize = 128;

pub(super) fn readdir(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, cookie, _verifier) = (wire::handle(args)?, args.u64()?, args.u64()?);
    let size = args.u32()?;
    let dir = call.open(handle)?;
    list(call, out, &dir, cookie, Room { plus: false, names: size, total: size })
}

pub(super) fn readdirplus(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, cookie, _verifier) = (wire::handle(args)?, args.u64()?, args.u64()?);
    let room = Room { plus: true, names: args.u32()?, total: args.u32()? };
    let dir = call.open(handle)?;
    if !dir.export.options().readdirplus {
        return Err(Status::NotSupp.into());
    }
    list(call, out, &dir, cookie, room)
}

/// What the client asked for.
struct Room {
    plus: bool,
    /// Bytes of file ids, names and cookies.
    names: u32,
    total: u32,
}

fn list(call: &mut Exchange, out: &mut Encoder, dir: &File, cookie: u64, room: Room) -> Outcome {
    require_dir(&dir.node.attrs)?;
    if cookie > cookies::LAST {
        return Err(Status::BadCookie.into());
    }
    let start = out.position();
    out.fixed(&[0; 4 + wire::ATTRS_SIZE]);
    out.u64(0);
    let mut page = Page {
        call,
        dir,
        end: start + room.total.min(call.max_transfer) as usize,
        names_left: if room.names == 0 { usize::MAX } else { room.names as usize },
        plus: room.plus,
        entries: 0,
        out,
    };
    let detail = if room.plus { Detail::AttributesAndIds } else { Detail::Names };
    let at_end = each_entry(dir, cookie, detail, &mut |entry| page.add(entry))?;
    let (entries, end) = (page.entries, page.end);
    if (entries == 0 && !at_end) || out.position() + TRAILER_SIZE > end {
        return Err(Status::TooSmall.into());
    }
    out.bool(false);
    out.bool(at_end);
    if !at_end && entries < FULL_PAGE {
        call.visit = Visit::ShortPage;
    }
    wire::fill_in(out, start, |out| call.put_attrs(out, dir));
    Ok(())
}

pub(crate) struct Entry<'a> {
    pub name: &'a [u8],
    pub file_id: u64,
    pub cookie: u64,
    details: Option<(&'a NodeId, &'a Attrs)>,
}

/// Like [`vfs::Fs::list`], but with `.` and `..`.
pub(crate) fn each_entry(
    dir: &File,
    cookie: u64,
    detail: Detail,
    sink: &mut dyn FnMut(Entry) -> ControlFlow<()>,
) -> Outcome<bool> {
    let File { cx, node, export } = dir;
    let dots = |name, file_id, cookie| Entry { name, file_id, cookie, details: None };
    if cookie < AFTER_DOT && sink(dots(b".", node.attrs.file_id, AFTER_DOT)).is_break() {
        return Ok(false);
    }
    if cookie < AFTER_DOTS {
        let parent = match export.fs.parent(cx, node) {
            Ok(parent) => parent.attrs.file_id,
            Err(Error::Denied) => node.attrs.file_id,
            Err(error) => return Err(error.into()),
        };
        if sink(dots(b"..", parent, AFTER_DOTS)).is_break() {
            return Ok(false);
        }
    }
    Ok(export.fs.list(cx, node, cookies::inward(cookie), detail, &mut |entry: &Listed| {
        sink(Entry {
            name: entry.name.as_bytes(),
            file_id: entry.file_id,
            cookie: cookies::outward(entry.cookie),
            details: entry
                .id
                .as_ref()
                .zip(entry.attrs.as_ref())
                .filter(|_| !export.may_hold_stricter(entry.name)),
        })
    })?)
}

struct Page<'a, 'b> {
    call: &'a Exchange<'a>,
    dir: &'a File<'a>,
    out: &'a mut Encoder<'b>,
    end: usize,
    names_left: usize,
    plus: bool,
    entries: usize,
}

impl Page<'_, '_> {
    fn add(&mut self, Entry { name, file_id, cookie, details }: Entry) -> ControlFlow<()> {
        let name_size = 8 + opaque_size(name.len()) + 8;
        if name_size > self.names_left && self.entries > 0 {
            return ControlFlow::Break(());
        }
        let (start, export) = (self.out.position(), &self.dir.export);
        self.out.bool(true);
        self.out.u64(file_id);
        self.out.opaque(name);
        self.out.u64(cookie);
        if self.plus {
            let attrs = details.map(|(id, attrs)| self.call.mentioned(export, id, attrs));
            wire::put_optional_attrs(self.out, attrs.as_ref());
            self.out.bool(details.is_some());
            if let Some((id, _)) = details {
                self.out.opaque(export.handle(id).as_bytes());
            }
        }
        if self.out.position() + TRAILER_SIZE > self.end {
            self.out.truncate(start);
            return ControlFlow::Break(());
        }
        self.names_left = self.names_left.saturating_sub(name_size);
        self.entries += 1;
        ControlFlow::Continue(())
    }
}
