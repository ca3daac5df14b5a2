//! Copying on the server (MS-SMB2 3.3.5.15.6), and sharing storage between files.

use vfs::extent::MAX_OFFSET;
use vfs::{Copying, Error};

use crate::call::Call;
use crate::files::subject::Subject;
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

// The limits that Windows has, and that clients therefore try first.
const MAX_CHUNKS: u32 = 256;
const MAX_CHUNK_LEN: u32 = 1 << 20;
const MAX_TOTAL_LEN: u32 = 16 << 20;

const RESPONSE_LEN: usize = 12;
const AT_THE_END: u64 = u64::MAX;

struct Chunk {
    from: u64,
    to: u64,
    len: u32,
}

/// The key is the open's id. It need not be secret, since it is good only within its session.
pub(super) fn put_resume_key(source: &Subject, out: &mut Writer) {
    out.file_id(source.open.id).zeros(16);
}

pub(super) fn copy_chunks(
    call: &Call,
    target: &Subject,
    mut input: Reader,
    room: usize,
    out: &mut Writer,
) -> Result<()> {
    let (id, _rest_of_key) = (input.file_id()?, input.u64()?);
    let source = call.open_in_session(id).ok_or(Status::OBJECT_NAME_NOT_FOUND)?;
    if room < RESPONSE_LEN {
        return Err(Status::INVALID_PARAMETER);
    }
    let Ok(chunks) = chunks(input) else {
        out.u32(MAX_CHUNKS).u32(MAX_CHUNK_LEN).u32(MAX_TOTAL_LEN);
        call.reply_with(Status::INVALID_PARAMETER);
        return Ok(());
    };
    source.require(Access::READING)?;
    target.open.require(Access::WRITING)?;
    target.require_data(Status::INVALID_DEVICE_REQUEST)?;
    (call.cx.will_block)();
    source.with_node(call.server, |export, cx, node| {
        let source = Subject::new(&**export.fs(), *cx, &source, node, export.options().sync);
        source.require_data(Status::INVALID_DEVICE_REQUEST)?;
        let is_near = export.export_id() == call.export.export_id();
        let (mut done, mut total) = (0, 0);
        for chunk in &chunks {
            match copy(&source, target, chunk, is_near) {
                Ok(()) => (done, total) = (done + 1, total + chunk.len),
                Err(Status::RETRY) if done == 0 => return Err(Status::RETRY),
                Err(status) => {
                    call.reply_with(status);
                    break;
                }
            }
        }
        out.u32(done).u32(0).u32(total);
        if target.cx.durable { target.flush() } else { Ok(()) }
    })
}

fn chunks(mut input: Reader) -> Result<Vec<Chunk>> {
    let (count, _reserved) = (input.u32()?, input.u32()?);
    let (mut chunks, mut total) = (Vec::new(), 0);
    for _ in 0..count {
        let (from, to, len, _reserved) = (input.u64()?, input.u64()?, input.u32()?, input.u32()?);
        total = len.saturating_add(total);
        let is_within_limits = count <= MAX_CHUNKS
            && (1..=MAX_CHUNK_LEN).contains(&len)
            && total <= MAX_TOTAL_LEN
            && (to <= MAX_OFFSET || to == AT_THE_END);
        if !is_within_limits {
            return Err(Status::INVALID_PARAMETER);
        }
        chunks.push(Chunk { from, to, len });
    }
    Ok(chunks)
}

/// The storage copies between two files of one export. All else passes through memory.
fn copy(source: &Subject, target: &Subject, chunk: &Chunk, is_near: bool) -> Result<()> {
    let (from, len) = (chunk.from, u64::from(chunk.len));
    let to = if chunk.to == AT_THE_END { target.size_now()? } else { chunk.to };
    source.open.before_read(from, len)?;
    let _writing = target.open.before_write(to, len)?;
    let are_plain = source.stream.is_none() && target.stream.is_none();
    if is_near && are_plain && source.node.key != target.node.key {
        return copy_in_storage(source, from, target, to, len);
    }
    let mut data = Vec::new();
    source.read(from.min(MAX_OFFSET), chunk.len as usize, &mut data)?;
    if data.len() < chunk.len as usize {
        return Err(Status::INVALID_VIEW_SIZE);
    }
    target.write(to, &data)
}

fn copy_in_storage(source: &Subject, from: u64, target: &Subject, to: u64, len: u64) -> Result<()> {
    if from.saturating_add(len) > source.node.attrs.size {
        return Err(Status::INVALID_VIEW_SIZE);
    }
    let mut done = 0;
    while done < len {
        let (from, to) = (source.at(from + done), target.at(to + done));
        let written = target.fs.copy(&target.data_cx(), from, to, len - done, Copying::Bytes)?;
        done += target.count(&written)? as u64;
    }
    Ok(())
}

/// MS-FSA 2.1.5.10.4. It never makes the target longer.
pub(super) fn duplicate_extents(call: &Call, target: &Subject, mut input: Reader) -> Result<()> {
    let (id, from, to, len) = (input.file_id()?, input.u64()?, input.u64()?, input.u64()?);
    let source = call.open_by_id(id).map_err(|_| Status::INVALID_HANDLE)?;
    source.require(Access::READ_DATA)?;
    target.open.require(Access::WRITE_DATA)?;
    let source = Subject::of(call, &source)?;
    let holds = |file: &Subject, offset: u64| {
        file.stream.is_none() && offset.saturating_add(len) <= file.node.attrs.size
    };
    if len == 0 {
        return Ok(());
    } else if !holds(&source, from) || !holds(target, to) {
        return Err(Status::NOT_SUPPORTED);
    }
    source.open.before_read(from, len)?;
    let _writing = target.open.before_write(to, len)?;
    match target.fs.copy(&target.data_cx(), source.at(from), target.at(to), len, Copying::Clone) {
        Err(Error::Invalid) => Err(Status::NOT_SUPPORTED),
        written => target.count(&written?).map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_limited_in_chunks_in_their_length_and_in_all() {
        let fits = |lengths: &[u32]| {
            let mut input = Vec::new();
            let out = &mut Writer::new(&mut input);
            out.len32(lengths.len()).u32(0);
            lengths.iter().for_each(|len| _ = out.zeros(16).u32(*len).u32(0));
            chunks(Reader::new(&input)).is_ok()
        };
        let full = [1 << 20; 16];
        assert!(fits(&[1; 256]) && fits(&full));
        assert!(!fits(&[1; 257]) && !fits(&[(1 << 20) + 1]) && !fits(&[&full[..], &[1]].concat()));
    }
}
