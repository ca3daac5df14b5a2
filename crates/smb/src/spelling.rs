//! How a stored name is spelled to a client, and back.
//!
//! A stored name is any bytes, and Windows has no way to say many of them. Those characters travel
//! in Unicode's private area, at the places that macOS and Linux's client use, so these show the
//! name as it is stored. Every stored name has one spelling, which leads back to it.

use std::borrow::Cow;

/// `U+F001` to `U+F01F` stand for control characters, and these follow.
const STAND_INS: u32 = 0xF000;
const RESERVED: [char; 8] = ['"', '*', ':', '<', '>', '?', '\\', '|'];
const FINAL_SPACE: char = '\u{F028}';
const FINAL_DOT: char = '\u{F029}';

/// `U+EF80` to `U+EFFF` stand for bytes that are not UTF-8.
const RAW_BYTES: u32 = 0xEF00;

/// The name that a client is shown.
pub(crate) fn shown(stored: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(stored)
        && !text.ends_with([' ', '.'])
        && text.chars().all(|c| stand_in(c, false).is_none() && stands_for(c, true).is_none())
    {
        return Cow::Borrowed(text);
    }
    let (mut name, mut rest) = (String::new(), stored.len());
    for chunk in stored.utf8_chunks() {
        for c in chunk.valid().chars() {
            rest -= c.len_utf8();
            match stands_for(c, rest == 0) {
                // A stand-in that is itself stored must not be taken for one.
                Some(_) => name.extend(c.encode_utf8(&mut [0; 4]).bytes().filter_map(raw)),
                None => name.push(stand_in(c, rest == 0).unwrap_or(c)),
            }
        }
        rest -= chunk.invalid().len();
        name.extend(chunk.invalid().iter().copied().filter_map(raw));
    }
    Cow::Owned(name)
}

/// The bytes that one component of a client's path means. They are yet to be checked as a
/// [`vfs::Name`]: a stand-in can spell `..`.
pub(crate) fn stored(shown: &str) -> Cow<'_, [u8]> {
    if shown.is_ascii() {
        return Cow::Borrowed(shown.as_bytes());
    }
    let mut name = Vec::with_capacity(shown.len());
    for (at, c) in shown.char_indices() {
        match stands_for(c, at + c.len_utf8() == shown.len()) {
            Some(byte) => name.push(byte),
            None => name.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Cow::Owned(name)
}

/// Windows compares names by their capitals, a character at a time.
pub(crate) fn capital(c: char) -> char {
    let mut capitals = c.to_uppercase();
    capitals.next().filter(|_| capitals.len() == 0).unwrap_or(c)
}

pub(crate) fn is_alike(one: &str, other: &str) -> bool {
    one.chars().map(capital).eq(other.chars().map(capital))
}

fn stand_in(c: char, is_last: bool) -> Option<char> {
    let place = match c {
        ' ' => return is_last.then_some(FINAL_SPACE),
        '.' => return is_last.then_some(FINAL_DOT),
        '\u{1}'..='\u{1F}' => u32::from(c),
        _ => RESERVED.iter().zip(0x20..).find(|(reserved, _)| **reserved == c)?.1,
    };
    char::from_u32(STAND_INS + place)
}

fn stands_for(c: char, is_last: bool) -> Option<u8> {
    let [.., low] = u32::from(c).to_be_bytes();
    match c {
        '\u{EF80}'..='\u{EFFF}' | '\u{F001}'..='\u{F01F}' => Some(low),
        '\u{F020}'..='\u{F027}' => u8::try_from(RESERVED[usize::from(low - 0x20)]).ok(),
        FINAL_SPACE => is_last.then_some(b' '),
        FINAL_DOT => is_last.then_some(b'.'),
        _ => None,
    }
}

fn raw(byte: u8) -> Option<char> {
    char::from_u32(RAW_BYTES + u32::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_characters_go_where_other_systems_put_them() {
        assert_eq!(shown("plain é.txt".as_bytes()), "plain é.txt");
        assert_eq!(shown(b"a:b?\n"), "a\u{F022}b\u{F025}\u{F00A}");
        assert_eq!(shown(b"a. b."), "a. b\u{F029}");
        assert_eq!(shown(b"caf\xE9 "), "caf\u{EFE9}\u{F028}");
    }

    #[test]
    fn every_name_has_a_legal_spelling_that_leads_back_to_it() {
        let texts = ["a", ".", " ", "\\", "\t", "é", "\u{F022}", "\u{F029}", "\u{EFE9}", "😀"];
        let pieces: Vec<&[u8]> =
            texts.iter().map(|text| text.as_bytes()).chain([&b"\xEF"[..], b"\x80", b""]).collect();
        let pairs = || pieces.iter().flat_map(|a| pieces.iter().map(move |b| [*a, *b].concat()));
        for name in pairs().flat_map(|a| pairs().map(move |b| [&a[..], &b].concat())) {
            let spelled = shown(&name);
            assert_eq!(stored(&spelled), name);
            assert!(!spelled.ends_with([' ', '.']) && !spelled.contains(['\\', '\t']));
        }
    }
}
