//! Arguments and results under integrity or privacy (RFC 2203, section 5.3.2).

use krb5::{Context, SEAL_HEADER};
use net::MAX_RECORD;
use sys::gss::Error;

use crate::Protection;
use crate::auth::MAX_AUTH_BODY;
use crate::xdr::{Decoder, Encoder, Garbage};

const WORD: usize = 4;

/// The bytes to leave in front of the data for [`protect`]: a length, and the sequence number.
pub(super) fn room(protection: Protection) -> usize {
    match protection {
        Protection::None => 0,
        Protection::Integrity => 2 * WORD,
        Protection::Privacy => 2 * WORD + SEAL_HEADER,
    }
}

/// Protects, where it lies, what follows the [`room`] at `start`. After an error, it must not be
/// sent.
pub(super) fn protect(
    keys: &Context,
    protection: Protection,
    sequence: u32,
    start: usize,
    out: &mut Encoder,
) -> Result<(), Error> {
    if protection == Protection::None {
        return Ok(());
    }
    out.patch_u32(start + room(protection) - WORD, sequence);
    let content = start + WORD;
    if protection == Protection::Privacy {
        keys.seal(out.buffer(), content)?;
    }
    let end = out.position();
    out.patch_u32(start, u32::try_from(end - content).unwrap_or(u32::MAX));
    out.pad();
    if protection == Protection::Integrity {
        let mic = keys.mic(&out.buffer()[content..end]);
        out.opaque(&mic);
    }
    Ok(())
}

/// Returns the data, if the body is whole, unaltered and meant for this sequence number.
pub(super) fn open<'a>(
    keys: &Context,
    protection: Protection,
    sequence: u32,
    body: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Result<&'a [u8], Garbage> {
    let body = &mut Decoder::new(body);
    let content = match protection {
        Protection::None => return Ok(body.rest()),
        Protection::Integrity => {
            let content = body.opaque(MAX_RECORD)?;
            keys.verify(content, body.opaque(MAX_AUTH_BODY)?).map_err(|_| Garbage)?;
            content
        }
        Protection::Privacy => {
            body.opaque(MAX_RECORD)?.clone_into(scratch);
            let content = keys.unseal(scratch).map_err(|_| Garbage)?;
            &scratch[content]
        }
    };
    let data = content.strip_prefix(&sequence.to_be_bytes());
    data.filter(|_| body.rest().is_empty()).ok_or(Garbage)
}
