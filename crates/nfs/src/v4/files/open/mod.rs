//! OPEN.

mod arguments;
mod creation;
mod offer;

use rpc::xdr::{Decoder, Encoder};
use vfs::{Cx, Kind, Rights, SetAttrs};

use self::arguments::{Arguments, Asked, Claim};
use self::creation::Target;
use super::opens::Reservation;
use super::share::Share;
use super::usage::{of_file, put_stateid};
use crate::counting;
use crate::request::File;
use crate::v4::clients::{Client, Digest};
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

const RESULT_CONFIRM: u32 = 0x2;
const RESULT_LOCKTYPE_POSIX: u32 = 0x4;
const RESULT_MAY_NOTIFY_LOCK: u32 = 0x20;

pub(super) fn open(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let Arguments { step, client_id, owner, asked } = Arguments::decode(compound, args)?;
    compound.handle()?;
    let client = compound.client(client_id)?;
    let owner = client.files.lock().open_owners.enter(owner)?;
    let is_new = || !client.files.lock().open_owners.is_confirmed(owner.number);
    owner.sequence.next_or_first(compound, out, step, is_new, |compound, out| {
        if compound.minor == 0 {
            let _abandoned = client.files.lock().close_unconfirmed(owner.number);
        }
        carry_out(compound, out, &client, owner.number, &asked?)
    })
}

fn carry_out(
    compound: &mut Compound,
    out: &mut Encoder,
    client: &Client,
    owner: u64,
    asked: &Asked,
) -> Outcome {
    let is_reclaim = matches!(asked.claim, Claim::Previous { .. });
    // A delegation that is being returned cannot wait for the end of grace.
    if !matches!(asked.claim, Claim::Delegated(_)) {
        compound.check_grace(client, is_reclaim)?;
    }
    if asked.creation.is_some() {
        client.files.lock().require_room_to_open()?;
    }
    let mut target = find(compound, client, asked)?;
    if let Claim::Delegated(id) = asked.claim {
        let (_, given) = of_file(compound, &target.file, id, compound.current_stateid)?;
        client.files.lock().delegations.check(&given)?;
    }
    let reservation = match reserve(compound, client, &target, asked) {
        Err(Status::ShareDenied) if is_reclaim => Err(Status::ReclaimConflict),
        reserved => reserved,
    }?;
    if target.must_truncate {
        truncate(&mut target.file, asked.share)?;
    }

    let handle = target.file.export.handle(&target.file.node.id);
    let mut files = client.files.lock();
    let opener = Digest::of_principal(&compound.call.auth);
    let id = files.add_open(client.id, owner, opener, handle, reservation)?;
    if compound.minor > 0 || is_reclaim {
        files.open_owners.confirm(owner);
    }
    let is_confirmed = files.open_owners.is_confirmed(owner);
    let offer = offer::make(compound, client, &mut files, &target.file, id, asked);
    drop(files);

    if target.is_new || target.must_truncate {
        compound.changed();
    }
    compound.set_current(target.file);
    put_stateid(compound, out, id);
    match &target.dir {
        Some((dir, delta)) => compound.put_change_info(out, dir, delta.as_ref()),
        None => out.fixed(&[0; 20]),
    }
    let confirm = if is_confirmed { 0 } else { RESULT_CONFIRM };
    let notify = if compound.minor > 0 { RESULT_MAY_NOTIFY_LOCK } else { 0 };
    out.u32(RESULT_LOCKTYPE_POSIX | confirm | notify);
    target.attrs_set.encode(out);
    offer.encode(out, asked.want);
    Ok(())
}

fn find<'a>(compound: &Compound<'a>, client: &Client, asked: &Asked) -> Outcome<Target<'a>> {
    let delegated = match asked.claim {
        Claim::Delegated(id) => client.files.lock().delegations.handle(id.serial),
        _ => None,
    };
    let target = match (asked.name, &asked.creation) {
        (None, _) => Target::existing(compound.file()?, None),
        (Some(name), None) => {
            // A program on the server renames without waiting for the recall, so the name may be
            // out of date. Linux keeps a delegation until its opens have been accepted.
            let file = match delegated {
                Some(handle) => compound.request.open(handle.as_bytes())?,
                None => compound.lookup_file(name)?,
            };
            Target::existing(file, compound.file().ok())
        }
        (Some(name), Some(creation)) => creation.make(compound, name)?,
    };
    match target.file.node.attrs.kind {
        Kind::File => Ok(target),
        Kind::Directory => Err(Status::IsDir),
        Kind::Symlink => Err(Status::Symlink),
        // Version 4.0 has no better word for the rest (RFC 7530, 16.16.6).
        _ if compound.minor == 0 => Err(Status::Symlink),
        _ => Err(Status::WrongType),
    }
}

fn reserve(
    compound: &Compound,
    client: &Client,
    target: &Target,
    asked: &Asked,
) -> Outcome<Reservation> {
    let (File { cx, node, .. }, share) = (&target.file, asked.share);
    let needed = if target.must_truncate { share.access | Rights::WRITE } else { share.access };
    let opened = target.file.fs().open(cx, node, needed)?;
    // That lets the owner in whatever the mode, which is right only for a file that was just made,
    // or that is open on the client already.
    if asked.claim == Claim::Fresh && !target.is_new {
        let mut rights = target.file.fs().access(cx, node)?;
        // A client must read a program to run it.
        if rights.contains(Rights::EXECUTE) {
            rights |= Rights::READ;
        }
        if !rights.contains(needed) {
            return Err(Status::Access);
        }
    }
    let open = compound.server.arbiter.open(opened, client.holder, share.access, share.deny)?;
    let pass = target.file.export.pass(&compound.request.visitor);
    let user = counting::user(&compound.call.auth).to_string().into();
    Ok(Reservation { share, open: open.into(), pass, user })
}

fn truncate(file: &mut File, share: Share) -> Outcome {
    let cx = Cx { through_open: share.access.contains(Rights::WRITE), ..file.cx };
    let empty = SetAttrs { size: Some(0), ..SetAttrs::default() };
    match file.fs().set_attrs(&cx, &file.node, &empty, None) {
        Err(vfs::Error::Locked) => return Err(Status::ShareDenied),
        done => done?,
    };
    file.node = file.fs().resolve(&cx, &file.node.id)?;
    Ok(())
}
