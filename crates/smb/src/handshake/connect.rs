//! TREE_CONNECT (MS-SMB2 3.3.5.7).

use std::sync::Arc;

use exports::{Refusal, Shared};

use crate::call::body;
use crate::compound::{Origin, Sender};
use crate::opens::Access;
use crate::session::Session;
use crate::status::{Result, Status};
use crate::tree::Tree;
use crate::wire::{Dialect, Writer, utf16};

const DISK: u8 = 1;
const PIPE: u8 = 2;
const NO_OFFLINE_CACHING: u32 = 0x30;
const ENCRYPT_DATA: u32 = 0x8000;
/// In bytes: a host's name and a share's.
const MAX_PATH: u16 = 1024;

/// Returns the tree's id.
pub(crate) fn tree_connect(
    from: Origin,
    session: &Arc<Session>,
    sender: &Sender,
    message: &[u8],
    out: &mut Writer,
) -> Result<u32> {
    // In SMB 3.1.1, this is what proves that both sides saw the same negotiation.
    if session.dialect == Dialect::Smb311 && session.signer.is_some() && !sender.is_proven() {
        return Err(Status::CONNECTION_DISCONNECTED);
    }
    let mut body = body(message, 9)?;
    let (_flags, offset, len) = (body.u16()?, body.u16()?, body.u16()?);
    if len > MAX_PATH {
        return Err(Status::BAD_NETWORK_NAME);
    }
    let share = find(from, session, &utf16::decode(body.buffer(offset, len)?)?)?;
    let must_seal = share.as_ref().is_some_and(Shared::must_seal);
    let (kind, flags, access) = match &share {
        None => (PIPE, NO_OFFLINE_CACHING, Access::FILE_ALL),
        Some(share) if share.flavour().read_only => {
            (DISK, 0, Access::FILE_READ | Access::FILE_EXECUTE)
        }
        Some(_) => (DISK, 0, Access::FILE_ALL),
    };
    from.link.connection.close_abandoned_siblings();
    from.server.departures.wait_for(from.link.address(), from.will_block);
    let tree = Tree::connect(from.server, session, share, must_seal || sender.is_sealed)?;
    out.u16(16).u8(kind).u8(0).u32(flags | if must_seal { ENCRYPT_DATA } else { 0 });
    out.u32(0).u32(access.bits());
    Ok(tree.id)
}

/// `None` is `IPC$`.
fn find(from: Origin, session: &Session, path: &str) -> Result<Option<Shared>> {
    let host_and_name = path.strip_prefix(r"\\").and_then(|rest| rest.split_once('\\'));
    let (_, name) = host_and_name.ok_or(Status::INVALID_PARAMETER)?;
    if name.eq_ignore_ascii_case("IPC$") {
        return Ok(None);
    }
    match from.server.exports.current().share(name, session.visitor(), from.will_block) {
        Ok(share) => Ok(Some(share)),
        Err(Refusal::NotListed) => Err(Status::BAD_NETWORK_NAME),
        Err(Refusal::NameLookupFailed) => Err(Status::RETRY),
        Err(_) => Err(Status::ACCESS_DENIED),
    }
}
