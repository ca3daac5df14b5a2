//! IOCTL (MS-SMB2 3.3.5.15, MS-FSCC 2.3).

mod copy;
pub(crate) mod interfaces;
mod sparse;

use super::subject::Subject;
use crate::call::{Call, Request};
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{FileId, Header, Reader, Writer};

const IS_FSCTL: u32 = 0x1;
const OUTPUT_OFFSET: usize = Header::LEN + 48;

const GET_COMPRESSION: u32 = 0x0009_003C;
const GET_OBJECT_ID: u32 = 0x0009_009C;
const GET_REPARSE_POINT: u32 = 0x0009_00A8;
const CREATE_OR_GET_OBJECT_ID: u32 = 0x0009_00C0;
const SET_SPARSE: u32 = 0x0009_00C4;
const QUERY_ALLOCATED_RANGES: u32 = 0x0009_40CF;
const SET_ZERO_DATA: u32 = 0x0009_80C8;
const FILE_LEVEL_TRIM: u32 = 0x0009_8208;
const DUPLICATE_EXTENTS: u32 = 0x0009_8344;
const SET_COMPRESSION: u32 = 0x0009_C040;
const REQUEST_RESUME_KEY: u32 = 0x0014_0078;
const ENUMERATE_SNAPSHOTS: u32 = 0x0014_4064;
const COPYCHUNK: u32 = 0x0014_40F2;
const COPYCHUNK_WRITE: u32 = 0x0014_80F2;

const UNCOMPRESSED: u16 = 0;

#[derive(Clone, Copy)]
struct Asked<'a> {
    code: u32,
    file: FileId,
    input: Reader<'a>,
    /// For the output.
    room: usize,
}

impl<'a> Asked<'a> {
    fn decode(request: &Request<'a>) -> Result<Self> {
        let mut body = request.body(57)?;
        let (_reserved, code, file) = (body.u16()?, body.u32()?, request.file_id(&mut body)?);
        let (input_offset, input_len, input_room) = (body.u32()?, body.u32()?, body.u32()?);
        let (_output_offset, _output_len, room) = (body.u32()?, body.u32()?, body.u32()?);
        let (flags, _reserved) = (body.u32()?, body.u32()?);
        if flags != IS_FSCTL {
            return Err(Status::NOT_SUPPORTED);
        }
        let input = Reader::new(body.buffer(input_offset, input_len)?);
        request.check_payload(input_len.max(room.saturating_add(input_room)))?;
        Ok(Self { code, file, input, room: room as usize })
    }

    fn answer(self, out: &mut Writer, put: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        out.u16(49).u16(0).u32(self.code).file_id(self.file);
        out.len32(OUTPUT_OFFSET).u32(0).len32(OUTPUT_OFFSET).zeros(12);
        put(&mut out.nested())?;
        let len = out.position() - OUTPUT_OFFSET;
        out.patch_len32(Header::LEN + 36, len);
        if len <= self.room { Ok(()) } else { Err(Status::INVALID_PARAMETER) }
    }
}

pub(crate) fn ioctl(call: &Call, out: &mut Writer) -> Result<()> {
    let asked = Asked::decode(call)?;
    let open = call.open_by_id(asked.file)?;
    asked.answer(out, |out| control(call, &Subject::of(call, &open)?, asked, out))
}

fn control(call: &Call, subject: &Subject, asked: Asked, out: &mut Writer) -> Result<()> {
    let Asked { code, mut input, room, .. } = asked;
    match code {
        REQUEST_RESUME_KEY => copy::put_resume_key(subject, out),
        COPYCHUNK | COPYCHUNK_WRITE => {
            if code == COPYCHUNK {
                subject.open.require(Access::READ_DATA)?;
            }
            copy::copy_chunks(call, subject, input, room, out)?;
        }
        DUPLICATE_EXTENTS => copy::duplicate_extents(call, subject, input)?,
        SET_SPARSE => sparse::set_sparse(subject, input)?,
        SET_ZERO_DATA => sparse::set_zero_data(subject, input)?,
        FILE_LEVEL_TRIM => sparse::trim(subject, input, room, out)?,
        QUERY_ALLOCATED_RANGES => sparse::allocated_ranges(call, subject, input, room, out)?,
        GET_OBJECT_ID | CREATE_OR_GET_OBJECT_ID => put_object_id(call, subject, out),
        GET_COMPRESSION => _ = out.u16(UNCOMPRESSED),
        SET_COMPRESSION if input.u16()? == UNCOMPRESSED => {}
        SET_COMPRESSION => return Err(Status::NOT_SUPPORTED),
        GET_REPARSE_POINT => return Err(Status::NOT_A_REPARSE_POINT),
        // There are none, and the empty list of them takes four bytes (MS-SMB2 3.3.5.15.1).
        ENUMERATE_SNAPSHOTS => _ = out.u32(0).u32(0).u32(4).u32(0),
        _ => return Err(Status::INVALID_DEVICE_REQUEST),
    }
    Ok(())
}

/// The id, the volume and id at birth, and no domain (MS-FSCC 2.1.3.1).
fn put_object_id(call: &Call, subject: &Subject, out: &mut Writer) {
    let (fs_id, file_id) = (subject.node.attrs.fs_id, subject.node.attrs.file_id);
    out.u64(file_id).u64(fs_id).u64(call.export.export_id()).u64(fs_id);
    out.u64(file_id).u64(fs_id).zeros(16);
}
