//! The one bounded way to read what a client sent.

use super::{FileId, FileTime};
use crate::status::{Result, Status};

const MALFORMED: Status = Status::INVALID_PARAMETER;

/// A position in a message. Anything that reaches outside the message is `INVALID_PARAMETER`.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    message: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(message: &'a [u8]) -> Self {
        Self { message, position: 0 }
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// What has not been read yet.
    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.message[self.position..]
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        let bytes = self.rest().get(..len).ok_or(MALFORMED)?;
        self.position += len;
        Ok(bytes)
    }

    pub(crate) fn skip(&mut self, len: usize) -> Result<()> {
        self.bytes(len).map(drop)
    }

    /// Skips to the next multiple of `unit`.
    pub(crate) fn align(&mut self, unit: usize) -> Result<()> {
        self.skip(self.position.next_multiple_of(unit) - self.position)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| MALFORMED)
    }

    pub(crate) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub(crate) fn time(&mut self) -> Result<FileTime> {
        self.array().map(i64::from_le_bytes).map(FileTime)
    }

    pub(crate) fn file_id(&mut self) -> Result<FileId> {
        Ok(FileId { persistent: self.u64()?, volatile: self.u64()? })
    }

    /// The buffer that an offset and a length describe. The offset counts from the start of the
    /// message, and may not lead back into what has been read. An empty buffer's is ignored.
    pub(crate) fn buffer(&self, offset: impl Into<u32>, len: impl Into<u32>) -> Result<&'a [u8]> {
        let (offset, len) = (offset.into() as usize, len.into() as usize);
        if len == 0 {
            return Ok(&[]);
        }
        let gap = offset.checked_sub(self.position).ok_or(MALFORMED)?;
        self.rest().get(gap..).and_then(|from| from.get(..len)).ok_or(MALFORMED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_lies_between_the_fixed_part_and_the_end() {
        let mut reader = Reader::new(&[1, 2, 3, 4, 5]);
        assert_eq!(reader.u16(), Ok(0x0201));
        assert_eq!(reader.buffer(3_u16, 2_u16), Ok(&[4, 5][..]));
        assert_eq!(reader.buffer(u32::MAX, 0_u32), Ok(&[][..]));
        for (offset, len) in [(1, 1), (3, 3), (6, 1), (u32::MAX, u32::MAX)] {
            assert_eq!(reader.buffer(offset, len), Err(MALFORMED));
        }
        assert_eq!(reader.u32(), Err(MALFORMED));
    }
}
