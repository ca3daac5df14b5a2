//! Signatures of single messages (MS-SMB2 3.1.4.1).

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{cmac, hmac};

use crate::wire::{Command, Flags, Header};

type Signature = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signing {
    Hmac = 0,
    Cmac = 1,
    Gmac = 2,
}

impl Signing {
    /// Fastest first.
    pub(crate) const PREFERRED: [Self; 3] = [Self::Gmac, Self::Cmac, Self::Hmac];
}

pub(crate) enum Signer {
    Hmac(Box<hmac::Key>),
    Cmac(cmac::Key),
    /// Its nonce is the message id, so no two replies with one id may be signed.
    Gmac(LessSafeKey),
}

impl Signer {
    pub(super) fn new(signing: Signing, key: &[u8]) -> Result<Self, Unspecified> {
        Ok(match signing {
            Signing::Hmac => Self::Hmac(Box::new(hmac::Key::new(hmac::HMAC_SHA256, key))),
            Signing::Cmac => Self::Cmac(cmac::Key::new(cmac::AES_128, key)?),
            Signing::Gmac => Self::Gmac(LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key)?)),
        })
    }

    /// `message` starts with `header`, and its signature is zero so far.
    pub(crate) fn sign(&self, header: &Header, message: &mut [u8]) -> Result<(), Unspecified> {
        let signature = self.signature(header, message)?;
        message[Header::SIGNATURE].copy_from_slice(&signature);
        Ok(())
    }

    /// `message` starts with `header`. It is left as it was.
    pub(crate) fn verifies(&self, header: &Header, message: &mut [u8]) -> bool {
        let mut claimed = Signature::default();
        message[Header::SIGNATURE].swap_with_slice(&mut claimed);
        let due = self.signature(header, message);
        message[Header::SIGNATURE].copy_from_slice(&claimed);
        due.and_then(|due| verify_slices_are_equal(&due, &claimed)).is_ok()
    }

    fn signature(&self, header: &Header, message: &[u8]) -> Result<Signature, Unspecified> {
        let start = |tag: &[u8]| tag.first_chunk().copied().ok_or(Unspecified);
        match self {
            Self::Hmac(key) => start(hmac::sign(key, message).as_ref()),
            Self::Cmac(key) => start(cmac::sign(key, message)?.as_ref()),
            Self::Gmac(key) => {
                let aad = Aad::from(message);
                start(key.seal_in_place_separate_tag(nonce(header), aad, &mut [])?.as_ref())
            }
        }
    }
}

fn nonce(header: &Header) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&header.message_id.to_le_bytes());
    nonce[8] = u8::from(header.flags.contains(Flags::RESPONSE))
        | u8::from(header.command == Command::CANCEL) << 1;
    Nonce::assume_unique_for_key(nonce)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_any_byte_is_noticed() {
        let header = Header::unsolicited(Command::ECHO);
        for signing in Signing::PREFERRED {
            let signer = Signer::new(signing, &[7; 16]).unwrap();
            let mut message = [&header.encode()[..], b"body"].concat();
            signer.sign(&header, &mut message).unwrap();
            for at in 0..message.len() {
                message[at] ^= 1;
                assert!(!signer.verifies(&header, &mut message), "{signing:?} at {at}");
                message[at] ^= 1;
            }
            assert!(signer.verifies(&header, &mut message));
        }
    }
}
