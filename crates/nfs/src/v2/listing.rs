//! READDIR.

use std::ops::ControlFlow;

use rpc::xdr::{Decoder, Encoder, opaque_size};
use vfs::Detail;
use vfs::permission::require_dir;

use super::wire;
use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::numbers::TRAILER_SIZE;
use crate::request::File;
use crate::v3::listing::each_entry;

pub(super) fn readdir(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, cookie, size) = (wire::handle(args)?, args.u32()?, args.u32()?);
    let dir = call.open(handle)?;
    require_dir(&dir.node.attrs)?;
    let cookies = call.server.cookies.of((dir.export.export_id(), dir.node.id));
    let after = match cookies.widen(cookie) {
        Some(wide) => wide,
        None => search(&dir, cookie)?,
    };
    let start = out.position();
    let end = start + size.min(wire::MAX_DATA) as usize;
    let at_end = each_entry(&dir, after, Detail::Names, &mut |entry| {
        if out.position() + 12 + opaque_size(entry.name.len()) + TRAILER_SIZE > end {
            return ControlFlow::Break(());
        }
        out.bool(true);
        out.u32(wire::folded(entry.file_id));
        out.opaque(entry.name);
        out.u32(cookies.narrow(entry.cookie));
        ControlFlow::Continue(())
    })?;
    if out.position() == start && !at_end {
        return Err(Status::TooSmall.into());
    }
    out.bool(false);
    out.bool(at_end);
    // Only the first page counts: a change shown at every page would keep a listing from ending.
    if cookie == 0 {
        call.note_visit(&dir);
    }
    Ok(())
}

/// Finds the place that a forgotten cookie stood for, as after a restart.
fn search(dir: &File, cookie: u32) -> Outcome<u64> {
    (dir.cx.will_block)();
    let mut found = None;
    each_entry(dir, 0, Detail::Names, &mut |entry| {
        found = super::cookies::may_stand_for(cookie, entry.cookie).then_some(entry.cookie);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found.ok_or(Status::BadCookie)?)
}
