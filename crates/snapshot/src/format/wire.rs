//! The one bounded reader behind every binary object. Numbers are big-endian.

use vfs::Time;

use super::{Malformed, require};

pub(super) struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    /// Reads items until `bytes` are used up.
    pub(super) fn all<T>(
        bytes: &'a [u8],
        item: impl Fn(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        let (mut input, mut items) = (Self(bytes), Vec::new());
        while !input.0.is_empty() {
            items.push(item(&mut input)?);
        }
        items.shrink_to_fit();
        Ok(items)
    }

    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or_else(|| Malformed::new("it ends inside a record"))
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let bytes = self.bytes(N)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    pub(super) fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    pub(super) fn time(&mut self) -> Result<Time, Malformed> {
        let secs = i64::from_be_bytes(self.array()?);
        checked_time(secs, u32::from_be_bytes(self.array()?))
    }

    /// Bytes that follow their length.
    pub(super) fn text(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u16()?;
        self.bytes(length.into())
    }
}

pub(super) fn checked_time(secs: i64, nanos: u32) -> Result<Time, Malformed> {
    require(nanos < Time::NANOS_PER_SEC, "a time has too many nanoseconds")?;
    Ok(Time { secs, nanos })
}

pub(super) fn put_time(out: &mut Vec<u8>, time: Time) {
    out.extend(time.secs.to_be_bytes());
    out.extend(time.nanos.to_be_bytes());
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &[u8]) {
    // No decoder accepts a text of the highest length.
    out.extend(u16::try_from(text.len()).unwrap_or(u16::MAX).to_be_bytes());
    out.extend(text);
}
