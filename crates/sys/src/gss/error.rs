//! Why a call of the library failed.

use super::library::{Buffer, Library, Output};

/// The bits of a major status that mean failure. The others remark on the order of tokens.
const FAILED: u32 = 0xffff_0000;
const DEFECTIVE_TOKEN: u32 = 9 << 16;
const FAILURE: u32 = 13 << 16;
/// A minor status is this plus an error code of RFC 4120, section 7.5.9.
const PROTOCOL_ERRORS: u32 = (-1_765_328_384_i32).cast_unsigned();
/// MIT's KG_KEYTAB_NOMATCH.
const NO_MATCH_IN_KEYTAB: u32 = 39_756_033;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub cause: Cause,
    pub major: u32,
    pub minor: u32,
    /// May quote a peer, so it has no control characters.
    text: String,
}

/// The failures that call for different remedies.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Cause {
    NoLibrary,
    ClockSkew,
    Expired,
    /// The ticket and the keytab have different versions of the key.
    KeyVersion,
    /// The keytab's key does not open the ticket.
    WrongKey,
    NoKey,
    Replay,
    /// The session key is not for AES.
    UnsupportedCipher,
    Other,
}

impl Error {
    pub fn new(cause: Cause, text: &str) -> Self {
        Self { cause, major: FAILURE, minor: 0, text: printable(text) }
    }

    pub fn defective(text: &str) -> Self {
        Self { major: DEFECTIVE_TOKEN, ..Self::new(Cause::Other, text) }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(Cause::Other, &error.to_string())
    }
}

impl Library {
    /// Makes a call, which is given the place for its minor status. Returns the major status.
    pub(super) fn check(&'static self, call: impl FnOnce(&mut u32) -> u32) -> Result<u32, Error> {
        let mut minor = 0;
        let major = call(&mut minor);
        if major & FAILED == 0 {
            return Ok(major);
        }
        let cause = match minor.wrapping_sub(PROTOCOL_ERRORS) {
            31 => Cause::WrongKey,
            32 => Cause::Expired,
            33 | 37 => Cause::ClockSkew,
            34 => Cause::Replay,
            35 | 45 => Cause::NoKey,
            44 => Cause::KeyVersion,
            _ if minor == NO_MATCH_IN_KEYTAB => Cause::NoKey,
            _ => Cause::Other,
        };
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let mut text = Output(self, Buffer::EMPTY);
        // SAFETY: the mechanism may be null, and the other pointers are to live values.
        unsafe { (self.display_status)(&mut 0, status, kind, None, &mut 0, &mut text.1) };
        Err(Error { cause, major, minor, text: printable(&String::from_utf8_lossy(text.bytes())) })
    }
}

fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '"' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}
