//! Many threads' calls on one connection.
//!
//! It has no thread of its own. One of the waiting callers reads, and hands the others their
//! replies, so a lone caller gets its reply with no switch of threads.

use std::collections::hash_map::Entry;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use nix::libc::{MSG_DONTWAIT, MSG_NOSIGNAL};
use parking_lot::{Mutex, MutexGuard};
use rustix::net::RecvFlags;
use socket2::Socket;

use super::records::Records;
use super::{Client, Error, Procedure, first_xid};
use crate::Auth;
use crate::message::{self, NULL};
use crate::xdr::{Decoder, Encoder};

/// How often waiting callers look up, and ask a quiet server whether it is there.
const TICK: Duration = Duration::from_millis(250);
/// A call that is unanswered for this long ends the connection, as with Linux's `timeo`.
const LONGEST_CALL: Duration = Duration::from_secs(60);
/// How many callers may wait beyond their patience for a server that answers pings. One whose disks
/// hang does that, and must not take all the workers that a client's connection may have.
const MAX_OVERDUE: usize = 8;
/// The most reads that a caller does on behalf of those that gave up.
const CATCH_UP_STEPS: usize = 4096;

/// Passing a connection to another worker costs much of a call that is answered this soon. So a
/// lone caller does not say that it waits, but for one call in so many, which lets others show.
const QUICK: Duration = Duration::from_micros(500);
const UNANNOUNCED_CALLS: u32 = 16;

pub struct Pipeline {
    socket: Arc<Socket>,
    ping: Procedure,
    sending: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    /// Taken by the caller that reads.
    records: Option<Records>,
    waiting: HashMap<u32, Waiter>,
    /// Calls whose callers gave up. Until they are answered no other is sent, lest it overtake one.
    abandoned: HashSet<u32>,
    abandoned_at: Instant,
    heard_at: Instant,
    pinged_at: Instant,
    /// How many calls in a row were quick, and had the connection to themselves.
    lone_calls: u32,
    broken: Option<Arc<io::Error>>,
}

#[derive(Default)]
struct Waiter {
    reply: Option<Vec<u8>>,
    asleep: Option<Thread>,
    is_overdue: bool,
}

/// One call. Sent again, on any connection, it is a retransmission.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub xid: u32,
    /// What [`Procedure::encode_call`] wrote, and the arguments.
    pub head: &'a [u8],
    /// Bytes that end the arguments, and are padded here. They are not copied.
    pub tail: &'a [u8],
    /// How long the server may be wholly silent. One that answers pings is waited for, by a few.
    pub patience: Duration,
}

/// The call may have run, or may yet.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("it does not answer")]
    Silent,
    /// The pipeline is of no further use.
    #[error(transparent)]
    Broken(Arc<io::Error>),
}

pub struct Reply(Vec<u8>);

impl Reply {
    pub fn results(&self) -> Result<Decoder<'_>, Error> {
        let mut results = Decoder::new(&self.0);
        message::decode_reply(&mut results)?.1?;
        Ok(results)
    }
}

/// All of this process's pipelines draw on one sequence.
pub fn new_xid() -> u32 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| first_xid().into());
    NEXT.fetch_add(1, Relaxed)
}

impl Pipeline {
    /// `client` must be connected over TCP, to a server of this program.
    pub fn new(Client { socket, .. }: Client, program: u32, version: u32) -> io::Result<Self> {
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        // What is unsent at the end must not arrive later, and the port must be free at once.
        socket.set_linger(Some(Duration::ZERO))?;
        let (socket, now) = (Arc::new(socket), Instant::now());
        let state = State {
            records: Some(Records::new(Arc::clone(&socket))),
            waiting: HashMap::default(),
            abandoned: HashSet::default(),
            abandoned_at: now,
            heard_at: now,
            pinged_at: now,
            lone_calls: 0,
            broken: None,
        };
        let ping = Procedure { program, version, number: NULL };
        Ok(Self { socket, ping, sending: Mutex::new(()), state: Mutex::new(state) })
    }

    pub fn local_port(&self) -> Option<u16> {
        Some(self.socket.local_addr().ok()?.as_socket()?.port())
    }

    /// `will_block` is called before any wait that may be long, or that others may queue behind.
    pub fn call(&self, call: Outgoing, will_block: &dyn Fn()) -> Result<Reply, Unanswered> {
        let started = Instant::now();
        let lone_calls = self.enrol(call.xid)?;
        if let Err(error) = self.send(call, started, will_block) {
            self.end(&mut self.state.lock(), error);
        }
        if lone_calls < UNANNOUNCED_CALLS || lone_calls % UNANNOUNCED_CALLS == 0 {
            will_block();
        }
        let mut state = self.state.lock();
        let outcome = self.wait(&mut state, call, started);
        state.waiting.remove(&call.xid);
        let is_quick = started.elapsed() < QUICK;
        state.lone_calls = if is_quick { state.lone_calls.wrapping_add(1) } else { 0 };
        state.pass_reading_on();
        outcome
    }

    /// Returns [`State::lone_calls`].
    fn enrol(&self, xid: u32) -> Result<u32, Unanswered> {
        let state = &mut self.state.lock();
        if !state.abandoned.is_empty() {
            (0..CATCH_UP_STEPS).all(|_| self.read(state, RecvFlags::DONTWAIT));
            state.pass_reading_on();
        }
        if !state.abandoned.is_empty() && state.abandoned_at.elapsed() > LONGEST_CALL {
            self.end(state, ErrorKind::TimedOut.into());
        }
        state.check()?;
        match (state.abandoned.is_empty(), state.waiting.entry(xid)) {
            (true, Entry::Vacant(place)) => place.insert(Waiter::default()),
            _ => return Err(Unanswered::Silent),
        };
        if state.waiting.len() > 1 {
            state.lone_calls = 0;
        }
        Ok(state.lone_calls)
    }

    fn send(&self, call: Outgoing, started: Instant, will_block: &dyn Fn()) -> io::Result<()> {
        let padding = &[0; 3][..call.tail.len().wrapping_neg() % 4];
        let len = call.head.len() + call.tail.len() + padding.len();
        let mark = message::mark(len.try_into().map_err(io::Error::other)?);
        let mut rest = &mut [&mark, call.head, call.tail, padding].map(IoSlice::new)[..];
        let _sending = self.sending.try_lock().unwrap_or_else(|| {
            will_block();
            self.sending.lock()
        });
        let (mut flags, mut moved_at) = (MSG_NOSIGNAL | MSG_DONTWAIT, Instant::now());
        loop {
            match self.socket.send_vectored_with_flags(rest, flags) {
                Ok(sent) => {
                    IoSlice::advance_slices(&mut rest, sent);
                    moved_at = Instant::now();
                }
                Err(error) if is_passing(&error) => {}
                Err(error) => return Err(error),
            }
            if rest.is_empty() {
                return Ok(());
            }
            let quiet = self.state.lock().heard_at.max(moved_at).elapsed();
            if quiet > call.patience || started.elapsed() > LONGEST_CALL {
                return Err(ErrorKind::TimedOut.into());
            }
            will_block();
            flags = MSG_NOSIGNAL;
        }
    }

    fn wait(
        &self,
        state: &mut MutexGuard<State>,
        call: Outgoing,
        started: Instant,
    ) -> Result<Reply, Unanswered> {
        let sent = Instant::now();
        loop {
            if let Some(reply) = state.waiter(call.xid).reply.take() {
                return Ok(Reply(reply));
            }
            state.check()?;
            let now = Instant::now();
            let quiet = now - state.heard_at.max(sent);
            if now - started > LONGEST_CALL {
                self.end(state, ErrorKind::TimedOut.into());
            } else if quiet > call.patience
                || (now - sent > call.patience && !state.may_stay(call.xid))
            {
                state.abandoned.insert(call.xid);
                state.abandoned_at = now;
                return Err(Unanswered::Silent);
            } else if quiet >= TICK && now - state.pinged_at >= TICK {
                state.pinged_at = now;
                self.send_ping(state);
            } else if state.records.is_some() {
                self.read(state, RecvFlags::empty());
            } else {
                state.waiter(call.xid).asleep = Some(thread::current());
                MutexGuard::unlocked(state, || thread::park_timeout(TICK));
                state.waiter(call.xid).asleep = None;
            }
        }
    }

    /// Reads once, unless another caller is reading. Returns whether anything came.
    fn read(&self, state: &mut MutexGuard<State>, flags: RecvFlags) -> bool {
        let Some(mut records) = state.records.take() else { return false };
        let step = MutexGuard::unlocked(state, || records.step(flags));
        let record = match step {
            Err(error) if !is_passing(&error) => {
                self.end(state, error);
                return false;
            }
            step => step.ok(),
        };
        state.records = Some(records);
        let Some(record) = record else { return false };
        state.heard_at = Instant::now();
        record.into_iter().for_each(|record| state.deliver(record));
        true
    }

    /// Only if that takes no waiting. The reply matches no caller, and is dropped.
    fn send_ping(&self, state: &mut State) {
        let Some(_sending) = self.sending.try_lock() else { return };
        let mut call = Vec::new();
        self.ping.encode_call(new_xid(), &Auth::None, &mut Encoder::new(&mut call));
        let record = [&message::mark(call.len().try_into().unwrap_or(0)), &call[..]].concat();
        let sent = self.socket.send_with_flags(&record, MSG_NOSIGNAL | MSG_DONTWAIT);
        if sent.is_ok_and(|sent| sent < record.len()) {
            self.end(state, ErrorKind::WriteZero.into());
        }
    }

    fn end(&self, state: &mut State, why: io::Error) {
        state.broken.get_or_insert_with(|| why.into());
        self.socket.shutdown(Shutdown::Both).ok();
        state.waiting.values_mut().for_each(Waiter::wake);
    }
}

impl State {
    fn check(&self) -> Result<(), Unanswered> {
        self.broken.clone().map_or(Ok(()), |why| Err(Unanswered::Broken(why)))
    }

    fn waiter(&mut self, xid: u32) -> &mut Waiter {
        self.waiting.entry(xid).or_default()
    }

    fn may_stay(&mut self, xid: u32) -> bool {
        let overdue = self.waiting.values().filter(|waiter| waiter.is_overdue).count();
        let waiter = self.waiter(xid);
        waiter.is_overdue |= overdue < MAX_OVERDUE;
        waiter.is_overdue
    }

    fn deliver(&mut self, record: Vec<u8>) {
        let Ok(xid) = Decoder::new(&record).u32() else { return };
        self.abandoned.remove(&xid);
        if let Some(waiter) = self.waiting.get_mut(&xid) {
            waiter.reply = Some(record);
            waiter.wake();
        }
    }

    fn pass_reading_on(&mut self) {
        if self.records.is_some() {
            let sleeper = self.waiting.values_mut().find(|waiter| waiter.asleep.is_some());
            sleeper.into_iter().for_each(Waiter::wake);
        }
    }
}

impl Waiter {
    fn wake(&mut self) {
        self.asleep.take().inspect(Thread::unpark);
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_eight_callers_stay_beyond_their_patience() {
        let now = Instant::now();
        let mut state = State {
            records: None,
            waiting: HashMap::default(),
            abandoned: HashSet::default(),
            abandoned_at: now,
            heard_at: now,
            pinged_at: now,
            lone_calls: 0,
            broken: None,
        };
        assert!((1..=8).all(|xid| state.may_stay(xid)));
        assert_eq!([9, 8].map(|xid| state.may_stay(xid)), [false, true]);
    }
}
