//! What the server has to tell a client, and the thread that tells it.
//!
//! Queuing never waits. A client has at most one thread, only while there is something to send, so
//! one that does not answer delays nobody else.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Instant;

use exports::Handle;
use foldhash::HashMap;
use parking_lot::Mutex;
use rpc::client::Procedure;
use rpc::xdr::Encoder;
use rpc::{Auth, AuthSys};

use super::Client;
use super::back_channel::{self, CALLBACK_VERSION, CB_COMPOUND, PATIENCE, Replies};
use crate::v4::files::StateId;
use crate::v4::status::Status;

const MAX_THREADS: usize = 256;
/// A recall may have to reach a whole cluster behind one router within a lease.
const MAX_THREADS_PER_ADDRESS: usize = 64;
/// Takes its place once half of all threads run, so that a few addresses cannot take the rest.
const MAX_THREADS_PER_ADDRESS_WHEN_BUSY: usize = 4;
/// Past this many queued, word of a freed lock is dropped: the client polls anyway. Recalls are
/// bounded by the limit on delegations.
const MAX_QUEUED_NOTICES: usize = 1024;

const CB_RECALL: u32 = 4;
const CB_NOTIFY_LOCK: u32 = 13;

/// What all clients' callbacks share.
#[derive(Default)]
pub(super) struct Callbacks {
    pub replies: Replies,
    threads: Mutex<HashMap<IpAddr, usize>>,
}

/// Where a version 4.0 client listens.
#[derive(Clone, Copy)]
pub(super) struct CallbackService {
    pub address: SocketAddr,
    pub program: u32,
    pub ident: u32,
}

pub(super) struct Outbox {
    client: Weak<Client>,
    shared: Arc<Callbacks>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Message>,
    /// Recalls whose clock has not been started.
    unnoted: Vec<StateId>,
    is_sending: bool,
    /// Version 4.0: what SETCLIENTID offered, and what was confirmed, each with its token.
    proposed: Option<(u64, Option<CallbackService>)>,
    accepted: Option<(u64, Option<CallbackService>)>,
    has_answered: bool,
}

enum Message {
    /// Is anyone there? Version 4.0 only.
    Probe,
    Recall(StateId, Handle),
    LockIsFree(Vec<u8>, Handle),
}

impl Outbox {
    pub(super) fn new(client: Weak<Client>, shared: Arc<Callbacks>) -> Self {
        Self { client, shared, state: Mutex::default() }
    }

    pub(super) fn propose(&self, token: u64, service: Option<CallbackService>) {
        self.state.lock().proposed = Some((token, service));
    }

    /// Returns whether `token` is that of the proposal, or of the last one accepted.
    pub(super) fn accept(&self, token: u64) -> bool {
        let mut state = self.state.lock();
        let Some(proposal) = state.proposed.take_if(|(proposed, _)| *proposed == token) else {
            return state.accepted.is_some_and(|(accepted, _)| accepted == token);
        };
        (state.accepted, state.has_answered) = (Some(proposal), false);
        drop(state);
        if proposal.1.is_some() {
            self.post(Message::Probe);
        }
        true
    }

    fn post(&self, message: Message) {
        let mut state = self.state.lock();
        match &message {
            Message::Recall(stateid, _) => state.unnoted.push(*stateid),
            _ if state.queue.len() >= MAX_QUEUED_NOTICES => return,
            Message::Probe | Message::LockIsFree(..) => {}
        }
        state.queue.push_back(message);
        self.start_sending(&mut state);
    }

    /// If no thread can be had, the next tick tries again.
    fn start_sending(&self, state: &mut State) {
        if state.is_sending || state.queue.is_empty() {
            return;
        }
        let Some(client) = self.client.upgrade() else { return };
        let Some(permit) = Permit::take(&self.shared, client.address) else { return };
        let thread = std::thread::Builder::new().name("callback".into());
        let sending = thread.spawn(move || {
            client.send_all();
            drop(permit);
        });
        state.is_sending = sending.is_ok();
    }
}

impl Client {
    pub(in crate::v4) fn can_be_called_back(&self) -> bool {
        if self.owner.uses_sessions {
            self.sessions.lock().open.iter().any(|session| session.back.lock().is_up())
        } else {
            self.outbox.state.lock().has_answered
        }
    }

    pub(in crate::v4) fn recaller(
        &self,
        stateid: StateId,
        handle: Handle,
    ) -> Box<dyn Fn() + Send + Sync> {
        self.poster(move || Message::Recall(stateid, handle))
    }

    pub(in crate::v4) fn lock_notifier(
        &self,
        owner: Vec<u8>,
        handle: Handle,
    ) -> Box<dyn Fn() + Send + Sync> {
        self.poster(move || Message::LockIsFree(owner.clone(), handle))
    }

    fn poster(
        &self,
        message: impl Fn() -> Message + Send + Sync + 'static,
    ) -> Box<dyn Fn() + Send + Sync> {
        let client = self.outbox.client.clone();
        Box::new(move || {
            if let Some(client) = client.upgrade() {
                client.outbox.post(message());
            }
        })
    }

    /// Tries again what could not be delivered.
    pub(super) fn press_callbacks(&self, now: Instant) {
        self.note_recalls(now);
        self.outbox.start_sending(&mut self.outbox.state.lock());
    }

    /// A delegation is revoked a lease after this, whether or not the client can be reached.
    fn note_recalls(&self, now: Instant) {
        // Locked first, or the sender could find a recall in neither place and take it for settled.
        let mut files = self.files.lock();
        let unnoted = std::mem::take(&mut self.outbox.state.lock().unnoted);
        for stateid in unnoted {
            files.note_recalled(&stateid, now);
        }
    }

    fn send_all(&self) {
        let (mut undelivered, mut connection) = (Vec::new(), None);
        loop {
            let mut state = self.outbox.state.lock();
            let Some(message) = state.queue.pop_front() else {
                state.queue.extend(undelivered);
                state.is_sending = false;
                return;
            };
            drop(state);
            self.note_recalls(Instant::now());
            match &message {
                Message::Recall(stateid, _) if !self.files.lock().is_being_recalled(stateid) => {}
                // A recall can overtake the reply that granted the delegation, and be refused.
                Message::Recall(..) if !self.send(&message, &mut connection) => {
                    undelivered.push(message)
                }
                Message::Recall(..) => {}
                Message::Probe | Message::LockIsFree(..) => {
                    _ = self.send(&message, &mut connection)
                }
            }
        }
    }

    /// Returns whether the client took it.
    fn send(
        &self,
        message: &Message,
        connection: &mut Option<(SocketAddr, rpc::client::Client)>,
    ) -> bool {
        let operation = self.encode(message);
        let status = if self.owner.uses_sessions {
            let sessions = self.sessions.lock().open.clone();
            let mut connected =
                sessions.iter().filter(|session| session.back.lock().is_connected());
            connected.find_map(|session| {
                back_channel::call(session, &self.outbox.shared.replies, &operation)
            })
        } else {
            let service = self.outbox.state.lock().accepted.and_then(|(_, service)| service);
            let status = service.and_then(|service| call_service(service, connection, &operation));
            self.outbox.state.lock().has_answered = status.is_some();
            status
        };
        status == Some(Status::Ok as u32)
    }

    /// A probe has no operation.
    fn encode(&self, message: &Message) -> Vec<u8> {
        let mut operation = Vec::new();
        let out = &mut Encoder::new(&mut operation);
        match message {
            Message::Probe => {}
            Message::Recall(stateid, handle) => {
                out.u32(CB_RECALL);
                stateid.encode(out);
                out.bool(false); // The file is not about to be truncated.
                out.opaque(handle.as_bytes());
            }
            Message::LockIsFree(owner, handle) => {
                out.u32(CB_NOTIFY_LOCK);
                out.opaque(handle.as_bytes());
                out.u64(self.id);
                out.opaque(owner);
            }
        }
        operation
    }
}

/// Returns the status of the reply, and keeps `connection` for the next call if there was one.
fn call_service(
    CallbackService { address, program, ident }: CallbackService,
    connection: &mut Option<(SocketAddr, rpc::client::Client)>,
    operation: &[u8],
) -> Option<u32> {
    let mut client = match connection.take() {
        Some((connected, client)) if connected == address => client,
        _ => rpc::client::Client::tcp(address, PATIENCE).ok()?,
    };
    let status = if operation.is_empty() {
        client.ping(program, CALLBACK_VERSION).map(|()| Status::Ok as u32)
    } else {
        let procedure = Procedure { program, version: CALLBACK_VERSION, number: CB_COMPOUND };
        let args = |out: &mut Encoder| {
            for word in [0, 0, ident, 1] {
                out.u32(word); // No tag, minor version 0, and one operation.
            }
            out.fixed(operation);
        };
        client.call(procedure, &Auth::Sys(AuthSys::new(0, 0, &[])?), args, |results| results.u32())
    };
    *connection = status.is_ok().then_some((address, client));
    status.ok()
}

/// The right to run one thread.
struct Permit(Arc<Callbacks>, IpAddr);

impl Permit {
    fn take(shared: &Arc<Callbacks>, address: IpAddr) -> Option<Self> {
        let mut threads = shared.threads.lock();
        let own = threads.get(&address).copied().unwrap_or_default();
        let all: usize = threads.values().sum();
        let is_busy = all >= MAX_THREADS / 2;
        let share =
            if is_busy { MAX_THREADS_PER_ADDRESS_WHEN_BUSY } else { MAX_THREADS_PER_ADDRESS };
        (own < share && all < MAX_THREADS).then(|| {
            threads.insert(address, own + 1);
            Self(Arc::clone(shared), address)
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut threads = self.0.threads.lock();
        if let Some(own @ 2..) = threads.remove(&self.1) {
            threads.insert(self.1, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_threads_are_kept_for_small_shares() {
        let shared = Arc::default();
        let take_all = |host: u8| -> Vec<Permit> {
            std::iter::from_fn(|| Permit::take(&shared, [192, 0, 2, host].into())).collect()
        };
        let held: Vec<_> = (0..35).map(take_all).collect();
        let counts: Vec<_> = held.iter().map(Vec::len).collect();
        assert_eq!(counts, [&[64; 2][..], &[4; 32], &[0]].concat());
        drop(held);
        assert_eq!(take_all(34).len(), MAX_THREADS_PER_ADDRESS);
    }
}
