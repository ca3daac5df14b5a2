//! Signing and sealing messages where they lie, on any number of threads at once.
//!
//! The library lets one thread use a context at a time, so each busy thread gets a copy, imported
//! from one export. Copies repeat each other's token numbers. That is harmless with the tokens of
//! RFC 4121, where no key or nonce derives from the number, and with a peer that does not check the
//! numbers, as in RPCSEC_GSS. Older tokens are refused: RC4 would reuse its key stream.

use std::ops::{Deref, Range};
use std::ptr::null_mut;

use parking_lot::Mutex;

use super::library::{Buffer, Handle, Library, Output, Part, RawContext};
use super::{Cause, Error};

/// The bytes in front of a sealed message: the token's header, and a confounder of one block.
pub const SEAL_HEADER: usize = 2 * TOKEN_HEADER;
const TOKEN_HEADER: usize = 16;
/// Room for a header and a checksum, which is 24 bytes at most (RFC 8009).
const MAX_TRAILER: usize = 64;

const MIC_TOKEN_ID: [u8; 2] = [4, 4];
const WRAP_TOKEN_ID: [u8; 2] = [5, 4];

// The types of a `Part`.
const DATA: u32 = 1;
const HEADER: u32 = 2;
const TRAILER: u32 = 7;
const STREAM: u32 = 10;
const MIC_TOKEN: u32 = 12;

/// The keys that a client and a server share.
pub struct Context {
    exported: Output,
    idle: Mutex<Vec<RawContext>>,
}

/// A message integrity code.
#[derive(Clone, Copy)]
pub struct Mic {
    bytes: [u8; MAX_TRAILER],
    len: usize,
}

impl Deref for Mic {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Context {
    pub(super) fn new(mut made: RawContext) -> Result<Self, Error> {
        let library = made.0;
        let mut exported = Output(library, Buffer::EMPTY);
        // SAFETY: the context is live. The call frees it and sets the handle to null.
        library.check(|minor| unsafe {
            (library.export_sec_context)(minor, &mut made.1, &mut exported.1)
        })?;
        Ok(Self { exported, idle: Mutex::default() })
    }

    /// The length of its exported form, which grows with the ticket, as each copy does.
    pub fn size(&self) -> usize {
        self.exported.bytes().len()
    }

    /// Frees the copies that a busy time has left, but for one.
    pub fn shrink(&self) {
        self.idle.lock().truncate(1);
    }

    pub fn mic(&self, message: &[u8]) -> Result<Mic, Error> {
        let mut bytes = [0; MAX_TRAILER];
        let mut parts =
            [Part(DATA, Buffer::of(message)), Part(MIC_TOKEN, Buffer::writable(&mut bytes))];
        // SAFETY: there are two parts. The message is only read, and the token is written only
        // within its length, which is then cut to what was used.
        self.call(|library, minor, context| unsafe {
            (library.get_mic_iov)(minor, context, 0, parts.as_mut_ptr(), 2)
        })?;
        let len = parts[1].1.len;
        if !bytes.starts_with(&MIC_TOKEN_ID) {
            return Err(Error::new(Cause::ObsoleteCipher, "the session key is for DES or RC4"));
        }
        Ok(Mic { bytes, len })
    }

    pub fn verify(&self, message: &[u8], mic: &[u8]) -> Result<(), Error> {
        check_kind(mic, MIC_TOKEN_ID)?;
        // The library takes the token as writable.
        let mut copy = [0; MAX_TRAILER];
        let copy = copy.get_mut(..mic.len()).ok_or_else(|| Error::defective("a long checksum"))?;
        copy.copy_from_slice(mic);
        let mut parts = [Part(DATA, Buffer::of(message)), Part(MIC_TOKEN, Buffer::writable(copy))];
        // SAFETY: there are two parts, and with a token of this kind the message is only read.
        self.call(|library, minor, context| unsafe {
            (library.verify_mic_iov)(minor, context, null_mut(), parts.as_mut_ptr(), 2)
        })
    }

    /// Turns `buffer[start..]`, which is [`SEAL_HEADER`] spare bytes and then a message, into an
    /// encrypted token. After an error it may still hold the message.
    pub fn seal(&self, buffer: &mut Vec<u8>, start: usize) -> Result<(), Error> {
        let (mut trailer, mut is_secret) = ([0; MAX_TRAILER], 0);
        let (header, message) = buffer[start..].split_at_mut(SEAL_HEADER);
        let mut parts = [
            Part(HEADER, Buffer::writable(header)),
            Part(DATA, Buffer::writable(message)),
            Part(TRAILER, Buffer::writable(&mut trailer)),
        ];
        // SAFETY: there are three parts, each written only within its length.
        self.call(|library, minor, context| unsafe {
            (library.wrap_iov)(minor, context, 1, 0, &mut is_secret, parts.as_mut_ptr(), 3)
        })?;
        let [header_len, _, trailer_len] = parts.map(|part| part.1.len);
        if is_secret == 0 || header_len != SEAL_HEADER {
            return Err(Error::new(Cause::ObsoleteCipher, "the cipher is not of RFC 4121"));
        }
        buffer.extend_from_slice(&trailer[..trailer_len]);
        Ok(())
    }

    /// Decrypts a token, and returns where in it the message is. One that is only signed fails.
    pub fn unseal(&self, token: &mut [u8]) -> Result<Range<usize>, Error> {
        check_kind(token, WRAP_TOKEN_ID)?;
        let (base, len, mut is_secret) = (token.as_ptr().addr(), token.len(), 0);
        let mut parts = [Part(STREAM, Buffer::writable(token)), Part(DATA, Buffer::EMPTY)];
        // SAFETY: there are two parts. The token is written only within its length, and the second
        // part is made to point into it.
        self.call(|library, minor, context| unsafe {
            (library.unwrap_iov)(minor, context, &mut is_secret, null_mut(), parts.as_mut_ptr(), 2)
        })?;
        let message = &parts[1].1;
        let start = message.start.addr().wrapping_sub(base);
        match start.checked_add(message.len) {
            Some(end) if end <= len && is_secret != 0 => Ok(start..end),
            _ => Err(Error::defective("the message was not encrypted")),
        }
    }

    /// Lends a copy that no other thread has.
    fn call(&self, call: impl FnOnce(&Library, &mut u32, Handle) -> u32) -> Result<(), Error> {
        let idle = self.idle.lock().pop();
        let copy = idle.map_or_else(|| self.import(), Ok)?;
        let result = copy.0.check(|minor| call(copy.0, minor, copy.1));
        self.idle.lock().push(copy);
        result.map(drop)
    }

    fn import(&self) -> Result<RawContext, Error> {
        let library = Library::get()?;
        let (mut copy, import) = (RawContext(library, null_mut()), library.import_sec_context);
        // SAFETY: the bytes are the library's own export, and are only read.
        library.check(|minor| unsafe { import(minor, &self.exported.1, &mut copy.1) })?;
        Ok(copy)
    }
}

/// The library picks its parser by what a token says it is, and those for older tokens rely on keys
/// that a newer context lacks.
fn check_kind(token: &[u8], id: [u8; 2]) -> Result<(), Error> {
    if token.len() > TOKEN_HEADER && token.starts_with(&id) {
        return Ok(());
    }
    Err(Error::defective("the token is short or of the wrong kind"))
}
