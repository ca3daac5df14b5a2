//! From the key that a login yields to the keys of its session (MS-SMB2 3.1.4.2, 3.3.5.5.3).

use aws_lc_rs::digest::{self, SHA512};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use zeroize::Zeroizing;

use super::{Cipher, Sealer, Signer, Signing};
use crate::wire::Dialect;

type Key = Zeroizing<Vec<u8>>;

const SHORT_KEY: usize = 16;

/// A running hash of the messages before a login. SMB 3.1.1 puts it into the keys, so that a
/// session whose negotiation was tampered with never verifies.
#[derive(Clone)]
pub(crate) struct Transcript([u8; 64]);

impl Default for Transcript {
    fn default() -> Self {
        Self([0; 64])
    }
}

impl Transcript {
    pub(crate) fn add(&mut self, message: &[u8]) {
        let mut hash = digest::Context::new(&SHA512);
        hash.update(&self.0);
        hash.update(message);
        self.0.copy_from_slice(hash.finish().as_ref());
    }
}

pub(crate) struct Keying<'a> {
    pub dialect: Dialect,
    pub login_key: &'a [u8],
    pub transcript: &'a Transcript,
}

impl Keying<'_> {
    pub(crate) fn signer(&self, signing: Signing) -> Result<Signer, Unspecified> {
        let (base, transcript) = (self.short_key(), &self.transcript.0);
        let key = match self.dialect {
            Dialect::Smb202 | Dialect::Smb210 => base,
            Dialect::Smb300 | Dialect::Smb302 => derive(&base, "SMB2AESCMAC", b"SmbSign\0", 128),
            Dialect::Smb311 => derive(&base, "SMBSigningKey", transcript, 128),
        };
        Signer::new(signing, &key)
    }

    pub(crate) fn sealer(&self, cipher: Cipher) -> Result<Sealer, Unspecified> {
        let (short, bits) = (self.short_key(), cipher.key_bits());
        let base = if bits == 128 { &short } else { self.login_key };
        let [inward, outward] = if self.dialect == Dialect::Smb311 {
            ["SMBC2SCipherKey", "SMBS2CCipherKey"]
                .map(|label| derive(base, label, &self.transcript.0, bits))
        } else {
            [b"ServerIn \0", b"ServerOut\0"].map(|way| derive(base, "SMB2AESCCM", way, bits))
        };
        Sealer::new(cipher, &inward, &outward)
    }

    fn short_key(&self) -> Key {
        let padded = self.login_key.iter().copied().chain([0; SHORT_KEY]);
        Zeroizing::new(padded.take(SHORT_KEY).collect())
    }
}

/// SP 800-108 in counter mode. One round gives all the bits that any key needs.
fn derive(key: &[u8], label: &str, context: &[u8], bits: u32) -> Key {
    let input = [&1_u32.to_be_bytes(), label.as_bytes(), &[0, 0], context, &bits.to_be_bytes()];
    let round = hmac::sign(&hmac::Key::new(HMAC_SHA256, key), &input.concat());
    Zeroizing::new(round.as_ref()[..bits as usize / 8].to_vec())
}
