//! The contents of files.

use plugin::Event;
use vfs::extent::{MAX_COPY, MAX_OFFSET, allocation_end, copy_len};
use vfs::{Content, Copying, Cx, Delta, Error, Node, Result, Space, Spot, Written};

use super::Driver;
use crate::convert::node_out;
use crate::stand_ins;

impl Driver {
    /// The plug-in is never asked for bytes beyond the size that it has just stated.
    pub(super) fn read_at(
        &self,
        cx: &Cx,
        Spot { file, offset }: Spot,
        count: usize,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        self.require_readable_file(cx, file)?;
        let mut file_now = self.own(file)?;
        if offset.saturating_add(count as u64) >= file_now.attrs.size {
            file_now = node_out(&self.fresh(cx, file)?);
        }
        let rest =
            usize::try_from(file_now.attrs.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let (start, wanted) = (out.len(), count.min(rest));
        if wanted > 0 {
            let read = self.plugin.gather_parts(
                wanted,
                |part| out.extend_from_slice(part),
                |sink| self.ask(cx, |call| call.read(&file_now, offset, wanted, sink)),
            );
            read.inspect_err(|_| out.truncate(start))?;
        }
        Ok(count >= rest || out.len() - start < wanted)
    }

    pub(super) fn write_at(&self, cx: &Cx, at: Spot, data: &[u8]) -> Result<Written> {
        self.change_data(cx, at.file, data.len(), |file| {
            if at.offset.saturating_add(data.len() as u64) > MAX_OFFSET {
                return Err(Error::TooLarge);
            }
            self.ask(cx, |call| call.write(file, at.offset, data))
        })
    }

    pub(super) fn seek_from(&self, cx: &Cx, at: Spot, content: Content) -> Result<Option<u64>> {
        self.require_readable_file(cx, at.file)?;
        let file = node_out(&self.fresh(cx, at.file)?);
        let (size, hole) = (file.attrs.size, content == Content::Hole);
        if at.offset >= size {
            return Ok(None);
        }
        let found = self.try_ask(cx, |call| match call.seek(&file, at.offset, hole) {
            Err(plugin::Error::PAST_THE_END) => Ok(size),
            found => found,
        });
        match found? {
            None => stand_ins::seek(self, cx, at, content),
            Some(found) if found < at.offset => Err(self.plugin.fault("a place before the start")),
            Some(found) => Ok((hole || found < size).then_some(found.min(size))),
        }
    }

    pub(super) fn allocate_at(&self, cx: &Cx, at: Spot, len: u64, space: Space) -> Result<Delta> {
        self.change(cx, at.file, |file| {
            allocation_end(at, len)?;
            self.require_writable_file(cx, file)?;
            self.drop_set_id(cx, file)?;
            let punch = space == Space::Punch;
            self.ask(cx, |call| call.allocate(&node_out(file), at.offset, len, punch))?;
            Ok(Some(Event::DATA))
        })
    }

    pub(super) fn copy_between(
        &self,
        cx: &Cx,
        (from, to): (Spot, Spot),
        len: u64,
        how: Copying,
    ) -> Result<Written> {
        let (source, clone) = (self.fresh(cx, from.file)?, how == Copying::Clone);
        self.require_readable_file(cx, &source)?;
        self.require_writable_file(cx, to.file)?;
        let whole = copy_len(from, source.attrs.size, to, len)?;
        let part = if clone { whole } else { whole.min(MAX_COPY) };
        let most = usize::try_from(part).map_err(|_| Error::TooLarge)?;
        let source = node_out(&source);
        let copied = self.change_data(cx, to.file, most, |target| {
            let count = self
                .ask(cx, |call| call.copy(&source, from.offset, target, to.offset, part, clone))?;
            if clone && count != most { Err(self.plugin.fault("half a clone")) } else { Ok(count) }
        });
        match copied {
            Err(Error::Unsupported) => stand_ins::copy(self, cx, (from, to), len, how),
            Ok(written) if clone => self.settled(cx, &[to.file], written),
            copied => copied,
        }
    }

    /// `put` writes up to `most` bytes, and says how many.
    fn change_data(
        &self,
        cx: &Cx,
        file: &Node,
        most: usize,
        put: impl FnOnce(&plugin::Node) -> Result<usize>,
    ) -> Result<Written> {
        let (verifier, mut count) = (self.verifier(), 0);
        let delta = self.change(cx, file, |file| {
            self.require_writable_file(cx, file)?;
            if most == 0 {
                return Ok(None);
            }
            self.drop_set_id(cx, file)?;
            count = put(&node_out(file))?;
            if !(1..=most).contains(&count) {
                return Err(self.plugin.fault("an impossible count of bytes written"));
            }
            Ok(Some(Event::DATA))
        })?;
        Ok(Written { count, delta, verifier })
    }
}
