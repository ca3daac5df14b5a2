//! CLOSE, and every other way in which an open ends.

use std::sync::Arc;

use super::durable;
use super::file::Turn;
use super::lease::LeaseName;
use super::open::{CreateOptions, Open};
use crate::call::Call;
use crate::metadata::{self, Facts, streams};
use crate::server::Server;
use crate::status::Result;
use crate::tree::{Ending, Tree};
use crate::wire::Writer;

const POSTQUERY_ATTRIBUTES: u16 = 0x1;

/// The open is closed even if this fails, which says that its file could not be deleted.
pub(crate) fn close(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(24)?;
    let flags = body.u16()?;
    body.skip(4)?;
    let open = call.open(&mut body)?;
    let facts = (flags & POSTQUERY_ATTRIBUTES != 0).then(|| facts(call, &open).ok()).flatten();
    end(&open)?;
    match facts {
        Some(facts) => {
            open.slots.files.view(facts).put(out.u16(60).u16(POSTQUERY_ATTRIBUTES).u32(0))
        }
        None => _ = out.u16(60).zeros(58),
    }
    Ok(())
}

pub(super) fn facts(call: &Call, open: &Open) -> Result<Facts> {
    let file = metadata::File { fs: call.fs, cx: &call.cx, node: &open.node(call)? };
    Ok(match open.stream() {
        Some(name) => Facts::of(file).of_stream(streams::len(file, &name).unwrap_or(0)),
        None => Facts::of(file),
    })
}

/// Ends what was opened through a tree. The tree then ends those of its requests that still wait.
pub(crate) fn tree_ended(server: &Arc<Server>, tree: &Arc<Tree>, ending: Ending) {
    let opens = server.opens.leave(tree.id);
    // First, or closing one open could give its lock to the next.
    opens.iter().for_each(|open| open.file.turn().end_lock_waits(open));
    let may_return = matches!(ending, Ending::Lost | Ending::LoggedOff);
    for open in opens.iter().filter(|open| !(may_return && durable::preserve(open))) {
        end(open).ok();
    }
}

pub(super) fn end(open: &Arc<Open>) -> Result<()> {
    end_if(open, |_| true)
}

/// May be called during a turn.
pub(super) fn soon_if_orphan(open: &Arc<Open>) {
    if open.is_orphan() {
        let orphan = Arc::clone(open);
        open.file.server.later.soon(move || _ = end_if(&orphan, Open::is_orphan));
    }
}

pub(super) fn end_if(open: &Arc<Open>, is_due: impl Fn(&Open) -> bool) -> Result<()> {
    let mut turn = open.file.turn();
    turn.stream_of(open)?;
    if !is_due(open) {
        return Ok(());
    }
    if open.options.contains(CreateOptions::DELETE_ON_CLOSE)
        && !super::deletion::is_dir_with_entries(open)
    {
        turn.doom(open);
    }
    turn.take_out(open)?;
    let deleted = turn.carry_out_dooms();
    turn.streams.retain(|stream| !stream.opens.is_empty());
    turn.settle();
    drop(turn);
    open.slots.closed();
    deleted
}

impl Turn<'_> {
    fn take_out(&mut self, open: &Arc<Open>) -> Result<()> {
        let opens = &self.file.server.opens;
        self.end_lock_waits(open);
        let stream = self.stream_of(open)?;
        stream.opens.retain(|other| !Arc::ptr_eq(other, open));
        stream.locks.remove_all(open.id.persistent);
        if let Some(name) = open.lease.filter(|name| stream.holders(*name).next().is_none()) {
            stream.leases.retain(|lease| lease.name != name);
            if let LeaseName::Key(key) = name {
                opens.leases.lock().remove(&key);
            }
        }
        open.claim.iter().for_each(locks::Open::give_up_all);
        open.whence.lock().is_closed = true;
        opens.remove(open);
        if open.durable.is_some() {
            opens.expiries.lock().remove(&open.id.persistent);
        }
        Ok(())
    }
}
