//! What happens as time passes. NLM has no leases, so a silent client proves nothing.

use std::time::{Duration, Instant};

use locks::Protocol;
use rpc::portmap;

use super::Nlm;
use super::links::TIMEOUT;
use super::machines::Machine;

pub(super) const TICK: Duration = Duration::from_millis(500);
/// How long after its last claim a host that holds nothing is forgotten. Sooner would cost a busy
/// one a wait for the disk with every lock.
const IDLE_TIME: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(2);
/// So many probes in a row, a lease apart, must go unanswered before a machine counts as gone.
const PROBES_TO_MISS: u32 = 10;

/// Whether a machine that holds locks is still there.
pub(super) struct Presence {
    /// When it last called, or answered a probe.
    pub heard: Instant,
    probed: Option<Instant>,
    /// Of a machine that has never answered, as behind a firewall, silence says nothing.
    answers_probes: bool,
    misses: u32,
}

impl Presence {
    pub(super) fn new(now: Instant) -> Self {
        Self { heard: now, probed: None, answers_probes: false, misses: 0 }
    }

    fn begin_probe(&mut self, now: Instant, lease: Duration) -> bool {
        let is_due = self.probed.is_none_or(|probed| now >= probed.max(self.heard) + lease);
        if is_due {
            if self.probed.is_some_and(|probed| self.heard > probed) {
                self.misses = 0;
            }
            self.probed = Some(now);
        }
        is_due
    }

    fn end_probe(&mut self, answered: bool, now: Instant) {
        if answered {
            (self.heard, self.answers_probes) = (now, true);
        }
        self.misses = if answered { 0 } else { self.misses.saturating_add(1) };
    }

    fn has_vanished(&self) -> bool {
        self.answers_probes && self.misses >= PROBES_TO_MISS && Some(self.heard) < self.probed
    }
}

impl Nlm {
    pub(super) fn tick(&self, now: Instant) {
        // Asking is what ends it, and drops the records of those who stayed away.
        self.recovery.in_grace(now);
        for machine in self.machines.all() {
            let machine = &mut *machine.lock();
            machine.release_ungranted();
            self.follow_up_offers(machine, now);
            self.forget_idle(machine, now, IDLE_TIME);
            for (id, host) in &machine.hosts {
                // This catches what was released with no call. A failure shows at the next claim.
                self.take_stock(id, host, now).ok();
            }
            self.send_notices(machine, now);
            self.check_rumours(machine, now);
            self.watch(machine, now);
        }
        self.machines.drop_unused();
    }

    /// One that may still reclaim stays.
    pub(super) fn forget_idle(&self, machine: &mut Machine, now: Instant, idle_time: Duration) {
        let idle = machine.hosts.iter().filter(|(id, host)| {
            host.opens() == 0
                && now >= host.last_claim + idle_time
                && !self.recovery.may_reclaim(Protocol::Nlm, &id.record(), now)
        });
        for id in idle.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.forget(machine, &id);
        }
    }

    fn send_notices(&self, machine: &mut Machine, now: Instant) {
        for (id, host) in &mut machine.hosts {
            let is_due = host.notice_due.is_some_and(|due| now >= due);
            if is_due && !self.couriers.is_behind(id.way.peer.ip()) {
                host.notice_due = Some(now + NOTICE_INTERVAL);
                self.notify_soon(id.clone());
            }
        }
    }

    fn watch(&self, machine: &mut Machine, now: Instant) {
        let Some((id, _)) = machine.hosts.iter().find(|(_, host)| host.opens() > 0) else { return };
        let (way, sender) = (id.way, id.sender());
        if machine.presence.has_vanished() {
            tracing::warn!("{} has vanished, so its locks are released", sender.address);
            for id in machine.hosts.keys().cloned().collect::<Vec<_>>() {
                self.forget(machine, &id);
            }
        } else if machine.presence.begin_probe(now, self.lease) {
            self.call_back(sender.address, move |nlm, _| {
                let answered = portmap::is_there(way, TIMEOUT);
                if let Some(machine) = nlm.machines.find(sender) {
                    machine.lock().presence.end_probe(answered, Instant::now());
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(90);

    /// The first second at which the machine counts as gone.
    fn vanishes_at(answers: impl Fn(u64) -> bool, calls: impl Fn(u64) -> bool) -> Option<u64> {
        let start = Instant::now();
        let mut presence = Presence::new(start);
        (0..10_000).find(|&second| {
            let now = start + Duration::from_secs(second);
            if calls(second) {
                presence.heard = now;
            }
            if presence.begin_probe(now, LEASE) {
                presence.end_probe(answers(second), now);
            }
            presence.has_vanished()
        })
    }

    #[test]
    fn only_a_machine_that_used_to_answer_and_stays_silent_has_vanished() {
        assert_eq!(vanishes_at(|second| second == 0, |_| false), Some(900));
        assert_eq!(vanishes_at(|second| second == 0, |second| second == 850), Some(1750));
        assert_eq!(vanishes_at(|second| second % 900 == 0, |_| false), None);
        assert_eq!(vanishes_at(|_| false, |_| false), None);
    }
}
