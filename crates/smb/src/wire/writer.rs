//! Building a message at the end of a buffer.

use super::FileTime;

/// Positions count from where the message starts. In a reply that is its header, as offsets do.
pub(crate) struct Writer<'a> {
    buffer: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self { start: buffer.len(), buffer }
    }

    /// A structure within the message, whose positions count from its own start.
    pub(crate) fn nested(&mut self) -> Writer<'_> {
        Writer::new(self.buffer)
    }

    pub(crate) fn position(&self) -> usize {
        self.buffer.len() - self.start
    }

    /// The whole buffer, to be appended to.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer
    }

    pub(crate) fn truncate(&mut self, position: usize) {
        self.buffer.truncate(self.start + position);
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.extend_from_slice(bytes);
        self
    }

    pub(crate) fn zeros(&mut self, len: usize) -> &mut Self {
        self.buffer.resize(self.buffer.len() + len, 0);
        self
    }

    /// Pads to the next multiple of `unit`.
    pub(crate) fn align(&mut self, unit: usize) -> &mut Self {
        self.zeros(self.position().next_multiple_of(unit) - self.position())
    }

    pub(crate) fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    /// A length or an offset. One that does not fit saturates, so that no client takes it.
    pub(crate) fn len16(&mut self, len: usize) -> &mut Self {
        self.u16(len.try_into().unwrap_or(u16::MAX))
    }

    pub(crate) fn len32(&mut self, len: usize) -> &mut Self {
        self.u32(len.try_into().unwrap_or(u32::MAX))
    }

    pub(crate) fn time(&mut self, time: impl Into<FileTime>) -> &mut Self {
        self.bytes(&time.into().0.to_le_bytes())
    }

    pub(crate) fn file_id(&mut self, id: super::FileId) -> &mut Self {
        self.u64(id.persistent).u64(id.volatile)
    }

    pub(crate) fn utf16(&mut self, text: &str) -> &mut Self {
        self.buffer.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        self
    }

    /// Begins an entry of a list that starts at position zero, and whose entries each start with
    /// the distance to the next. `last` is kept at the position of the newest.
    pub(crate) fn start_entry(&mut self, last: &mut usize, alignment: usize) {
        let position = self.align(alignment).position();
        if position > 0 {
            self.patch_len32(*last, position - *last);
        }
        *last = position;
    }

    /// Overwrites what was written at `position`.
    fn patch(&mut self, position: usize, bytes: &[u8]) {
        self.buffer[self.start + position..][..bytes.len()].copy_from_slice(bytes);
    }

    pub(crate) fn patch_len16(&mut self, position: usize, len: usize) {
        self.patch(position, &u16::try_from(len).unwrap_or(u16::MAX).to_le_bytes());
    }

    pub(crate) fn patch_len32(&mut self, position: usize, len: usize) {
        self.patch(position, &u32::try_from(len).unwrap_or(u32::MAX).to_le_bytes());
    }
}
