//! From a context's key, one key for each use.

use aws_lc_rs::cipher::{Algorithm, EncryptingKey, EncryptionContext, UnboundCipherKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;
use zeroize::Zeroizing;

use super::{BLOCK, ZERO};

pub(super) type Secret = Zeroizing<Vec<u8>>;

/// DK of RFC 3961, section 5.1. Each block is the one before it encrypted, as CBC makes of zeros.
pub(super) fn by_aes(
    aes: &'static Algorithm,
    base: &[u8],
    label: &[u8],
) -> Result<Secret, Unspecified> {
    let key = EncryptingKey::cbc(UnboundCipherKey::new(aes, base)?)?;
    let mut derived = Secret::new(vec![0; base.len()]);
    derived[..BLOCK].copy_from_slice(&n_fold::<BLOCK>(label));
    key.less_safe_encrypt(&mut derived, EncryptionContext::Iv128(ZERO.into()))?;
    Ok(derived)
}

/// KDF-HMAC-SHA2 of RFC 8009, section 3: one round of the counter mode of SP 800-108.
pub(super) fn by_hmac(
    hash: hmac::Algorithm,
    base: &[u8],
    label: &[u8],
    len: usize,
) -> Result<Secret, Unspecified> {
    let bits = u32::try_from(8 * len)?;
    let input = [&1_u32.to_be_bytes(), label, &[0], &bits.to_be_bytes()].concat();
    let mut derived = Secret::new(vec![0; hash.tag_len()]);
    hmac::sign_to_buffer(&hmac::Key::new(hash, base), &input, &mut derived)?;
    derived.truncate(len);
    Ok(derived)
}

/// RFC 3961, section 5.1: repeats the input, each time 13 bits further to the right, until it fills
/// a whole number of results, and adds those up with end-around carry. The input is no secret.
pub(super) fn n_fold<const N: usize>(input: &[u8]) -> [u8; N] {
    let (len, mut columns) = (input.len(), [0_usize; N]);
    let repeats = (1..N).find(|repeats| (repeats * len).is_multiple_of(N)).unwrap_or(N);
    for at in 0..repeats * len {
        let bit = 8 * at + (8 * len - 13 * (at / len) % (8 * len));
        let pair = u16::from_be_bytes([input[bit / 8 % len], input[(bit / 8 + 1) % len]]);
        columns[at % N] += usize::from((pair << (bit % 8)) >> 8);
    }
    while let Some(at) = columns.iter().position(|sum| *sum > 0xff) {
        columns[(at + N - 1) % N] += columns[at] >> 8;
        columns[at] &= 0xff;
    }
    columns.map(|sum| sum.to_le_bytes()[0])
}
