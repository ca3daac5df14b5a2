//! READLINK, READ, WRITE and COMMIT.

use rpc::xdr::{Decoder, Encoder, opaque_size};
use vfs::{Kind, Rights, Stability};

use super::MAX_TRANSFER;
use crate::numbers::stability;
use crate::reading::{Passing, put_data};
use crate::v4::compound::Compound;
use crate::v4::files::{StateId, for_io};
use crate::v4::status::{Outcome, Status};

pub(super) fn readlink(compound: &mut Compound, _: &mut Decoder, out: &mut Encoder) -> Outcome {
    let wrong_type = if compound.minor == 0 { Status::Inval } else { Status::WrongType };
    let link = compound.object()?.file(wrong_type)?;
    if link.node.attrs.kind != Kind::Symlink {
        return Err(wrong_type);
    }
    out.opaque(&link.fs().read_link(&link.cx, &link.node)?);
    Ok(())
}

pub(super) fn read(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (stateid, offset, count) = (StateId::decode(args)?, args.u64()?, args.u32()?);
    let file = compound.regular_file()?;
    let cx = for_io(compound, &file, stateid, Rights::READ, false)?;
    let header = out.position();
    out.bool(false);
    let count = count.min(MAX_TRANSFER) as usize;
    let fits = out.position() + opaque_size(count) <= compound.reply_end;
    let passing = if fits { compound.passing } else { Passing::Copied };
    let (_, at_end) =
        put_data(out, passing, |sink| file.fs().read(&cx, &file.node, offset, count, sink))?;
    out.patch_u32(header, at_end.into());
    Ok(())
}

pub(super) fn write(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (stateid, offset, how) = (StateId::decode(args)?, args.u64()?, args.u32()?);
    let asked = stability(how).ok_or(Status::BadXdr)?;
    let data = args.opaque(usize::MAX)?;
    let file = compound.regular_file()?;
    let cx = for_io(compound, &file, stateid, Rights::WRITE, false)?;
    let written = file.fs().write(&cx, &file.node, offset, data, file.unless_async(asked))?;
    activity::note_written(written.count);
    out.u32(written.count.try_into().map_err(|_| Status::Io)?);
    out.u32(how);
    out.u64(written.verifier.0);
    compound.written(file, written.delta.after);
    Ok(())
}

pub(super) fn commit(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (offset, count) = (args.u64()?, args.u32()?);
    let file = compound.regular_file()?;
    // The whole file is synced, whatever the range.
    offset.checked_add(count.into()).ok_or(Status::Inval)?;
    out.u64(file.fs().commit(&file.cx, &file.node, file.unless_async(Stability::File))?.0);
    Ok(())
}
