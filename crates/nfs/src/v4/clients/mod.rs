//! Who the clients are: their ids, leases and sessions, and calling them back.
//!
//! Locks are taken in this order: the registry, a client's `files`, then any other of a client's.

mod back_channel;
mod callbacks;
mod client;
mod exchange_id;
mod grace;
mod origin;
mod protection;
mod registry;
mod session;
mod session_operations;
mod setclientid;

use std::hash::RandomState;
use std::sync::Arc;
use std::time::{Duration, Instant};

use locks::{Listing, Recovery};
use net::Connection;
use parking_lot::RwLock;

use super::compound::{Compound, Operation};
use super::files::StateId;
use super::opcodes;
use super::status::{Outcome, Status};
use callbacks::Callbacks;
pub(super) use client::Client;
pub(super) use origin::Digest;
use origin::{Claimant, Origin};
use registry::Registry;
pub(super) use session::Sequenced;
pub(super) use session_operations::sequence;

/// `NFS4_OPAQUE_LIMIT`
const MAX_OPAQUE_LEN: usize = 1024;

pub(super) fn operation(opcode: u32) -> Option<Operation> {
    Some(match opcode {
        opcodes::SETCLIENTID => setclientid::setclientid,
        opcodes::SETCLIENTID_CONFIRM => setclientid::confirm,
        opcodes::RENEW => setclientid::renew,
        opcodes::EXCHANGE_ID => exchange_id::exchange_id,
        opcodes::DESTROY_CLIENTID => exchange_id::destroy_clientid,
        opcodes::RECLAIM_COMPLETE => grace::reclaim_complete,
        opcodes::CREATE_SESSION => session_operations::create,
        opcodes::DESTROY_SESSION => session_operations::destroy,
        opcodes::BIND_CONN_TO_SESSION => session_operations::bind_connection,
        opcodes::BACKCHANNEL_CTL => session_operations::control_back_channel,
        _ => return None,
    })
}

pub(super) struct Clients {
    registry: RwLock<Registry>,
    recovery: Arc<Recovery>,
    callbacks: Arc<Callbacks>,
    hasher: RandomState,
}

impl Clients {
    pub(super) fn new(recovery: Arc<Recovery>) -> Self {
        let callbacks = Arc::<Callbacks>::default();
        let registry = RwLock::new(Registry::new(recovery.boot(), Arc::clone(&callbacks)));
        Self { registry, recovery, callbacks, hasher: RandomState::new() }
    }

    pub(super) fn tick(&self, now: Instant, lease: Duration) {
        let lapsed = self.registry.write().take_lapsed(now, lease);
        for client in lapsed {
            if !client.files.lock().is_empty() {
                let address = client.address;
                tracing::info!("the lease of {address} has run out; its opens and locks are freed");
            }
            self.end(&client);
        }
        let clients = self.registry.read().all_confirmed();
        for client in clients {
            client.press_callbacks(now);
            client.files.lock().tick(now, lease);
            grace::forget_if_stateless(&client, &self.recovery, now);
        }
    }

    pub(super) fn renew_all(&self, now: Instant) {
        self.registry.read().all_confirmed().iter().for_each(|client| client.renew(now));
    }

    pub(super) fn recall_delegations(&self) {
        let clients = self.registry.read().all_confirmed();
        clients.iter().for_each(|client| client.files.lock().recall_delegations());
    }

    pub(super) fn list_claims(&self, listing: &mut Listing) {
        let clients = self.registry.read().all_confirmed();
        clients.iter().for_each(|client| client.files.lock().list_claims(client.address, listing));
    }

    pub(super) fn take_reply(&self, from: &Connection, xid: u32, results: Option<&[u8]>) -> bool {
        self.callbacks.replies.deliver(from, xid, results)
    }

    /// For a confirmed client that has left the registry. Its right to reclaim must end before
    /// anyone else can have its locks (RFC 7530, 9.6.3.4).
    fn end(&self, client: &Client) {
        self.recovery.forget(locks::Protocol::Nfs4, &client.owner.record_name());
        let files = client.files.lock().take();
        drop(files);
    }
}

impl Compound<'_> {
    /// The confirmed client that an operation is for, whose lease this renews.
    pub(super) fn client(&self, id: u64) -> Outcome<Arc<Client>> {
        if let Some(client) = &self.session_client {
            return Ok(Arc::clone(client));
        }
        let client = self.server.clients.registry.read().confirmed(id, &self.claimant(), false)?;
        client.renew(Instant::now());
        Ok(client)
    }

    pub(super) fn client_of(&self, stateid: &StateId) -> Outcome<Arc<Client>> {
        let id = stateid.client_id();
        match self.client(id) {
            Ok(client) if client.id == id => Ok(client),
            Err(Status::Expired) => Err(Status::Expired),
            // A session would not have survived the restart, so 4.1 has no stale state ids.
            Err(_) if self.server.clients.registry.read().is_of_another_boot(id) => {
                Err(Status::StaleStateId)
            }
            _ => Err(Status::BadStateId),
        }
    }

    /// An open that a principal made, and its locks, can be changed only by that principal or by the
    /// client's own.
    pub(super) fn require_opener(&self, client: &Client, id: &StateId) -> Outcome {
        let Some(opener) = client.files.lock().opener(id) else { return Ok(()) };
        let caller = Digest::of_principal(&self.call.auth);
        match caller.map(Origin::Principal) {
            origin if caller == Some(opener) || origin == Some(client.owner.origin) => Ok(()),
            _ if self.minor == 0 => Err(Status::Access),
            _ => Err(Status::WrongCred),
        }
    }

    fn claimant(&self) -> Claimant {
        Claimant::new(&self.call.auth, &self.request.visitor)
    }

    /// Ends the incarnation that a new one has displaced, if any.
    fn end_displaced(&self, displaced: Option<Arc<Client>>) {
        if let Some(client) = displaced {
            (self.call.will_block)();
            self.server.clients.end(&client);
        }
    }
}
