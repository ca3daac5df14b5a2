//! A client's signing, and its sealing with AES-128-GCM (MS-SMB2 3.1.4).

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA512, digest};
use testkit::smb::{Fields, derive, sign};

const TRANSFORM_LEN: usize = 52;

pub(super) struct Transcript(Vec<u8>);

impl Transcript {
    pub(super) fn new() -> Self {
        Self(vec![0; 64])
    }

    pub(super) fn add(&mut self, message: &[u8]) -> &mut Self {
        self.0 = digest(&SHA512, &[&self.0, message].concat()).as_ref().into();
        self
    }
}

#[derive(Clone)]
pub(super) struct Keys {
    dialect: u16,
    signing: Vec<u8>,
    outward: Vec<u8>,
    inward: Vec<u8>,
}

impl Keys {
    pub(super) fn new(dialect: u16, key: &[u8], Transcript(transcript): &Transcript) -> Self {
        let signing = match dialect {
            0x311 => derive(key, b"SMBSigningKey\0", transcript),
            0x300.. => derive(key, b"SMB2AESCMAC\0", b"SmbSign\0"),
            _ => key.into(),
        };
        let [outward, inward] = [b"SMBC2SCipherKey\0", b"SMBS2CCipherKey\0"]
            .map(|label| derive(key, label, transcript));
        Self { dialect, signing, outward, inward }
    }

    pub(super) fn sign(&self, message: &mut [u8]) {
        sign(self.dialect, &self.signing, message);
    }

    pub(super) fn seal(&self, session_id: u64, mut text: Vec<u8>) -> Vec<u8> {
        let rest = Fields::new().zeros(16).len32(text.len()).u16(0).u16(1).u64(session_id);
        let (key, nonce) = (cipher(&self.outward), Nonce::assume_unique_for_key([0; 12]));
        let tag = key.seal_in_place_separate_tag(nonce, Aad::from(&*rest), &mut text);
        [b"\xFDSMB", tag.expect("sealing").as_ref(), &rest, &text].concat()
    }

    pub(super) fn open(&self, mut record: Vec<u8>) -> Option<Vec<u8>> {
        let mut text = record.split_off(TRANSFORM_LEN);
        let (tag, rest) = record[4..].split_at(16);
        let (key, nonce) =
            (cipher(&self.inward), Nonce::assume_unique_for_key(*rest.first_chunk()?));
        key.open_in_place_separate_tag(nonce, Aad::from(rest), tag, &mut text).ok()?;
        Some(text)
    }
}

fn cipher(key: &[u8]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key).expect("a key of 128 bits"))
}
