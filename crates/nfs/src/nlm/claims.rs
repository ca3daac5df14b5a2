//! Testing, taking and releasing locks and share reservations.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use exports::{Obstacle, Pass};
use locks::{LockError, Open, OpenError, Protocol};
use rpc::{Call, Fault};
use vfs::{Error, LockMode, Opened, Rights};

use super::Nlm;
use super::admission::{Admission, Applicant, Application, access_for};
use super::grants::Wish;
use super::machines::{HostId, Machine, Sender};
use super::wire::{Claim, Holding, Lock, LockArgs, ShareArgs, Status};

/// Anything but success is an `Err`, even `Blocked`.
pub(super) type Outcome<T = ()> = Result<T, Status>;

impl Nlm {
    pub(super) fn test(
        &self,
        call: &Call,
        lock: &Lock,
        mode: LockMode,
    ) -> Outcome<Option<Holding>> {
        // Any open file can be tested, whatever it is open for.
        let admit = |access| self.admit(call, &lock.claim, access, false);
        let (opened, _) = match admit(Rights::READ) {
            Err(Obstacle::Failed(Error::Denied)) => admit(Rights::WRITE).or(Err(Status::Failed))?,
            admitted => admitted?,
        };
        if self.recovery.in_grace(Instant::now()) {
            return Err(Status::GracePeriod);
        }
        let holder = self.machines.find(Sender::of(call)).map(|machine| machine.lock().holder);
        let owner = self.owner(&HostId::of(call, &lock.claim.host_name), lock);
        let asker = holder.map(|holder| (holder, owner));
        let found = self.arbiter.test(&*opened, asker, lock.range(), mode);
        Ok(found.map_err(LockError::Failed)?.map(|conflict| {
            let own = conflict.owner.filter(|(other, _)| Some(*other) == holder);
            let process = own.map_or(0, |(_, owner)| (owner >> 32) as u32);
            Holding { range: conflict.range, mode: conflict.mode, process }
        }))
    }

    pub(super) fn lock(&self, call: &Call, args: LockArgs) -> Result<Outcome, Fault> {
        let LockArgs { block, mode, lock, reclaim, state } = args;
        let host = HostId::of(call, &lock.claim.host_name);
        let wish = Wish::new(call, self.owner(&host, &lock), host, lock, mode);
        let Wish { host, lock: Lock { claim, .. }, .. } = &wish;
        let is_held = |machine: &mut Machine| {
            let (open, range) = (machine.file(host, &claim.handle)?, wish.lock.range());
            (open.locks_in(wish.owner, range) == [(range, mode)]).then_some(())
        };
        // The first copy of a repeated reclaim may have been what ended grace.
        if reclaim && self.with_machine(host.sender(), is_held).is_some() {
            return Ok(Ok(()));
        }
        self.claim(call, claim, access_for(mode), reclaim, state, |machine, opened, pass| {
            let open = self.hold(machine, host, &claim.handle, opened)?;
            let outcome = match open.lock(wish.owner, wish.lock.range(), mode) {
                Ok(()) => {
                    machine.settle_offers(&open, wish.owner, wish.lock.range());
                    machine.withdraw(&open, &wish);
                    machine.note_granted(pass, &wish);
                    Ok(())
                }
                Err(LockError::Conflict(_) | LockError::Recalling) if block && !reclaim => {
                    self.block(machine, &open, &wish)
                }
                Err(error) => Err(error.into()),
            };
            drop(open);
            machine.tidy(host, &claim.handle);
            outcome
        })
    }

    pub(super) fn unlock(&self, call: &Call, lock: &Lock) -> Outcome {
        self.release(call, lock, |machine, open, _, owner| {
            open.unlock(owner, lock.range())?;
            machine.settle_offers(open, owner, lock.range());
            Ok(())
        })
    }

    pub(super) fn cancel(&self, call: &Call, lock: &Lock, mode: LockMode) -> Outcome {
        self.release(call, lock, |machine, open, host, owner| {
            machine.withdraw(open, &Wish::new(call, owner, host.clone(), lock.clone(), mode));
            Ok(())
        })
    }

    /// A further request by the same owner replaces its reservation.
    pub(super) fn share(&self, call: &Call, args: &ShareArgs) -> Result<Outcome, Fault> {
        let ShareArgs { claim, access, deny, reclaim } = args;
        let id = HostId::of(call, &claim.host_name);
        let key = (claim.handle.clone(), claim.owner.clone());
        let reserve = |open: &Open| {
            open.change(*access, *deny).map_err(|error| match error {
                OpenError::ShareDenied => Status::Denied,
                OpenError::Recalling => Status::GracePeriod,
            })
        };
        let is_held = |machine: &mut Machine| {
            let (open, ..) = machine.hosts.get(&id)?.shares.get(&key)?;
            open.reserves(*access, *deny).then_some(())
        };
        if *reclaim && self.with_machine(id.sender(), is_held).is_some() {
            return Ok(Ok(()));
        }
        // Or a caller with no right to the file could keep others from it.
        let needed = if access.is_empty() { Rights::READ } else { *access };
        self.claim(call, claim, needed, *reclaim, 0, |machine, opened, pass| {
            if let Some((open, ..)) = machine.hosts.get(&id).and_then(|it| it.shares.get(&key)) {
                return reserve(open);
            }
            machine.require_room_for_open()?;
            let host = machine.hosts.get_mut(&id).ok_or(Status::Failed)?;
            let tally = host.tally.of_file(&claim.handle);
            let open = self.arbiter.open_advisory(opened, machine.holder, tally);
            reserve(&open)?;
            host.shares.insert(key, (open, pass, Applicant::of(call).user()));
            Ok(())
        })
    }

    pub(super) fn unshare(&self, call: &Call, claim: Claim) {
        let id = HostId::of(call, &claim.host_name);
        self.with_machine(id.sender(), |machine| {
            machine.hosts.get_mut(&id)?.shares.remove(&(claim.handle, claim.owner));
            self.note_change(machine, &id).ok()
        });
    }

    /// Runs `grant` if the caller may have a claim now, once its host is on record.
    fn claim(
        &self,
        call: &Call,
        claim: &Claim,
        access: Rights,
        reclaim: bool,
        state: u32,
        grant: impl FnOnce(&mut Machine, Box<dyn Opened>, Option<Pass>) -> Outcome,
    ) -> Result<Outcome, Fault> {
        let admitted = self.admit(call, claim, access, reclaim).map_err(Status::from);
        // A client gives up a reclaim on any status, but repeats a call that has no reply.
        if reclaim && matches!(admitted, Err(Status::GracePeriod)) {
            return Err(Fault::NoReply);
        }
        Ok(admitted.and_then(|(opened, pass)| {
            let (id, now) = (HostId::of(call, &claim.host_name), Instant::now());
            let machine = self.machines.find_or_add(id.sender(), now)?;
            let machine = &mut *machine.lock();
            let is_its_turn = if reclaim {
                self.recovery.may_reclaim(Protocol::Nlm, &id.record(), now)
            } else {
                !self.recovery.in_grace(now)
            };
            if !is_its_turn {
                return Err(Status::GracePeriod);
            }
            self.enrol(call, machine, &id, state, now)?;
            let outcome = grant(machine, opened, pass);
            self.note_change(machine, &id).and(outcome)
        }))
    }

    fn enrol(
        &self,
        call: &Call,
        machine: &mut Machine,
        id: &HostId,
        state: u32,
        now: Instant,
    ) -> Outcome {
        match machine.hosts.get(id) {
            Some(host) if host.state != 0 && host.has_rebooted(state) => machine.remove(id),
            Some(_) => {}
            None => (call.will_block)(),
        }
        machine.presence.heard = now;
        let host = machine.find_or_add(id, now)?;
        (host.state, host.last_claim, host.notice_due) = (host.state.max(state), now, None);
        self.recovery.record(Protocol::Nlm, &id.record()).map_err(|error| {
            tracing::error!("refused {} a lock: cannot record it: {error}", call.peer.ip());
            Status::NoLocks
        })
    }

    fn hold(
        &self,
        machine: &mut Machine,
        id: &HostId,
        handle: &[u8],
        opened: Box<dyn Opened>,
    ) -> Outcome<Arc<Open>> {
        if let Some(open) = machine.file(id, handle) {
            return Ok(open);
        }
        machine.require_room_for_open()?;
        let host = machine.hosts.get_mut(id).ok_or(Status::Failed)?;
        let tally = host.tally.of_file(handle);
        let open = Arc::new(self.arbiter.open_advisory(opened, machine.holder, tally));
        host.files.insert(handle.to_vec(), Arc::clone(&open));
        Ok(open)
    }

    /// Runs `give_up` if the host holds the file. The file is not looked at, so this works whatever
    /// has become of it, and says nothing about it.
    fn release(
        &self,
        call: &Call,
        lock: &Lock,
        give_up: impl FnOnce(&mut Machine, &Arc<Open>, &HostId, u64) -> Outcome,
    ) -> Outcome {
        let id = HostId::of(call, &lock.claim.host_name);
        let Some(machine) = self.machines.find(id.sender()) else { return Ok(()) };
        let machine = &mut *machine.lock();
        machine.presence.heard = Instant::now();
        let Some(open) = machine.file(&id, &lock.claim.handle) else { return Ok(()) };
        let outcome = give_up(machine, &open, &id, self.owner(&id, lock));
        drop(open);
        machine.tidy(&id, &lock.claim.handle);
        // A summary that lists too much is safe.
        self.note_change(machine, &id).ok();
        outcome
    }

    fn admit(&self, call: &Call, claim: &Claim, access: Rights, reclaim: bool) -> Admission {
        let record = || HostId::of(call, &claim.host_name).record();
        let is_awaited =
            reclaim && self.recovery.may_reclaim(Protocol::Nlm, &record(), Instant::now());
        let (handle, will_block) = (&claim.handle, call.will_block);
        Applicant::of(call).admit(self, Application { handle, access, is_awaited, will_block })
    }

    /// The process number, and below it a hash of all else that tells a machine's owners apart.
    fn owner(&self, host: &HostId, lock: &Lock) -> u64 {
        u64::from(lock.process) << 32 | self.hasher.hash_one((host, &lock.claim.owner)) >> 32
    }
}
