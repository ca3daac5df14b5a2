//! Stateids as calls bring them: for I/O, and to be tested, freed or returned.

use std::sync::Arc;

use rpc::xdr::{Decoder, Encoder};
use vfs::{Cx, Rights};

use super::stateid::{Presented, StateId};
use crate::request::File;
use crate::v4::clients::Client;
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

/// Checks the stateid that comes with a use of `file`, which is the saved one if `saved`. A stateid
/// grants no permission: the file system still judges the caller.
pub(in crate::v4) fn for_io<'a>(
    compound: &Compound<'a>,
    file: &File<'a>,
    stateid: StateId,
    access: Rights,
    saved: bool,
) -> Outcome<Cx<'a>> {
    if stateid == StateId::ANONYMOUS || stateid == StateId::READ_BYPASS {
        // A reservation that denies it may yet be reclaimed.
        let must_wait = !access.is_empty() && compound.in_grace();
        return if must_wait { Err(Status::Grace) } else { Ok(file.cx) };
    }
    let current = if saved { compound.saved_stateid } else { compound.current_stateid };
    let (client, given) = of_file(compound, file, stateid, current)?;
    let allowed = client.files.lock().access(&given)?;
    if (access - allowed).contains(Rights::WRITE) {
        return Err(Status::OpenMode);
    }
    // Clients read through a write-only open to fill a page (RFC 7530, 9.1.6).
    Ok(Cx { through_open: allowed.contains(access), ..file.cx })
}

pub(super) fn test(compound: &mut Compound, args: &mut Decoder, out: &mut Encoder) -> Outcome {
    let (client, count) = (compound.session_client.as_ref().ok_or(Status::NotSupp)?, args.u32()?);
    out.u32(count);
    for _ in 0..count {
        let id = StateId::decode(args)?;
        let given = Presented { id, handle: None, means_latest: id.generation == 0 };
        out.u32(client.files.lock().access(&given).err().unwrap_or(Status::Ok) as u32);
    }
    Ok(())
}

pub(super) fn free(compound: &mut Compound, args: &mut Decoder, _: &mut Encoder) -> Outcome {
    let (client, given) = present(compound, StateId::decode(args)?, compound.current_stateid)?;
    client.files.lock().free(&given)
}

pub(super) fn return_delegation(
    compound: &mut Compound,
    args: &mut Decoder,
    _: &mut Encoder,
) -> Outcome {
    let id = StateId::decode(args)?;
    releasing(compound, |compound| {
        let (client, given) = of_current(compound, id)?;
        let mut files = client.files.lock();
        files.delegations.check(&given)?;
        let _returned = files.delegations.remove(given.id.serial);
        drop(files);
        Ok(())
    })
}

/// A stateid that must belong to `file`, and its client.
pub(super) fn of_file(
    compound: &Compound,
    file: &File,
    id: StateId,
    current: Option<StateId>,
) -> Outcome<(Arc<Client>, Presented)> {
    let (client, given) = present(compound, id, current)?;
    Ok((client, Presented { handle: Some(file.export.handle(&file.node.id)), ..given }))
}

/// The same for a change to the state of the current handle, whose file need not be within reach.
pub(super) fn of_current(compound: &Compound, id: StateId) -> Outcome<(Arc<Client>, Presented)> {
    let handle = Some(compound.handle()?);
    let (client, given) = present(compound, id, compound.current_stateid)?;
    compound.require_opener(&client, &given.id)?;
    Ok((client, Presented { handle, ..given }))
}

/// The same for CLOSE and OPEN_DOWNGRADE, which must not undo an OPEN that came after the one that
/// gave the current stateid (RFC 5661, 8.2.3).
pub(super) fn exactly(compound: &Compound, id: StateId) -> Outcome<(Arc<Client>, Presented)> {
    let (client, given) = of_current(compound, id)?;
    Ok((client, Presented { means_latest: given.means_latest && id != StateId::CURRENT, ..given }))
}

/// State can be released even if its file has since been hidden or lost. Whoever brings no such
/// state gets the answer that the handle deserves.
pub(super) fn releasing<'a>(
    compound: &mut Compound<'a>,
    release: impl FnOnce(&mut Compound<'a>) -> Outcome,
) -> Outcome {
    let outcome = release(compound);
    if let Err(Status::BadStateId | Status::StaleStateId | Status::Expired) = outcome
        && let Err(deferred) = compound.file()
        && deferred != Status::IsDir
    {
        return Err(deferred);
    }
    outcome
}

/// Encodes an operation's stateid, which becomes the current one.
pub(super) fn put_stateid(compound: &mut Compound, out: &mut Encoder, id: StateId) {
    id.encode(out);
    compound.current_stateid = Some(id);
}

fn present(
    compound: &Compound,
    id: StateId,
    current: Option<StateId>,
) -> Outcome<(Arc<Client>, Presented)> {
    let has_sessions = compound.minor > 0;
    let is_current = has_sessions && id == StateId::CURRENT;
    let id = current.filter(|_| is_current).unwrap_or(id);
    if id.is_special() {
        return Err(Status::BadStateId);
    }
    let means_latest = is_current || (has_sessions && id.generation == 0);
    Ok((compound.client_of(&id)?, Presented { id, handle: None, means_latest }))
}
