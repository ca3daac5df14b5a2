//! CREATE, MKDIR and SYMLINK.

use rpc::xdr::{Decoder, Encoder};
use vfs::{Device, Error, New, SetAttrs};

use super::wire::{self, format};
use crate::exchange::Exchange;
use crate::exclusive::IfTaken;
use crate::failure::{Outcome, Status};
use crate::request::File;
use crate::v3::create::existing;
use crate::v3::wire::{Place, string};

/// There is no MKNOD. By convention the mode gives the type and the size the device's number, and a
/// character device without one is a FIFO.
pub(super) fn create(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (place, (mut attrs, format)) = (wire::place(args)?, wire::set_attrs(args)?);
    let new = match (format, attrs.size.map(wire::saturated).map(Device::from_packed)) {
        (0 | format::FILE, _) => New::File,
        (format::FIFO, _) | (format::CHAR_DEVICE, None) => New::Fifo,
        (format::SOCKET, _) => New::Socket,
        (format::CHAR_DEVICE, Some(device)) => New::CharDevice(device),
        (format::BLOCK_DEVICE, Some(device)) => New::BlockDevice(device),
        _ => return call.open(place.dir).and(Err(Status::Inval.into())),
    };
    attrs.size = attrs.size.filter(|_| new == New::File);
    let made = make(call, &place, new, &attrs)?;
    wire::put_found(call, out, &made)
}

pub(super) fn mkdir(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (place, (attrs, _format)) = (wire::place(args)?, wire::set_attrs(args)?);
    let made = make(call, &place, New::Directory, &SetAttrs { size: None, ..attrs })?;
    wire::put_found(call, out, &made)
}

pub(super) fn symlink(call: &mut Exchange, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let (place, target, (attrs, _format)) =
        (wire::place(args)?, string(args)?, wire::set_attrs(args)?);
    if target.len() > wire::MAX_PATH_LEN {
        return Err(Status::NameTooLong.into());
    }
    make(call, &place, New::Symlink(target), &SetAttrs { size: None, ..attrs }).map(drop)
}

fn make<'a>(
    call: &mut Exchange<'a>,
    place: &Place,
    new: New,
    attrs: &SetAttrs,
) -> Outcome<File<'a>> {
    let dir = call.open(place.dir)?;
    call.note_visit(&dir);
    let name = place.name(Status::Exist)?;
    Ok(dir.sibling(match dir.fs().make(&dir.cx, dir.at(name), new, attrs) {
        Err(Error::Exists) if new == New::File => existing(&dir, name, IfTaken::Open, attrs)?,
        made => made?.0,
    }))
}
