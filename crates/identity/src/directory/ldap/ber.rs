//! As much of BER, the encoding of LDAP, as it takes to see how large and how deep a message is.

use std::io::{self, Read};

/// Of elements within elements. An entry's values lie within five.
const MAX_DEPTH: usize = 16;
/// In the tag of an element that holds others.
const CONSTRUCTED: u8 = 0x20;

/// An element's tag, and the length of its contents. `None` if that is left open, which LDAP
/// forbids, or takes more than four bytes.
pub(super) fn header(from: &mut impl Read) -> io::Result<Option<(u8, u32)>> {
    let (mut start, mut length) = ([0; 2], [0; 4]);
    from.read_exact(&mut start)?;
    match start {
        [tag, short @ ..=0x7f] => Ok(Some((tag, short.into()))),
        [tag, long @ 0x81..=0x84] => {
            from.read_exact(&mut length[usize::from(0x84 - long)..])?;
            Ok(Some((tag, u32::from_be_bytes(length))))
        }
        _ => Ok(None),
    }
}

/// Takes one element from the front of `bytes`, and returns its tag and its contents.
pub(super) fn take<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (tag, length) = header(bytes).ok()??;
    Some((tag, bytes.split_off(..length as usize)?))
}

/// Whether `bytes` are whole elements, of which none lies within more than [`MAX_DEPTH`] others.
pub(super) fn is_shallow(bytes: &[u8]) -> bool {
    fits(bytes, 0)
}

fn fits(mut bytes: &[u8], depth: usize) -> bool {
    while !bytes.is_empty() {
        let Some((tag, contents)) = take(&mut bytes) else { return false };
        if depth > MAX_DEPTH || tag & CONSTRUCTED != 0 && !fits(contents, depth + 1) {
            return false;
        }
    }
    true
}
