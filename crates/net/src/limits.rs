//! Every bound on what clients can make the server hold.

use std::num::NonZero;
use std::time::Duration;
use std::{io, thread};

use crate::account::Quota;
use crate::service::HEADER;
use crate::tls::MAX_SEALED;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The longest record in either direction, without headers: 1 MiB of data and room to describe it.
pub const MAX_RECORD: usize = MIB + 8 * KIB;
/// The most fragments in a record. The longest record fits in fragments of about 1 KiB.
pub const MAX_FRAGMENTS: usize = 1024;

/// How much is read at once, unless a longer record is known to be coming.
pub(crate) const READ_AHEAD: usize = 128 * KIB;
/// How far a read goes past a long record, to learn without another read whether more has come.
pub(crate) const OVERSHOOT: usize = 4 * KIB;
/// Replies are gathered up to this size for one write.
pub(crate) const BATCH: usize = 128 * KIB;
/// The size of a pooled buffer, which takes any record with its headers.
pub(crate) const BUFFER: usize = MAX_RECORD + (MAX_FRAGMENTS + 1) * HEADER + OVERSHOOT;
/// What is set aside before a turn starts: a call, its reply, and the most that a hand-over leaves
/// with the connection. Nothing that a turn does can then exceed a limit, but for one buffer that
/// TLS borrows while it seals or opens records.
pub(crate) const TURN: usize = 2 * BUFFER + READ_AHEAD + BATCH + 2 * MAX_SEALED;

/// The limits of one server. Whatever is set here, one address gets at most half of the workers
/// and half of the bytes, and one connection no more than its address.
#[derive(Clone, Debug)]
pub struct Limits {
    /// At this many, a new connection displaces the one that has been idle longest.
    pub connections: usize,
    pub connections_per_address: usize,
    /// Bytes of input and output, counting about 2.3 MiB for each call that is running. Calls wait
    /// for room. Past half of this, only clients that hold little are served, and one at a time of
    /// the others, which may exceed the limit by its one call.
    pub buffered_bytes: usize,
    pub buffered_bytes_per_address: usize,
    pub buffered_bytes_per_connection: usize,
    /// Threads that run calls, blocked or not.
    pub workers: usize,
    pub workers_per_address: usize,
    pub workers_per_connection: usize,
    /// Replies that may wait with a file's pages in them, at two descriptors each. Others are copied.
    pub pipes: usize,
    /// Workers that may look for work at once. Blocked ones do not count.
    pub parallel: usize,
    /// A call that runs this long is treated as blocked. A turn ends after half as long.
    pub stall: Duration,
    /// The time a client has to finish sending a record, or to take a reply.
    pub deadline: Duration,
    /// The same, while more than half of the bytes allowed to it or to everyone are held.
    pub crowded_deadline: Duration,
    /// The time a client has for each of its steps in a TLS handshake: two, or at most three.
    pub handshake_deadline: Duration,
    /// Once a TLS key has protected this many records, the calls that have come are answered and
    /// the connection is closed. Past 2^24.5, it is closed at once.
    pub records_per_key: u64,
    /// Spare workers and buffers are let go after this long without use.
    pub retire_after: Duration,
    /// How long stopping waits for running calls, and then again for clients to take replies.
    pub stop_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 65_536,
            connections_per_address: 16_384,
            buffered_bytes: 512 * MIB,
            buffered_bytes_per_address: 128 * MIB,
            buffered_bytes_per_connection: 48 * MIB,
            workers: 128,
            workers_per_address: 32,
            workers_per_connection: 16,
            pipes: 16,
            parallel: thread::available_parallelism().map_or(1, NonZero::get).max(2),
            stall: Duration::from_millis(3),
            deadline: Duration::from_secs(120),
            crowded_deadline: Duration::from_secs(5),
            handshake_deadline: Duration::from_secs(20),
            records_per_key: 1 << 24,
            retire_after: Duration::from_secs(10),
            stop_wait: Duration::from_secs(10),
        }
    }
}

impl Limits {
    /// Refuses limits under which some valid call could never run.
    pub fn check(&self) -> io::Result<()> {
        let floors = [
            ("connections", self.connections, 1),
            ("connections per address", self.connections_per_address, 1),
            ("buffered bytes", self.buffered_bytes, 4 * TURN),
            ("buffered bytes per address", self.buffered_bytes_per_address, 2 * TURN),
            ("buffered bytes per connection", self.buffered_bytes_per_connection, 2 * TURN),
            ("workers", self.workers, 1),
            ("workers per address", self.workers_per_address, 1),
            ("workers per connection", self.workers_per_connection, 1),
            ("parallel workers", self.parallel, 1),
        ];
        match floors.into_iter().find(|(_, value, floor)| value < floor) {
            None => Ok(()),
            Some((name, value, floor)) => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("the limit on {name} is {value}, but must be at least {floor}"),
            )),
        }
    }

    /// The quotas of a connection, an address and the server.
    pub(crate) fn quotas(&self) -> [Quota; 3] {
        let connection = Quota {
            workers: self.workers_per_connection,
            bytes: self.buffered_bytes_per_connection,
        };
        let address = Quota {
            workers: self.workers_per_address.min(self.workers / 2).max(1),
            bytes: self.buffered_bytes_per_address.min(self.buffered_bytes / 2),
        };
        [connection, address, Quota { workers: self.workers, bytes: self.buffered_bytes }]
    }
}
