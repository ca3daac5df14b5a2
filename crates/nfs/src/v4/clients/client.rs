//! One incarnation of one client.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use locks::{Holder, Quota};
use parking_lot::Mutex;
use rpc::Auth;

use super::callbacks::{Callbacks, Outbox};
use super::grace::Reclaiming;
use super::origin::{Claimant, Digest, Origin, Whereabouts};
use super::protection::Protected;
use super::session::Sessions;
use crate::v4::files::Files;

/// What stays the same when a client restarts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub origin: Origin,
    /// Whether it speaks 4.1 or later.
    pub uses_sessions: bool,
    pub name: Box<[u8]>,
}

impl Owner {
    /// How it is known across restarts of the server. This is stored, so it must not change.
    pub(super) fn record_name(&self) -> Vec<u8> {
        let minor = u8::from(self.uses_sessions);
        [format!("{} 4.{minor} ", self.origin).as_bytes(), &self.name].concat()
    }
}

/// The user that made a client id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Principal {
    Nobody,
    Uid(u32),
    Kerberos(Digest),
}

pub(super) fn principal(auth: &Auth) -> Principal {
    match auth {
        Auth::None => Principal::Nobody,
        Auth::Sys(sys) => Principal::Uid(sys.uid),
        Auth::Gss { principal, .. } => Principal::Kerberos(Digest::of([*principal])),
    }
}

/// What a client says of itself when it asks for an id.
pub(super) struct Introduction {
    pub owner: Owner,
    /// Changes when the client restarts.
    pub verifier: [u8; 8],
    pub principal: Principal,
    pub address: IpAddr,
    pub protected: Option<Protected>,
}

pub(in crate::v4) struct Client {
    pub id: u64,
    pub holder: Holder,
    pub files: Mutex<Files>,
    pub(super) owner: Owner,
    pub(super) verifier: [u8; 8],
    pub(super) principal: Principal,
    /// The one that it had when it was made, and whose limits it shares.
    pub(super) address: IpAddr,
    pub(super) protected: Option<Protected>,
    whereabouts: Whereabouts,
    pub(super) sessions: Mutex<Sessions>,
    pub(super) outbox: Outbox,
    pub(super) reclaiming: Mutex<Reclaiming>,
    renewed: Mutex<Instant>,
}

impl Client {
    pub(super) fn new(
        id: u64,
        said: Introduction,
        callbacks: Arc<Callbacks>,
        entries: &Arc<Quota>,
        now: Instant,
    ) -> Arc<Self> {
        let Introduction { owner, verifier, principal, address, protected } = said;
        let holder = Holder::new(address);
        Arc::new_cyclic(|client| Self {
            id,
            holder,
            files: Mutex::new(Files::new(entries.account(holder))),
            owner,
            verifier,
            principal,
            address,
            protected,
            whereabouts: Whereabouts::default(),
            sessions: Mutex::default(),
            outbox: Outbox::new(client.clone(), callbacks),
            reclaiming: Mutex::new(Reclaiming::new(now)),
            renewed: Mutex::new(now),
        })
    }

    pub(super) fn answers_to(&self, claimant: &Claimant) -> bool {
        self.whereabouts.admit(claimant, self.owner.origin)
    }

    pub(super) fn renew(&self, now: Instant) {
        *self.renewed.lock() = now;
    }

    /// A fifth of a lease is added, for a renewal that was sent in time and is still on its way.
    pub(super) fn has_lapsed(&self, now: Instant, lease: Duration) -> bool {
        now.saturating_duration_since(*self.renewed.lock()) > lease + lease / 5
    }

    /// The registry is locked meanwhile, so this does not wait for a call that waits for a disk.
    pub(super) fn has_state(&self) -> bool {
        let files = self.files.try_lock_for(Duration::from_millis(100));
        files.is_none_or(|files| !files.is_empty()) || !self.sessions.lock().open.is_empty()
    }
}
