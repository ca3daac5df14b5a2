//! READLINK, READ, WRITE and COMMIT.

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::Stability;
use vfs::permission::require_file;

use super::wire;
use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::numbers::stability;
use crate::reading::{Passing, put_data};
use crate::request::File;

pub(super) fn readlink(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let link = call.open(wire::handle(args)?)?;
    let target = link.fs().read_link(&link.cx, &link.node)?;
    call.put_attrs(out, &link);
    out.opaque(&target);
    Ok(())
}

pub(super) fn read(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, offset, count) = (wire::handle(args)?, args.u64()?, args.u32()?);
    let file = open_regular(call, handle)?;
    call.put_attrs(out, &file);
    let header = out.position();
    out.fixed(&[0; 8]);
    let count = count.min(call.max_transfer) as usize;
    let (count, at_end) = put_data(out, Passing::MaySplice, |sink| {
        file.fs().read(&file.cx, &file.node, offset, count, sink)
    })?;
    out.patch_u32(header, count);
    out.patch_u32(header + 4, at_end.into());
    Ok(())
}

pub(super) fn write(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, offset, count, how) = (wire::handle(args)?, args.u64()?, args.u32()?, args.u32()?);
    let asked = stability(how).ok_or(Garbage)?;
    let data = wire::string(args)?;
    let file = open_regular(call, handle)?;
    let data = data.get(..count as usize).ok_or(Status::Inval)?;
    let written = file.fs().write(&file.cx, &file.node, offset, data, file.unless_async(asked))?;
    activity::note_written(written.count);
    call.put_change(out, &file, &written.delta);
    out.u32(written.count.try_into().map_err(|_| Status::Io)?);
    out.u32(how);
    out.u64(written.verifier.0);
    Ok(())
}

pub(super) fn commit(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    // The whole file is synced, whatever the range.
    let (handle, _offset, _count) = (wire::handle(args)?, args.u64()?, args.u32()?);
    let file = open_regular(call, handle)?;
    let verifier = file.fs().commit(&file.cx, &file.node, file.unless_async(Stability::File))?;
    call.put_no_change(out, &file);
    out.u64(verifier.0);
    Ok(())
}

/// A directory too is INVAL here, not ISDIR (RFC 1813, 3.3.6).
fn open_regular<'a>(call: &mut Exchange<'a>, handle: &[u8]) -> Outcome<File<'a>> {
    let file = call.open_in_passing(handle)?;
    require_file(&file.node.attrs).map_err(|_| Status::Inval)?;
    Ok(file)
}
