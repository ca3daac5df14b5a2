//! The basic data types (RFC 1094, 2.3).

use exports::Handle;
use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{Attrs, Kind, SetAttrs, SetTime, Time, mode};

use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::request::File;
use crate::v3::wire::{Place, expressible, string};

/// The most that one READ or WRITE carries, or one page of a listing.
pub(super) const MAX_DATA: u32 = 8192;
pub(super) const MAX_PATH_LEN: usize = 1024;
const HANDLE_LEN: usize = 32;
/// In any field of `sattr`, and as the device number of a FIFO.
const NONE: u32 = u32::MAX;
/// These microseconds stand for the server's present time, by Sun's convention.
const NOW: u32 = 1_000_000;

/// The file's type, as the mode carries it.
pub(super) mod format {
    pub(in crate::v2) const MASK: u32 = 0o170_000;
    pub(in crate::v2) const FIFO: u32 = 0o010_000;
    pub(in crate::v2) const CHAR_DEVICE: u32 = 0o020_000;
    pub(in crate::v2) const DIRECTORY: u32 = 0o040_000;
    pub(in crate::v2) const BLOCK_DEVICE: u32 = 0o060_000;
    pub(in crate::v2) const FILE: u32 = 0o100_000;
    pub(in crate::v2) const SYMLINK: u32 = 0o120_000;
    pub(in crate::v2) const SOCKET: u32 = 0o140_000;
}

pub(crate) fn handle<'a>(args: &mut Decoder<'a>) -> Result<&'a [u8], Garbage> {
    let rest = args.rest();
    args.fixed::<HANDLE_LEN>().map(|_| &rest[..HANDLE_LEN])
}

/// Fails for a driver whose ids make handles of another length.
pub(crate) fn put_handle(out: &mut Encoder, handle: &Handle) -> Outcome {
    if handle.as_bytes().len() != HANDLE_LEN {
        return Err(Status::Io.into());
    }
    out.fixed(handle.as_bytes());
    Ok(())
}

/// Refuses a file that is too large to describe, so that no call changes it and then fails.
pub(crate) fn open<'a>(call: &mut Exchange<'a>, handle: &[u8]) -> Outcome<File<'a>> {
    let file = call.open(handle)?;
    size(&file.node.attrs)?;
    Ok(file)
}

/// `diropargs`
pub(super) fn place<'a>(args: &mut Decoder<'a>) -> Result<Place<'a>, Garbage> {
    Ok(Place { dir: handle(args)?, name: string(args)? })
}

/// `sattr`, and the [`format`] in its mode.
pub(super) fn set_attrs(args: &mut Decoder) -> Result<(SetAttrs, u32), Garbage> {
    let mut field = || args.u32().map(|value| (value != NONE).then_some(value));
    // Some clients have a 16-bit mode.
    let bits = field()?.filter(|bits| *bits != u16::MAX.into());
    let (uid, gid, size) = (field()?, field()?, field()?.map(u64::from));
    let mut time = || {
        Ok(field()?.zip(field()?).map(|(secs, micros)| match micros {
            NOW => SetTime::Now,
            _ => SetTime::To(Time { secs: secs.into(), nanos: micros.saturating_mul(1000) }),
        }))
    };
    let (atime, mtime) = (time()?, time()?);
    // To touch a file, Sun's clients mark only the mtime.
    let atime = if mtime == Some(SetTime::Now) { atime.and(mtime) } else { atime };
    let set = SetAttrs { mode: bits.map(|bits| bits & mode::ALL), uid, gid, size, atime, mtime };
    Ok((set, bits.unwrap_or(0) & format::MASK))
}

/// `fattr`
pub(crate) fn put_attrs(out: &mut Encoder, attrs: &Attrs) -> Outcome {
    let (kind, format, device) = match attrs.kind {
        Kind::Socket => (0, format::SOCKET, 0),
        Kind::File => (1, format::FILE, 0),
        Kind::Directory => (2, format::DIRECTORY, 0),
        Kind::BlockDevice => (3, format::BLOCK_DEVICE, attrs.device.packed()),
        Kind::CharDevice => (4, format::CHAR_DEVICE, attrs.device.packed()),
        Kind::Fifo => (4, format::FIFO, NONE),
        Kind::Symlink => (5, format::SYMLINK, 0),
    };
    out.u32(kind);
    out.u32(format | attrs.mode);
    out.u32(attrs.links);
    out.u32(attrs.uid);
    out.u32(attrs.gid);
    out.u32(size(attrs)?);
    out.u32(MAX_DATA);
    out.u32(device);
    // Clients take blocks to be of 512 bytes, whatever the block size above.
    out.u32(saturated(attrs.used.div_ceil(512)));
    out.u32(folded(attrs.fs_id));
    out.u32(folded(attrs.file_id));
    for time in [attrs.atime, attrs.mtime, attrs.ctime] {
        out.u32(saturated(expressible(time).secs.cast_unsigned()));
        out.u32(time.nanos / 1000);
    }
    Ok(())
}

/// The body of `diropres`.
pub(super) fn put_found(call: &Exchange, out: &mut Encoder, found: &File) -> Outcome {
    let File { export, node, .. } = found;
    put_handle(out, &export.handle(&node.id))?;
    put_attrs(out, &call.mentioned(export, &node.id, &node.attrs))
}

/// With any smaller size, a client would copy part of a file and take it for the whole.
fn size(attrs: &Attrs) -> Outcome<u32> {
    match attrs.kind {
        Kind::File => attrs.size.try_into().map_err(|_| Status::FBig.into()),
        _ => Ok(saturated(attrs.size)),
    }
}

pub(super) fn saturated(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

/// An id that fits stays as it is.
pub(super) fn folded(id: u64) -> u32 {
    saturated((id >> 32) ^ (id & u64::from(u32::MAX)))
}
