//! The protection of records in one direction (RFC 8446 section 5).

use aws_lc_rs::aead::{self, Aad, LessSafeKey, UnboundKey};
use rustls::crypto::cipher::{Iv, Nonce, make_tls13_aad};
use rustls::{ConnectionTrafficSecrets, ContentType};

use crate::connection::Broken;

const HEADER: usize = 5;
const TAG: usize = 16;
pub(super) const MAX_CONTENT: usize = 1 << 14;
/// The longest record on the wire.
pub(crate) const MAX_SEALED: usize = HEADER + MAX_CONTENT + 256;

/// AES-GCM is safe for 2^24.5 records (section 5.5).
const SPENT: u64 = 23_726_566;

/// The record that `bytes` begin with, once all of it has come.
pub(super) fn first(bytes: &[u8]) -> Result<Option<&[u8]>, Broken> {
    let Some(&[kind, _, _, high, low]) = bytes.first_chunk() else { return Ok(None) };
    let len = HEADER + usize::from(u16::from_be_bytes([high, low]));
    if len > MAX_SEALED || matches!(kind.into(), ContentType::Unknown(_)) {
        return Err(Broken::TlsRecord);
    }
    Ok(bytes.get(..len))
}

/// The room that [`Key::open`] needs for a record.
pub(super) fn opened_len(record: &[u8]) -> usize {
    record.len().saturating_sub(HEADER + TAG)
}

pub(super) struct Key {
    key: LessSafeKey,
    iv: Iv,
    sequence: u64,
}

impl Key {
    pub(super) fn new(
        (sequence, secrets): (u64, ConnectionTrafficSecrets),
    ) -> Result<Self, Broken> {
        use ConnectionTrafficSecrets::{Aes128Gcm, Aes256Gcm, Chacha20Poly1305};
        let (algorithm, key, iv) = match secrets {
            Aes128Gcm { key, iv } => (&aead::AES_128_GCM, key, iv),
            Aes256Gcm { key, iv } => (&aead::AES_256_GCM, key, iv),
            Chacha20Poly1305 { key, iv } => (&aead::CHACHA20_POLY1305, key, iv),
            _ => return Err(Broken::TlsKey),
        };
        let key = UnboundKey::new(algorithm, key.as_ref()).map_err(|_| Broken::TlsKey)?;
        Ok(Self { key: LessSafeKey::new(key), iv, sequence })
    }

    pub(super) fn uses(&self) -> u64 {
        self.sequence
    }

    /// Appends one record to `out`.
    pub(super) fn seal(
        &mut self,
        kind: ContentType,
        content: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Broken> {
        let (nonce, header) = (self.next_nonce()?, make_tls13_aad(content.len() + 1 + TAG));
        out.extend_from_slice(&header);
        (self.key.seal_out_of_place_append(nonce, Aad::from(header), content, &[kind.into()], out))
            .map_err(|_| Broken::TlsKey)
    }

    /// Returns the kind of the content, and how much of `out` it fills.
    pub(super) fn open(
        &mut self,
        record: &[u8],
        out: &mut [u8],
    ) -> Result<(ContentType, usize), Broken> {
        let (header, rest) = record.split_first_chunk::<HEADER>().ok_or(Broken::TlsRecord)?;
        let (sealed, tag) = rest.split_last_chunk::<TAG>().ok_or(Broken::TlsRecord)?;
        if ContentType::from(header[0]) != ContentType::ApplicationData
            || sealed.len() > MAX_CONTENT + 1
        {
            return Err(Broken::TlsRecord);
        }
        let (nonce, out) = (self.next_nonce()?, &mut out[..sealed.len()]);
        let opened = self.key.open_separate_gather(nonce, Aad::from(header), sealed, tag, out);
        opened.map_err(|_| Broken::TlsRecord)?;
        // The kind follows the content, and zeros may follow the kind.
        let len = out.iter().rposition(|&byte| byte != 0).ok_or(Broken::TlsRecord)?;
        Ok((out[len].into(), len))
    }

    fn next_nonce(&mut self) -> Result<aead::Nonce, Broken> {
        if self.sequence >= SPENT {
            return Err(Broken::TlsKey);
        }
        let nonce = Nonce::new(&self.iv, self.sequence);
        self.sequence += 1;
        Ok(aead::Nonce::assume_unique_for_key(nonce.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_at(sequence: u64) -> Key {
        let secrets =
            ConnectionTrafficSecrets::Aes256Gcm { key: [7; 32].into(), iv: [9; 12].into() };
        Key::new((sequence, secrets)).unwrap()
    }

    fn sealed(key: &mut Key, kind: ContentType, content: &[u8]) -> Vec<u8> {
        let mut record = Vec::new();
        key.seal(kind, content, &mut record).unwrap();
        record
    }

    #[test]
    fn a_spent_key_seals_nothing() {
        let mut key = key_at(SPENT - 1);
        sealed(&mut key, ContentType::ApplicationData, b"last");
        assert!(key.seal(ContentType::ApplicationData, b"more", &mut Vec::new()).is_err());
    }

    #[test]
    fn padding_is_dropped_but_is_no_record_by_itself() {
        let (padding, mut out) = (ContentType::Unknown(0), [0; 16]);
        let padded = sealed(&mut key_at(0), padding, b"a\0\x17\0\0");
        assert_eq!(key_at(0).open(&padded, &mut out).unwrap(), (ContentType::ApplicationData, 2));
        assert!(key_at(0).open(&sealed(&mut key_at(0), padding, b"\0\0"), &mut out).is_err());
    }

    #[test]
    fn a_record_opens_only_whole_unaltered_and_in_its_place() {
        let (record, mut out) =
            (sealed(&mut key_at(5), ContentType::ApplicationData, b"abc"), [0; 16]);
        for at in 0..record.len() {
            let mut altered = record.clone();
            altered[at] ^= 1;
            assert!(key_at(5).open(&altered, &mut out).is_err());
            assert!(key_at(5).open(&record[..at], &mut out).is_err());
        }
        let mut key = key_at(5);
        assert!(key.open(&record, &mut out).is_ok());
        assert!(key.open(&record, &mut out).is_err());
    }
}
