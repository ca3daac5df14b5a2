//! READ, WRITE and FLUSH.

use std::os::fd::BorrowedFd;

use net::Splice;
use vfs::ReadSink;
use vfs::extent::MAX_OFFSET;

use super::subject::Subject;
use crate::call::Call;
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{Header, Writer};

const READ_DATA_OFFSET: u8 = 0x50;
const WRITE_THROUGH: u32 = 0x1;

/// No write may pass it on Windows (MS-FSA 2.1.5.4).
const MAX_FILE_SIZE: u64 = 0xFFF_FFFF_0000;

struct Sink<'a> {
    buffer: &'a mut Vec<u8>,
    splice: Option<&'a Splice<'a>>,
    spliced: usize,
}

impl ReadSink for Sink<'_> {
    fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer
    }

    fn splice(&mut self, file: BorrowedFd, offset: u64, count: usize) -> usize {
        let taken = self.splice.map_or(0, |it| it.insert(self.buffer.len(), file, offset, count));
        self.spliced += taken;
        taken
    }
}

pub(crate) fn read(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(49)?;
    let (_padding, _flags, len, offset) = (body.u8()?, body.u8()?, body.u32()?, body.u64()?);
    let (open, least, channel) = (call.open(&mut body)?, body.u32()?, body.u32()?);
    call.check_payload(len)?;
    check_channel(call, channel)?;
    let subject = Subject::of(call, &open)?;
    subject.require_data(Status::INVALID_DEVICE_REQUEST)?;
    open.require(Access::READING)?;
    end_of(offset, len)?;
    open.before_read(offset, len.into())?;

    out.u16(17).u8(READ_DATA_OFFSET).zeros(13);
    let mut sink = Sink { buffer: out.buffer(), splice: call.splice, spliced: 0 };
    subject.read(offset, len as usize, &mut sink)?;
    let count = sink.spliced + out.position() - usize::from(READ_DATA_OFFSET);
    if count < least as usize || (count == 0 && len > 0) {
        return Err(Status::END_OF_FILE);
    }
    activity::note_read(count);
    out.patch_len32(Header::LEN + 4, count);
    open.slots.files.state.lock().position = offset + count as u64;
    Ok(())
}

pub(crate) fn write(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(49)?;
    let (data_offset, len, offset) = (body.u16()?, body.u32()?, body.u64()?);
    let (open, channel) = (call.open(&mut body)?, body.u32()?);
    let (_remaining, _channel_info, flags) = (body.u32()?, body.u32()?, body.u32()?);
    let data = body.buffer(data_offset, len)?;
    call.check_payload(len)?;
    check_channel(call, channel)?;
    let mut subject = Subject::of(call, &open)?;
    subject.require_data(Status::INVALID_DEVICE_REQUEST)?;
    open.require(Access::WRITING)?;
    let end = end_of(offset, len)?;
    if flags & WRITE_THROUGH != 0 {
        subject.write_through();
    }
    if !data.is_empty() {
        if end > MAX_FILE_SIZE {
            return Err(Status::INVALID_PARAMETER);
        }
        let _writing = open.before_write(offset, len.into())?;
        subject.write(offset, data)?;
        activity::note_written(data.len());
        if subject.cx.durable {
            open.sync_name(subject.fs, &subject.cx)?;
        }
        open.slots.files.state.lock().position = end;
    }
    out.u16(17).u16(0).u32(len).zeros(8);
    Ok(())
}

pub(crate) fn flush(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(24)?;
    body.skip(6)?;
    let open = call.open(&mut body)?;
    open.require(Access::WRITING)?;
    open.slots.files.end_lag();
    Subject::of(call, &open)?.flush()?;
    out.u16(4).u16(0);
    Ok(())
}

fn end_of(offset: u64, len: u32) -> Result<u64> {
    offset.checked_add(len.into()).filter(|end| *end <= MAX_OFFSET).ok_or(Status::INVALID_PARAMETER)
}

/// Every channel but the first is RDMA.
fn check_channel(call: &Call, channel: u32) -> Result<()> {
    if channel == 0 || !call.dialect.is_smb3() { Ok(()) } else { Err(Status::INVALID_PARAMETER) }
}
