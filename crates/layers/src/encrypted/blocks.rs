//! Reading a file's blocks. Whoever does so holds its lock.

use vfs::extent::MAX_OFFSET;
use vfs::{Content, Cx, Error, Node, Result};

use super::folder::{Folder, damaged};
use super::keys::{NONCE_LEN, Nonce, OVERHEAD, Place};
use super::layout::{
    self, BLOCK, BLOCK_LEN, HEADER_LEN, MAX_SIZE, SEALED_LEN, ZEROS, block_at, start_of,
};
use super::shared;

/// The most blocks that are held at once: a client's largest transfer, if it is not aligned.
pub(super) const BATCH: u64 = 257;

/// The storage's holes only roughly match the blocks. So many are looked at for the exact edge.
const PROBES: usize = 4;

pub(super) struct Blocks<'a> {
    pub folder: &'a Folder,
    /// With the size that is stored.
    pub file: Node,
}

impl Blocks<'_> {
    pub(super) fn fetch(&self, cx: &Cx, offset: u64, count: usize) -> Result<(Vec<u8>, bool)> {
        let mut bytes = Vec::new();
        let ended = self.folder.fs.read(cx, &self.file, offset, count, &mut bytes)?;
        Ok((bytes, ended))
    }

    /// Of a file that is not empty.
    pub(super) fn id(&self, cx: &Cx) -> Result<Nonce> {
        shared::recall(&self.file).map_or_else(|| self.id_in(&self.fetch(cx, 0, HEADER_LEN)?.0), Ok)
    }

    fn id_in(&self, header: &[u8]) -> Result<Nonce> {
        let id = layout::id_in(header).ok_or_else(|| damaged(&self.file, "has a bad header"))?;
        shared::remember(self.file.key, id, self.file.attrs.ctime);
        Ok(id)
    }

    /// Appends what [`vfs::Fs::read`] does, or on failure nothing.
    pub(super) fn read(
        &self,
        cx: &Cx,
        offset: u64,
        count: usize,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if count == 0 || offset >= MAX_SIZE {
            self.fetch(cx, MAX_OFFSET, 0)?;
            return Ok(offset >= layout::plain_size(self.file.attrs.size));
        }
        let (kept, end) = (out.len(), offset.saturating_add(count as u64).min(MAX_SIZE));
        let mut position = offset;
        while position < end {
            let stop = end.min((position / BLOCK + BATCH) * BLOCK);
            match self.read_batch(cx, position, stop, out) {
                Ok(false) => position = stop,
                Ok(true) => return Ok(true),
                Err(error) => {
                    out.truncate(kept);
                    return Err(error);
                }
            }
        }
        Ok(false)
    }

    fn read_batch(&self, cx: &Cx, start: u64, end: u64, out: &mut Vec<u8>) -> Result<bool> {
        let first = start / BLOCK;
        let from = if first == 0 { 0 } else { start_of(first) };
        let count = length(from, start_of(end.div_ceil(BLOCK)));
        let (stored, ended) = self.fetch(cx, from, count)?;
        if stored.is_empty() {
            return Ok(true);
        }
        let (id, blocks) = match first {
            0 => (self.id_in(&stored)?, &stored[HEADER_LEN..]),
            _ => (self.id(cx)?, &stored[..]),
        };
        out.reserve(length(start, end).min(blocks.len()));
        let mut reached = first * BLOCK;
        for (number, sealed) in (first..).zip(blocks.chunks(SEALED_LEN)) {
            let begins = reached;
            reached += sealed.len().saturating_sub(OVERHEAD) as u64;
            if start <= begins && reached <= end {
                self.open(&id, number, sealed, out)?;
            } else {
                let mut plain = Vec::with_capacity(BLOCK_LEN);
                self.open(&id, number, sealed, &mut plain)?;
                let wanted = length(begins, start)..length(begins, end.min(reached));
                out.extend_from_slice(plain.get(wanted).unwrap_or_default());
            }
        }
        Ok((ended || stored.len() < count) && reached <= end)
    }

    /// Appends the plaintext, which is `OVERHEAD` shorter.
    pub(super) fn open(
        &self,
        id: &Nonce,
        number: u64,
        sealed: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if sealed == ZEROS {
            out.extend_from_slice(&ZEROS[..BLOCK_LEN]);
            return Ok(());
        }
        let place = Place::Block(id, number);
        let opened = self.folder.keys.open(place, sealed, out);
        opened
            .or_else(|_| self.open_cut(place, sealed, out))
            .map_err(|_| damaged(&self.file, format_args!("has a bad block, number {number}")))
    }

    /// A block that was being cut short when the server stopped: the new one, and filler up to the
    /// old one's end. What was to go reads as zeros.
    fn open_cut(&self, place: Place, sealed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let keys = &self.folder.keys;
        let nonce = *sealed.first_chunk().ok_or(Error::Io)?;
        let (marked, filler) = keys.cut(nonce, sealed.len());
        if marked != nonce {
            return Err(Error::Io);
        }
        let filled = sealed.iter().zip(&filler).rev().take_while(|(a, b)| a == b).count();
        let end = out.len() + sealed.len().saturating_sub(OVERHEAD);
        // The tag may happen to end as filler would.
        let mut lengths = (sealed.len() - filled..sealed.len()).take(NONCE_LEN);
        lengths.find(|len| keys.open(place, &sealed[..*len], out).is_ok()).ok_or(Error::Io)?;
        out.resize(end, 0);
        Ok(())
    }

    /// Where it cannot tell cheaply, it takes a hole for data, which is always allowed.
    pub(super) fn seek(&self, cx: &Cx, offset: u64, content: Content) -> Result<Option<u64>> {
        let size = layout::plain_size(self.file.attrs.size);
        let mut block = offset.min(MAX_SIZE) / BLOCK;
        for _ in 0..PROBES {
            let at = vfs::Spot { file: &self.file, offset: start_of(block) };
            let found = self.folder.fs.seek(cx, at, content)?;
            let Some(found) = found.filter(|it| *it < self.file.attrs.size && offset < size) else {
                return Ok(Some(size).filter(|_| content == Content::Hole && offset < size));
            };
            block = block.max(block_at(found));
            let is_hole = self.fetch(cx, start_of(block), SEALED_LEN)?.0 == ZEROS;
            if is_hole == (content == Content::Hole) {
                return Ok(Some(offset.max(block * BLOCK)));
            }
            block += 1;
        }
        Ok(match content {
            Content::Data => Some(block * BLOCK).filter(|found| *found < size),
            Content::Hole => Some(size),
        })
    }
}

/// Of a stretch that is small enough to be in memory. Zero if it runs backwards.
pub(super) fn length(start: u64, end: u64) -> usize {
    usize::try_from(end.saturating_sub(start)).unwrap_or(usize::MAX)
}
