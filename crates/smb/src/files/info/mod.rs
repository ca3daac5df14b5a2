//! QUERY_INFO and SET_INFO.

mod change;
mod eas;
mod file;
mod volume;

use self::eas::EaQuery;
use super::subject::Subject;
use crate::call::Call;
use crate::opens::{self, Open};
use crate::security;
use crate::status::{Result, Status};
use crate::wire::{Header, Writer};

const FILE: u8 = 1;
const FILE_SYSTEM: u8 = 2;
const SECURITY: u8 = 3;
const QUOTA: u8 = 4;

/// The classes of information about a file (MS-FSCC 2.4).
mod class {
    pub(super) const BASIC: u8 = 4;
    pub(super) const STANDARD: u8 = 5;
    pub(super) const INTERNAL: u8 = 6;
    pub(super) const EA_SIZE: u8 = 7;
    pub(super) const ACCESS: u8 = 8;
    pub(super) const RENAME: u8 = 10;
    pub(super) const LINK: u8 = 11;
    pub(super) const DISPOSITION: u8 = 13;
    pub(super) const POSITION: u8 = 14;
    pub(super) const FULL_EA: u8 = 15;
    pub(super) const MODE: u8 = 16;
    pub(super) const ALIGNMENT: u8 = 17;
    pub(super) const ALL: u8 = 18;
    pub(super) const ALLOCATION: u8 = 19;
    pub(super) const END_OF_FILE: u8 = 20;
    pub(super) const ALTERNATE_NAME: u8 = 21;
    pub(super) const STREAM: u8 = 22;
    pub(super) const COMPRESSION: u8 = 28;
    pub(super) const NETWORK_OPEN: u8 = 34;
    pub(super) const ATTRIBUTE_TAG: u8 = 35;
    pub(super) const VALID_DATA_LENGTH: u8 = 39;
    pub(super) const NORMALIZED_NAME: u8 = 48;
    pub(super) const ID: u8 = 59;
    /// No class that is documented has a higher number.
    pub(super) const LAST: u8 = 81;
}

pub(crate) fn query_info(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(41)?;
    let (kind, class, room) = (body.u8()?, body.u8()?, body.u32()?);
    let (input_offset, _reserved, input_len) = (body.u16()?, body.u16()?, body.u32()?);
    let (additional, flags, open) = (body.u32()?, body.u32()?, call.open(&mut body)?);
    let input = body.buffer(input_offset, input_len)?;
    call.check_payload(room.max(input_len))?;
    let room = room as usize;

    out.u16(9).len16(Header::LEN + 8).u32(0);
    let mut answer = out.nested();
    let least = match (kind, class) {
        (FILE, class::FULL_EA) => {
            let query = EaQuery { names: input, index: additional, flags, room };
            query.answer(call, &Subject::of(call, &open)?, &mut answer).map(|()| 0)
        }
        (FILE, _) => file::describe(call, &Subject::of(call, &open)?, class, &mut answer),
        (FILE_SYSTEM, _) => volume::describe(call, &Subject::of(call, &open)?, class, &mut answer),
        (SECURITY, _) => query_security(call, &open, additional, room, &mut answer).map(|()| 0),
        (QUOTA, _) => Err(Status::NOT_SUPPORTED),
        _ => Err(Status::INVALID_PARAMETER),
    }?;
    if room < least {
        return Err(Status::INFO_LENGTH_MISMATCH);
    }
    if answer.position() > room {
        answer.truncate(room);
        call.reply_with(Status::BUFFER_OVERFLOW);
    }
    let len = answer.position();
    out.patch_len32(Header::LEN + 4, len);
    Ok(())
}

/// A descriptor is never cut short. The client is told how much room it takes (MS-SMB2 3.3.5.20.3).
fn query_security(
    call: &Call,
    open: &Open,
    parts: u32,
    room: usize,
    out: &mut Writer,
) -> Result<()> {
    security::query(call, open, parts, out)?;
    if out.position() <= room {
        return Ok(());
    }
    let mut needed = Vec::new();
    Writer::new(&mut needed).len32(out.position());
    call.explain(needed);
    Err(Status::BUFFER_TOO_SMALL)
}

pub(crate) fn set_info(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(33)?;
    let (kind, class, len, offset) = (body.u8()?, body.u8()?, body.u32()?, body.u16()?);
    let (_reserved, additional, open) = (body.u16()?, body.u32()?, call.open(&mut body)?);
    let input = body.buffer(offset, len)?;
    call.check_payload(len)?;
    match (kind, class) {
        (FILE, class::RENAME) => opens::rename(call, &open, input),
        (FILE, class::LINK) => opens::link(call, &open, input),
        (FILE, class::DISPOSITION) => opens::set_disposition(call, &open, input),
        (FILE, _) => change::apply(&Subject::of(call, &open)?, class, input),
        (SECURITY, _) => security::set(call, &open, additional, input),
        (FILE_SYSTEM | QUOTA, _) => Err(Status::NOT_SUPPORTED),
        _ => Err(Status::INVALID_PARAMETER),
    }?;
    out.u16(2);
    Ok(())
}

/// The answer to a class that is not served, of which `last` is the highest there is.
fn unserved(class: u8, last: u8) -> Status {
    if (1..=last).contains(&class) { Status::NOT_SUPPORTED } else { Status::INVALID_INFO_CLASS }
}
