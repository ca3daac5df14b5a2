//! MIC and Wrap tokens (RFC 4121, section 4.2), made and read where they lie.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::error::Unspecified;
use rustix::rand::{GetRandomFlags, getrandom};
use sys::gss::{Cause, Error, Terms};

use crate::cipher::{BLOCK, BaseKey, MAX_CHECKSUM, Opener, Sealer, Signer};

/// The bytes in front of a sealed message: the token's header, and a confounder.
pub const SEAL_HEADER: usize = HEADER + BLOCK;
const HEADER: usize = 16;

type Header = [u8; HEADER];

const MIC_TOKEN: [u8; 2] = [4, 4];
const WRAP_TOKEN: [u8; 2] = [5, 4];
const FILLER: u8 = 0xff;

const SENT_BY_ACCEPTOR: u8 = 1;
const SEALED: u8 = 2;
const ACCEPTOR_SUBKEY: u8 = 4;
/// The others are to be ignored.
const KNOWN_FLAGS: u8 = SENT_BY_ACCEPTOR | SEALED | ACCEPTOR_SUBKEY;

/// Where a Wrap token's header says how far the rest is rotated: RRC.
const ROTATION: Range<usize> = 6..8;

/// The key usages (section 2) and the flag of one side's tokens.
struct Side {
    seal: u32,
    sign: u32,
    flag: u8,
}

const ACCEPTOR: Side = Side { seal: 22, sign: 23, flag: SENT_BY_ACCEPTOR };
const INITIATOR: Side = Side { seal: 24, sign: 25, flag: 0 };

/// The keys that a client and a server share, for any number of threads at once.
///
/// It numbers the tokens that it makes. The peer's numbers are authenticated but may come in any
/// order, so the caller must detect replays, as RPCSEC_GSS does (RFC 2203, section 5.2.2).
pub struct Context {
    signer: Signer,
    sealer: Sealer,
    flags: u8,
    next_number: AtomicU64,
    peer_signer: Signer,
    opener: Opener,
    peer_flags: u8,
}

/// A message integrity code.
#[derive(Clone, Copy)]
pub struct Mic {
    bytes: [u8; HEADER + MAX_CHECKSUM],
    len: usize,
}

impl Deref for Mic {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Context {
    /// Takes over from the library. Fails unless the key is for AES.
    pub fn new(made: sys::gss::Context) -> Result<Self, Error> {
        Self::on_terms(&made.export()?.terms())
    }

    fn on_terms(terms: &Terms) -> Result<Self, Error> {
        let base = BaseKey::new(terms.cipher, terms.key).ok_or_else(|| {
            let text = format!("the session key has encryption type {}, not AES", terms.cipher);
            Error::new(Cause::UnsupportedCipher, &text)
        })?;
        let (own, peer) =
            if terms.is_initiator { (INITIATOR, ACCEPTOR) } else { (ACCEPTOR, INITIATOR) };
        let subkey = if terms.is_acceptor_subkey { ACCEPTOR_SUBKEY } else { 0 };
        Ok(Self {
            signer: base.signer(own.sign).map_err(failure)?,
            sealer: base.sealer(own.seal).map_err(failure)?,
            flags: own.flag | subkey,
            next_number: terms.next_number.into(),
            peer_signer: base.signer(peer.sign).map_err(failure)?,
            opener: base.opener(peer.seal).map_err(failure)?,
            peer_flags: peer.flag | subkey,
        })
    }

    pub fn mic(&self, message: &[u8]) -> Mic {
        let header = self.header(MIC_TOKEN, self.flags, FILLER);
        let checksum = self.signer.sign(&[message, &header]);
        let mut mic = Mic { bytes: [0; _], len: HEADER + checksum.bytes().len() };
        mic.bytes[..HEADER].copy_from_slice(&header);
        mic.bytes[HEADER..mic.len].copy_from_slice(checksum.bytes());
        mic
    }

    pub fn verify(&self, message: &[u8], mic: &[u8]) -> Result<(), Error> {
        let parts = mic.split_first_chunk().filter(|(header, _)| {
            is_of_kind(header, MIC_TOKEN, self.peer_flags) && header[4..8] == [FILLER; 4]
        });
        let (header, checksum) = parts.ok_or(Unspecified).map_err(refusal)?;
        self.peer_signer.verify(&[message, header], checksum).map_err(refusal)
    }

    /// Turns `buffer[start..]`, which is [`SEAL_HEADER`] spare bytes and then a message, into an
    /// encrypted token. After an error it may still hold the message.
    pub fn seal(&self, buffer: &mut Vec<u8>, start: usize) -> Result<(), Error> {
        let header = self.header(WRAP_TOKEN, self.flags | SEALED, 0);
        buffer.reserve(HEADER + MAX_CHECKSUM);
        buffer.extend_from_slice(&header);
        let (front, data) = buffer[start..].split_at_mut(HEADER);
        front.copy_from_slice(&header);
        if getrandom(&mut data[..BLOCK], GetRandomFlags::empty()) != Ok(BLOCK) {
            return Err(Error::new(Cause::Other, "the system gives no random bytes"));
        }
        let checksum = self.sealer.seal(data).map_err(failure)?;
        buffer.extend_from_slice(checksum.bytes());
        Ok(())
    }

    /// Decrypts a token, and returns where in it the message is. One that is only signed fails.
    /// A token that fails is wiped, as some types can be checked only once they are decrypted.
    pub fn unseal(&self, token: &mut [u8]) -> Result<Range<usize>, Error> {
        self.open(token).inspect_err(|_| token.fill(0)).map_err(refusal)
    }

    fn open(&self, token: &mut [u8]) -> Result<Range<usize>, Unspecified> {
        let (header, sealed) = token.split_first_chunk_mut().ok_or(Unspecified)?;
        if !is_of_kind(header, WRAP_TOKEN, self.peer_flags | SEALED) {
            return Err(Unspecified);
        }
        let [extra, rotation] = [4, ROTATION.start]
            .map(|at| usize::from(u16::from_be_bytes([header[at], header[at + 1]])));
        sealed.rotate_left(rotation.checked_rem(sealed.len()).ok_or(Unspecified)?);
        let opened = self.opener.open(sealed)?;
        // Only the copy of the header is authenticated. It was made before the rotation.
        let (padded, copy) = opened.split_last_chunk::<HEADER>().ok_or(Unspecified)?;
        header[ROTATION].copy_from_slice(&copy[ROTATION]);
        let len = padded.len().checked_sub(BLOCK + extra).filter(|_| header == copy);
        len.map(|len| SEAL_HEADER..SEAL_HEADER + len).ok_or(Unspecified)
    }

    /// `counts` fills the four bytes that are EC and RRC in a Wrap token.
    fn header(&self, id: [u8; 2], flags: u8, counts: u8) -> Header {
        let mut header = [counts; HEADER];
        header[..4].copy_from_slice(&[id[0], id[1], flags, FILLER]);
        header[8..].copy_from_slice(&self.next_number.fetch_add(1, Relaxed).to_be_bytes());
        header
    }
}

fn is_of_kind(header: &Header, id: [u8; 2], flags: u8) -> bool {
    header[..2] == id && header[2] & KNOWN_FLAGS == flags && header[3] == FILLER
}

/// The same for every fault, so that none tells a forger anything.
fn refusal(_: Unspecified) -> Error {
    Error::defective("the token is malformed or altered")
}

fn failure(_: Unspecified) -> Error {
    Error::new(Cause::Other, "the cipher failed")
}

#[cfg(test)]
mod tests;
