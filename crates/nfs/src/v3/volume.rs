//! FSSTAT, FSINFO and PATHCONF.

use rpc::xdr::{Decoder, Encoder};
use vfs::{Time, Volume};

use super::wire;
use crate::exchange::Exchange;
use crate::failure::Outcome;

const BLOCK_SIZE: u32 = 4096;
/// Some 1,500 entries with their attributes: few round trips, and no long wait for the first.
const PREFERRED_PAGE: u32 = 256 * 1024;

const HAS_LINKS: u32 = 0x01;
const HAS_SYMLINKS: u32 = 0x02;
const IS_HOMOGENEOUS: u32 = 0x08;
const CAN_SET_TIME: u32 = 0x10;

pub(super) fn fsstat(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let volume = begin(call, args, out)?;
    out.u64(volume.total_bytes);
    out.u64(volume.free_bytes);
    out.u64(volume.available_bytes);
    out.u64(volume.total_files);
    out.u64(volume.free_files);
    out.u64(volume.free_files);
    out.u32(0); // These may change at any time.
    Ok(())
}

pub(super) fn fsinfo(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let volume = begin(call, args, out)?;
    for _ in ["reads", "writes"] {
        out.u32(call.max_transfer);
        out.u32(call.max_transfer);
        out.u32(BLOCK_SIZE);
    }
    out.u32(PREFERRED_PAGE.min(call.max_transfer));
    out.u64(volume.max_file_size);
    wire::put_time(out, Time { secs: 0, nanos: 1 });
    out.u32(HAS_LINKS | HAS_SYMLINKS | IS_HOMOGENEOUS | CAN_SET_TIME);
    Ok(())
}

pub(super) fn pathconf(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let file = call.open(wire::handle(args)?)?;
    call.put_attrs(out, &file);
    let volume = file.fs().volume(&file.cx, &file.node)?;
    out.u32(volume.max_links);
    out.u32(volume.max_name_len);
    out.bool(true); // Long names are refused, not cut short.
    out.bool(true); // Only root may give a file away.
    out.bool(file.export.flavour.casefold);
    out.bool(true); // Letter case is kept.
    Ok(())
}

fn begin(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome<Volume> {
    let file = call.open(wire::handle(args)?)?;
    call.put_attrs(out, &file);
    Ok(file.fs().volume(&file.cx, &file.node)?)
}
