//! CREATE, MKDIR, SYMLINK and MKNOD.

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{Delta, Device, Error, Kind, Name, New, Node, SetAttrs};

use super::wire::{self, Place};
use crate::exchange::Exchange;
use crate::exclusive::{IfTaken, recognise, verifier_as_times};
use crate::failure::{Outcome, Status};
use crate::request::File;

pub(super) fn create(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let place = Place::decode(args)?;
    let (if_taken, attrs) = match args.u32()? {
        0 => (IfTaken::Open, wire::set_attrs(args)?),
        1 => (IfTaken::Fail, wire::set_attrs(args)?),
        2 => (IfTaken::Recognise, verifier_as_times(args)?),
        _ => return Err(Garbage.into()),
    };
    let dir = call.open_in_passing(place.dir)?;
    let name = place.name(Status::Exist)?;
    match dir.fs().make(&dir.cx, dir.at(name), New::File, &attrs) {
        Err(Error::Exists) if if_taken != IfTaken::Fail => {
            let file = existing(&dir, name, if_taken, &attrs)?;
            put_new(call, out, &dir, &file);
            call.put_no_change(out, &dir);
        }
        made => put_made(call, out, &dir, made?),
    }
    Ok(())
}

pub(crate) fn existing(
    dir: &File,
    name: Name,
    if_taken: IfTaken,
    asked: &SetAttrs,
) -> Outcome<Node> {
    let (fs, cx) = (dir.fs(), &dir.cx);
    let mut file = match fs.lookup(cx, dir.at(name)) {
        Err(Error::NotFound) => return Err(Status::Jukebox.into()), // Removed this very moment.
        found => found?,
    };
    if if_taken == IfTaken::Recognise {
        recognise(dir, &file, asked)?;
    } else if file.attrs.kind != Kind::File {
        return Err(Status::Exist.into());
    } else if asked.size.is_some() {
        // As with open(2), only the size applies to a file that exists.
        let set = SetAttrs { size: asked.size, ..SetAttrs::default() };
        file.attrs = fs.set_attrs(cx, &file, &set, None)?.after;
    }
    Ok(file)
}

pub(super) fn mkdir(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (place, attrs) = (Place::decode(args)?, wire::set_attrs(args)?);
    make(call, out, &place, New::Directory, &attrs)
}

pub(super) fn symlink(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (place, attrs, target) =
        (Place::decode(args)?, wire::set_attrs(args)?, wire::string(args)?);
    make(call, out, &place, New::Symlink(target), &attrs)
}

pub(super) fn mknod(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let place = Place::decode(args)?;
    let device =
        |args: &mut Decoder| Ok::<_, Garbage>(Device { major: args.u32()?, minor: args.u32()? });
    let (attrs, new) = match args.u32()? {
        3 => (wire::set_attrs(args)?, New::BlockDevice(device(args)?)),
        4 => (wire::set_attrs(args)?, New::CharDevice(device(args)?)),
        6 => (wire::set_attrs(args)?, New::Socket),
        7 => (wire::set_attrs(args)?, New::Fifo),
        _ => return call.open_in_passing(place.dir).and(Err(Status::BadType.into())),
    };
    make(call, out, &place, new, &attrs)
}

fn make(
    call: &mut Exchange,
    out: &mut Encoder,
    place: &Place,
    new: New,
    attrs: &SetAttrs,
) -> Outcome {
    let dir = call.open_in_passing(place.dir)?;
    let made = dir.fs().make(&dir.cx, dir.at(place.name(Status::Exist)?), new, attrs)?;
    put_made(call, out, &dir, made);
    Ok(())
}

fn put_made(call: &Exchange, out: &mut Encoder, dir: &File, (node, delta): (Node, Delta)) {
    put_new(call, out, dir, &node);
    call.put_change(out, dir, &delta);
}

fn put_new(call: &Exchange, out: &mut Encoder, dir: &File, node: &Node) {
    out.bool(true);
    out.opaque(dir.export.handle(&node.id).as_bytes());
    wire::put_optional_attrs(out, Some(&call.mentioned(&dir.export, &node.id, &node.attrs)));
}
