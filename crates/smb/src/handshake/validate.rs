//! How SMB 3.0 notices a downgrade: the client repeats its offer, signed (MS-SMB2 3.3.5.15.12).

use super::Offer;
use super::negotiate::{read_dialects, security_mode};
use crate::call::Request;
use crate::status::{Result, Status};
use crate::wire::{Command, Dialect, FileId, Reader, Writer};

const VALIDATE_NEGOTIATE_INFO: u32 = 0x0014_0204;
const REPLY_LEN: u32 = 24;
const REPLY_OFFSET: u32 = 112;

pub(crate) fn is_asked(request: &Request) -> bool {
    let code = || request.body(57).and_then(|mut body| body.skip(2).and_then(|()| body.u32()));
    request.header.command == Command::IOCTL && code() == Ok(VALIDATE_NEGOTIATE_INFO)
}

pub(crate) fn validate(request: &Request, out: &mut Writer) -> Result<()> {
    let mut body = request.body(57)?;
    body.skip(22)?;
    let (offset, len, _output, room) = (body.u32()?, body.u32()?, body.skip(12)?, body.u32()?);
    let mut input = Reader::new(body.buffer(offset, len)?);
    let (capabilities, guid, mode, count) =
        (input.u32()?, input.array()?, input.u16()?, input.u16()?);
    let dialects = read_dialects(&mut input, count)?;
    let terms = request.link.terms.get().ok_or(Status::INTERNAL_ERROR)?;
    let is_unchanged = if terms.offer.dialects.is_empty() {
        // The client came by way of SMB1, and so made no offer.
        dialects == [Dialect::Smb202 as u16]
    } else {
        terms.offer == Offer { guid, security_mode: mode, capabilities, dialects }
    };
    if !is_unchanged {
        tracing::warn!("the SMB negotiation with {} was tampered with", request.link.address());
    }
    if !is_unchanged || terms.dialect == Dialect::Smb311 || room < REPLY_LEN {
        return Err(Status::CONNECTION_DISCONNECTED);
    }
    out.u16(49).u16(0).u32(VALIDATE_NEGOTIATE_INFO).file_id(FileId::NONE);
    out.u32(REPLY_OFFSET).u32(0).u32(REPLY_OFFSET).u32(REPLY_LEN).zeros(8);
    out.u32(terms.capabilities).bytes(&request.server.guid);
    out.u16(security_mode(request.server)).u16(terms.dialect as u16);
    Ok(())
}
