//! Text as it travels.

use crate::status::{Result, Status};

/// Refuses an odd length, and half of a surrogate pair.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let (units, []) = bytes.as_chunks() else { return Err(Status::INVALID_PARAMETER) };
    let mut text = String::with_capacity(units.len());
    for letter in char::decode_utf16(units.iter().map(|unit| u16::from_le_bytes(*unit))) {
        text.push(letter.map_err(|_| Status::OBJECT_NAME_INVALID)?);
    }
    Ok(text)
}

pub(crate) fn encode(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// In bytes, once encoded.
pub(crate) fn len(text: &str) -> usize {
    2 * text.encode_utf16().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_only_whole_text() {
        let clef = [b'a', 0, 0x34, 0xD8, 0x1E, 0xDD];
        assert_eq!((encode("a𝄞"), len("a𝄞")), (clef.to_vec(), 6));
        assert_eq!(decode(&clef).as_deref(), Ok("a𝄞"));
        assert_eq!(decode(&clef[..4]), Err(Status::OBJECT_NAME_INVALID));
        assert_eq!(decode(&clef[..3]), Err(Status::INVALID_PARAMETER));
    }
}
