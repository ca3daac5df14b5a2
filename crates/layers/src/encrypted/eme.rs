//! EME (Halevi and Rogaway, "A Parallelizable Enciphering Mode"), which enciphers a few blocks as
//! one: each bit of the result depends on all of the input and on a tweak.

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use zeroize::Zeroizing;

pub(super) const BLOCK: usize = 16;

type Block = [u8; BLOCK];

pub(super) struct Eme {
    forward: EncryptingKey,
    backward: DecryptingKey,
    /// The paper's L.
    mask: Zeroizing<u128>,
}

impl Eme {
    pub(super) fn new(key: &[u8; 32]) -> Result<Self, Unspecified> {
        let forward = EncryptingKey::ecb(UnboundCipherKey::new(&AES_256, key)?)?;
        let backward = DecryptingKey::ecb(UnboundCipherKey::new(&AES_256, key)?)?;
        let mut zero = Zeroizing::new([0; BLOCK]);
        forward.encrypt(&mut *zero)?;
        Ok(Self { forward, backward, mask: Zeroizing::new(double(u128::from_le_bytes(*zero))) })
    }

    pub(super) fn encrypt(&self, tweak: &Block, data: &mut [u8]) -> Result<(), Unspecified> {
        self.transform(tweak, data, |data| self.forward.encrypt(data).map(drop))
    }

    pub(super) fn decrypt(&self, tweak: &Block, data: &mut [u8]) -> Result<(), Unspecified> {
        let aes = |data: &mut [u8]| self.backward.decrypt(data, DecryptionContext::None).map(drop);
        self.transform(tweak, data, aes)
    }

    fn transform(
        &self,
        tweak: &Block,
        data: &mut [u8],
        aes: impl Fn(&mut [u8]) -> Result<(), Unspecified>,
    ) -> Result<(), Unspecified> {
        let (blocks @ [_, ..], []) = data.as_chunks_mut::<BLOCK>() else { return Err(Unspecified) };
        let tweak = u128::from_le_bytes(*tweak);
        add_doublings(blocks, *self.mask);
        aes(blocks.as_flattened_mut())?;

        let before = sum(blocks) ^ tweak;
        let mut after = before.to_le_bytes();
        aes(&mut after)?;
        let after = u128::from_le_bytes(after);
        add_doublings(&mut blocks[1..], double(before ^ after));
        blocks[0] = (after ^ tweak ^ sum(&blocks[1..])).to_le_bytes();

        aes(blocks.as_flattened_mut())?;
        add_doublings(blocks, *self.mask);
        Ok(())
    }
}

/// In GF(2^128), without a branch on the secret.
fn double(value: u128) -> u128 {
    (value << 1) ^ ((value >> 127) * 0x87)
}

fn sum(blocks: &[Block]) -> u128 {
    blocks.iter().fold(0, |sum, block| sum ^ u128::from_le_bytes(*block))
}

fn add_doublings(blocks: &mut [Block], mut mask: u128) {
    for block in blocks {
        *block = (u128::from_le_bytes(*block) ^ mask).to_le_bytes();
        mask = double(mask);
    }
}
