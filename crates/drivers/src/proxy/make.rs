//! Making files.

use std::time::Instant;

use rpc::xdr::{Decoder, Encoder};
use vfs::permission::new_owner;
use vfs::watch::Change;
use vfs::{At, Cx, Delta, New, Node, Result, SetAttrs};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::wire::{self, CREATE, Handle, MKDIR, MKNOD, SYMLINK};

/// The `createmode3` that fails if the name is taken.
const GUARDED: u32 = 1;

impl Remote {
    pub(super) fn make(&self, cx: &Cx, at: At, new: New, set: &SetAttrs) -> Result<(Node, Delta)> {
        let (dir, name) = (self.dir(at.dir)?, at.name.as_bytes());
        let set = completed(cx, new, set)?;
        let procedure = match new {
            New::File => CREATE,
            New::Directory => MKDIR,
            New::Symlink(_) => SYMLINK,
            New::BlockDevice(_) | New::CharDevice(_) | New::Socket | New::Fifo => MKNOD,
        };
        let args = |out: &mut Encoder| {
            out.opaque(name);
            put_new(out, new, &set);
        };
        let results = |reply: &mut Decoder| {
            Ok((reply.optional(Handle::decode)?, wire::post_op(reply)?, wire::wcc(reply)?))
        };

        let _lock = self.name_locks.lock(cx, &[(dir.key, name)])?;
        let asked = Instant::now();
        let request = Request { creates: Some((dir.key, name)), ..Request::to(dir, procedure) };
        let outcome = self.call(cx, request.minding(set.gid), args, results);
        let delta = self.delta(cx, dir, (asked, Effect::Writes), outcome.map(|it| it.2))?;
        let file = match outcome? {
            (Some(handle), attrs, _) => {
                self.fetch(cx, &dir.mounted, handle, attrs.map(|attrs| (attrs, asked)))?
            }
            (None, ..) => self.find(cx, dir, name)?,
        };
        self.feeds.named(&file, dir.key, name, Change::Added);
        Ok((self.node(cx, file)?, delta))
    }
}

/// What servers differ on is settled here.
fn completed(cx: &Cx, new: New, set: &SetAttrs) -> Result<SetAttrs> {
    let mode = match new {
        New::Symlink(target) => New::check_target(target).and(Ok(0o777))?,
        _ => set.mode.unwrap_or(new.private_mode()),
    };
    let size = set.size.filter(|_| new == New::File);
    wire::require_expressible(set)?;
    let (uid, gid) = new_owner(&cx.caller, set)?;
    Ok(SetAttrs { mode: Some(mode), uid, gid, size, ..*set })
}

fn put_new(out: &mut Encoder, new: New, set: &SetAttrs) {
    match new {
        New::File => out.u32(GUARDED),
        New::Directory | New::Symlink(_) => {}
        _ => wire::put_kind(out, new.kind()),
    }
    wire::put_set_attrs(out, set);
    match new {
        New::Symlink(target) => out.opaque(target),
        New::BlockDevice(device) | New::CharDevice(device) => {
            out.words([device.major, device.minor]);
        }
        _ => {}
    }
}
