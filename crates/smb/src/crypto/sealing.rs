//! Encryption of whole records, in place (MS-SMB2 2.2.41, 3.1.4.3).

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aes::{Aes128Enc, Aes256Enc};
use aws_lc_rs::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use ccm::aead::AeadInOut;
use ccm::consts::{U11, U16};
use ccm::{Ccm, KeyInit};

use crate::wire::Reader;

type Tag = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cipher {
    Aes128Ccm = 1,
    Aes128Gcm = 2,
    Aes256Ccm = 3,
    Aes256Gcm = 4,
}

impl Cipher {
    /// Fastest first.
    pub(crate) const PREFERRED: [Self; 4] =
        [Self::Aes128Gcm, Self::Aes256Gcm, Self::Aes128Ccm, Self::Aes256Ccm];

    pub(super) fn key_bits(self) -> u32 {
        if matches!(self, Self::Aes128Ccm | Self::Aes128Gcm) { 128 } else { 256 }
    }
}

/// The header in front of an encrypted record.
pub(crate) struct Transform;

impl Transform {
    pub(crate) const LEN: usize = 52;
    pub(crate) const MAGIC: [u8; 4] = *b"\xFDSMB";
    const TAG: Range<usize> = 4..20;
    /// It starts with the nonce.
    const AUTHENTICATED: Range<usize> = 20..Self::LEN;
    const ENCRYPTED: u16 = 1;

    /// Whose record it is. `None` if the header does not describe the rest.
    pub(crate) fn session_id(record: &[u8]) -> Option<u64> {
        let mut from = Reader::new(record.get(36..)?);
        let (len, _reserved, flags) = (from.u32().ok()?, from.u16(), from.u16().ok()?);
        let id = from.u64().ok()?;
        (flags == Self::ENCRYPTED && len as usize == from.rest().len()).then_some(id)
    }
}

/// One session's keys, for all of its connections.
pub(crate) struct Sealer {
    inward: Key,
    outward: Key,
    /// The next nonce.
    sealed: AtomicU64,
}

impl Sealer {
    pub(super) fn new(cipher: Cipher, inward: &[u8], outward: &[u8]) -> Result<Self, Unspecified> {
        let (inward, outward) = (Key::new(cipher, inward)?, Key::new(cipher, outward)?);
        Ok(Self { inward, outward, sealed: AtomicU64::new(1) })
    }

    /// `record` starts with [`Transform::LEN`] zeros, which become its header.
    pub(crate) fn seal(&self, session_id: u64, record: &mut [u8]) -> Result<(), Unspecified> {
        let (header, text) = record.split_at_mut_checked(Transform::LEN).ok_or(Unspecified)?;
        let len = u32::try_from(text.len()).map_err(|_| Unspecified)?;
        header[..4].copy_from_slice(&Transform::MAGIC);
        header[20..28].copy_from_slice(&self.sealed.fetch_add(1, Relaxed).to_le_bytes());
        header[36..40].copy_from_slice(&len.to_le_bytes());
        header[42..44].copy_from_slice(&Transform::ENCRYPTED.to_le_bytes());
        header[44..].copy_from_slice(&session_id.to_le_bytes());
        let tag = self.outward.seal(&header[Transform::AUTHENTICATED], text)?;
        header[Transform::TAG].copy_from_slice(&tag);
        Ok(())
    }

    /// Returns the messages inside.
    pub(crate) fn open<'a>(&self, record: &'a mut [u8]) -> Result<&'a mut [u8], Unspecified> {
        let (header, text) = record.split_at_mut_checked(Transform::LEN).ok_or(Unspecified)?;
        let tag = start(&header[Transform::TAG])?;
        self.inward.open(&header[Transform::AUTHENTICATED], tag, text)?;
        Ok(text)
    }
}

enum Key {
    Gcm(LessSafeKey),
    Ccm128(Box<Ccm<Aes128Enc, U16, U11>>),
    Ccm256(Box<Ccm<Aes256Enc, U16, U11>>),
}

impl Key {
    fn new(cipher: Cipher, key: &[u8]) -> Result<Self, Unspecified> {
        Ok(match cipher {
            Cipher::Aes128Gcm => Self::Gcm(LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key)?)),
            Cipher::Aes256Gcm => Self::Gcm(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key)?)),
            Cipher::Aes128Ccm => Self::Ccm128(Box::new(Ccm::new(&start::<16>(key)?.into()))),
            Cipher::Aes256Ccm => Self::Ccm256(Box::new(Ccm::new(&start::<32>(key)?.into()))),
        })
    }

    fn seal(&self, header: &[u8], text: &mut [u8]) -> Result<Tag, Unspecified> {
        let nonce = start::<11>(header)?.into();
        let tag = match self {
            Self::Ccm128(key) => key.encrypt_inout_detached(&nonce, header, text.into()),
            Self::Ccm256(key) => key.encrypt_inout_detached(&nonce, header, text.into()),
            Self::Gcm(key) => {
                let (nonce, aad) =
                    (Nonce::assume_unique_for_key(start(header)?), Aad::from(header));
                return start(key.seal_in_place_separate_tag(nonce, aad, text)?.as_ref());
            }
        };
        tag.map(Tag::from).map_err(|_| Unspecified)
    }

    fn open(&self, header: &[u8], tag: Tag, text: &mut [u8]) -> Result<(), Unspecified> {
        let (nonce, tag) = (start::<11>(header)?.into(), tag.into());
        let opened = match self {
            Self::Ccm128(key) => key.decrypt_inout_detached(&nonce, header, text.into(), &tag),
            Self::Ccm256(key) => key.decrypt_inout_detached(&nonce, header, text.into(), &tag),
            Self::Gcm(key) => {
                let (nonce, aad) =
                    (Nonce::assume_unique_for_key(start(header)?), Aad::from(header));
                return key.open_in_place_separate_tag(nonce, aad, &tag, text).map(drop);
            }
        };
        opened.map_err(|_| Unspecified)
    }
}

fn start<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unspecified> {
    bytes.first_chunk().copied().ok_or(Unspecified)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_opens_only_as_it_was_sealed_and_nonces_differ() {
        for cipher in Cipher::PREFERRED {
            let key = &[7; 32][..cipher.key_bits() as usize / 8];
            let sealer = Sealer::new(cipher, key, key).unwrap();
            let [mut first, second] = [(); 2].map(|()| {
                let mut record = [&[0; Transform::LEN][..], b"secret"].concat();
                sealer.seal(9, &mut record).unwrap();
                record
            });
            assert_ne!(first[Transform::LEN..], second[Transform::LEN..]);
            assert_eq!(Transform::session_id(&first), Some(9));
            assert_eq!(Transform::session_id(&first[..first.len() - 1]), None);
            for at in Transform::TAG.start..first.len() {
                let mut changed = first.clone();
                changed[at] ^= 1;
                assert!(sealer.open(&mut changed).is_err(), "{cipher:?} at {at}");
            }
            assert_eq!(sealer.open(&mut first).unwrap(), b"secret");
        }
    }
}
