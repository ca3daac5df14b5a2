//! NFS versions 4.0 (RFC 7530), 4.1 (RFC 8881) and 4.2 (RFC 7862).
//!
//! [`run`] steps through a COMPOUND. Its operations belong to [`clients`] (identities, leases and
//! sessions), [`files`] (opens, locks and delegations) or [`objects`] (everything else).

mod clients;
mod compound;
mod counting;
mod files;
mod objects;
mod opcodes;
mod repeatable;
mod run;
mod status;

use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use exports::Live;
use locks::{Arbiter, Listing, Recovery};
use net::Connection;
use rpc::xdr::{Decoder, Encoder};
use rpc::{Call, Fault, Program};

use crate::turns::Turns;
use clients::Clients;

const COMPOUND: u32 = 1;
const TICK: Duration = Duration::from_millis(500);
/// A longer gap between ticks means that the server stood still, and could take no renewals.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Nfs4 {
    exports: Arc<Live>,
    arbiter: Arc<Arbiter>,
    turns: Turns,
    lease: Duration,
    clients: Clients,
    /// By this, a client knows one server under two addresses, and again after a restart.
    identity: [u8; 16],
}

impl Nfs4 {
    pub fn new(
        exports: Arc<Live>,
        arbiter: Arc<Arbiter>,
        recovery: Arc<Recovery>,
        lease: Duration,
        identity: [u8; 16],
    ) -> io::Result<Arc<Self>> {
        let (turns, clients) = (Turns::new(), Clients::new(recovery));
        let server = Arc::new(Self { exports, arbiter, turns, lease, clients, identity });
        let weak = Arc::downgrade(&server);
        std::thread::Builder::new().name("leases".into()).spawn(move || keep_time(&weak))?;
        Ok(server)
    }

    pub fn list_claims(&self, listing: &mut Listing) {
        self.clients.list_claims(listing);
    }
}

fn keep_time(server: &Weak<Nfs4>) {
    let (mut exports, mut last_tick) = (Weak::new(), Instant::now());
    while let Some(server) = server.upgrade() {
        let current = Arc::downgrade(&server.exports.current());
        if !std::mem::replace(&mut exports, current).ptr_eq(&exports) {
            server.clients.recall_delegations();
        }
        let now = Instant::now();
        if now - std::mem::replace(&mut last_tick, now) > PAUSE {
            server.clients.renew_all(now);
        }
        server.clients.tick(now, server.lease);
        drop(server);
        std::thread::sleep(TICK);
    }
}

impl Program for Nfs4 {
    fn number(&self) -> u32 {
        100_003
    }

    fn versions(&self) -> RangeInclusive<u32> {
        4..=4
    }

    fn changes_state(&self, _: u32, _: u32) -> bool {
        true
    }

    fn may_repeat(&self, mut args: Decoder) -> bool {
        repeatable::may_repeat(&mut args).unwrap_or(false)
    }

    fn take_reply(&self, from: &Connection, xid: u32, results: Option<&[u8]>) -> bool {
        self.clients.take_reply(from, xid, results)
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        if call.procedure != COMPOUND {
            return Err(Fault::NoSuchProcedure);
        }
        Ok(run::run(self, call, args, out)?)
    }
}
