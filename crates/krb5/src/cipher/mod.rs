//! The encryption types of RFC 3962 and RFC 8009. AWS-LC wipes the keys that it holds.

mod derivation;
mod stealing;
#[cfg(test)]
mod vectors;

use aws_lc_rs::cipher::{self, AES_128, AES_256, DecryptingKey, EncryptingKey, UnboundCipherKey};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA384};

use self::derivation::Secret;

pub(crate) const BLOCK: usize = 16;
/// The longest checksum of any type.
pub(crate) const MAX_CHECKSUM: usize = 24;
const ZERO: [u8; BLOCK] = [0; BLOCK];

// What a derived key is for (RFC 3961, section 5.3).
const CHECKSUM: u8 = 0x99;
const ENCRYPTION: u8 = 0xaa;
const INTEGRITY: u8 = 0x55;

#[derive(Clone, Copy)]
enum Family {
    /// Keys are derived by AES, and the checksum is of the plaintext.
    Rfc3962,
    /// Keys are derived by HMAC, and the checksum is of the initial vector and the ciphertext.
    Rfc8009,
}

/// A context's key, from which the others are derived.
pub(crate) struct BaseKey<'a> {
    bytes: &'a [u8],
    family: Family,
    aes: &'static cipher::Algorithm,
    hash: hmac::Algorithm,
    checksum_len: usize,
}

impl<'a> BaseKey<'a> {
    /// `kind` is the number of an encryption type. There is none for a type that is not AES.
    pub(crate) fn new(kind: u32, bytes: &'a [u8]) -> Option<Self> {
        let (family, aes, hash, checksum_len) = match (kind, bytes.len()) {
            (17, 16) => (Family::Rfc3962, &AES_128, HMAC_SHA1_FOR_LEGACY_USE_ONLY, 12),
            (18, 32) => (Family::Rfc3962, &AES_256, HMAC_SHA1_FOR_LEGACY_USE_ONLY, 12),
            (19, 16) => (Family::Rfc8009, &AES_128, HMAC_SHA256, 16),
            (20, 32) => (Family::Rfc8009, &AES_256, HMAC_SHA384, MAX_CHECKSUM),
            _ => return None,
        };
        Some(Self { bytes, family, aes, hash, checksum_len })
    }

    pub(crate) fn signer(&self, usage: u32) -> Result<Signer, Unspecified> {
        self.hmac(usage, CHECKSUM)
    }

    pub(crate) fn sealer(&self, usage: u32) -> Result<Sealer, Unspecified> {
        let (key, signer) = (EncryptingKey::cbc(self.aes(usage)?)?, self.hmac(usage, INTEGRITY)?);
        Ok(Sealer { key, signer, family: self.family })
    }

    pub(crate) fn opener(&self, usage: u32) -> Result<Opener, Unspecified> {
        let (key, signer) = (DecryptingKey::cbc(self.aes(usage)?)?, self.hmac(usage, INTEGRITY)?);
        Ok(Opener { key, signer, family: self.family })
    }

    fn aes(&self, usage: u32) -> Result<UnboundCipherKey, Unspecified> {
        UnboundCipherKey::new(self.aes, &self.derive(usage, ENCRYPTION)?)
    }

    fn hmac(&self, usage: u32, purpose: u8) -> Result<Signer, Unspecified> {
        let key = hmac::Key::new(self.hash, &self.derive(usage, purpose)?);
        Ok(Signer { key, len: self.checksum_len })
    }

    fn derive(&self, usage: u32, purpose: u8) -> Result<Secret, Unspecified> {
        let label = [&usage.to_be_bytes()[..], &[purpose]].concat();
        match self.family {
            Family::Rfc3962 => derivation::by_aes(self.aes, self.bytes, &label),
            Family::Rfc8009 => {
                let len = if purpose == ENCRYPTION { self.bytes.len() } else { self.checksum_len };
                derivation::by_hmac(self.hash, self.bytes, &label, len)
            }
        }
    }
}

/// An HMAC, cut short.
pub(crate) struct Checksum(hmac::Tag, usize);

impl Checksum {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.as_ref()[..self.1]
    }
}

pub(crate) struct Signer {
    key: hmac::Key,
    len: usize,
}

impl Signer {
    pub(crate) fn sign(&self, parts: &[&[u8]]) -> Checksum {
        let mut context = hmac::Context::with_key(&self.key);
        parts.iter().for_each(|part| context.update(part));
        Checksum(context.sign(), self.len)
    }

    /// In constant time. A checksum of another length fails.
    pub(crate) fn verify(&self, parts: &[&[u8]], checksum: &[u8]) -> Result<(), Unspecified> {
        verify_slices_are_equal(self.sign(parts).bytes(), checksum)
    }
}

pub(crate) struct Sealer {
    key: EncryptingKey,
    signer: Signer,
    family: Family,
}

impl Sealer {
    /// Encrypts a confounder and a message, and returns what is to follow them.
    pub(crate) fn seal(&self, data: &mut [u8]) -> Result<Checksum, Unspecified> {
        match self.family {
            Family::Rfc3962 => {
                let checksum = self.signer.sign(&[data]);
                stealing::encrypt(&self.key, data)?;
                Ok(checksum)
            }
            Family::Rfc8009 => {
                stealing::encrypt(&self.key, data)?;
                Ok(self.signer.sign(&[&ZERO, data]))
            }
        }
    }
}

pub(crate) struct Opener {
    key: DecryptingKey,
    signer: Signer,
    family: Family,
}

impl Opener {
    /// Returns the confounder and the message. After an error, `sealed` must not be read.
    pub(crate) fn open<'a>(&self, sealed: &'a mut [u8]) -> Result<&'a [u8], Unspecified> {
        let len = sealed.len().checked_sub(self.signer.len).ok_or(Unspecified)?;
        let (data, checksum) = sealed.split_at_mut(len);
        match self.family {
            Family::Rfc3962 => {
                stealing::decrypt(&self.key, data)?;
                self.signer.verify(&[data], checksum)?;
            }
            Family::Rfc8009 => {
                self.signer.verify(&[&ZERO, data], checksum)?;
                stealing::decrypt(&self.key, data)?;
            }
        }
        Ok(data)
    }
}
