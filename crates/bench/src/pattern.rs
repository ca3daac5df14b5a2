//! What every file holds.

use std::sync::LazyLock;

/// The most data in one call.
pub(crate) const MAX_TRANSFER: u32 = 1 << 20;

/// A prime, so that a block from the wrong offset does not match.
const PERIOD: usize = 1_048_573;

/// Random, so that it does not compress, and long enough for a transfer to start anywhere.
static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut period = vec![0; PERIOD];
    fastrand::fill(&mut period);
    period.iter().copied().cycle().take(PERIOD + MAX_TRANSFER as usize).collect()
});

/// `len` is at most [`MAX_TRANSFER`].
pub(crate) fn contents(offset: u64, len: u32) -> &'static [u8] {
    let start = usize::try_from(offset % PERIOD as u64).expect("less than the period");
    &PATTERN[start..][..len as usize]
}
