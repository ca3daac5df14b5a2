//! PUTFH, PUTROOTFH, PUTPUBFH, GETFH, SAVEFH and RESTOREFH.

use exports::{Handle, Place};
use rpc::xdr::{Decoder, Encoder, Garbage};

use super::Bitmap;
use super::current::Object;
use crate::request::Request;
use crate::v4::compound::Compound;
use crate::v4::opcodes::{
    CLOSE, COMMIT, DELEGRETURN, GETATTR, LOCKU, LOOKUP, LOOKUPP, OPEN, OPEN_DOWNGRADE, PUTFH,
    PUTPUBFH, PUTROOTFH, READ, REMOVE, RESTOREFH, SAVEFH, SECINFO, SECINFO_NO_NAME, WRITE,
};
use crate::v4::status::{Outcome, Status};

const MAX_HANDLE_LEN: usize = 128;

pub(super) fn put(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let handle = Handle::as_sent(args.opaque(MAX_HANDLE_LEN)?).ok_or(Status::BadHandle)?;
    // No client checks its caches by these.
    let in_passing = matches!(args.clone().u32(), Ok(COMMIT | LOOKUP | READ | REMOVE | WRITE));
    let object = Object::open(&Request { in_passing, ..compound.request }, handle.as_bytes());
    let object = object.or_else(|status| defer(compound, handle, status, args))?;
    compound.set_object(object);
    Ok(())
}

/// The public handle is the root's.
pub(super) fn put_root(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let root = compound.request.walker().root()?;
    let handle = match &root {
        Place::Pseudo(dir) => dir.handle(),
        Place::Real(export, node) => export.handle(&node.id),
    };
    let object = Object::at(&compound.request, root);
    let object = object.or_else(|status| defer(compound, handle, status, args))?;
    compound.set_object(object);
    Ok(())
}

pub(super) fn get(compound: &mut Compound, _: &mut Decoder, out: &mut Encoder) -> Outcome {
    out.opaque(compound.handle()?.as_bytes());
    Ok(())
}

pub(super) fn save(compound: &mut Compound, _: &mut Decoder, _: &mut Encoder) -> Outcome {
    compound.saved = Some(compound.object()?.clone());
    compound.saved_stateid = compound.current_stateid;
    Ok(())
}

pub(super) fn restore(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let unsaved = if compound.minor == 0 { Status::RestoreFh } else { Status::NoFileHandle };
    let saved = compound.saved.as_ref().ok_or(unsaved)?;
    let object = match saved {
        Object::Pseudo(_) => Ok(saved.clone()),
        _ => saved.file(Status::IsDir).map(Object::File),
    };
    compound.current =
        Some(object.or_else(|status| defer(compound, saved.handle(), status, args))?);
    compound.current_stateid = compound.saved_stateid;
    Ok(())
}

/// Lets a handle be put in spite of `status`, if what follows in `rest` calls for that.
fn defer<'a>(
    compound: &Compound,
    handle: Handle,
    status: Status,
    rest: &Decoder,
) -> Outcome<Object<'a>> {
    let is_deferred = match status {
        _ if releases_in_spite_of(compound, status, rest) => true,
        Status::WrongSec => !must_refuse_security(rest.clone()).unwrap_or(false),
        _ => false,
    };
    if is_deferred { Ok(Object::Deferred(handle, status)) } else { Err(status) }
}

/// Whether a release of state comes next, which is allowed whatever has become of the file or the
/// user. Linux asks for attributes just before.
pub(super) fn releases_in_spite_of(compound: &Compound, status: Status, rest: &Decoder) -> bool {
    let mut rest = rest.clone();
    let next = match rest.u32() {
        Ok(GETATTR) => Bitmap::decode(&mut rest).and_then(|_| rest.u32()),
        next => next,
    };
    let Ok(release @ (CLOSE | DELEGRETURN | LOCKU | OPEN_DOWNGRADE)) = next else { return false };
    match status {
        Status::Access | Status::Stale => true,
        // The directory cannot name the user just now.
        Status::Delay => compound.request.visitor.uid.is_none(),
        // The machine uses one flavour for all its exports.
        Status::WrongSec => compound.is_allowed_to_machine(release),
        _ => false,
    }
}

/// Not if the handle only leads to another, or to the flavours it takes (RFC 8881, 2.6.3.1.1).
fn must_refuse_security(mut rest: Decoder) -> Result<bool, Garbage> {
    loop {
        return Ok(match rest.u32()? {
            SAVEFH => continue,
            PUTFH | PUTPUBFH | PUTROOTFH | RESTOREFH => false,
            LOOKUP | LOOKUPP | SECINFO | SECINFO_NO_NAME => false,
            OPEN => !opens_by_name(&mut rest)?,
            _ => true,
        });
    }
}

fn opens_by_name(args: &mut Decoder) -> Result<bool, Garbage> {
    let (_seqid_share_and_client, _owner) = (args.fixed::<20>()?, args.opaque(usize::MAX)?);
    let creates = args.bool()?;
    Ok(creates || matches!(args.u32()?, 0 | 2 | 3))
}
