//! NEGOTIATE (MS-SMB2 3.3.5.3, 3.3.5.4).

use vfs::Time;

use super::contexts::Choices;
use super::{Offer, SIGNING_ENABLED, SIGNING_REQUIRED, Terms};
use crate::call::body;
use crate::compound::Origin;
use crate::crypto::{Cipher, Signing, Transcript};
use crate::server::Server;
use crate::status::{Result, Status};
use crate::wire::{Dialect, Reader, Writer};

pub(crate) const SMB1_MAGIC: [u8; 4] = *b"\xFFSMB";
const SMB1_NEGOTIATE: u8 = 0x72;
/// Tells a client that began with SMB1 to negotiate again.
const ANY_DIALECT: u16 = 0x02FF;
const MAX_DIALECTS: u16 = 64;

const LEASING: u32 = 0x2;
const LARGE_MTU: u32 = 0x4;
const MULTI_CHANNEL: u32 = 0x8;
const ENCRYPTION: u32 = 0x40;

/// Where a reply tells of its contexts.
const CONTEXT_COUNT_AT: usize = 70;
const CONTEXT_OFFSET_AT: usize = 124;

pub(crate) fn negotiate(from: Origin, message: &[u8], out: &mut Writer) -> Result<()> {
    let mut body = body(message, 36)?;
    let (count, security_mode, _reserved) = (body.u16()?, body.u16()?, body.u16()?);
    let (capabilities, guid) = (body.u32()?, body.array()?);
    let (context_offset, context_count, _reserved) = (body.u32()?, body.u16()?, body.u16()?);
    let dialects = read_dialects(&mut body, count)?;
    let best = dialects.iter().copied().filter_map(Dialect::from_wire).max();
    let offer = Offer { guid, security_mode, capabilities, dialects };
    let mut terms = Terms::new(best.ok_or(Status::NOT_SUPPORTED)?, offer);
    describe(from.server, terms.dialect as u16, &terms, out);
    if terms.dialect == Dialect::Smb311 {
        let skipped = (context_offset as usize).checked_sub(body.position());
        body.skip(skipped.ok_or(Status::INVALID_PARAMETER)?)?;
        let choices = Choices::read(body, context_count)?;
        terms.cipher = choices.cipher.flatten();
        terms.signing = choices.signing.unwrap_or(terms.signing);
        let offset = out.align(8).position();
        let count = choices.write(out)?;
        out.patch_len16(CONTEXT_COUNT_AT, count);
        out.patch_len32(CONTEXT_OFFSET_AT, offset);
    }
    settle(from, terms, message)
}

/// Answers SMB1's negotiate request, only to move up.
pub(crate) fn move_up(from: Origin, message: &[u8], out: &mut Writer) -> Result<()> {
    let mut request = Reader::new(message);
    let (_magic, command, _rest_of_header) = (request.u32()?, request.u8()?, request.skip(27)?);
    let (words, len) = (request.u8()?, request.u16()?);
    if (command, words) != (SMB1_NEGOTIATE, 0) {
        return Err(Status::INVALID_PARAMETER);
    }
    let names = request.bytes(len.into())?;
    let offers = |name: &[u8]| names.split(|byte| *byte == 0).any(|offered| offered == name);
    let offer = Offer { guid: [0; 16], security_mode: 0, capabilities: 0, dialects: Vec::new() };
    if offers(b"\x02SMB 2.???") {
        describe(from.server, ANY_DIALECT, &Terms::new(Dialect::Smb210, offer), out);
        Ok(())
    } else if offers(b"\x02SMB 2.002") {
        let terms = Terms::new(Dialect::Smb202, offer);
        describe(from.server, terms.dialect as u16, &terms, out);
        settle(from, terms, message)
    } else {
        tracing::debug!("{} speaks only SMB1, which is not served", from.link.address());
        Err(Status::NOT_SUPPORTED)
    }
}

pub(super) fn read_dialects(from: &mut Reader, count: u16) -> Result<Vec<u16>> {
    if !(1..=MAX_DIALECTS).contains(&count) {
        return Err(Status::INVALID_PARAMETER);
    }
    (0..count).map(|_| from.u16()).collect()
}

pub(super) fn security_mode(server: &Server) -> u16 {
    SIGNING_ENABLED | if server.requires_signing { SIGNING_REQUIRED } else { 0 }
}

impl Terms {
    /// Before any contexts have had their say.
    fn new(dialect: Dialect, offer: Offer) -> Self {
        let capabilities = match dialect {
            Dialect::Smb202 => 0,
            Dialect::Smb210 => LEASING | LARGE_MTU,
            Dialect::Smb300 | Dialect::Smb302 => {
                LEASING | LARGE_MTU | offer.capabilities & (MULTI_CHANNEL | ENCRYPTION)
            }
            Dialect::Smb311 => LEASING | LARGE_MTU | offer.capabilities & MULTI_CHANNEL,
        };
        let signing = if dialect.is_smb3() { Signing::Cmac } else { Signing::Hmac };
        let cipher = (capabilities & ENCRYPTION != 0).then_some(Cipher::Aes128Ccm);
        Self { dialect, signing, cipher, capabilities, offer }
    }
}

fn settle(from: Origin, terms: Terms, request: &[u8]) -> Result<()> {
    from.link.terms.set(terms).map_err(|_| Status::CONNECTION_DISCONNECTED)?;
    let transcript = &mut from.link.handshakes.lock().transcript;
    *transcript = Transcript::default();
    transcript.add(request);
    Ok(())
}

fn describe(server: &Server, revision: u16, terms: &Terms, out: &mut Writer) {
    let (payload, hint) = (terms.dialect.max_payload(), server.auth.hint());
    out.u16(65).u16(security_mode(server)).u16(revision).u16(0).bytes(&server.guid);
    out.u32(terms.capabilities).u32(payload).u32(payload).u32(payload).time(Time::now()).u64(0);
    out.u16(128).len16(hint.len()).u32(0).bytes(&hint);
}
