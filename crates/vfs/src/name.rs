//! Names that cannot lead anywhere but to a direct child.

use std::fmt;

use crate::{Error, Result};

/// One path component: not empty, not `.` or `..`, and free of `/` and NUL.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    pub const MAX_LEN: usize = 255;

    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        if bytes.len() > Self::MAX_LEN {
            Err(Error::NameTooLong)
        } else if matches!(bytes, b"" | b"." | b"..") || bytes.iter().any(|b| matches!(b, b'/' | 0))
        {
            Err(Error::Invalid)
        } else {
            Ok(Self(bytes))
        }
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

/// Room for one name at a time, which needs no second check. It starts empty.
pub struct NameSlot {
    len: usize,
    bytes: [u8; Name::MAX_LEN],
}

impl NameSlot {
    pub const EMPTY: Self = Self { len: 0, bytes: [0; _] };

    #[inline]
    pub fn put(&mut self, Name(name): Name) {
        self.bytes[..name.len()].copy_from_slice(name);
        self.len = name.len();
    }

    /// Leaves it empty.
    #[inline]
    pub fn take(&mut self) -> Option<Name<'_>> {
        let len = std::mem::take(&mut self.len);
        (len > 0).then(|| Name(&self.bytes[..len]))
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_single_components_are_names() {
        for bad in [&b""[..], b".", b"..", b"a/b", b"/", b"../x", b"a\0b"] {
            assert_eq!(Name::new(bad), Err(Error::Invalid));
        }
        for good in [&b"..."[..], b" ", b"\xff\n", &[b'x'; 255]] {
            assert_eq!(Name::new(good).map(Name::as_bytes), Ok(good));
        }
        assert_eq!(Name::new(&[b'x'; 256]), Err(Error::NameTooLong));
    }
}
