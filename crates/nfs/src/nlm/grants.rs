//! Requests that wait for a lock, and the callbacks that grant it.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use locks::{Limit, LockError, Open, Waiter};
use rpc::Call;
use rpc::client::Procedure;
use rpc::xdr::Encoder;
use vfs::{ByteRange, LockMode};

use super::Nlm;
use super::admission::{Applicant, Application, access_for};
use super::claims::Outcome;
use super::links::{Links, Target};
use super::machines::{HostId, Machine, Sender};
use super::wire::{GRANTED, GRANTED_MSG, LOCK, Lock, PROGRAM, Status};

/// How long a grant goes unanswered before it is sent again.
const RESEND_AFTER: Duration = Duration::from_secs(5);

/// A request for a lock.
#[derive(Clone)]
pub(super) struct Wish {
    pub host: HostId,
    pub owner: u64,
    pub lock: Lock,
    mode: LockMode,
    pub applicant: Applicant,
    version: u32,
    /// A client that asked by a message is told by one.
    by_message: bool,
}

pub(super) struct Blocked {
    pub wish: Wish,
    open: Arc<Open>,
    phase: Phase,
}

enum Phase {
    Waiting {
        _waiter: Waiter,
    },
    /// The lock has been taken, and the client has yet to say that it knows.
    Offered(Offer),
}

struct Offer {
    /// What the owner held of the range before.
    replaced: Vec<(ByteRange, LockMode)>,
    made: Instant,
    resend_at: Instant,
    was_resent: bool,
}

/// Finds a [`Blocked`] again, if it is still there.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub sender: Sender,
    pub cookie: u64,
}

impl Wish {
    pub(super) fn new(call: &Call, owner: u64, host: HostId, lock: Lock, mode: LockMode) -> Self {
        let (applicant, by_message) = (Applicant::of(call), call.procedure != LOCK);
        Self { host, owner, lock, mode, applicant, version: call.version, by_message }
    }
}

impl Nlm {
    /// Clients repeat a blocked request from time to time. It keeps its place.
    pub(super) fn block(&self, machine: &mut Machine, open: &Arc<Open>, wish: &Wish) -> Outcome {
        if machine.cookie_of(open, wish).is_some() {
            return Err(Status::Blocked);
        }
        if machine.blocked.len() >= Limit::WAITERS.per_holder {
            return Err(Status::NoLocks);
        }
        // Unguessable, because an answer over UDP proves nothing else.
        let cookie = self.hasher.hash_one(self.cookies.fetch_add(1, Ordering::Relaxed));
        let (nlm, ticket) =
            (Weak::clone(&self.this), Ticket { sender: wish.host.sender(), cookie });
        let wake =
            Box::new(move || nlm.upgrade().into_iter().for_each(|nlm| nlm.offer_soon(ticket)));
        let waiter = open.wait(wish.owner, wish.lock.range(), wish.mode, wake);
        let phase = Phase::Waiting { _waiter: waiter.ok_or(Status::NoLocks)? };
        machine
            .blocked
            .insert(cookie, Blocked { wish: wish.clone(), open: Arc::clone(open), phase });
        Err(Status::Blocked)
    }

    /// The client's answer to a grant.
    pub(super) fn answered(&self, ticket: Ticket, accepted: bool) {
        self.with_machine(ticket.sender, |machine| {
            let Phase::Offered(offer) = &machine.blocked.get(&ticket.cookie)?.phase else {
                return None;
            };
            // A client refuses a second copy of a grant that it has accepted.
            if accepted || offer.was_resent {
                machine.finish(ticket.cookie, |_| ());
            } else {
                machine.finish(ticket.cookie, Blocked::take_back);
            }
            Some(())
        });
    }

    /// Repeats grants that have had no answer, and takes them back after a lease.
    pub(super) fn follow_up_offers(&self, machine: &mut Machine, now: Instant) {
        let mut unheard = Vec::new();
        for (&cookie, blocked) in &mut machine.blocked {
            let Phase::Offered(offer) = &mut blocked.phase else { continue };
            if now >= offer.made + self.lease {
                unheard.push(cookie);
            } else if now >= offer.resend_at {
                offer.resend_at = now + RESEND_AFTER;
                self.offer_soon(Ticket { sender: blocked.wish.host.sender(), cookie });
            }
        }
        unheard.into_iter().for_each(|cookie| machine.finish(cookie, Blocked::take_back));
    }

    fn offer_soon(&self, ticket: Ticket) {
        self.call_back(ticket.sender.address, move |nlm, links| {
            if let Some(accepted) = nlm.offer(ticket, links) {
                nlm.answered(ticket, accepted);
            }
        });
    }

    /// Returns the client's answer, if it has given one already.
    fn offer(&self, ticket: Ticket, links: &mut Links) -> Option<bool> {
        let Ticket { sender, cookie } = ticket;
        let wish =
            self.with_machine(sender, |machine| Some(machine.blocked.get(&cookie)?.wish.clone()))?;
        let number = if wish.by_message { GRANTED_MSG } else { GRANTED };
        let procedure = Procedure { program: PROGRAM, version: wish.version, number };
        let target = Target { way: wish.host.way, procedure };

        // The lock is taken only for a client that is there, and that may still have it.
        let (handle, access) = (&wish.lock.claim.handle, access_for(wish.mode));
        let asked = Application { handle, access, is_awaited: false, will_block: &|| () };
        let is_there = links.reach(target, wish.by_message);
        let admitted = is_there.then(|| wish.applicant.admit(self, asked).ok()).flatten();
        self.with_machine(sender, |machine| {
            machine.prepare_offer(cookie, admitted.is_some())?;
            machine.note_granted(admitted?.1, &wish);
            self.note_change(machine, &wish.host).ok()
        })?;

        let args = |out: &mut Encoder| {
            out.opaque(&cookie.to_be_bytes());
            out.bool(wish.mode == LockMode::Exclusive);
            wish.lock.encode(wish.version, out);
        };
        if wish.by_message {
            links.post(target, args);
            return None;
        }
        links.call(target, args, |reply| {
            let (_cookie, status) = (reply.opaque(usize::MAX)?, reply.u32()?);
            Ok(status == Status::Granted as u32)
        })
    }
}

impl Machine {
    /// Ends a request like `wish`, and takes back what it has been offered.
    pub(super) fn withdraw(&mut self, open: &Arc<Open>, wish: &Wish) {
        if let Some(cookie) = self.cookie_of(open, wish) {
            self.finish(cookie, Blocked::take_back);
        }
    }

    /// Once an owner has locked or unlocked a range, no grant there can be taken back.
    pub(super) fn settle_offers(&mut self, open: &Arc<Open>, owner: u64, range: ByteRange) {
        self.blocked.retain(|_, blocked| {
            let offered = blocked.wish.lock.range();
            let overlaps = offered.first <= range.last && range.first <= offered.last;
            !(overlaps && blocked.is_of(open, owner) && matches!(blocked.phase, Phase::Offered(_)))
        });
    }

    fn cookie_of(&self, open: &Arc<Open>, wish: &Wish) -> Option<u64> {
        let terms = |wish: &Wish| (wish.lock.range(), wish.mode);
        let is_same =
            |other: &Blocked| other.is_of(open, wish.owner) && terms(&other.wish) == terms(wish);
        self.blocked.iter().find(|(_, other)| is_same(other)).map(|(cookie, _)| *cookie)
    }

    /// `Some` if a grant is to be sent now. A request that cannot be granted is dropped, which its
    /// client finds out when it next repeats it.
    fn prepare_offer(&mut self, cookie: u64, is_eligible: bool) -> Option<()> {
        let Blocked { wish, open, phase } = self.blocked.get_mut(&cookie)?;
        if let Phase::Offered(offer) = phase {
            offer.was_resent |= is_eligible;
            return is_eligible.then_some(());
        }
        let replaced = open.locks_in(wish.owner, wish.lock.range());
        match is_eligible.then(|| open.lock(wish.owner, wish.lock.range(), wish.mode)) {
            Some(Ok(())) => {
                let made = Instant::now();
                let resend_at = made + RESEND_AFTER;
                *phase = Phase::Offered(Offer { replaced, made, resend_at, was_resent: false });
                return Some(());
            }
            Some(Err(LockError::Conflict(_) | LockError::Recalling)) => {}
            _ => self.finish(cookie, |_| ()),
        }
        None
    }

    fn finish(&mut self, cookie: u64, last_step: impl FnOnce(&Blocked)) {
        let Some(blocked) = self.blocked.remove(&cookie) else { return };
        last_step(&blocked);
        drop(blocked.open);
        self.tidy(&blocked.wish.host, &blocked.wish.lock.claim.handle);
    }
}

impl Blocked {
    fn is_of(&self, open: &Arc<Open>, owner: u64) -> bool {
        Arc::ptr_eq(&self.open, open) && self.wish.owner == owner
    }

    /// Leaves the owner with what it had before the offer, which it never lets go of meanwhile.
    fn take_back(&self) {
        let Phase::Offered(offer) = &self.phase else { return };
        let (owner, range) = (self.wish.owner, self.wish.lock.range());
        let mut outcomes = Vec::new();
        let mut rest = Some(range.first);
        for &(held, mode) in &offer.replaced {
            if let Some(first) = rest.filter(|first| *first < held.first) {
                outcomes.push(self.open.unlock(owner, ByteRange { first, last: held.first - 1 }));
            }
            outcomes.push(self.open.lock(owner, held, mode));
            rest = held.last.checked_add(1).filter(|first| *first <= range.last);
        }
        outcomes.extend(rest.map(|first| self.open.unlock(owner, ByteRange { first, ..range })));
        if let Some(error) = outcomes.into_iter().find_map(Result::err) {
            let client = self.wish.host.way.peer.ip();
            tracing::warn!("cannot take back a lock that {client} did not accept: {error}");
        }
    }
}
