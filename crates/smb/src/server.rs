//! What all connections share.

use std::sync::Arc;

use exports::Live;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::allowance::Allowance;
use crate::auth::Authenticator;
use crate::departures::Departures;
use crate::later::Later;
use crate::link::Link;
use crate::opens::Opens;
use crate::session::Session;
use crate::strangers::Strangers;
use crate::tree::Trees;
use crate::wire::Guid;

pub(crate) struct Server {
    pub exports: Arc<Live>,
    pub auth: Authenticator,
    pub guid: Guid,
    /// Whether every login must sign or seal. Guests have no key to do either.
    pub requires_signing: bool,
    pub later: Later,
    pub opens: Opens,
    pub watchers: crate::notify::Quotas,
    pub links: RwLock<HashMap<u64, Arc<Link>>>,
    pub departures: Arc<Departures>,
    pub strangers: Mutex<Strangers>,
    pub sessions: Mutex<HashMap<u64, Arc<Session>>>,
    pub trees: Mutex<Trees>,
    pub allowances: Allowances,
}

pub(crate) struct Allowances {
    pub sessions: Allowance,
    pub trees: Allowance,
    pub pipes: Allowance,
    pub waiting_bytes: Allowance,
}

impl Default for Allowances {
    fn default() -> Self {
        Self {
            sessions: Allowance::new(8192, 65_536),
            trees: Allowance::new(16_384, 262_144),
            pipes: Allowance::new(1024, 8192),
            waiting_bytes: Allowance::new(32 << 20, 256 << 20),
        }
    }
}
