//! Opens that outlast their connection (MS-SMB2 3.3.5.9.6 to 3.3.5.9.13). None outlasts the server.

use std::sync::Arc;
use std::time::Duration;

use locks::Caching;

use super::close;
use super::file::State;
use super::lease::{LeaseKey, LeaseName};
use super::open::Open;
use super::path::Path;
use crate::call::Call;
use crate::spelling::is_alike;
use crate::status::{Result, Status};
use crate::wire::{FileId, Guid};

const DEFAULT_TIMEOUT_MILLIS: u32 = 60_000;
const MAX_TIMEOUT_MILLIS: u32 = 300_000;

#[derive(Clone, Copy)]
pub(super) struct Durable {
    pub timeout_millis: u32,
    /// Only version 2 has it.
    pub create_guid: Option<Guid>,
    /// Names a clustered application, whose next instance takes the file over.
    pub app_instance: Option<Guid>,
}

/// A client's claim to an open that it had before.
#[derive(Clone, Copy)]
pub(super) struct Reconnect {
    pub id: FileId,
    pub create_guid: Option<Guid>,
}

impl Durable {
    /// A time-out of zero leaves it to the server.
    pub(super) fn new(timeout_millis: u32, create_guid: Option<Guid>) -> Self {
        let timeout_millis = match timeout_millis {
            0 => DEFAULT_TIMEOUT_MILLIS,
            asked => asked.min(MAX_TIMEOUT_MILLIS),
        };
        Self { timeout_millis, create_guid, app_instance: None }
    }
}

impl State {
    /// Only an open whose handle may be cached is kept, since anyone who needs the file can end it.
    fn may_keep(&mut self, open: &Open) -> bool {
        let lease = self.stream_of(open).ok().and_then(|stream| stream.lease(open.lease));
        lease.is_some_and(|it| it.state.contains(Caching::HANDLES) && it.breaking.is_none())
    }
}

/// Keeps an open whose tree has ended, if it is to be kept.
pub(super) fn preserve(open: &Arc<Open>) -> bool {
    let (mut turn, server) = (open.file.turn(), &open.file.server);
    let Some(durable) = open.durable.filter(|_| turn.may_keep(open)) else { return false };
    open.whence.lock().is_orphan = true;
    server.opens.put(open, None);
    let (orphan, timeout) =
        (Arc::clone(open), Duration::from_millis(durable.timeout_millis.into()));
    let timer = server.later.after(timeout, move || _ = close::end_if(&orphan, Open::is_orphan));
    server.opens.expiries.lock().insert(open.id.persistent, timer);
    true
}

/// `name` counts only if the open has a lease.
pub(super) fn reconnect(
    call: &Call,
    claim: Reconnect,
    key: Option<LeaseKey>,
    name: &str,
) -> Result<Arc<Open>> {
    const UNKNOWN: Status = Status::OBJECT_NAME_NOT_FOUND;
    let opens = &call.server.opens;
    let (_, open) = opens.find(claim.id.persistent).ok_or(UNKNOWN)?;
    let (durable, former) = (open.durable.ok_or(UNKNOWN)?, open.tree());
    let has_key = open.lease.and_then(LeaseName::key) == key;
    let has_guid = claim.create_guid.is_none_or(|it| it == durable.create_guid.unwrap_or_default());
    if !(has_key && has_guid && open.is_orphan() && former.export_id == call.tree.export_id) {
        return Err(UNKNOWN);
    }
    if !former.session.is_same_user(call.session) {
        return Err(Status::ACCESS_DENIED);
    }
    if key.is_some() && !Path::parse(name).is_ok_and(|it| is_alike(it.file, &open.path())) {
        return Err(Status::INVALID_PARAMETER);
    }
    open.node(call).map_err(|_| UNKNOWN)?;

    let mut turn = open.file.turn();
    if !(open.is_orphan() && turn.may_keep(&open)) {
        return Err(UNKNOWN);
    }
    let mut whence = open.whence.lock();
    (whence.tree, whence.is_orphan) = (Arc::clone(call.tree), false);
    opens.put(&open, Some(call.tree.id));
    opens.expiries.lock().remove(&open.id.persistent);
    drop((whence, turn));
    Ok(open)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_is_kept_for_five_minutes_at_most() {
        let granted = |asked| Durable::new(asked, None).timeout_millis;
        assert_eq!([0, 299_999, 300_001].map(granted), [60_000, 299_999, 300_000]);
    }
}
