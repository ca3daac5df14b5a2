//! Locks for NFSv2 and NFSv3: the Network Lock Manager, with a status monitor of its own.
//!
//! The mutexes nest in this order: a machine, the arbiter's or recovery's, the couriers'. None is
//! held while a client is called.

mod admission;
mod claims;
mod couriers;
mod grants;
mod links;
mod listing;
mod machines;
mod monitor;
mod procedures;
mod reclaims;
mod upkeep;
mod wire;

use std::hash::RandomState;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use exports::Live;
use locks::{Arbiter, Recovery};
use rpc::Program;

use self::couriers::Couriers;
use self::links::Links;
use self::machines::{Machine, Machines, Sender};
use self::monitor::Monitor;
use self::procedures::Procedures;
use crate::Nfs;
use crate::vouchers::Vouchers;

pub struct Nlm {
    /// For threads and callbacks, which must not keep it alive.
    this: Weak<Self>,
    exports: Arc<Live>,
    vouchers: Arc<Vouchers>,
    arbiter: Arc<Arbiter>,
    recovery: Arc<Recovery>,
    lease: Duration,
    machines: Machines,
    couriers: Arc<Couriers>,
    hasher: RandomState,
    cookies: AtomicU64,
}

impl Nlm {
    /// NLM has no leases. `lease` is how long it waits to hear from a client.
    pub fn new(
        nfs: &Nfs,
        arbiter: Arc<Arbiter>,
        recovery: Arc<Recovery>,
        lease: Duration,
    ) -> Arc<Self> {
        let (exports, vouchers) = (Arc::clone(&nfs.exports), Arc::clone(&nfs.vouchers));
        let nlm = Arc::new_cyclic(|this| {
            let (this, (machines, couriers, hasher, cookies)) = (this.clone(), Default::default());
            Self {
                this,
                exports,
                vouchers,
                arbiter,
                recovery,
                lease,
                machines,
                couriers,
                hasher,
                cookies,
            }
        });
        nlm.await_previous(Instant::now());
        nlm
    }

    /// NLM and NSM, for these versions of NFS. NLM 1 to 3 go with NFSv2, and NLM 4 with NFSv3.
    pub fn programs(self: &Arc<Self>, nfs_versions: &RangeInclusive<u32>) -> [Arc<dyn Program>; 2] {
        let lowest = if nfs_versions.contains(&2) { 1 } else { 4 };
        let highest = if nfs_versions.contains(&3) { 4 } else { 3 };
        let procedures = Procedures { nlm: Arc::clone(self), versions: lowest..=highest };
        [Arc::new(procedures), Arc::new(Monitor(Arc::clone(self)))]
    }

    /// Tells earlier clients of the restart, so it is for when they can find the programs.
    pub fn start(&self) -> io::Result<()> {
        let this = Weak::clone(&self.this);
        let keep_up = move || {
            while this.upgrade().map(|nlm| nlm.tick(Instant::now())).is_some() {
                thread::sleep(upkeep::TICK);
            }
        };
        thread::Builder::new().name("nlm".into()).spawn(keep_up).map(drop)
    }

    /// For after the last call. Forgets the hosts that hold nothing, to spare the next start a grace
    /// period.
    pub fn finish(&self) {
        for machine in self.machines.all() {
            self.forget_idle(&mut machine.lock(), Instant::now(), Duration::ZERO);
        }
        if let Err(error) = self.recovery.seal_summaries() {
            tracing::warn!("cannot write to the state folder; the next grace may be long: {error}");
        }
    }

    fn with_machine<T>(
        &self,
        sender: Sender,
        step: impl FnOnce(&mut Machine) -> Option<T>,
    ) -> Option<T> {
        step(&mut self.machines.find(sender)?.lock())
    }

    fn call_back(&self, address: IpAddr, errand: impl FnOnce(&Self, &mut Links) + Send + 'static) {
        let this = Weak::clone(&self.this);
        let if_running = move |links: &mut Links| {
            if let Some(nlm) = this.upgrade() {
                errand(&nlm, links);
            }
        };
        self.couriers.send(address, Box::new(if_running));
    }
}
