//! Reclaiming after a restart, and the records that allow it (RFC 7530, 9.6; RFC 8881, 8.4).

use std::time::{Duration, Instant};

use locks::{Protocol, Recovery};
use rpc::xdr::{Decoder, Encoder};

use super::Client;
use crate::v4::compound::Compound;
use crate::v4::status::{Outcome, Status};

/// Version 4.0 has no way to say "I have reclaimed everything". A client counts as having said so
/// when it asks for something new, this long after its last reclaim.
const QUIET_AFTER_RECLAIMS: Duration = Duration::from_secs(2);
/// A client that has held nothing for this long is struck off, so that no restart waits for it.
const KEEP_UNUSED_RECORD: Duration = Duration::from_secs(30);

pub(super) struct Reclaiming {
    is_complete: bool,
    last_reclaim: Instant,
    /// When it last asked for state, if it is on record.
    last_claim: Option<Instant>,
}

impl Reclaiming {
    pub(super) fn new(now: Instant) -> Self {
        Self { is_complete: false, last_reclaim: now, last_claim: None }
    }
}

impl Compound<'_> {
    pub(in crate::v4) fn in_grace(&self) -> bool {
        self.server.clients.recovery.in_grace(Instant::now())
    }

    /// To be called before any state is granted, which also puts the client on record.
    pub(in crate::v4) fn check_grace(&self, client: &Client, reclaim: bool) -> Outcome {
        let (recovery, now) = (&self.server.clients.recovery, Instant::now());
        let mut state = client.reclaiming.lock();
        let name = || client.owner.record_name();
        if reclaim {
            if state.is_complete || !recovery.may_reclaim(Protocol::Nfs4, &name(), now) {
                return Err(Status::NoGrace);
            }
            state.last_reclaim = now;
        } else {
            let is_quiet = now.duration_since(state.last_reclaim) > QUIET_AFTER_RECLAIMS;
            if self.minor == 0 && is_quiet && recovery.in_grace(now) {
                (self.call.will_block)();
                recovery.finished(Protocol::Nfs4, &name());
            }
            if recovery.in_grace(now) || (self.minor > 0 && !state.is_complete) {
                return Err(Status::Grace);
            }
        }
        if state.last_claim.is_none() {
            (self.call.will_block)();
        }
        recovery.record(Protocol::Nfs4, &name()).map_err(|error| {
            let address = client.address;
            tracing::error!(
                "cannot record {address} in the state folder, so it can open nothing: {error}"
            );
            Status::Io
        })?;
        state.last_claim = Some(now);
        Ok(())
    }
}

pub(super) fn reclaim_complete(
    compound: &mut Compound,
    args: &mut Decoder,
    _: &mut Encoder,
) -> Outcome {
    // The form for one file system follows a migration, and there are none.
    if args.bool()? {
        return compound.handle().map(drop);
    }
    let client = compound.session_client.as_ref().ok_or(Status::OpNotInSession)?;
    let mut state = client.reclaiming.lock();
    if std::mem::replace(&mut state.is_complete, true) {
        return Err(Status::CompleteAlready);
    }
    let (recovery, name) = (&compound.server.clients.recovery, client.owner.record_name());
    if compound.in_grace() {
        (compound.call.will_block)();
        recovery.finished(Protocol::Nfs4, &name);
        state.last_claim.get_or_insert_with(Instant::now); // So that an unused record is removed.
    }
    Ok(())
}

pub(super) fn forget_if_stateless(client: &Client, recovery: &Recovery, now: Instant) {
    let is_stateless = client.files.lock().is_empty();
    let mut state = client.reclaiming.lock();
    let is_old = |claim: &mut Instant| now.saturating_duration_since(*claim) > KEEP_UNUSED_RECORD;
    if is_stateless && !recovery.in_grace(now) && state.last_claim.take_if(is_old).is_some() {
        recovery.forget(Protocol::Nfs4, &client.owner.record_name());
    }
}
