//! AES in CBC mode with ciphertext stealing (RFC 3962, section 5), in place.
//!
//! It is CBC over a message padded with zeros, with the last two blocks swapped and the result cut
//! to the message's length. The initial vector is zero, and a message has a block at least.

use aws_lc_rs::cipher::{DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext};
use aws_lc_rs::error::Unspecified;

use super::{BLOCK, ZERO};

pub(super) fn encrypt(key: &EncryptingKey, data: &mut [u8]) -> Result<(), Unspecified> {
    let (head, tail) = split(data)?;
    key.less_safe_encrypt(head, EncryptionContext::Iv128(ZERO.into()))?;
    if tail.is_empty() {
        return Ok(());
    }
    let previous = head.last_chunk_mut::<BLOCK>().ok_or(Unspecified)?;
    let stolen = std::mem::replace(previous, ZERO);
    previous[..tail.len()].copy_from_slice(tail);
    key.less_safe_encrypt(previous, EncryptionContext::Iv128(stolen.into()))?;
    tail.copy_from_slice(&stolen[..tail.len()]);
    Ok(())
}

pub(super) fn decrypt(key: &DecryptingKey, data: &mut [u8]) -> Result<(), Unspecified> {
    let (head, tail) = split(data)?;
    if !tail.is_empty() {
        // This gives the padded tail XOR the stolen block. Where the padding was, that is the part
        // of the stolen block that was cut off.
        let previous = head.last_chunk_mut::<BLOCK>().ok_or(Unspecified)?;
        key.decrypt(previous, DecryptionContext::Iv128(ZERO.into()))?;
        for (mixed, stolen) in previous.iter_mut().zip(tail) {
            (*mixed, *stolen) = (*stolen, *mixed ^ *stolen);
        }
    }
    key.decrypt(head, DecryptionContext::Iv128(ZERO.into())).map(drop)
}

/// The tail is the last block, whole or not. It is empty if there is no other block.
fn split(data: &mut [u8]) -> Result<(&mut [u8], &mut [u8]), Unspecified> {
    let head = (data.len().saturating_sub(1) / BLOCK).max(1) * BLOCK;
    data.split_at_mut_checked(head).ok_or(Unspecified)
}
