//! The duplicate-request cache, which keeps a retransmitted call from running twice (RFC 1813
//! section 4.5).

mod replies;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use net::Transport;
use parking_lot::Mutex;

use self::replies::Replies;
use crate::Call;
use crate::auth::Fingerprint;

/// The memory for one address's replies: about 6,000 of NFSv3's.
const BYTES_PER_ADDRESS: usize = 4 << 20;
/// The memory for all replies. When it is full, only addresses with more than an equal share lose any.
const BYTES: usize = 32 << 20;
/// How long a reply is kept. Linux clients retransmit over TCP after 60 seconds.
const LIFETIME: Duration = Duration::from_secs(180);
/// The arguments that tell calls apart. Two handles and two names fit; most of a WRITE does not.
const DIGESTED: usize = 1024;
/// The most duplicates that wait for one running call. The latest are kept.
const MAX_WAITERS: usize = 8;

/// What makes two calls the same. The source port is left out, as a client that reconnects may get
/// another, but an ordinary user must not collect the replies meant for its machine's kernel.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Key {
    address: IpAddr,
    reserved_port: bool,
    channel: Channel,
    xid: u32,
    program: u32,
    version: u32,
    procedure: u32,
    auth: Fingerprint,
    args_len: usize,
    /// Need not resist attack: a caller who forces a collision confuses only their own calls.
    digest: u64,
}

/// What a call's transport proves. Exports grant by it, so a reply must not pass to another.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Channel {
    Plain,
    Tls,
    /// A digest of the certified names.
    Mutual([u8; 16]),
}

impl Channel {
    fn of(call: &Call) -> Self {
        match call.connection.map(net::Connection::transport) {
            None | Some(Transport::Plain) => Self::Plain,
            Some(Transport::Tls) => Self::Tls,
            Some(Transport::Mutual(certified)) => {
                let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 16]);
                for name in certified.names() {
                    // No name holds a control character.
                    hasher.update(name.as_bytes()).update(b"\n");
                }
                hasher.finalize_xof().fill(&mut digest);
                Self::Mutual(digest)
            }
        }
    }
}

#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Seen {
    /// Run the call, and then `finish` or `abandon` it.
    Never,
    /// The waiter has been noted.
    Running,
    /// The reply has been appended.
    Answered,
}

/// `W` stands for a duplicate that waits for the original's reply.
pub(crate) struct Duplicates<W> {
    hasher: RandomState,
    tables: Mutex<Tables<W>>,
}

struct Tables<W> {
    /// No more entries than there are workers.
    running: HashMap<Key, Vec<W>>,
    clients: HashMap<IpAddr, Replies>,
    /// The keys of `clients`, in the order they are visited to make room.
    rota: VecDeque<IpAddr>,
    bytes: usize,
}

impl<W> Default for Duplicates<W> {
    fn default() -> Self {
        let (running, clients, rota, bytes) = Default::default();
        let tables = Mutex::new(Tables { running, clients, rota, bytes });
        Self { hasher: RandomState::default(), tables }
    }
}

impl<W> Duplicates<W> {
    pub(crate) fn key(&self, program: u32, call: &Call, args: &[u8]) -> Key {
        Key {
            address: call.peer.ip(),
            reserved_port: net::is_reserved_port(call.peer.port()),
            channel: Channel::of(call),
            xid: call.xid,
            program,
            version: call.version,
            procedure: call.procedure,
            auth: call.auth.fingerprint(),
            args_len: args.len(),
            digest: self.hasher.hash_one(&args[..args.len().min(DIGESTED)]),
        }
    }

    pub(crate) fn begin(
        &self,
        key: &Key,
        now: Instant,
        waiter: impl FnOnce() -> W,
        reply: &mut Vec<u8>,
    ) -> Seen {
        let tables = &mut *self.tables.lock();
        if let Some(client) = tables.clients.get_mut(&key.address) {
            tables.bytes -= client.trim(now, BYTES_PER_ADDRESS);
            if let Some(cached) = client.get(key) {
                reply.extend_from_slice(cached);
                return Seen::Answered;
            }
        }
        match tables.running.entry(*key) {
            Entry::Vacant(entry) => {
                entry.insert(Vec::new());
                Seen::Never
            }
            Entry::Occupied(entry) => {
                let waiters = entry.into_mut();
                if waiters.len() == MAX_WAITERS {
                    waiters.remove(0);
                }
                waiters.push(waiter());
                Seen::Running
            }
        }
    }

    /// Keeps a call's reply, and returns those who wait for it.
    pub(crate) fn finish(&self, key: &Key, now: Instant, reply: &[u8]) -> Vec<W> {
        let tables = &mut *self.tables.lock();
        let client = tables.clients.entry(key.address).or_insert_with(|| {
            tables.rota.push_back(key.address);
            Replies::default()
        });
        tables.bytes += client.insert(*key, now + LIFETIME, reply);
        tables.bytes -= client.trim(now, BYTES_PER_ADDRESS);
        // Visiting one even when there is room clears away the clients that have gone.
        tables.visit_next(now);
        while tables.bytes > BYTES {
            tables.visit_next(now);
        }
        tables.running.remove(key).unwrap_or_default()
    }

    /// Forgets a call that has no reply, and returns those who waited for it.
    pub(crate) fn abandon(&self, key: &Key) -> Vec<W> {
        self.tables.lock().running.remove(key).unwrap_or_default()
    }
}

impl<W> Tables<W> {
    /// Drops one client's expired replies and, if the cache is too full, those beyond its share.
    fn visit_next(&mut self, now: Instant) {
        let Some(address) = self.rota.pop_front() else { return };
        let share = BYTES / self.clients.len();
        let Some(client) = self.clients.get_mut(&address) else { return };
        let allowed = if self.bytes > BYTES { share } else { BYTES_PER_ADDRESS };
        self.bytes -= client.trim(now, allowed);
        if client.is_empty() {
            self.clients.remove(&address);
        } else {
            self.rota.push_back(address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Auth, AuthSys};

    type Cache = Duplicates<usize>;

    fn call(host: u8, xid: u32) -> Call<'static> {
        let peer = ([192, 0, 2, host], 700).into();
        Call {
            xid,
            version: 3,
            procedure: 7,
            auth: Auth::None,
            peer,
            local: peer,
            connection: None,
            will_block: &|| (),
            arrived: Instant::now(),
        }
    }

    /// Makes the call as the dispatcher would, and says whether it had to run.
    fn ran(cache: &Cache, call: &Call, args: &[u8], now: Instant) -> bool {
        let key = cache.key(1, call, args);
        let new = cache.begin(&key, now, || 0, &mut Vec::new()) == Seen::Never;
        if new {
            cache.finish(&key, now, &[0; 200]);
        }
        new
    }

    #[test]
    fn only_the_port_and_late_arguments_may_differ_in_a_duplicate() {
        let (cache, now, first) = (Cache::default(), Instant::now(), call(1, 1));
        let mut args = vec![0; DIGESTED + 1];
        assert!(ran(&cache, &first, &args, now));
        let from_port = |port| Call { peer: (first.peer.ip(), port).into(), ..first };
        assert!(!ran(&cache, &from_port(1023), &args, now));
        let user = |groups| Call { auth: Auth::Sys(AuthSys::new(1, 1, groups).unwrap()), ..first };
        let (version, procedure) = (Call { version: 2, ..first }, Call { procedure: 8, ..first });
        for other in
            [from_port(1024), call(2, 1), call(1, 2), version, procedure, user(&[]), user(&[0])]
        {
            assert!(ran(&cache, &other, &args, now));
        }
        assert_ne!(cache.key(1, &first, &args), cache.key(2, &first, &args));
        assert!(ran(&cache, &first, &args[..DIGESTED], now));
        args[DIGESTED] = 1;
        assert!(!ran(&cache, &first, &args, now));
        args[DIGESTED - 1] = 1;
        assert!(ran(&cache, &first, &args, now));
    }

    #[test]
    fn replies_expire_and_departed_clients_are_cleared_away() {
        let (cache, now) = (Cache::default(), Instant::now());
        assert!(ran(&cache, &call(1, 1), b"", now) && ran(&cache, &call(2, 1), b"", now));
        assert!(!ran(&cache, &call(1, 1), b"", now + LIFETIME / 2));
        assert!((1..4).all(|xid| ran(&cache, &call(1, xid), b"", now + LIFETIME)));
        assert_eq!(cache.tables.lock().clients.len(), 1);
    }

    #[test]
    fn busy_clients_stay_in_bounds_and_do_not_flush_a_quiet_one() {
        let (cache, now) = (Cache::default(), Instant::now());
        assert!(ran(&cache, &call(0, 0), b"", now));
        for host in 1..=12 {
            assert!((0..7000).all(|xid| ran(&cache, &call(host, xid), b"", now)));
            assert!(!ran(&cache, &call(host, 6000), b"", now));
            let tables = cache.tables.lock();
            let sizes = tables.clients.values().map(Replies::bytes);
            assert!(sizes.clone().all(|bytes| bytes <= BYTES_PER_ADDRESS));
            assert!(sizes.sum::<usize>() == tables.bytes && tables.bytes <= BYTES);
        }
        assert!(ran(&cache, &call(12, 0), b"", now));
        assert!(!ran(&cache, &call(0, 0), b"", now));
    }

    #[test]
    fn the_latest_duplicates_of_a_running_call_wait() {
        let (cache, now) = (Cache::default(), Instant::now());
        let key = cache.key(1, &call(1, 1), b"");
        assert_eq!(cache.begin(&key, now, || 0, &mut Vec::new()), Seen::Never);
        for waiter in 0..=MAX_WAITERS {
            assert_eq!(cache.begin(&key, now, || waiter, &mut Vec::new()), Seen::Running);
        }
        assert_eq!(cache.finish(&key, now, b"done"), Vec::from_iter(1..=MAX_WAITERS));
    }
}
