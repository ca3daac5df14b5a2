//! The contents of files.
//!
//! Nothing is buffered here. The write verifier is the upstream's, so when that restarts, clients
//! send again whatever it may have lost.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::extent::{MAX_COPY, MAX_OFFSET, copy_len};
use vfs::permission::require_file;
use vfs::watch::Change;
use vfs::{Cx, Delta, Error, Origin, Result, Rights, Spot, Stability, Verifier, Written};

use super::Remote;
use super::calls::Request;
use super::glimpses::Effect;
use super::nodes::File;
use super::wire::{self, COMMIT, READ, WRITE};

const STABILITIES: [Stability; 3] = [Stability::Unstable, Stability::Data, Stability::File];
const COPY_STEP: u64 = 1 << 20;

/// Only NFS clients keep a copy of unstable writes. Those of others are made stable at once, and
/// their verifier never changes.
fn keeps_no_copy(cx: &Cx) -> bool {
    matches!(cx.origin, Origin::Fuse | Origin::Smb(..))
}

impl Remote {
    pub(super) fn read(
        &self,
        cx: &Cx,
        file: &File,
        offset: u64,
        count: usize,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        require_file(&file.attrs)?;
        // Servers refuse such offsets. Some hold longer files than they claim to.
        if offset >= file.mounted.max_file_size.max(file.attrs.size) {
            return self.require(cx, file, Rights::READ).and(Ok(true));
        }
        let (start, end) = (out.len(), offset.saturating_add(count as u64).min(MAX_OFFSET));
        loop {
            let at = offset + (out.len() - start) as u64;
            let count = u32::try_from(end - at).unwrap_or(u32::MAX).min(file.mounted.max_read);
            match self.read_once(cx, file, at, count, out) {
                Ok(false) if offset + ((out.len() - start) as u64) < end => {}
                outcome => return outcome.inspect_err(|_| out.truncate(start)),
            }
        }
    }

    fn read_once(
        &self,
        cx: &Cx,
        file: &File,
        at: u64,
        count: u32,
        to: &mut Vec<u8>,
    ) -> Result<bool> {
        let args = |out: &mut Encoder| {
            out.u64(at);
            out.u32(count);
        };
        let results = |reply: &mut Decoder| {
            let (attrs, len, is_at_end) = (wire::post_op(reply)?, reply.u32()?, reply.bool()?);
            let data = reply.opaque(count as usize)?;
            // Not every server says so when a read ends just where the file does.
            let is_at_end = is_at_end || attrs.is_some_and(|it| at + u64::from(len) >= it.size);
            if data.len() != len as usize || (len == 0 && count > 0 && !is_at_end) {
                return Err(Garbage);
            }
            to.extend_from_slice(data);
            Ok((attrs, is_at_end))
        };
        let asked = Instant::now();
        let (attrs, is_at_end) = self.call(cx, Request::to(file, READ), args, results)?;
        self.glimpses.note(file.key, attrs, asked, Effect::Looks);
        Ok(is_at_end)
    }

    pub(super) fn write(
        &self,
        cx: &Cx,
        file: &File,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        require_file(&file.attrs)?;
        offset
            .checked_add(data.len() as u64)
            .filter(|it| *it <= MAX_OFFSET)
            .ok_or(Error::TooLarge)?;
        let must_last = keeps_no_copy(cx) && cx.durable;
        let stability = if must_last { stability.max(Stability::Data) } else { stability };
        let mut all = self.write_once(cx, file, offset, data, stability)?;
        while all.count < data.len() {
            let (at, rest) = (offset + all.count as u64, &data[all.count..]);
            all = match self.write_once(cx, file, at, rest, stability) {
                Err(Error::NoSpace | Error::OverQuota | Error::TooLarge) => break,
                next => joined(all, next?)?,
            };
        }
        self.feeds.changed(file, Change::Data);
        Ok(all)
    }

    fn write_once(
        &self,
        cx: &Cx,
        file: &File,
        offset: u64,
        data: &[u8],
        stability: Stability,
    ) -> Result<Written> {
        let len = u32::try_from(data.len()).unwrap_or(u32::MAX).min(file.mounted.max_write);
        let args = |out: &mut Encoder| {
            out.u64(offset);
            out.words([len, stability as u32, len]);
        };
        let results = |reply: &mut Decoder| {
            let (wcc, count) = (wire::wcc(reply)?, reply.u32()?);
            let reached = *STABILITIES.get(reply.u32()? as usize).ok_or(Garbage)?;
            (len.min(1)..=len).contains(&count).then_some(()).ok_or(Garbage)?;
            Ok((wcc, count as usize, reached, reply.u64()?))
        };
        let request = Request { data: &data[..len as usize], ..Request::to(file, WRITE) };
        let asked = Instant::now();
        let outcome = self.call(cx, request, args, results);
        let delta = self.delta(cx, file, (asked, Effect::Writes), outcome.map(|it| it.0))?;
        let (_, count, reached, verifier) = outcome?;
        if count > 0 && reached < stability && self.flush(cx, file)? != verifier {
            return Err(Error::Delay);
        }
        Ok(Written { count, delta, verifier: self.verifier(cx, verifier) })
    }

    pub(super) fn commit(&self, cx: &Cx, file: &File) -> Result<Verifier> {
        // Changes to a directory were stable when they returned (RFC 1813, 4.7).
        if file.attrs.is_dir() {
            return Ok(self.verifier(cx, self.last_verifier.load(Relaxed)));
        }
        require_file(&file.attrs)?;
        match self.flush(cx, file) {
            // A program may sync a file that it can only read.
            Err(Error::Denied) if keeps_no_copy(cx) => Ok(Verifier(0)),
            verifier => Ok(self.verifier(cx, verifier?)),
        }
    }

    fn flush(&self, cx: &Cx, file: &File) -> Result<u64> {
        let (asked, whole_file) = (Instant::now(), |out: &mut Encoder| out.words([0; 3]));
        let results = |reply: &mut Decoder| Ok((wire::wcc(reply)?, reply.u64()?));
        let (wcc, verifier) = self.call(cx, Request::to(file, COMMIT), whole_file, results)?;
        self.glimpses.note(file.key, wcc.after, asked, Effect::Looks);
        Ok(verifier)
    }

    fn verifier(&self, cx: &Cx, upstreams: u64) -> Verifier {
        self.last_verifier.store(upstreams, Relaxed);
        Verifier(if keeps_no_copy(cx) { 0 } else { upstreams })
    }

    pub(super) fn copy(&self, cx: &Cx, from: Spot, to: Spot, len: u64) -> Result<Written> {
        let (source, target) = (self.file(from.file)?, self.file(to.file)?);
        require_file(&source.attrs).and(require_file(&target.attrs))?;
        let size = self.getattr(cx, &source.handle, source.key)?.size;
        let len = copy_len(from, size, to, len)?.min(MAX_COPY);
        let step = |done: u64| {
            let mut data = Vec::new();
            let count = usize::try_from(COPY_STEP.min(len - done)).map_err(|_| Error::Io)?;
            self.read(cx, source, from.offset + done, count, &mut data)?;
            self.write(cx, target, to.offset + done, &data, Stability::Unstable)
        };
        let mut all = step(0)?;
        while (all.count as u64) < len {
            match step(all.count as u64) {
                Ok(next) if next.count > 0 => all = joined(all, next)?,
                _ => break,
            }
        }
        Ok(all)
    }
}

/// If the upstream restarted in between, the first part may be lost, and all must be sent again.
fn joined(first: Written, next: Written) -> Result<Written> {
    let delta = Delta { before: first.delta.before, after: next.delta.after };
    let all = Written { count: first.count + next.count, delta, verifier: next.verifier };
    if first.verifier == next.verifier { Ok(all) } else { Err(Error::Delay) }
}
