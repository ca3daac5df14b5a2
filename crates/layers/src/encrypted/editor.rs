//! Changing a file's blocks. Whoever does so holds its lock alone.
//!
//! After each call on the storage the file is valid, so a server that stops between two loses
//! nothing that it has acknowledged. Every change is made as the caller. The rest of a block that is
//! changed in part is read as the owner if need be, and never leaves this file.

use std::borrow::Cow;

use vfs::{
    Before, Cx, Delta, Error, Node, Result, SetAttrs, Space, Spot, Stability, Verifier, Written,
};

use super::blocks::{BATCH, Blocks, length};
use super::folder::Folder;
use super::keys::{NONCE_LEN, Nonce, OVERHEAD, Place, fill_randomly, random};
use super::layout::{
    self, BLOCK, BLOCK_LEN, HEADER_LEN, SEALED_LEN, ZEROS, block_at, start_of, stored_size,
    within_block,
};
use super::shared::{self, Interrupted};
use super::side_files::or_as_owner;

pub(super) struct Editor<'a> {
    cx: &'a Cx<'a>,
    /// Its file has the attributes that the last step left.
    blocks: Blocks<'a>,
    before: Before,
    /// Of the first step, so that the loss of any shows.
    verifier: Verifier,
    pub stability: Stability,
    id: Option<Nonce>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(folder: &'a Folder, cx: &'a Cx, file: &Node) -> Result<Self> {
        let mut file = layout::stored_node(file);
        // Writing nothing checks the caller, and gives the size as it is now that it is locked.
        let probe =
            folder.fs.write(&Cx { durable: false, ..*cx }, &file, 0, &[], Stability::Unstable)?;
        file.attrs = probe.delta.after;
        let (before, verifier, stability) = (file.attrs.before(), probe.verifier, Stability::Data);
        let blocks = Blocks { folder, file };
        let mut editor = Self { cx, blocks, before, verifier, stability, id: None };
        if let Some(write) = shared::interrupted(editor.file().key) {
            shared::set_interrupted(editor.file().key, None);
            editor.put(write.offset, &write.bytes).1?;
        }
        editor.stability = if cx.durable { Stability::File } else { Stability::Unstable };
        Ok(editor)
    }

    pub(super) fn file(&self) -> &Node {
        &self.blocks.file
    }

    pub(super) fn size(&self) -> u64 {
        layout::plain_size(self.file().attrs.size)
    }

    pub(super) fn finish(self, count: usize) -> Written {
        let Node { key, attrs, .. } = self.blocks.file;
        if let Some(id) = self.id.filter(|_| attrs.size > 0) {
            shared::remember(key, id, attrs.ctime);
        }
        let delta = layout::shown_delta(Delta { before: self.before, after: attrs });
        Written { count, delta, verifier: self.verifier }
    }

    /// If `change` fails for good, the file is no longer than it was.
    pub(super) fn or_cut_back<T>(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let size = self.size();
        change(self).inspect_err(|error| {
            if self.size() > size && *error != Error::Delay {
                self.resize(size, &SetAttrs::default()).ok();
            }
        })
    }

    /// Returns how much of `data`, which is not empty, there was room for.
    pub(super) fn write(&mut self, offset: u64, data: &[u8]) -> Result<usize> {
        self.fill_last_block(offset / BLOCK)?;
        let mut done = 0;
        while done < data.len() {
            let position = offset + done as u64;
            let room = length(position, (position / BLOCK + BATCH) * BLOCK);
            let batch = &data[done..data.len().min(done + room)];
            match self.write_batch(position, batch) {
                Ok(count) if count == batch.len() => done += count,
                Ok(count) => return Ok(done + count),
                Err(error) if done > 0 && error != Error::Delay => break,
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// Only the last block may be short, so it is filled with zeros before `next` is used.
    fn fill_last_block(&mut self, next: u64) -> Result<()> {
        let (size, used) = (self.size(), within_block(self.size()));
        if used > 0 && size / BLOCK < next {
            self.write_batch(size, &ZEROS[used..BLOCK_LEN])?;
        }
        Ok(())
    }

    fn write_batch(&mut self, offset: u64, data: &[u8]) -> Result<usize> {
        let (first, end) = (offset / BLOCK, offset + data.len() as u64);
        let (id, mut stored) = self.id_and_header()?;
        if first > 0 && !stored.is_empty() {
            self.put(0, &stored).1?;
            stored.clear();
        }
        let from = start_of(first) - stored.len() as u64;
        let mut nonces = vec![Nonce::default(); length(first, end.div_ceil(BLOCK))];
        fill_randomly(nonces.as_flattened_mut())?;
        stored.reserve(nonces.len() * SEALED_LEN);
        for (number, nonce) in (first..).zip(&nonces) {
            let plain = self.merged(&id, number, offset, data)?;
            self.blocks.folder.keys.seal(nonce, Place::Block(&id, number), &plain, &mut stored)?;
        }
        let old_end = self.file().attrs.size;
        let (count, Err(error)) = self.put(from, &stored) else { return Ok(data.len()) };
        if count == 0 || error == Error::Delay {
            return Err(error);
        }
        let torn = block_at(from + count as u64);
        let (begins, tear) = (start_of(torn), from + count as u64);
        let sealed = &stored[length(from, begins).min(stored.len())..];
        self.mend(&id, torn, &sealed[..sealed.len().min(SEALED_LEN)], tear, old_end)?;
        Some(length(offset, torn * BLOCK)).filter(|count| *count > 0).ok_or(error)
    }

    /// What a block is to hold, once `data` has been written at `offset`.
    fn merged<'d>(
        &self,
        id: &Nonce,
        number: u64,
        offset: u64,
        data: &'d [u8],
    ) -> Result<Cow<'d, [u8]>> {
        let begins = number * BLOCK;
        let part = &data[length(offset, begins)..length(offset, begins + BLOCK).min(data.len())];
        let (skipped, old_len) =
            (length(begins, offset), length(begins, self.size()).min(BLOCK_LEN));
        if skipped == 0 && part.len() >= old_len {
            return Ok(part.into());
        }
        let mut plain = if old_len > 0 { self.load(id, number)? } else { Vec::new() };
        plain.resize(plain.len().max(skipped + part.len()), 0);
        plain[skipped..][..part.len()].copy_from_slice(part);
        Ok(plain.into())
    }

    /// The storage ran out at `tear`, within the block that was to be `sealed`. Makes that valid
    /// again, with no more room than it had.
    fn mend(
        &mut self,
        id: &Nonce,
        torn: u64,
        sealed: &[u8],
        tear: u64,
        old_end: u64,
    ) -> Result<()> {
        let (begins, ends) = (start_of(torn), start_of(torn + 1));
        let cut_at = |size| SetAttrs { size: Some(size), ..SetAttrs::default() };
        if old_end <= begins {
            self.set(&cut_at(if tear < begins { 0 } else { begins }))
        } else if old_end < ends && old_end <= tear {
            let mut plain = Vec::new();
            self.blocks.open(id, torn, sealed, &mut plain)?;
            plain.truncate(length(begins, old_end).saturating_sub(OVERHEAD));
            self.rewrite_shorter(id, torn, &plain)?;
            self.set(&cut_at(old_end))
        } else {
            let rest = self.reading(|cx| self.blocks.fetch(cx, tear, length(tear, ends)))?.0;
            let was_hole = rest.len() >= NONCE_LEN && ZEROS.starts_with(&rest);
            if was_hole { self.put(begins, &ZEROS[..length(begins, tear)]).1 } else { Ok(()) }
        }
    }

    /// Sets the size, and with it the attributes in `also`.
    pub(super) fn resize(&mut self, size: u64, also: &SetAttrs) -> Result<()> {
        let (last, used) = (size / BLOCK, within_block(size));
        if size > self.size() && used > 0 {
            self.write(size - 1, &[0])?;
        } else if size > self.size() {
            self.fill_last_block(last)?;
            let (_, header) = self.id_and_header()?;
            self.put(0, &header).1?;
        } else if size < self.size() && used > 0 {
            let (id, _) = self.id_and_header()?;
            let plain = self.load(&id, last)?;
            self.rewrite_shorter(&id, last, plain.get(..used).ok_or(Error::Io)?)?;
        } else if size == 0 {
            shared::forget(self.file().key);
        }
        // A stump of a block has no size of its own to be cut to.
        let stored = if size == self.size() { self.file().attrs.size } else { stored_size(size) };
        self.set(&SetAttrs { size: Some(stored), ..*also })
    }

    /// No single call both rewrites a block and cuts the file. So the new block comes first, with
    /// filler by which a reader finds its end if the cut never follows.
    fn rewrite_shorter(&mut self, id: &Nonce, number: u64, plain: &[u8]) -> Result<()> {
        let (keys, mut stored) = (&self.blocks.folder.keys, Vec::new());
        let room = length(start_of(number), self.file().attrs.size).min(SEALED_LEN);
        let (nonce, filler) = keys.cut(random()?, room);
        keys.seal(&nonce, Place::Block(id, number), plain, &mut stored)?;
        stored.extend(filler.iter().skip(stored.len()));
        match self.put(start_of(number), &stored) {
            // Only a hole needs new room, and it must stay one.
            (count @ 1.., Err(error)) if error != Error::Delay && ZEROS.starts_with(plain) => {
                self.put(start_of(number), &ZEROS[..count]).1.and(Err(error))
            }
            (_, result) => result,
        }
    }

    pub(super) fn set(&mut self, set: &SetAttrs) -> Result<()> {
        let Blocks { folder, file } = &mut self.blocks;
        file.attrs = folder.fs.set_attrs(self.cx, file, set, None)?.after;
        Ok(())
    }

    /// The offsets are those of the storage.
    pub(super) fn allocate(&mut self, start: u64, end: u64, space: Space) -> Result<()> {
        let Blocks { folder, file } = &mut self.blocks;
        let at = Spot { file, offset: start };
        file.attrs = folder.fs.allocate(self.cx, at, end - start, space)?.after;
        Ok(())
    }

    /// The header is for a file that has none yet, and is otherwise empty.
    fn id_and_header(&mut self) -> Result<(Nonce, Vec<u8>)> {
        let (id, header) = match self.id {
            _ if self.file().attrs.size == 0 => random().map(|id| (id, layout::header(&id)))?,
            Some(id) => (id, Vec::new()),
            None if self.file().attrs.size == HEADER_LEN as u64 => {
                random().map(|id| (id, layout::header(&id)))?
            }
            None => (self.reading(|cx| self.blocks.id(cx))?, Vec::new()),
        };
        if !header.is_empty() {
            shared::forget(self.file().key);
        }
        self.id = Some(id);
        Ok((id, header))
    }

    fn load(&self, id: &Nonce, number: u64) -> Result<Vec<u8>> {
        let (sealed, _) = self.reading(|cx| self.blocks.fetch(cx, start_of(number), SEALED_LEN))?;
        let mut plain = Vec::with_capacity(BLOCK_LEN);
        self.blocks.open(id, number, &sealed, &mut plain).and(Ok(plain))
    }

    fn reading<T>(&self, read: impl FnMut(&Cx) -> Result<T>) -> Result<T> {
        or_as_owner(self.cx, self.file(), read)
    }

    /// Writes to the storage. Returns how much it took, and why no more.
    fn put(&mut self, start: u64, bytes: &[u8]) -> (usize, Result<()>) {
        let (Blocks { folder, file }, mut done) = (&mut self.blocks, 0);
        while done < bytes.len() {
            let (offset, rest) = (start + done as u64, &bytes[done..]);
            match folder.fs.write(self.cx, file, offset, rest, self.stability) {
                Ok(Written { count: 0, .. }) => return (done, Err(Error::NoSpace)),
                Ok(written) => (done, file.attrs) = (done + written.count, written.delta.after),
                Err(Error::Delay) => {
                    let write = Interrupted { offset: start, bytes: bytes.to_vec() };
                    shared::set_interrupted(file.key, Some(write));
                    return (done, Err(Error::Delay));
                }
                Err(error) => return (done, Err(error)),
            }
        }
        (done, Ok(()))
    }
}
