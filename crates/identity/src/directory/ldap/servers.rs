//! Choosing a server that works, and failing at once while none does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex};

use super::access::Access;
use super::connection::{Connection, Fault};
use super::settings::{Address, LdapSettings};

const MAX_SERVERS: usize = 16;
const MAX_CONNECTIONS: usize = 8;
/// A connection that has been idle for longer is not used again: a firewall may have forgotten it.
const MAX_IDLE: Duration = Duration::from_secs(60);
/// The pause between tries while all servers are down doubles from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(15));

pub(super) struct Servers {
    addresses: Vec<Address>,
    access: Access,
    /// What a working server shows.
    bases: Vec<String>,
    pool: Mutex<Pool>,
    changed: Condvar,
}

#[derive(Default)]
struct Pool {
    /// The server that answered last, which is asked first.
    current: usize,
    /// Connections to it, and since when they have been idle.
    idle: Vec<(Connection, Instant)>,
    in_use: usize,
    is_down: bool,
}

type Question<'a, T> = &'a dyn Fn(&mut Connection) -> Result<T, Fault>;

impl Servers {
    pub(super) fn new(settings: &LdapSettings) -> Result<Arc<Self>, String> {
        if !(1..=MAX_SERVERS).contains(&settings.servers.len()) {
            return Err(format!("there must be from 1 to {MAX_SERVERS} servers"));
        }
        let bases: Vec<_> = [&settings.base].into_iter().chain(&settings.group_base).collect();
        if let Some(base) = bases.iter().find(|base| !base.contains('=')) {
            return Err(format!("the base {base:?} is not a DN such as \"dc=example,dc=org\""));
        }
        Ok(Arc::new(Self {
            addresses: settings.servers.clone(),
            access: Access::new(settings)?,
            bases: bases.into_iter().cloned().collect(),
            pool: Mutex::default(),
            changed: Condvar::new(),
        }))
    }

    /// Puts the whole question to one server after another. The error is `NotConnected` if all are
    /// down, which is logged here.
    pub(super) fn ask<T>(self: &Arc<Self>, question: Question<T>) -> io::Result<T> {
        let mut pool = self.pool.lock();
        self.changed.wait_while(&mut pool, |pool| pool.in_use == MAX_CONNECTIONS && !pool.is_down);
        if pool.is_down {
            return Err(io::ErrorKind::NotConnected.into());
        }
        pool.in_use += 1;
        pool.idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        let (first, mut idle) = (pool.current, pool.idle.pop().map(|(connection, _)| connection));
        drop(pool);

        let mut order = (first..self.addresses.len()).chain(0..first);
        let outcome = order.find_map(|index| {
            let address = &self.addresses[index];
            match self.ask_one(address, idle.take(), question) {
                Ok((answer, connection)) => {
                    self.keep(index, connection);
                    Some(Ok(answer))
                }
                Err(Fault::Search(why)) => Some(Err(io::Error::other(format!("{address}: {why}")))),
                Err(fault) => {
                    tracing::warn!("cannot use {address}: {fault}");
                    None
                }
            }
        });
        if outcome.is_none() {
            self.note_outage();
        }
        self.pool.lock().in_use -= 1;
        self.changed.notify_all();
        outcome.unwrap_or_else(|| Err(io::ErrorKind::NotConnected.into()))
    }

    pub(super) fn faults(&self) -> Vec<String> {
        let fault = |address| Some(format!("cannot use {address}: {}", self.probe(address).err()?));
        self.addresses.iter().filter_map(fault).collect()
    }

    fn ask_one<T>(
        &self,
        address: &Address,
        idle: Option<Connection>,
        question: Question<T>,
    ) -> Result<(T, Connection), Fault> {
        let put = |mut connection| Ok((question(&mut connection)?, connection));
        match idle.map(|connection| contained(|| put(connection))) {
            // Servers close idle connections, and restart.
            None | Some(Err(Fault::Server(_))) => {
                contained(|| put(self.access.connect(address)?))
            }
            Some(outcome) => outcome,
        }
    }

    fn probe(&self, address: &Address) -> Result<Connection, Fault> {
        let look = |ldap: &mut Connection| self.bases.iter().try_for_each(|dn| ldap.look_at(dn));
        self.ask_one(address, None, &look).map(|((), connection)| connection)
    }

    fn keep(&self, index: usize, connection: Connection) {
        let mut pool = self.pool.lock();
        if pool.current != index {
            tracing::info!("now asking {}", self.addresses[index]);
            pool.current = index;
            pool.idle.clear();
        }
        pool.idle.push((connection, Instant::now()));
    }

    fn note_outage(self: &Arc<Self>) {
        let mut pool = self.pool.lock();
        if !pool.is_down {
            tracing::error!("no LDAP server works; users who are not yet known must wait for one");
            pool.idle.clear();
            let servers = Arc::downgrade(self);
            let watcher = thread::Builder::new().name("ldap".into()).spawn(move || watch(&servers));
            pool.is_down = watcher.is_ok();
        }
    }

    fn recover(&self) -> bool {
        let mut all = self.addresses.iter().enumerate();
        let found = all.find_map(|(index, address)| Some((index, self.probe(address).ok()?)));
        let Some((index, connection)) = found else { return false };
        self.keep(index, connection);
        self.pool.lock().is_down = false;
        tracing::info!("{} works again", self.addresses[index]);
        true
    }
}

/// Runs until a server works, or a reload has replaced them all.
fn watch(servers: &Weak<Servers>) {
    let (mut pause, longest) = PAUSES;
    loop {
        thread::sleep(pause);
        if servers.upgrade().is_none_or(|servers| servers.recover()) {
            return;
        }
        pause = longest.min(pause * 2);
    }
}

/// The library panics on some malformed replies. The connection is lost with it, and nothing else
/// is touched.
fn contained<T>(talk: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(talk)).unwrap_or_else(|_| Err(Fault::malformed()))
}
