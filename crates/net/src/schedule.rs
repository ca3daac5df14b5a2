//! Which connection is served next, and which must wait or be closed. No I/O happens here.

use std::collections::VecDeque;
use std::mem;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::account::{Account, Plea, Quota, Weight};
use crate::connection::{Connection, Token};
use crate::input::Reach;
use crate::limits::{Limits, READ_AHEAD, TURN};
use crate::output::Backlog;
use crate::roster::{Roster, Stamp};

/// While the server is crowded, all connections of an address that holds more than this are heavy.
const MODEST_HOLDING: usize = 2 * TURN;
/// A connection that is kept waiting with no more than this is not hurried when others crowd it.
const TRIFLING_HOLDING: usize = 16 << 10;

pub(crate) enum Task {
    /// Send queued replies. This frees memory and cannot block, so it never waits for room.
    Flush(Connection),
    Serve(Grant),
}

/// The right to a turn. Its worker and bytes count until [`Schedule::release`].
pub(crate) struct Grant {
    pub(crate) connection: Connection,
    pub(crate) signals: Signals,
    pub(crate) reach: Reach,
}

/// What epoll has said of a socket.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    /// There has been an event since the last turn began.
    pub(crate) fresh: bool,
    /// A short read does not prove that the socket has nothing more to tell.
    pub(crate) hung_up: bool,
}

/// How a turn leaves its connection.
pub(crate) struct Parked {
    pub(crate) input: usize,
    /// What TLS holds besides.
    pub(crate) stream: usize,
    pub(crate) handshaking: bool,
    pub(crate) backlog: Backlog,
    /// There may be calls to run, with no further event to announce them.
    pub(crate) more: bool,
    pub(crate) paused: bool,
    pub(crate) ran_calls: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Phase {
    Idle,
    Ready,
    /// In the queue of one of its accounts.
    Waiting,
    Owned,
    /// Kept only to account for calls that are still running.
    Closed,
}

struct Slot {
    connection: Connection,
    phase: Phase,
    signals: Signals,
    weight: Weight,
    /// Which of its accounts has just taken it from a queue.
    woken_by: Option<usize>,
    input: usize,
    output: usize,
    handshaking: bool,
    paused: bool,
    used: Stamp,
    stall: Option<Stall>,
}

/// The time for which a connection has been seen to hold bytes, since it last made progress.
struct Stall {
    since: Instant,
    last_seen: Instant,
    /// The part of it in which the server was not keeping it waiting.
    own: Duration,
}

/// A slot with the accounts of its connection, its address and the server.
struct Entry<'a> {
    slot: &'a mut Slot,
    accounts: [&'a mut Account; 3],
    ready: &'a mut VecDeque<Token>,
}

pub(crate) struct Schedule {
    quotas: [Quota; 3],
    slots: HashMap<Token, (Slot, Account)>,
    addresses: HashMap<IpAddr, Account>,
    total: Account,
    roster: Roster,
    clock: Stamp,
    ready: VecDeque<Token>,
    /// So many at the front of `ready` have waited for room, and are served in that order.
    woken: usize,
    /// Tasks left until epoll is asked again, so that busy connections cannot shut others out.
    round: usize,
}

impl Schedule {
    pub(crate) fn new(limits: &Limits) -> Self {
        let quotas = limits.quotas();
        Self {
            quotas,
            slots: HashMap::default(),
            addresses: HashMap::default(),
            total: Account::new(quotas[2]),
            roster: Roster::default(),
            clock: 0,
            ready: VecDeque::new(),
            woken: 0,
            round: 0,
        }
    }

    pub(crate) fn total(&self) -> &Account {
        &self.total
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.roster
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.slots.values().any(|(slot, _)| slot.output > 0)
    }

    pub(crate) fn connections(&self) -> Vec<Connection> {
        self.slots.values().map(|(slot, _)| slot.connection.clone()).collect()
    }

    pub(crate) fn newest_of(&self, address: IpAddr, most: usize) -> Vec<Connection> {
        let slots = self.roster.newest_first(address).filter_map(|token| self.slots.get(&token));
        slots.take(most).map(|(slot, _)| slot.connection.clone()).collect()
    }

    pub(crate) fn open(&mut self, connection: Connection) {
        let (token, address) = (connection.token(), connection.peer().ip());
        self.clock += 1;
        self.roster.insert(token, address, self.clock);
        self.addresses.entry(address).or_insert_with(|| Account::new(self.quotas[1]));
        let slot = Slot {
            connection,
            phase: Phase::Idle,
            signals: Signals::default(),
            weight: Weight::Light,
            woken_by: None,
            input: 0,
            output: 0,
            handshaking: false,
            paused: false,
            used: self.clock,
            stall: None,
        };
        self.slots.insert(token, (slot, Account::new(self.quotas[0])));
    }

    pub(crate) fn close(&mut self, token: Token) {
        self.roster.remove(token);
        let Some(mut entry) = self.entry(token) else { return };
        entry.stop_waiting();
        entry.hold(0, 0);
        entry.give_up_lead();
        entry.slot.phase = Phase::Closed;
        self.rebalance(token);
    }

    /// Notes an event from epoll.
    pub(crate) fn signal(&mut self, token: Token, hung_up: bool) {
        let Some((slot, _)) = self.slots.get_mut(&token) else { return };
        slot.signals = Signals { fresh: true, hung_up: slot.signals.hung_up || hung_up };
        if slot.phase == Phase::Idle {
            slot.phase = Phase::Ready;
            self.ready.push_back(token);
        }
    }

    /// Gives everything that is ready now a task before the next poll.
    pub(crate) fn begin_round(&mut self) {
        self.round = self.ready.len();
    }

    /// The next task of this round. When `stopping`, there are no more turns.
    pub(crate) fn next(&mut self, stopping: bool) -> Option<Task> {
        loop {
            self.round = self.round.checked_sub(1)?;
            let token = self.ready.pop_front()?;
            self.woken = self.woken.saturating_sub(1);
            let entry = self.entry(token).filter(|entry| entry.slot.phase == Phase::Ready);
            let task = entry.and_then(|mut entry| entry.begin(stopping));
            self.rebalance(token);
            if task.is_some() {
                return task;
            }
        }
    }

    /// Ends a turn's ownership, so that the connection can have another.
    pub(crate) fn park(&mut self, token: Token, parked: &Parked) {
        self.clock += 1;
        let now = self.clock;
        let Some(mut entry) = self.entry(token) else { return };
        let stuck = parked.backlog.bytes > 0;
        entry.hold(parked.input + parked.stream, parked.backlog.bytes);
        let slot = &mut *entry.slot;
        (slot.handshaking, slot.paused) = (parked.handshaking, parked.paused);
        // One that has much of a long record is light: letting it finish frees the buffer.
        let wants_more_room = parked.input == READ_AHEAD;
        slot.weight = if stuck || wants_more_room { Weight::Heavy } else { Weight::Light };
        if parked.ran_calls || parked.backlog.progressed {
            (slot.used, slot.stall) = (now, None);
        }
        slot.phase = Phase::Idle;
        if slot.signals.fresh || (parked.more && !stuck) {
            entry.make_ready();
        }
        if !stuck && (parked.ran_calls || entry.slot.input == 0) && entry.give_up_lead() {
            self.rebalance(token);
        }
    }

    /// Takes back the worker and bytes of a [`Grant`].
    pub(crate) fn release(&mut self, token: Token) {
        let Some(entry) = self.entry(token) else { return };
        entry.accounts.into_iter().for_each(|account| account.workers -= 1);
        self.rebalance(token);
    }

    /// Adds to a connection's output, if there is room, until [`Self::set_backlog`] corrects it.
    pub(crate) fn charge(&mut self, token: Token, bytes: usize) -> bool {
        let Some(mut entry) = self.entry(token) else { return false };
        let fits = entry.accounts.iter().all(|account| account.has_room(bytes));
        if fits {
            entry.hold(entry.slot.input, entry.slot.output + bytes);
        }
        fits
    }

    /// Records what a write left behind, when the writer does not own the connection.
    pub(crate) fn set_backlog(&mut self, token: Token, backlog: Backlog) {
        let Some(mut entry) = self.entry(token) else { return };
        let (was_stuck, stuck) = (entry.slot.output > 0, backlog.bytes > 0);
        entry.hold(entry.slot.input, backlog.bytes);
        if backlog.progressed {
            entry.slot.stall = None;
        }
        if stuck {
            entry.slot.weight = Weight::Heavy;
        }
        // Events do not move a connection that waits for room, but sending needs none.
        let due = match entry.slot.phase {
            Phase::Waiting => stuck,
            Phase::Idle => was_stuck && !stuck,
            Phase::Ready | Phase::Owned | Phase::Closed => false,
        };
        if due {
            entry.stop_waiting();
            entry.make_ready();
        }
        self.rebalance(token);
    }

    /// The connection, of one address or of any, that has gone longest without a call.
    pub(crate) fn longest_idle(&mut self, among: Option<IpAddr>) -> Option<Connection> {
        let token = self.roster.longest_idle(among, |token| {
            let (slot, account) = self.slots.get(&token)?;
            (account.workers == 0).then_some(slot.used)
        })?;
        Some(self.slots.get(&token)?.0.connection.clone())
    }

    /// The connections that have held bytes for too long, by no fault of a slow call or a pause.
    pub(crate) fn overdue(&mut self, now: Instant, limits: &Limits) -> Vec<Connection> {
        let (mut overdue, mut kept_waiting) = (Vec::new(), Vec::new());
        for (slot, account) in self.slots.values_mut().filter(|(_, account)| account.held > 0) {
            if slot.paused && slot.output == 0 {
                slot.stall = None;
                continue;
            }
            let stall =
                slot.stall.get_or_insert(Stall { since: now, last_seen: now, own: Duration::ZERO });
            let unseen = now - mem::replace(&mut stall.last_seen, now);
            if account.workers > 0 {
                continue;
            }
            let is_waiting = slot.phase == Phase::Waiting;
            if !is_waiting {
                stall.own += unseen;
            }
            let address = self.addresses.get(&slot.connection.peer().ip());
            let crowded = self.total.is_crowded() || address.is_some_and(Account::is_crowded);
            let stalled = now - stall.since;
            if stalled >= limits.deadline
                || (slot.handshaking && stalled >= limits.handshake_deadline)
                || (crowded && stall.own >= limits.crowded_deadline)
            {
                overdue.push(slot.connection.clone());
            } else if is_waiting
                && account.held > TRIFLING_HOLDING
                && stalled >= limits.crowded_deadline
            {
                kept_waiting.push((slot.connection.clone(), address.and_then(|it| it.leader)));
            }
        }
        // Those behind a leader that is overdue go with it, or each could take as long in its turn.
        let late: HashSet<_> = overdue.iter().map(Connection::token).collect();
        let is_late = |leader: Option<Token>| leader.is_some_and(|token| late.contains(&token));
        kept_waiting.retain(|(_, leader)| is_late(*leader) || is_late(self.total.leader));
        overdue.extend(kept_waiting.into_iter().map(|(connection, _)| connection));
        overdue
    }

    fn entry(&mut self, token: Token) -> Option<Entry<'_>> {
        let (slot, own) = self.slots.get_mut(&token)?;
        let address = self.addresses.get_mut(&slot.connection.peer().ip())?;
        Some(Entry { slot, accounts: [own, address, &mut self.total], ready: &mut self.ready })
    }

    /// Follows any change to a connection's accounts. It wakes only the first in each queue, whose
    /// own admission or refusal leads back here.
    fn rebalance(&mut self, token: Token) {
        let Some(Entry { slot, accounts, .. }) = self.entry(token) else { return };
        let address = slot.connection.peer().ip();
        let finished = slot.phase == Phase::Closed && accounts[0].workers == 0;
        let address_is_busy = accounts[1].workers > 0;
        for (level, firsts) in accounts.map(Account::dequeue).into_iter().enumerate() {
            for first in firsts.into_iter().flatten() {
                let Some((slot, _)) = self.slots.get_mut(&first) else { continue };
                (slot.phase, slot.woken_by) = (Phase::Ready, Some(level));
                self.ready.insert(self.woken, first);
                self.woken += 1;
            }
        }
        if finished {
            self.slots.remove(&token);
            if !address_is_busy && self.roster.count(address) == 0 {
                self.addresses.remove(&address);
            }
        }
    }
}

impl Entry<'_> {
    fn begin(&mut self, stopping: bool) -> Option<Task> {
        let slot = &mut *self.slot;
        let woken_by = slot.woken_by.take();
        if slot.output > 0 || stopping {
            slot.phase = Phase::Idle;
            return Some(Task::Flush(slot.connection.clone()));
        }
        let greedy = self.accounts[1].held > MODEST_HOLDING && slot.input <= READ_AHEAD;
        let weights = [slot.weight, slot.weight, if greedy { Weight::Heavy } else { slot.weight }];
        let token = slot.connection.token();
        // The server's leader waits for no other, or two could wait for each other.
        let leads_all = self.accounts[2].leader == Some(token);
        for (level, (account, weight)) in self.accounts.iter_mut().zip(weights).enumerate() {
            let plea = match slot.input {
                _ if leads_all || account.leader == Some(token) => Plea::Finish,
                0 => Plea::Begin(weight),
                _ => Plea::Continue(weight),
            };
            if !account.admits(plea) {
                account.enqueue(token, plea, woken_by == Some(level));
                slot.phase = Phase::Waiting;
                return None;
            }
        }
        for (account, weight) in self.accounts.iter_mut().zip(weights) {
            if !account.fits(weight) {
                account.leader.get_or_insert(token);
            }
            account.workers += 1;
        }
        let reach = if self.accounts.iter().any(|account| account.leader == Some(token)) {
            Reach::Rest
        } else if self.accounts.iter().any(|account| account.is_crowded()) {
            Reach::Short
        } else {
            Reach::Long
        };
        slot.phase = Phase::Owned;
        Some(Task::Serve(Grant {
            connection: slot.connection.clone(),
            signals: Signals { fresh: mem::take(&mut slot.signals.fresh), ..slot.signals },
            reach,
        }))
    }

    /// Returns whether it had any.
    fn give_up_lead(&mut self) -> bool {
        let token = self.slot.connection.token();
        let leaders = self.accounts.iter_mut().map(|account| &mut account.leader);
        leaders.filter_map(|leader| leader.take_if(|leader| *leader == token)).count() > 0
    }

    fn hold(&mut self, input: usize, output: usize) {
        let before = self.slot.input + self.slot.output;
        for account in &mut self.accounts {
            account.held = account.held - before + input + output;
        }
        (self.slot.input, self.slot.output) = (input, output);
    }

    fn make_ready(&mut self) {
        self.slot.phase = Phase::Ready;
        self.ready.push_back(self.slot.connection.token());
    }

    fn stop_waiting(&mut self) {
        if self.slot.phase == Phase::Waiting {
            let token = self.slot.connection.token();
            self.accounts.iter_mut().for_each(|account| account.forget(token));
        }
    }
}
