//! Attributes, permissions, and what changes do to them.

use std::time::Instant;

use rpc::xdr::{Decoder, Encoder};
use vfs::permission::{allows, require_file};
use vfs::watch::Change;
use vfs::{Cx, Delta, Error, Kind, New, Result, Rights, SetAttrs, Time, Volume};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::nodes::File;
use super::wire::{self, ACCESS, FSSTAT, READLINK, SETATTR, Wcc};

/// The bits of ACCESS.
const READ: u32 = 0x01;
const LOOKUP: u32 = 0x02;
const MODIFY: u32 = 0x04;
const EXECUTE: u32 = 0x20;

impl Remote {
    /// To be called after each attempt at a change, since one that fails may have got half-way.
    pub(super) fn delta(
        &self,
        cx: &Cx,
        file: &File,
        (asked, effect): (Instant, Effect),
        outcome: Result<Wcc>,
    ) -> Result<Delta> {
        let last_seen = self.glimpses.last(file.key).unwrap_or(file.attrs);
        self.glimpses.note(file.key, outcome.ok().and_then(|wcc| wcc.after), asked, effect);
        let Wcc { before, after } = outcome?;
        let after = after.map_or_else(|| self.getattr(cx, &file.handle, file.key), Ok)?;
        // Where the upstream does not say, the last look stands in, as in Linux's client.
        let before = before.unwrap_or(last_seen.before());
        Ok(Delta { before, after: self.opens.shown(file.key, after) })
    }

    pub(super) fn set_attrs(
        &self,
        cx: &Cx,
        file: &File,
        set: &SetAttrs,
        if_ctime: Option<Time>,
    ) -> Result<Delta> {
        let set = SetAttrs { mode: set.mode.filter(|_| file.attrs.kind != Kind::Symlink), ..*set };
        if set.size.is_some() {
            require_file(&file.attrs)?;
        }
        wire::require_expressible(&set)?;
        if set == SetAttrs::default() {
            let after = self.opens.shown(file.key, self.getattr(cx, &file.handle, file.key)?);
            let is_as_expected = if_ctime.is_none_or(|ctime| ctime == after.ctime);
            let delta = Delta { before: after.before(), after };
            return is_as_expected.then_some(delta).ok_or(Error::Changed);
        }
        let args = |out: &mut Encoder| {
            wire::put_set_attrs(out, &set);
            out.bool(if_ctime.is_some());
            if_ctime.into_iter().for_each(|ctime| wire::put_time(out, ctime));
        };
        // Not every server keeps other calls from coming between its "before" and "after".
        let _alone = self.name_locks.lock(cx, &[(file.key, b"")])?;
        let (asked, last_seen) = (Instant::now(), self.glimpses.last(file.key));
        let outcome = self.call(cx, Request::to(file, SETATTR).minding(set.gid), args, wire::wcc);
        let before = last_seen.map(|attrs| attrs.before());
        let outcome = outcome.map(|wcc| Wcc { before: wcc.before.or(before), ..wcc });
        let delta = self.delta(cx, file, (asked, Effect::Alters), outcome)?;
        self.feeds
            .changed(file, if set.size.is_some() { Change::Data } else { Change::Attributes });
        Ok(delta)
    }

    pub(super) fn access(&self, cx: &Cx, file: &File) -> Result<Rights> {
        let execute = if file.attrs.is_dir() { LOOKUP } else { EXECUTE };
        let asked = Instant::now();
        let (attrs, granted) = self.call(
            cx,
            Request::to(file, ACCESS),
            |out| out.u32(READ | MODIFY | execute),
            |reply| Ok((wire::post_op(reply)?, reply.u32()?)),
        )?;
        self.glimpses.note(file.key, attrs, asked, Effect::Looks);
        let meanings = [(READ, Rights::READ), (MODIFY, Rights::WRITE), (execute, Rights::EXECUTE)];
        let mut rights: Rights =
            meanings.into_iter().filter(|(bit, _)| granted & bit != 0).map(|it| it.1).collect();
        // MODIFY takes search permission too, so without that it says nothing.
        if file.attrs.is_dir() && !rights.contains(Rights::EXECUTE) {
            rights.set(Rights::WRITE, allows(&cx.caller, &file.attrs, None, Rights::WRITE));
        }
        Ok(rights)
    }

    /// With the allowances of `read` and `write`.
    pub(super) fn require(&self, cx: &Cx, file: &File, wanted: Rights) -> Result<()> {
        require_file(&file.attrs)?;
        if wanted.is_empty() {
            return Ok(());
        }
        let mut rights = self.access(cx, file)?;
        if rights.contains(Rights::EXECUTE) {
            rights |= Rights::READ;
        }
        // If the mode allows what the upstream does not, its export is the reason.
        if cx.caller.uid == file.attrs.uid {
            rights |= Rights::from_bits_truncate(!file.attrs.mode >> 6);
        }
        rights.contains(wanted).then_some(()).ok_or(Error::Denied)
    }

    pub(super) fn read_link(&self, cx: &Cx, file: &File) -> Result<Vec<u8>> {
        if file.attrs.kind != Kind::Symlink {
            return Err(Error::Invalid);
        }
        let results = |reply: &mut Decoder| {
            wire::post_op(reply)?;
            Ok(reply.opaque(New::MAX_TARGET_LEN)?.to_vec())
        };
        let target = self.call(cx, Request::to(file, READLINK), |_| (), results)?;
        if target.contains(&0) { Err(Error::Io) } else { Ok(target) }
    }

    pub(super) fn volume(&self, cx: &Cx, file: &File) -> Result<Volume> {
        let results = |reply: &mut Decoder| {
            wire::post_op(reply)?;
            Ok(Volume {
                total_bytes: reply.u64()?,
                free_bytes: reply.u64()?,
                available_bytes: reply.u64()?,
                total_files: reply.u64()?,
                free_files: reply.u64()?,
                max_file_size: file.mounted.max_file_size,
                max_links: file.mounted.max_links,
                max_name_len: file.mounted.max_name_len,
                max_target_len: New::MAX_TARGET_LEN,
                max_xattr_name_len: vfs::xattr::MAX_NAME_LEN,
                has_acls: file.mounted.has_acls,
                has_xattrs: false,
                can_clone: false,
                immutable: false,
            })
        };
        self.call(cx, Request::to(file, FSSTAT), |_| (), results)
    }
}
