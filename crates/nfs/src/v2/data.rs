//! READLINK, READ and WRITE.

use rpc::xdr::{Decoder, Encoder};
use vfs::Stability;
use vfs::permission::require_file;

use super::wire::{self, MAX_DATA};
use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::reading::{Passing, put_data};

pub(super) fn readlink(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let link = call.open(wire::handle(args)?)?;
    let target = link.fs().read_link(&link.cx, &link.node)?;
    if target.len() > wire::MAX_PATH_LEN {
        return Err(Status::NameTooLong.into());
    }
    out.opaque(&target);
    Ok(())
}

pub(super) fn read(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, offset, count, _total) =
        (wire::handle(args)?, args.u32()?, args.u32()?, args.u32()?);
    let file = wire::open(call, handle)?;
    // Boot loaders go by ISDIR or INVAL to try READLINK instead.
    require_file(&file.node.attrs)?;
    wire::put_attrs(out, &call.shown(&file, &file.node.attrs))?;
    let count = count.min(MAX_DATA) as usize;
    put_data(out, Passing::Copied, |sink| {
        file.fs().read(&file.cx, &file.node, offset.into(), count, sink)
    })?;
    Ok(())
}

pub(super) fn write(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (handle, _begin, offset, _total) =
        (wire::handle(args)?, args.u32()?, args.u32()?, args.u32()?);
    let mut data = args.opaque(MAX_DATA as usize)?;
    let file = wire::open(call, handle)?;
    require_file(&file.node.attrs)?;
    let end = u64::from(offset) + data.len() as u64;
    if end > u32::MAX.into() {
        return Err(Status::FBig.into());
    }
    let stability = file.unless_async(Stability::File);
    // The reply cannot say that only a part was written. Trying the rest brings out the reason.
    loop {
        let offset = end - data.len() as u64;
        let written = file.fs().write(&file.cx, &file.node, offset, data, stability)?;
        activity::note_written(written.count);
        data = match data.get(written.count..) {
            Some([]) => return wire::put_attrs(out, &call.shown(&file, &written.delta.after)),
            Some(rest) if written.count > 0 => rest,
            _ => return Err(Status::Io.into()),
        };
    }
}
