//! The keys that derive from the master key, and what each one does. Their libraries wipe them.

use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::hmac;
use data_encoding::BASE64URL_NOPAD;
use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};
use sys::cipher::Gcm;
use vfs::{Error, Result};
use zeroize::Zeroizing;

use super::eme::{self, Eme};

pub(super) type Key = Zeroizing<[u8; 32]>;

/// A block's nonce, a file's id, or a directory's IV.
pub(super) type Nonce = [u8; NONCE_LEN];

pub(super) const NONCE_LEN: usize = 16;

/// The part of a cut block's nonce that is random: 96 bits, as is usual for GCM.
const CUT_RANDOM_LEN: usize = 12;

/// What sealing adds: a nonce before, and a tag after.
pub(super) const OVERHEAD: usize = NONCE_LEN + Gcm::TAG_LEN;

/// Where a sealed block belongs. It opens nowhere else.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// A link's target, an attribute's value, or the master key.
    Nowhere,
    Block(&'a Nonce, u64),
}

pub(super) struct Keys {
    contents: Gcm,
    names: Eme,
    filler: hmac::Key,
}

impl Keys {
    pub(super) fn derive(master: &Key) -> Result<Self> {
        let secret = Salt::new(HKDF_SHA256, &[]).extract(&**master);
        let key = |purpose: &str| {
            let mut key = Key::default();
            let info = [purpose.as_bytes()];
            let filled = secret.expand(&info, HKDF_SHA256).and_then(|it| it.fill(&mut *key));
            filled.map(|()| key).map_err(|_| Error::Io)
        };
        Ok(Self {
            contents: Gcm::new(&*key("AES-GCM file content encryption")?).or(Err(Error::Io))?,
            names: Eme::new(&*key("EME filename encryption")?).or(Err(Error::Io))?,
            filler: hmac::Key::new(hmac::HMAC_SHA256, &*key("Tabard filler of a cut block")?),
        })
    }

    /// Appends the nonce, the ciphertext and the tag. A nonce must never be used twice.
    pub(super) fn seal(
        &self,
        nonce: &Nonce,
        place: Place,
        plain: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend_from_slice(nonce);
        place.with_bytes(|bound| self.contents.seal(nonce, bound, plain, out)).or(Err(Error::Io))
    }

    /// Appends the plaintext, if it is authentic.
    pub(super) fn open(&self, place: Place, sealed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (nonce, rest) = sealed.split_first_chunk().ok_or(Error::Io)?;
        place.with_bytes(|bound| self.contents.open(nonce, bound, rest, out)).or(Err(Error::Io))
    }

    /// The format leaves an empty value empty.
    pub(super) fn seal_value(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::new();
        if !plain.is_empty() {
            self.seal(&random()?, Place::Nowhere, plain, &mut sealed)?;
        }
        Ok(sealed)
    }

    pub(super) fn open_value(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        if !sealed.is_empty() {
            self.open(Place::Nowhere, sealed, &mut plain)?;
        }
        Ok(plain)
    }

    /// Padded as in PKCS #7, enciphered, and spelt in Base64.
    pub(super) fn hide_name(&self, iv: &Nonce, name: &[u8]) -> Result<String> {
        let padding = eme::BLOCK - name.len() % eme::BLOCK;
        let mut padded = Vec::with_capacity(name.len() + padding);
        padded.extend_from_slice(name);
        padded.resize(name.len() + padding, padding.to_le_bytes()[0]);
        self.names.encrypt(iv, &mut padded).or(Err(Error::Io))?;
        Ok(BASE64URL_NOPAD.encode(&padded))
    }

    pub(super) fn reveal_name(&self, iv: &Nonce, hidden: &[u8]) -> Option<Vec<u8>> {
        let mut name = BASE64URL_NOPAD.decode(hidden).ok()?;
        self.names.decrypt(iv, &mut name).ok()?;
        let padding = *name.last().filter(|len| (1..=eme::BLOCK).contains(&usize::from(**len)))?;
        let len = name.len() - usize::from(padding);
        let is_padded = name.drain(len..).all(|byte| byte == padding);
        is_padded.then_some(name)
    }

    /// For a block that is cut short within `room` bytes: `nonce` with a mark in its end, and filler
    /// for all that room. Without the mark, any last block could be lengthened by guessing a byte.
    pub(super) fn cut(&self, mut nonce: Nonce, room: usize) -> (Nonce, Vec<u8>) {
        let (random, mark) = nonce.split_at_mut(CUT_RANDOM_LEN);
        let tag = hmac::sign(&self.filler, &[random, &(room as u64).to_be_bytes()[..]].concat());
        let (for_mark, for_filler) = tag.as_ref().split_at(mark.len());
        mark.copy_from_slice(for_mark);
        (nonce, for_filler.iter().copied().cycle().take(room).collect())
    }
}

impl Place<'_> {
    fn with_bytes<T>(self, act: impl FnOnce(&[u8]) -> T) -> T {
        let Self::Block(file, number) = self else { return act(&0u64.to_be_bytes()) };
        let mut bytes = [0; 8 + NONCE_LEN];
        bytes[..8].copy_from_slice(&number.to_be_bytes());
        bytes[8..].copy_from_slice(file);
        act(&bytes)
    }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    fill_randomly(&mut bytes).and(Ok(bytes))
}

/// From the kernel, which alone knows when its machine has been cloned.
pub(super) fn fill_randomly(mut bytes: &mut [u8]) -> Result<()> {
    while !bytes.is_empty() {
        let filled = retry_on_intr(|| getrandom(&mut *bytes, GetRandomFlags::empty()))?;
        bytes = &mut bytes[filled..];
    }
    Ok(())
}
