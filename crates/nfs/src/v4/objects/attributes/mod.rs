//! GETATTR, SETATTR, VERIFY and NVERIFY.

mod bitmap;
mod new;
mod numbers;
mod subject;
mod values;

use rpc::xdr::{Decoder, Encoder};
use rules::IdKind;
use vfs::{Detail, Rights, SetAttrs};

pub(in crate::v4) use bitmap::Bitmap;
pub(in crate::v4) use new::NewAttrs;
pub(super) use numbers::RDATTR_ERROR;
pub(in crate::v4) use numbers::{SIZE, TIME_ACCESS, TIME_MODIFY};
pub(super) use subject::Subject;

use super::owners;
use crate::v4::compound::Compound;
use crate::v4::files::{StateId, for_io};
use crate::v4::status::{Outcome, Status};
use numbers::{ACL, MODE_UMASK, OF_ENTRY, OF_VOLUME, OWNER, OWNER_GROUP, WRITE_ONLY, served};

pub(super) fn get(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let asked = Bitmap::decode(args)?;
    let subject = match Subject::current(compound, asked) {
        // Failing here would leave the client's state in place for good.
        Err(status) if super::handles::releases_in_spite_of(compound, status, args) => {
            Bitmap::default().encode(out);
            out.opaque(&[]);
            return Ok(());
        }
        subject => subject?,
    };
    require_readable(compound.minor, asked)?;
    subject.put(compound, asked, out)
}

pub(super) fn set(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (stateid, new) = (StateId::decode(args)?, NewAttrs::decode(compound, args)?);
    let (file, new) = (compound.object()?.file(Status::RoFs)?, new?);
    if new.given.contains(MODE_UMASK) {
        return Err(Status::Inval);
    }
    let acls = new.acl.as_ref().map(|acl| acl.to_posix(file.node.attrs.kind)).transpose()?;
    let cx = match new.set.size {
        Some(_) => for_io(compound, &compound.regular_file()?, stateid, Rights::WRITE, false)?,
        None => file.cx,
    };
    compound.changed();
    // The mode first, then the ACL (RFC 7530, 6.4.1.3).
    if acls.is_none() || new.set != SetAttrs::default() {
        file.fs().set_attrs(&cx, &file.node, &new.set, None)?;
    }
    let outcome = acls.map_or(Ok(()), |acls| acls.apply(&file).map(drop));
    let failed = if outcome.is_ok() { Bitmap::default() } else { Bitmap::of(&[ACL]) };
    (new.given - failed).encode(out);
    compound.keep_result = true;
    Ok(outcome?)
}

pub(super) fn verify(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    if are_same(compound, args)? { Ok(()) } else { Err(Status::NotSame) }
}

pub(super) fn verify_not(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    if are_same(compound, args)? { Err(Status::Same) } else { Ok(()) }
}

fn are_same(compound: &Compound, args: &mut Decoder) -> Outcome<bool> {
    let (given, mut theirs) = (Bitmap::decode(args)?, args.opaque(usize::MAX)?);
    let subject = Subject::current(compound, given)?;
    if !(given - subject.supported(compound.minor)).is_empty() {
        return Err(Status::AttrNotSupp);
    }
    if given.meets(WRITE_ONLY) || given.contains(RDATTR_ERROR) {
        return Err(Status::Inval);
    }
    let mut ours = Vec::new();
    for number in given.numbers() {
        let rest = if let OWNER | OWNER_GROUP = number {
            let (kind, id) = match number {
                OWNER => (IdKind::User, subject.attrs.uid),
                _ => (IdKind::Group, subject.attrs.gid),
            };
            let mut values = Decoder::new(theirs);
            match owners::parse(compound, kind, values.opaque(usize::MAX)?) {
                Err(Status::Delay) => return Err(Status::Delay),
                named => (named == Ok(id)).then(|| values.rest()),
            }
        } else {
            ours.clear();
            subject.put_value(compound, number, &mut Encoder::new(&mut ours))?;
            theirs.strip_prefix(&ours[..])
        };
        let Some(rest) = rest else { return Ok(false) };
        theirs = rest;
    }
    if theirs.is_empty() { Ok(true) } else { Err(Status::BadXdr) }
}

pub(super) fn require_readable(minor: u32, asked: Bitmap) -> Outcome {
    if asked.meets(WRITE_ONLY & served(minor)) { Err(Status::Inval) } else { Ok(()) }
}

/// What a listing must tell for `asked`, or `None` if that takes a look-up of each entry.
pub(super) fn detail(asked: Bitmap) -> Option<Detail> {
    if (asked - OF_ENTRY).is_empty() {
        Some(Detail::Names)
    } else {
        (!asked.meets(OF_VOLUME)).then_some(Detail::AttributesAndIds)
    }
}

/// `fattr4` for an entry of which no more is wanted, or no more may be said.
pub(super) fn put_bare(asked: Bitmap, status: Status, file_id: u64, out: &mut Encoder) -> Outcome {
    put_each(asked & OF_ENTRY, out, |number, out| {
        match number {
            RDATTR_ERROR => out.u32(status as u32),
            _ => out.u64(file_id),
        }
        Ok(())
    })
}

/// `fattr4`
fn put_each(
    which: Bitmap,
    out: &mut Encoder,
    put: impl Fn(u32, &mut Encoder) -> Outcome,
) -> Outcome {
    which.encode(out);
    out.u32(0);
    let start = out.position();
    which.numbers().try_for_each(|number| put(number, out))?;
    out.patch_u32(start - 4, (out.position() - start).try_into().map_err(|_| Status::Resource)?);
    Ok(())
}
