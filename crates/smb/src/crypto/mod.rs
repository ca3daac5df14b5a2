//! Keys, signatures and encryption (MS-SMB2 3.1.4).

mod keys;
mod sealing;
mod signing;

pub(crate) use keys::{Keying, Transcript};
pub(crate) use sealing::{Cipher, Sealer, Transform};
pub(crate) use signing::{Signer, Signing};

use aws_lc_rs::error::Unspecified;

use crate::status::{Result, Status};

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)?;
    Ok(bytes)
}

impl From<Unspecified> for Status {
    fn from(_: Unspecified) -> Self {
        Self::INTERNAL_ERROR
    }
}
