//! NTLMv2's arithmetic (MS-NLMP 3.3.2, 3.4).

use hmac::{Hmac, KeyInit, Mac};
use md4::Md4;
use md5::{Digest, Md5};
use rc4::{Rc4, StreamCipher};
use zeroize::Zeroizing;

use super::messages::Flags;
use crate::auth::SessionKey;
use crate::wire::utf16;

pub(in crate::auth) type Key = [u8; 16];

const FROM_CLIENT: &str = "client-to-server";
const FROM_SERVER: &str = "server-to-client";

pub(in crate::auth) fn nt_hash(password: &str) -> Key {
    Md4::digest(&*Zeroizing::new(utf16::encode(password))).into()
}

/// Letter by letter, as Windows does it: ß stays.
pub(in crate::auth) fn upper_case(name: &str) -> String {
    let upper = |letter: char| match letter.to_uppercase() {
        mut upper if upper.len() == 1 && letter.len_utf16() == 1 => upper.next().unwrap_or(letter),
        _ => letter,
    };
    name.chars().map(upper).collect()
}

/// NTOWFv2.
pub(in crate::auth) fn response_key(hash: &Key, user: &str, domain: &str) -> Key {
    hmac(hash, &[&utf16::encode(&upper_case(user)), &utf16::encode(domain)])
}

pub(in crate::auth) fn hmac(key: &Key, parts: &[&[u8]]) -> Key {
    let mut mac = Hmac::<Md5>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

pub(super) fn same(ours: &[u8], theirs: &[u8]) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(ours, theirs).is_ok()
}

fn rc4(key: &Key, data: &mut [u8]) {
    Rc4::new_from_slice(key).expect("RC4 takes a key of 16 bytes").apply_keystream(data);
}

/// What both sides know after a login.
pub(in crate::auth) struct Keys {
    exported: Zeroizing<Key>,
    flags: Flags,
    had_mic: bool,
}

impl Keys {
    /// `None` if a key is to be exchanged, and `sealed_key` is none.
    pub(super) fn new(base: Key, flags: Flags, sealed_key: &[u8], had_mic: bool) -> Option<Self> {
        let mut exported = Zeroizing::new(base);
        // The specification also asks for SIGN or SEAL here. Linux exchanges a key without them.
        if flags.contains(Flags::KEY_EXCHANGE) {
            *exported = sealed_key.try_into().ok()?;
            rc4(&base, &mut *exported);
        }
        Some(Self { exported, flags, had_mic })
    }

    pub(super) fn vouch_for(&self, messages: &[&[u8]], mic: &[u8]) -> bool {
        same(&hmac(&self.exported, messages), mic)
    }

    /// Whether the client is one that signs SPNEGO's list of mechanisms.
    pub(in crate::auth) fn promise_mic(&self) -> bool {
        self.had_mic && self.flags.contains(Flags::SIGN)
    }

    pub(in crate::auth) fn session_key(&self) -> SessionKey {
        self.exported.to_vec().into()
    }

    pub(in crate::auth) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.signature(FROM_SERVER, message)
    }

    pub(in crate::auth) fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        same(&self.signature(FROM_CLIENT, message), signature)
    }

    /// For the first message in a direction, which is all that SPNEGO signs (3.4.4.2).
    fn signature(&self, direction: &str, message: &[u8]) -> Vec<u8> {
        let derive = |len: usize, purpose| -> Key {
            let label = format!("session key to {direction} {purpose} key magic constant\0");
            Md5::new().chain_update(&self.exported[..len]).chain_update(label).finalize().into()
        };
        let (version, number) = (1_u32.to_le_bytes(), 0_u32.to_le_bytes());
        let checksum = &mut hmac(&derive(16, "signing"), &[&number, message])[..8];
        if self.flags.contains(Flags::KEY_EXCHANGE) {
            let len = match self.flags {
                flags if flags.contains(Flags::BITS_128) => 16,
                flags if flags.contains(Flags::BITS_56) => 7,
                _ => 5,
            };
            rc4(&derive(len, "sealing"), checksum);
        }
        [&version, &*checksum, &number].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_example_of_section_4_2_4() {
        let bytes = u128::to_be_bytes;
        let key = response_key(&nt_hash("Password"), "User", "Domain");
        assert_eq!(key, bytes(0x0c868a40_3bfd7a93_a3001ef2_2ef02e3f));
        let base = hmac(&key, &[&bytes(0x68cd0ab8_51e51c96_aabc927b_ebef6a1c)]);
        assert_eq!(base, bytes(0x8de40cca_dbc14a82_f15cb0ad_0de95ca3));
        let sealed = bytes(0xc5dad254_4fc97990_94ce1ce9_0bc9d03e);
        let keys = Keys::new(base, Flags::all(), &sealed, false).unwrap();
        assert_eq!(*keys.session_key(), [0x55; 16]);
        let keys = Keys { flags: Flags::all() - Flags::KEY_EXCHANGE, ..keys };
        let signature = bytes(0x01000000_70352851_f2564309_00000000);
        assert!(keys.verify(&utf16::encode("Plaintext"), &signature));
        assert_eq!(upper_case("straße-é"), "STRAßE-É");
    }
}
