//! Sessions, whose slots make each request run exactly once (RFC 8881, 2.10.6).

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use net::Connection;
use parking_lot::Mutex;
use rpc::xdr::{Decoder, Encoder, Garbage};

use super::back_channel::BackChannel;
use super::registry::random;
use crate::v4::run::{MAX_MESSAGE, MAX_OPERATIONS};
use crate::v4::status::{Outcome, Status};

const MAX_SESSIONS_PER_CLIENT: usize = 32;
const MAX_SLOTS: u32 = 64;
const MAX_CACHED_REPLY: u32 = 16 * 1024;
/// What all slots may come to hold.
const MAX_CACHE: usize = 4 << 30;
const MAX_CACHE_PER_ADDRESS: usize = 1 << 30;
/// Takes its place once half of all is promised, so that a few addresses cannot take the rest.
const MAX_CACHE_PER_ADDRESS_WHEN_BUSY: usize = 128 << 20;
/// A session gets at most this part of what is left, so that the last node of a cluster behind one
/// router still finds room.
const CACHE_SHARES: usize = 2048;
/// A reply this short is kept even if the client did not ask.
const ALWAYS_CACHED: usize = 512;
/// An RPC header and a lone SEQUENCE need this much.
const MIN_MESSAGE: u32 = 128;
/// Linux opens up to 16 for one mount.
const MAX_CONNECTIONS: usize = 64;

/// The client's id, then a random number.
pub(super) type SessionId = [u8; 16];

pub(super) fn client_id(session: &SessionId) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *session;
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

/// One client's sessions.
#[derive(Default)]
pub(super) struct Sessions {
    pub open: Vec<Arc<Session>>,
    /// The sequence number and the result of the last CREATE_SESSION.
    pub last_creation: Option<(u32, Vec<u8>)>,
}

impl Sessions {
    pub(super) fn next_creation(&self) -> u32 {
        self.last_creation.as_ref().map_or(1, |(number, _)| number.wrapping_add(1))
    }

    pub(super) fn get(&self, id: &SessionId) -> Outcome<Arc<Session>> {
        self.open.iter().find(|session| session.id == *id).cloned().ok_or(Status::BadSession)
    }

    pub(super) fn create(
        &mut self,
        client: u64,
        asked: Channel,
        back: BackChannel,
        budgets: [CacheBudget; 2],
    ) -> Outcome<Arc<Session>> {
        let mut fore = asked.within(MAX_SLOTS)?;
        fore.slots = fore.slots.min(affordable(&budgets, fore.slot_bytes()));
        if self.open.len() >= MAX_SESSIONS_PER_CLIENT || fore.slots == 0 {
            return Err(Status::Resource);
        }
        for budget in &budgets {
            budget.0.fetch_add(fore.cache_bytes(), Ordering::Relaxed);
        }
        let session = Arc::new(Session {
            id: (u128::from(client) << 64 | u128::from(random())).to_be_bytes(),
            fore,
            back: Mutex::new(back),
            slots: (0..fore.slots).map(|_| Mutex::default()).collect(),
            connections: Mutex::default(),
            budgets,
        });
        self.open.push(Arc::clone(&session));
        Ok(session)
    }
}

/// Bytes promised to slots.
#[derive(Clone, Default)]
pub(super) struct CacheBudget(Arc<AtomicUsize>);

fn affordable(budgets: &[CacheBudget; 2], slot_bytes: usize) -> u32 {
    let [own, all] = budgets.each_ref().map(|budget| budget.0.load(Ordering::Relaxed));
    let is_busy = all >= MAX_CACHE / 2;
    let share = if is_busy { MAX_CACHE_PER_ADDRESS_WHEN_BUSY } else { MAX_CACHE_PER_ADDRESS };
    let left = share.saturating_sub(own).min(MAX_CACHE.saturating_sub(all));
    let slots = left / slot_bytes;
    slots.div_ceil(CACHE_SHARES).try_into().unwrap_or(u32::MAX)
}

/// `channel_attrs4`
#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub max_request: u32,
    max_reply: u32,
    max_cached_reply: u32,
    pub max_operations: u32,
    pub slots: u32,
}

impl Channel {
    pub(super) fn decode(args: &mut Decoder) -> Result<Self, Garbage> {
        let _header_padding = args.u32()?;
        let channel = Self {
            max_request: args.u32()?,
            max_reply: args.u32()?,
            max_cached_reply: args.u32()?,
            max_operations: args.u32()?,
            slots: args.u32()?,
        };
        let _rdma = args.optional(Decoder::u32)?;
        Ok(channel)
    }

    pub(super) fn encode(&self, out: &mut Encoder) {
        let Self { max_request, max_reply, max_cached_reply, max_operations, slots } = *self;
        for word in [0, max_request, max_reply, max_cached_reply, max_operations, slots, 0] {
            out.u32(word);
        }
    }

    /// What the server grants of what was asked.
    pub(super) fn within(self, max_slots: u32) -> Outcome<Self> {
        if self.max_request.min(self.max_reply) < MIN_MESSAGE
            || self.max_operations.min(self.slots) == 0
        {
            return Err(Status::TooSmall);
        }
        Ok(Self {
            max_request: self.max_request.min(MAX_MESSAGE),
            max_reply: self.max_reply.min(MAX_MESSAGE),
            max_cached_reply: self.max_cached_reply.min(MAX_CACHED_REPLY),
            max_operations: self.max_operations.min(MAX_OPERATIONS),
            slots: self.slots.min(max_slots),
        })
    }

    fn slot_bytes(&self) -> usize {
        ALWAYS_CACHED.max(self.max_cached_reply as usize)
    }

    fn cache_bytes(&self) -> usize {
        self.slot_bytes() * self.slots as usize
    }
}

pub(super) struct Session {
    pub id: SessionId,
    pub fore: Channel,
    pub back: Mutex<BackChannel>,
    slots: Box<[Mutex<Slot>]>,
    connections: Mutex<Vec<Connection>>,
    budgets: [CacheBudget; 2],
}

#[derive(Default)]
struct Slot {
    sequence: u32,
    /// A digest of the last request's sender and shape. `None` until the slot is used.
    request: Option<u64>,
    is_running: bool,
    /// Empty if it was not kept.
    reply: Vec<u8>,
}

/// What SEQUENCE makes of a request.
pub(in crate::v4) enum Sequenced {
    New(SlotInUse),
    /// It ran before. This is its reply, if that was kept.
    Repeated(Option<Vec<u8>>),
}

impl Session {
    pub(super) fn begin(
        self: Arc<Self>,
        index: u32,
        sequence: u32,
        request: u64,
        cache: bool,
    ) -> Outcome<Sequenced> {
        let mut slot = self.slots.get(index as usize).ok_or(Status::BadSlot)?.lock();
        match (sequence.wrapping_sub(slot.sequence), slot.request) {
            (0, _) if slot.is_running => Err(Status::Delay),
            (0, Some(first)) if first != request => Err(Status::SeqFalseRetry),
            (0, Some(_)) => {
                Ok(Sequenced::Repeated(Some(slot.reply.clone()).filter(|r| !r.is_empty())))
            }
            (1, _) if !slot.is_running => {
                (slot.sequence, slot.request, slot.is_running) = (sequence, Some(request), true);
                slot.reply.clear();
                drop(slot);
                Ok(Sequenced::New(SlotInUse { session: self, index: index as usize, cache }))
            }
            _ => Err(Status::SeqMisordered),
        }
    }

    pub(super) fn associate(&self, connection: &Connection) {
        let mut connections = self.connections.lock();
        if !connections.contains(connection) {
            connections.retain(Connection::is_open);
            if connections.len() >= MAX_CONNECTIONS {
                connections.remove(0);
            }
            connections.push(connection.clone());
        }
    }

    pub(super) fn is_associated(&self, connection: &Connection) -> bool {
        self.connections.lock().contains(connection)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for budget in &self.budgets {
            budget.0.fetch_sub(self.fore.cache_bytes(), Ordering::Relaxed);
        }
    }
}

/// Dropping it frees the slot, also after a panic.
pub(in crate::v4) struct SlotInUse {
    session: Arc<Session>,
    index: usize,
    cache: bool,
}

impl SlotInUse {
    pub(in crate::v4) fn session_id(&self) -> &SessionId {
        &self.session.id
    }

    /// How long the reply may be, and the status for a longer one.
    pub(in crate::v4) fn room(&self) -> (usize, Status) {
        let Channel { max_reply, max_cached_reply, .. } = self.session.fore;
        if self.cache && max_cached_reply < max_reply {
            (max_cached_reply as usize, Status::RepTooBigToCache)
        } else {
            (max_reply as usize, Status::RepTooBig)
        }
    }

    pub(in crate::v4) fn must_keep_reply(&self) -> bool {
        self.cache
    }

    pub(in crate::v4) fn finish(self, reply: &[u8]) {
        if reply.len() <= if self.cache { self.session.fore.slot_bytes() } else { ALWAYS_CACHED } {
            self.session.slots[self.index].lock().reply.extend_from_slice(reply);
        }
    }
}

impl Drop for SlotInUse {
    fn drop(&mut self) {
        self.session.slots[self.index].lock().is_running = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREEDY: Channel = Channel {
        max_request: u32::MAX,
        max_reply: u32::MAX,
        max_cached_reply: u32::MAX,
        max_operations: u32::MAX,
        slots: u32::MAX,
    };

    fn create(sessions: &mut Sessions, budgets: &[CacheBudget; 2]) -> Outcome<Arc<Session>> {
        sessions.create(1, GREEDY, BackChannel::default(), budgets.clone())
    }

    #[test]
    fn a_request_runs_once() {
        let session = create(&mut Sessions::default(), &Default::default()).unwrap();
        let begin = |sequence, request| Arc::clone(&session).begin(0, sequence, request, true);
        assert_eq!(begin(0, 7).err(), Some(Status::SeqMisordered));
        let Ok(Sequenced::New(slot)) = begin(1, 7) else { panic!("the first request must run") };
        assert_eq!(begin(1, 7).err(), Some(Status::Delay));
        assert_eq!(begin(2, 7).err(), Some(Status::SeqMisordered));
        slot.finish(b"done");
        assert!(matches!(begin(1, 7), Ok(Sequenced::Repeated(Some(reply))) if reply == b"done"));
        assert_eq!(begin(1, 8).err(), Some(Status::SeqFalseRetry));
        assert!(matches!(begin(2, 7), Ok(Sequenced::New(_))));
        assert!(matches!(begin(2, 7), Ok(Sequenced::Repeated(None))));
        assert_eq!(session.begin(MAX_SLOTS, 1, 7, true).err(), Some(Status::BadSlot));
    }

    #[test]
    fn a_cluster_behind_one_address_has_room() {
        let (budgets, node) = (Default::default(), Channel { max_cached_reply: 8192, ..GREEDY });
        let join =
            |_| Sessions::default().create(1, node, BackChannel::default(), Clone::clone(&budgets));
        let sessions: Vec<_> = (0..4096).map(join).map(Result::unwrap).collect();
        assert_eq!((sessions[0].fore.slots, sessions[4095].fore.slots), (MAX_SLOTS, 9));
    }

    #[test]
    fn half_of_the_cache_is_kept_for_small_shares() {
        let (all, mut held) = (CacheBudget::default(), Vec::new());
        let take_all = |_| {
            let budgets = [CacheBudget::default(), all.clone()];
            held.extend(std::iter::from_fn(|| create(&mut Sessions::default(), &budgets).ok()));
            budgets[0].0.load(Ordering::Relaxed) >> 20
        };
        let mebibytes: Vec<_> = (0..19).map(take_all).collect();
        assert_eq!(mebibytes, [&[1024; 2][..], &[128; 16], &[0]].concat());
    }

    #[test]
    fn sessions_are_limited_by_client_and_by_address() {
        let budgets = <[CacheBudget; 2]>::default();
        let mut clients: Vec<Sessions> = (0..400).map(|_| Sessions::default()).collect();
        for sessions in &mut clients {
            while create(sessions, &budgets).is_ok() {}
        }
        assert_eq!((clients[0].open.len(), clients[399].open.len()), (MAX_SESSIONS_PER_CLIENT, 0));
        assert!(create(&mut clients[399], &[CacheBudget::default(), budgets[1].clone()]).is_ok());
        clients.clear();
        assert_eq!(budgets.map(|budget| budget.0.load(Ordering::Relaxed)), [0, 0]);
    }

    #[test]
    fn a_session_is_granted_no_more_slots_and_no_longer_cached_replies() {
        let grant = |asked| {
            Sessions::default()
                .create(1, asked, BackChannel::default(), Default::default())
                .unwrap()
                .fore
        };
        assert_eq!(grant(Channel { slots: 65, max_cached_reply: 4096, ..GREEDY }).slots, 64);
        assert_eq!(grant(Channel { max_cached_reply: 16_385, ..GREEDY }).max_cached_reply, 16_384);
    }
}
