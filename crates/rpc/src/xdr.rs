//! External Data Representation (RFC 4506), decoded in place and encoded into a growing buffer.

use std::os::fd::BorrowedFd;

use net::Splice;

/// The bytes are not an encoding of the expected type, or exceed its stated maximum.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("malformed XDR")]
pub struct Garbage;

/// Every item is padded to a multiple of this many bytes.
const UNIT: usize = 4;

/// The encoded size of `len` bytes of variable-length data, with length word and padding.
#[inline]
pub const fn opaque_size(len: usize) -> usize {
    UNIT + len + padding(len)
}

#[inline]
const fn padding(len: usize) -> usize {
    len.wrapping_neg() % UNIT
}

/// Reads items from the front of a slice. It never allocates, whatever lengths the peer claims.
#[derive(Clone, Debug)]
pub struct Decoder<'a> {
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Garbage> {
        self.fixed().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Garbage> {
        self.fixed().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn bool(&mut self) -> Result<bool, Garbage> {
        match self.u32()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(Garbage),
        }
    }

    /// Fixed-length opaque data.
    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Garbage> {
        self.padded(N)?.try_into().map_err(|_| Garbage)
    }

    /// Variable-length opaque data, or a string, of at most `max` bytes.
    #[inline]
    pub fn opaque(&mut self, max: usize) -> Result<&'a [u8], Garbage> {
        let len = self.u32()? as usize;
        if len > max {
            return Err(Garbage);
        }
        self.padded(len)
    }

    /// A boolean, then the item if it is true.
    #[inline]
    pub fn optional<T>(
        &mut self,
        item: impl FnOnce(&mut Self) -> Result<T, Garbage>,
    ) -> Result<Option<T>, Garbage> {
        self.bool()?.then(|| item(self)).transpose()
    }

    /// The bytes not yet decoded. Looking at them does not consume them.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Padding must be present, but clients exist that do not zero it.
    #[inline]
    fn padded(&mut self, len: usize) -> Result<&'a [u8], Garbage> {
        let (bytes, rest) = self.rest.split_at_checked(len).ok_or(Garbage)?;
        self.rest = rest.get(padding(len)..).ok_or(Garbage)?;
        Ok(bytes)
    }
}

/// Appends items to a buffer. What the buffer held before is left alone, and need not be aligned.
pub struct Encoder<'a> {
    buffer: &'a mut Vec<u8>,
    start: usize,
    splice: Option<&'a Splice<'a>>,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self { start: buffer.len(), buffer, splice: None }
    }

    /// For a reply that goes to its socket as it is: neither kept, nor signed, nor encrypted.
    pub(crate) fn splicing(buffer: &'a mut Vec<u8>, splice: Option<&'a Splice<'a>>) -> Self {
        Self { splice, ..Self::new(buffer) }
    }

    /// Appends the start of a range of `file` by reference, if that can be done, and returns how
    /// many bytes it took. They need no padding, and [`Self::position`] does not count them.
    pub fn splice(&mut self, file: BorrowedFd, offset: u64, count: usize) -> usize {
        self.splice.map_or(0, |splice| splice.insert(self.position(), file, offset, count))
    }

    /// Whether [`Self::buffer`] lacks part of what has been encoded.
    pub fn has_spliced(&self) -> bool {
        self.splice.is_some_and(Splice::has_pages)
    }

    #[inline]
    pub fn u32(&mut self, value: u32) {
        self.buffer.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn u64(&mut self, value: u64) {
        self.buffer.extend_from_slice(&value.to_be_bytes());
    }

    /// Several of [`Self::u32`], with one check for room.
    #[inline]
    pub fn words<const N: usize>(&mut self, values: [u32; N]) {
        self.buffer.extend_from_slice(values.map(u32::to_be_bytes).as_flattened());
    }

    /// The same for [`Self::u64`].
    #[inline]
    pub fn hypers<const N: usize>(&mut self, values: [u64; N]) {
        self.buffer.extend_from_slice(values.map(u64::to_be_bytes).as_flattened());
    }

    #[inline]
    pub fn bool(&mut self, value: bool) {
        self.u32(value.into());
    }

    /// Fixed-length opaque data, padded.
    #[inline]
    pub fn fixed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.pad();
    }

    /// Variable-length opaque data, or a string.
    ///
    /// # Panics
    /// If it is 4 GiB or longer, which XDR cannot express.
    #[inline]
    pub fn opaque(&mut self, bytes: &[u8]) {
        self.u32(u32::try_from(bytes.len()).expect("opaque data is shorter than 4 GiB"));
        self.fixed(bytes);
    }

    /// Where the next item will start, as an index into [`Self::buffer`].
    #[inline]
    pub fn position(&self) -> usize {
        self.buffer.len()
    }

    /// Discards everything encoded since `position`.
    #[inline]
    pub fn truncate(&mut self, position: usize) {
        self.buffer.truncate(position);
        if let Some(splice) = self.splice {
            splice.truncate(position);
        }
    }

    /// Replaces the word that was encoded at `position`.
    #[inline]
    pub fn patch_u32(&mut self, position: usize, value: u32) {
        self.buffer[position..position + UNIT].copy_from_slice(&value.to_be_bytes());
    }

    /// The buffer itself, so that file data can be read straight into it. Call [`Self::pad`] after.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer
    }

    /// Appends zeros up to the next multiple of four bytes.
    #[inline]
    pub fn pad(&mut self) {
        // A whole word and a cut are cheaper than a run of unknown length.
        let len = self.buffer.len();
        self.u32(0);
        self.buffer.truncate(len + padding(len.wrapping_sub(self.start)));
    }
}
