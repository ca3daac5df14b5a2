//! The clients, and what each holds.
//!
//! Anyone can claim any name, so all state belongs first to the address that it came from. Root
//! on that machine is kept apart from its other users by the reserved port.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use exports::Pass;
use foldhash::HashMap;
use locks::{Holder, Open, Tally};
use parking_lot::Mutex;
use rpc::Call;
use rpc::client::WayBack;
use rpc::xdr::{Decoder, Encoder};

use super::grants::{Blocked, Wish};
use super::monitor::Rumour;
use super::upkeep::Presence;
use super::wire::{MAX_LEN, Status, is_wide};

const MAX_MACHINES: usize = 16_384;
/// Containers, and clients behind NAT, share an address.
const MAX_HOSTS_PER_MACHINE: usize = 256;
/// Files with locks or waiting requests, and share reservations.
const MAX_OPENS_PER_MACHINE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Sender {
    pub address: IpAddr,
    pub reserved: bool,
}

impl Sender {
    pub(super) fn of(call: &Call) -> Self {
        Self { address: call.peer.ip(), reserved: net::is_reserved_port(call.peer.port()) }
    }

    /// Those for whom it may speak: root may for all of its machine.
    pub(super) fn and_lesser(self) -> impl Iterator<Item = Self> {
        [self].into_iter().chain(self.reserved.then_some(Self { reserved: false, ..self }))
    }
}

/// One lock client. Linux runs one for each server address, transport and version, and they number
/// their processes independently.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct HostId {
    pub way: WayBack,
    reserved: bool,
    wide: bool,
    pub name: Vec<u8>,
}

impl HostId {
    pub(super) fn of(call: &Call, name: &[u8]) -> Self {
        let (reserved, wide) = (Sender::of(call).reserved, is_wide(call.version));
        Self { way: WayBack::of(call), reserved, wide, name: name.to_vec() }
    }

    pub(super) fn sender(&self) -> Sender {
        Sender { address: self.way.peer.ip(), reserved: self.reserved }
    }

    /// Its name among the recovery records.
    pub(super) fn record(&self) -> Vec<u8> {
        let mut record = Vec::new();
        let out = &mut Encoder::new(&mut record);
        for address in [self.way.peer, self.way.local] {
            out.opaque(address.to_string().as_bytes());
        }
        [self.way.over_udp, self.reserved, self.wide].into_iter().for_each(|flag| out.bool(flag));
        out.opaque(&self.name);
        record
    }

    pub(super) fn from_record(record: &[u8]) -> Option<Self> {
        let from = &mut Decoder::new(record);
        let mut address = || -> Option<SocketAddr> {
            str::from_utf8(from.opaque(MAX_LEN).ok()?).ok()?.parse().ok()
        };
        let (peer, local) = (address()?, address()?);
        let mut flag = || from.bool().ok();
        let (over_udp, reserved, wide) = (flag()?, flag()?, flag()?);
        let name = from.opaque(MAX_LEN).ok()?.to_vec();
        Some(Self { way: WayBack { peer, local, over_udp }, reserved, wide, name })
    }
}

#[derive(Default)]
pub(super) struct Machines(Mutex<HashMap<Sender, Arc<Mutex<Machine>>>>);

impl Machines {
    pub(super) fn find(&self, sender: Sender) -> Option<Arc<Mutex<Machine>>> {
        self.0.lock().get(&sender).cloned()
    }

    pub(super) fn find_or_add(
        &self,
        sender: Sender,
        now: Instant,
    ) -> Result<Arc<Mutex<Machine>>, Status> {
        let mut machines = self.0.lock();
        if machines.len() >= MAX_MACHINES && !machines.contains_key(&sender) {
            return Err(Status::NoLocks);
        }
        let machine =
            machines.entry(sender).or_insert_with(|| Mutex::new(Machine::new(sender, now)).into());
        Ok(Arc::clone(machine))
    }

    pub(super) fn all(&self) -> Vec<Arc<Mutex<Machine>>> {
        self.0.lock().values().cloned().collect()
    }

    pub(super) fn drop_unused(&self) {
        // With no other reference, its mutex is free and stays so.
        self.0.lock().retain(|_, machine| {
            Arc::strong_count(machine) > 1 || !machine.lock().hosts.is_empty()
        });
    }
}

/// All that came from one [`Sender`]. The limits apply to it as a whole.
pub(super) struct Machine {
    pub holder: Holder,
    pub hosts: HashMap<HostId, Host>,
    /// By the cookie that a grant will carry.
    pub blocked: HashMap<u64, Blocked>,
    pub presence: Presence,
}

/// With the job grant that it rests on, if any, and its user.
type Reservation = (Open, Option<Pass>, String);

pub(super) struct Host {
    /// The highest that its status monitor has given, or zero.
    pub state: u32,
    /// By handle, so that unlocking does not depend on the file being within reach. A blocked
    /// request holds a further reference.
    pub files: HashMap<Vec<u8>, Arc<Open>>,
    /// By handle and owner.
    pub shares: HashMap<(Vec<u8>, Vec<u8>), Reservation>,
    /// The job grants that locks rest on, by handle and owner.
    passes: HashMap<(Vec<u8>, u64), Pass>,
    /// The user of each lock-owner, by handle and owner. Some may hold nothing any more.
    pub lockers: HashMap<(Vec<u8>, u64), String>,
    /// Of `files` and `shares`.
    pub tally: Tally,
    pub last_claim: Instant,
    /// When to tell it again that this server has restarted, if it has yet to hear.
    pub notice_due: Option<Instant>,
    pub rumour: Option<Rumour>,
}

impl Machine {
    fn new(sender: Sender, now: Instant) -> Self {
        let (hosts, blocked) = Default::default();
        Self { holder: Holder::new(sender.address), hosts, blocked, presence: Presence::new(now) }
    }

    pub(super) fn find_or_add(&mut self, id: &HostId, now: Instant) -> Result<&mut Host, Status> {
        if self.hosts.len() >= MAX_HOSTS_PER_MACHINE && !self.hosts.contains_key(id) {
            return Err(Status::NoLocks);
        }
        Ok(self.hosts.entry(id.clone()).or_insert_with(|| {
            let (files, shares, passes, lockers, tally, notice_due, rumour) = Default::default();
            let last_claim = now;
            Host { state: 0, files, shares, passes, lockers, tally, last_claim, notice_due, rumour }
        }))
    }

    pub(super) fn require_room_for_open(&self) -> Result<(), Status> {
        let opens: usize = self.hosts.values().map(Host::opens).sum();
        if opens < MAX_OPENS_PER_MACHINE { Ok(()) } else { Err(Status::NoLocks) }
    }

    pub(super) fn file(&self, id: &HostId, handle: &[u8]) -> Option<Arc<Open>> {
        self.hosts.get(id)?.files.get(handle).cloned()
    }

    /// Lets go of a file that has neither locks nor waiting requests.
    pub(super) fn tidy(&mut self, id: &HostId, handle: &[u8]) {
        if let Some(host) = self.hosts.get_mut(id)
            && host.files.get(handle).is_some_and(is_unused)
        {
            host.files.remove(handle);
        }
    }

    /// Notes whose the new lock is, and the job grant that it rests on.
    pub(super) fn note_granted(&mut self, pass: Option<Pass>, wish: &Wish) {
        let Some(Host { files, passes, lockers, .. }) = self.hosts.get_mut(&wish.host) else {
            return;
        };
        let key = (wish.lock.claim.handle.clone(), wish.owner);
        passes.extend(pass.map(|pass| (key.clone(), pass)));
        if lockers.len() == lockers.capacity() {
            lockers.retain(|(file, owner), _| {
                files.get(file).is_some_and(|it| it.holds_locks(*owner))
            });
            lockers.reserve(lockers.len());
        }
        lockers.insert(key, wish.applicant.user());
    }

    /// NLM has no way to tell the client.
    pub(super) fn release_ungranted(&mut self) {
        for Host { files, shares, passes, .. } in self.hosts.values_mut() {
            shares.retain(|_, (_, pass, _)| !pass.as_ref().is_some_and(Pass::has_ended));
            passes.retain(|(handle, owner), pass| {
                let Some(open) = files.get(handle) else { return false };
                if pass.has_ended() {
                    open.give_up_locks(*owner);
                }
                let is_held = open.holds_locks(*owner);
                if is_unused(open) {
                    files.remove(handle);
                }
                is_held
            });
        }
    }

    /// Releases all that a host holds or waits for.
    pub(super) fn remove(&mut self, id: &HostId) {
        self.blocked.retain(|_, blocked| blocked.wish.host != *id);
        self.hosts.remove(id);
    }
}

fn is_unused(open: &Arc<Open>) -> bool {
    Arc::strong_count(open) == 1 && !open.holds_any_locks()
}

impl Host {
    pub(super) fn opens(&self) -> usize {
        self.files.len() + self.shares.len()
    }

    /// Whether `state` shows a boot since its claims were made. A lower one may be a late
    /// duplicate, or a namesake behind the same address.
    pub(super) fn has_rebooted(&self, state: u32) -> bool {
        state > self.state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_machines_are_known() {
        let (machines, now) = (Machines::default(), Instant::now());
        let add = |number: usize| {
            let address = std::net::Ipv6Addr::from_bits(number as u128).into();
            machines.find_or_add(Sender { address, reserved: true }, now).is_ok()
        };
        assert!((0..MAX_MACHINES).all(add));
        assert_eq!([MAX_MACHINES, 0].map(add), [false, true]);
    }
}
