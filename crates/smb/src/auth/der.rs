//! As much of ASN.1's encoding as SPNEGO needs (X.690): one-byte tags and definite lengths.

use crate::status::{Result, Status};

pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const ENUMERATED: u8 = 0x0A;
pub(super) const GENERAL_STRING: u8 = 0x1B;
pub(super) const SEQUENCE: u8 = 0x30;
/// The frame of a first GSS-API token (RFC 2743, 3.1).
pub(super) const APPLICATION: u8 = 0x60;

const MALFORMED: Status = Status::INVALID_PARAMETER;

pub(super) const fn field(number: u8) -> u8 {
    0xA0 | number
}

/// Takes the next element, which must have `tag`, and returns its contents.
pub(super) fn take<'a>(input: &mut &'a [u8], tag: u8) -> Result<&'a [u8]> {
    take_if(input, tag)?.ok_or(MALFORMED)
}

pub(super) fn take_if<'a>(input: &mut &'a [u8], tag: u8) -> Result<Option<&'a [u8]>> {
    let Some(mut rest) = input.strip_prefix(&[tag]) else { return Ok(None) };
    let len = match *rest.split_off_first().ok_or(MALFORMED)? {
        short @ ..=0x7F => short.into(),
        long @ 0x81..=0x84 => {
            let digits = rest.split_off(..usize::from(long & 0x7F)).ok_or(MALFORMED)?;
            digits.iter().fold(0, |len, digit| len << 8 | usize::from(*digit))
        }
        _ => return Err(MALFORMED),
    };
    let contents = rest.split_off(..len).ok_or(MALFORMED)?;
    *input = rest;
    Ok(Some(contents))
}

pub(super) fn wrap(tag: u8, contents: &[u8]) -> Vec<u8> {
    let digits = contents.len().to_be_bytes().into_iter().skip_while(|digit| *digit == 0);
    let mut length: Vec<u8> = digits.collect();
    if !matches!(length[..], [..0x80]) {
        let count = u8::try_from(length.len()).unwrap_or_default();
        length.insert(0, if count == 0 { 0 } else { 0x80 | count });
    }
    [&[tag], &length[..], contents].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_take_the_shortest_form_and_must_fit() {
        let heads: [(usize, &[u8]); 4] =
            [(0, &[4, 0]), (127, &[4, 127]), (128, &[4, 0x81, 128]), (256, &[4, 0x82, 1, 0])];
        for (len, head) in heads {
            let whole = wrap(OCTET_STRING, &vec![7; len]);
            assert_eq!(&whole[..whole.len() - len], head);
            assert_eq!(take(&mut &whole[..], OCTET_STRING).map(<[u8]>::len), Ok(len));
            assert_eq!(take(&mut &whole[..whole.len() - 1], OCTET_STRING), Err(MALFORMED));
        }
        assert_eq!(take(&mut &[4, 0x80, 0, 0][..], OCTET_STRING), Err(MALFORMED));
    }
}
