//! What is known of one connection.

use std::collections::VecDeque;
use std::mem;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use foldhash::HashMap;
use net::Connection;
use parking_lot::Mutex;
use vfs::Pausable;

use crate::credits::{Credits, MAX_CREDITS, STRANGER_CREDITS};
use crate::crypto::Signer;
use crate::handshake::{Handshakes, Terms};
use crate::later::Timer;
use crate::server::Server;
use crate::session::Session;
use crate::status::Status;
use crate::waiting::Waker;

/// So many cancellations that found no waiting request are remembered, in case it is still running.
const EARLY_CANCELS: usize = 16;

pub(crate) struct Link {
    pub connection: Connection,
    pub terms: OnceLock<Terms>,
    pub handshakes: Mutex<Handshakes>,
    state: Mutex<State>,
}

/// A session, as one of its connections has it.
#[derive(Clone)]
pub(crate) struct Channel {
    pub session: Arc<Session>,
    /// A guest has none.
    pub signer: Option<Arc<Signer>>,
}

#[derive(Default)]
struct State {
    credits: Credits,
    /// Runs until the first login.
    deadline: Option<Timer>,
    channels: HashMap<u64, Channel>,
    /// By message id, with the tree of each.
    waiting: HashMap<u64, (u32, Waker)>,
    early_cancels: VecDeque<u64>,
    granting: Vec<ThreadId>,
    held_breaks: Vec<Vec<u8>>,
    has_ended: bool,
}

/// While it lasts, other threads' breaks wait, so that none overtakes the reply which grants what
/// it breaks. A client would not know what it means.
pub(crate) struct Granting<'a>(&'a Link);

impl Link {
    pub(crate) fn new(connection: Connection, deadline: Timer) -> Self {
        let state = Mutex::new(State { deadline: Some(deadline), ..State::default() });
        Self { connection, terms: OnceLock::new(), handshakes: Mutex::default(), state }
    }

    pub(crate) fn address(&self) -> IpAddr {
        self.connection.peer().ip()
    }

    pub(crate) fn is_stranger(&self) -> bool {
        self.state.lock().deadline.is_some()
    }

    pub(crate) fn spend_credits(&self, message_id: u64, count: u16) -> bool {
        self.state.lock().credits.spend(message_id, count)
    }

    pub(crate) fn grant_credits(&self, asked: u16) -> u16 {
        let mut state = self.state.lock();
        let limit = if state.deadline.is_some() { STRANGER_CREDITS } else { MAX_CREDITS };
        state.credits.grant(asked, limit)
    }

    pub(crate) fn channel(&self, session_id: u64) -> Option<Channel> {
        self.state.lock().channels.get(&session_id).cloned()
    }

    /// False if the connection has ended.
    pub(crate) fn add_channel(&self, server: &Server, channel: Channel) -> bool {
        server.strangers.lock().remove(self.connection.id());
        let mut state = self.state.lock();
        if !state.has_ended {
            state.deadline = None;
            state.channels.insert(channel.session.id, channel);
        }
        !state.has_ended
    }

    pub(crate) fn remove_channel(&self, session_id: u64) {
        self.state.lock().channels.remove(&session_id);
    }

    /// False if the connection has ended.
    pub(crate) fn add_waiting(&self, message_id: u64, tree_id: u32, waker: &Waker) -> bool {
        let mut state = self.state.lock();
        if state.early_cancels.contains(&message_id) {
            waker.fail(Status::CANCELLED);
        }
        if !state.has_ended {
            state.waiting.insert(message_id, (tree_id, waker.clone()));
        }
        !state.has_ended
    }

    pub(crate) fn remove_waiting(&self, message_id: u64) {
        let _waker = self.state.lock().waiting.remove(&message_id);
    }

    /// Returns the request if it waits. Otherwise it is cancelled should it begin to.
    pub(crate) fn note_cancel(&self, message_id: u64) -> Option<Waker> {
        let mut state = self.state.lock();
        if let Some((_, waker)) = state.waiting.get(&message_id) {
            return Some(waker.clone());
        }
        state.early_cancels.truncate(EARLY_CANCELS - 1);
        state.early_cancels.push_front(message_id);
        None
    }

    pub(crate) fn wake_all_of(&self, tree_id: u32) {
        let state = self.state.lock();
        let of_tree = state.waiting.values().filter(|(tree, _)| *tree == tree_id);
        of_tree.for_each(|(_, waker)| waker.wake());
    }

    pub(crate) fn begin_granting(&self) -> Granting<'_> {
        self.state.lock().granting.push(thread::current().id());
        Granting(self)
    }

    /// Returns whether the connection took it.
    pub(crate) fn send_break(&self, record: &[u8]) -> bool {
        let mut state = self.state.lock();
        if state.granting.iter().any(|granter| *granter != thread::current().id()) {
            state.held_breaks.push(record.into());
            return true;
        }
        let earlier = mem::take(&mut state.held_breaks);
        drop(state);
        let mut records = earlier.iter().map(Vec::as_slice).chain([record]);
        records.all(|record| self.connection.send(record).is_ok())
    }

    /// To be called once the connection has closed.
    pub(crate) fn end(&self, server: &Arc<Server>) {
        let ended = State { has_ended: true, ..State::default() };
        let State { channels, waiting, .. } = mem::replace(&mut *self.state.lock(), ended);
        waiting.into_values().for_each(|(_, waker)| waker.end());
        channels.into_values().for_each(|channel| channel.session.lose(server, self));
    }
}

impl Pausable for Link {
    fn pause(&self, until: Instant) {
        self.connection.pause(until);
    }
}

impl Drop for Granting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.granting.retain(|granter| *granter != thread::current().id());
        let held = mem::take(&mut state.held_breaks);
        drop(state);
        for record in held {
            self.0.connection.send(&record).ok();
        }
    }
}
