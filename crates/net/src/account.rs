//! What a connection, an address or the whole server is using, and who waits for it to use less.
//!
//! Half-received records go only if they get further turns, so they could fill an account for good.
//! Therefore one connection at a time may *lead*: it finishes its record, though there is no room.

use std::collections::VecDeque;

use crate::connection::Token;
use crate::limits::TURN;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub(crate) workers: usize,
    pub(crate) bytes: usize,
}

/// Whether a turn is likely to leave the connection holding many bytes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Weight {
    Light,
    /// Heavy turns wait while the account is crowded, which keeps half of it for light ones.
    Heavy,
}

/// What a connection asks of an account.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Plea {
    /// It holds no input.
    Begin(Weight),
    /// It holds input, and so can take the lead.
    Continue(Weight),
    /// It has the lead.
    Finish,
}

impl Plea {
    /// Those that free bytes come first.
    const ALL: [Self; 5] = [
        Self::Finish,
        Self::Continue(Weight::Heavy),
        Self::Continue(Weight::Light),
        Self::Begin(Weight::Heavy),
        Self::Begin(Weight::Light),
    ];

    fn index(self) -> usize {
        match self {
            Self::Begin(weight) => weight as usize,
            Self::Continue(weight) => 2 + weight as usize,
            Self::Finish => 4,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Account {
    quota: Quota,
    pub(crate) workers: usize,
    /// Bytes that stay with connections between turns.
    pub(crate) held: usize,
    pub(crate) leader: Option<Token>,
    /// A queue for each plea.
    waiting: [VecDeque<Token>; Plea::ALL.len()],
}

impl Account {
    pub(crate) fn new(quota: Quota) -> Self {
        Self { quota, workers: 0, held: 0, leader: None, waiting: Default::default() }
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.held > self.quota.bytes / 2
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.held + self.workers * TURN + bytes <= self.quota.bytes
    }

    /// Whether such a turn can be had without the lead.
    pub(crate) fn fits(&self, weight: Weight) -> bool {
        self.has_room(TURN) && (weight == Weight::Light || !self.is_crowded())
    }

    pub(crate) fn admits(&self, plea: Plea) -> bool {
        // A running call will make room. Without one, nothing would.
        let can_finish = self.workers == 0 || self.has_room(TURN);
        let can_lead = can_finish && self.leader.is_none() && self.has_room(0);
        self.workers < self.quota.workers
            && match plea {
                Plea::Begin(weight) => self.fits(weight),
                Plea::Continue(weight) => self.fits(weight) || can_lead,
                Plea::Finish => can_finish,
            }
    }

    /// One that `was_first`, and was woken for room that another has taken, keeps its place.
    pub(crate) fn enqueue(&mut self, token: Token, plea: Plea, was_first: bool) {
        let queue = &mut self.waiting[plea.index()];
        if was_first { queue.push_front(token) } else { queue.push_back(token) }
    }

    pub(crate) fn forget(&mut self, token: Token) {
        self.waiting.iter_mut().for_each(|queue| queue.retain(|&waiting| waiting != token));
    }

    /// The first in each queue, if it would now be admitted.
    pub(crate) fn dequeue(&mut self) -> [Option<Token>; Plea::ALL.len()] {
        Plea::ALL.map(|plea| {
            let due = !self.waiting[plea.index()].is_empty() && self.admits(plea);
            self.waiting[plea.index()].pop_front_if(|_| due)
        })
    }
}
