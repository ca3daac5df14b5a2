//! LOOKUP, REMOVE, RMDIR, RENAME and LINK.

use rpc::xdr::{Decoder, Encoder};
use vfs::by_name::{self, Removal};
use vfs::permission::require_dir;
use vfs::{Attrs, Delta, Rights};

use super::wire::{self, Place};
use crate::exchange::Exchange;
use crate::failure::{Outcome, Status};
use crate::request::File;

/// A directory, and what a call did to it.
type Changed<'a> = (File<'a>, Delta);

pub(super) fn lookup(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let place = Place::decode(args)?;
    let dir = call.open_in_passing(place.dir)?;
    let found = find(call, &dir, &place)?;
    // The directory's first, in case the two are one.
    let dir_attrs = call.shown(&dir, &dir.node.attrs);
    let attrs = call.mentioned(&found.export, &found.node.id, &found.node.attrs);
    out.opaque(found.export.handle(&found.node.id).as_bytes());
    wire::put_optional_attrs(out, Some(&attrs));
    wire::put_optional_attrs(out, Some(&dir_attrs));
    Ok(())
}

pub(crate) fn find<'a>(call: &Exchange<'a>, dir: &File<'a>, place: &Place) -> Outcome<File<'a>> {
    require_dir(&dir.node.attrs)?;
    Ok(match place.name {
        b"." if dir.fs().access(&dir.cx, &dir.node)?.contains(Rights::EXECUTE) => dir.clone(),
        b".." => dir.sibling(dir.fs().parent(&dir.cx, &dir.node)?),
        _ => call.request.lookup(dir, place.name(Status::Acces)?)?,
    })
}

pub(super) fn remove(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (dir, delta) = take_away(call, &Place::decode(args)?, Removal::NonDirectory)?;
    call.put_change(out, &dir, &delta);
    Ok(())
}

pub(super) fn rmdir(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (dir, delta) = take_away(call, &Place::decode(args)?, Removal::Directory)?;
    call.put_change(out, &dir, &delta);
    Ok(())
}

pub(crate) fn take_away<'a>(
    call: &mut Exchange<'a>,
    place: &Place,
    removal: Removal,
) -> Outcome<Changed<'a>> {
    let if_dots = match (removal, place.name) {
        (Removal::NonDirectory | Removal::Any, _) => Status::IsDir,
        (Removal::Directory, b"..") => Status::Exist,
        (Removal::Directory, _) => Status::Inval,
    };
    let dir = call.open_in_passing(place.dir)?;
    let delta = by_name::remove(dir.fs(), &dir.cx, dir.at(place.name(if_dots)?), removal)?;
    Ok((dir, delta))
}

pub(super) fn rename(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    for (dir, delta) in move_name(call, &Place::decode(args)?, &Place::decode(args)?)? {
        call.put_change(out, &dir, &delta);
    }
    Ok(())
}

pub(crate) fn move_name<'a>(
    call: &mut Exchange<'a>,
    from: &Place,
    to: &Place,
) -> Outcome<[Changed<'a>; 2]> {
    let (from_dir, to_dir) = (call.open_in_passing(from.dir)?, call.open_in_passing(to.dir)?);
    from_dir.require_same_export(&to_dir)?;
    let (from, to) = (from_dir.at(from.name(Status::Inval)?), to_dir.at(to.name(Status::Inval)?));
    let (from_delta, to_delta) = by_name::rename(from_dir.fs(), &from_dir.cx, from, to)?;
    Ok([(from_dir, from_delta), (to_dir, to_delta)])
}

pub(super) fn link(call: &mut Exchange, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (attrs, (dir, delta)) = add_name(call, wire::handle(args)?, &Place::decode(args)?)?;
    wire::put_optional_attrs(out, Some(&attrs));
    call.put_change(out, &dir, &delta);
    Ok(())
}

/// Returns the file's new attributes too.
pub(crate) fn add_name<'a>(
    call: &mut Exchange<'a>,
    handle: &[u8],
    place: &Place,
) -> Outcome<(Attrs, Changed<'a>)> {
    let (file, dir) = (call.open(handle)?, call.open_in_passing(place.dir)?);
    file.require_same_export(&dir)?;
    let (attrs, delta) = dir.fs().link(&dir.cx, &file.node, dir.at(place.name(Status::Exist)?))?;
    Ok((call.shown(&file, &attrs), (dir, delta)))
}
