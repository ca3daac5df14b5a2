//! The front end, as `net` and the command line see it.

use std::net::IpAddr;
use std::sync::Arc;

use exports::Live;
use locks::{Arbiter, Listing, Recovery};
use net::{Connection, Fragment, Outcome, Record};

use crate::auth::Authenticator;
use crate::compound::{self, Origin};
use crate::link::Link;
use crate::opens::Opens;
use crate::server::Server;
use crate::strangers::TIME_TO_LOG_IN;

pub struct Smb(Arc<Server>);

pub struct Settings {
    /// What clients know the server by. It should outlast a restart.
    pub guid: [u8; 16],
    pub requires_signing: bool,
}

/// A session, for the administrator.
pub struct SessionReport {
    pub client: IpAddr,
    pub user: String,
    pub dialect: String,
    pub shares: Vec<String>,
}

impl Smb {
    pub fn new(
        exports: Arc<Live>,
        auth: Authenticator,
        arbiter: Arc<Arbiter>,
        recovery: Arc<Recovery>,
        settings: &Settings,
    ) -> Self {
        Self(Arc::new(Server {
            exports,
            auth,
            guid: settings.guid,
            requires_signing: settings.requires_signing,
            later: Default::default(),
            opens: Opens::new(arbiter, recovery),
            watchers: Default::default(),
            links: Default::default(),
            departures: Default::default(),
            strangers: Default::default(),
            sessions: Default::default(),
            trees: Default::default(),
            allowances: Default::default(),
        }))
    }

    pub fn authenticator(&self) -> &Authenticator {
        &self.0.auth
    }

    /// Ends the trees that new exports no longer allow, without waiting for their next request.
    pub fn review_trees(&self) {
        let table = Arc::clone(&self.0.exports.current());
        let trees = self.0.trees.lock().all();
        for tree in trees {
            tree.admit(&self.0, &table, &|| ()).ok();
        }
    }

    /// Has every time-out fall due now. With this the fuzzers see that nothing is kept for good.
    pub fn expire(&self) {
        self.0.later.hurry();
    }

    pub fn list_claims(&self, listing: &mut Listing) {
        self.0.opens.list_claims(listing);
    }

    pub fn sessions(&self) -> Vec<SessionReport> {
        let sessions: Vec<_> = self.0.sessions.lock().values().cloned().collect();
        let reports = sessions.iter().map(|session| SessionReport {
            client: session.address,
            user: session.login.name.to_string(),
            dialect: session.dialect.to_string(),
            shares: session.trees().iter().map(|tree| tree.name.to_string()).collect(),
        });
        reports.collect()
    }
}

impl net::Service for Smb {
    /// A zero, and a length of 24 bits (MS-SMB2 2.1).
    fn fragment(&self, header: [u8; 4]) -> Option<Fragment> {
        (header[0] == 0).then(|| Fragment { len: u32::from_be_bytes(header) as usize, last: true })
    }

    fn header(&self, len: u32) -> [u8; 4] {
        len.to_be_bytes()
    }

    fn call(&self, request: &net::Request, record: &mut Record, reply: &mut Vec<u8>) -> Outcome {
        let net::Request { connection, will_block, arrived, splice } = *request;
        let Some(link) = self.0.links.read().get(&connection.id()).cloned() else {
            return Outcome::Close;
        };
        let (server, link) = (&self.0, &link);
        let origin = Origin { server, link, will_block, arrived, splice, is_resumed: false };
        compound::receive(origin, record.bytes_mut(), reply)
    }

    fn opened(&self, connection: &Connection) {
        let (server, late) = (&self.0, connection.clone());
        let deadline = server.later.after(TIME_TO_LOG_IN, move || late.dismiss());
        let link = Arc::new(Link::new(connection.clone(), deadline));
        server.links.write().insert(connection.id(), link);
        let surplus = server.strangers.lock().add(connection.id(), connection.peer().ip());
        if let Some(link) = surplus.and_then(|id| server.links.read().get(&id).cloned()) {
            server.later.soon(move || link.connection.dismiss());
        }
    }

    fn closed(&self, connection: &Connection) {
        let server = Arc::clone(&self.0);
        server.strangers.lock().remove(connection.id());
        let link = server.links.write().remove(&connection.id());
        if let Some(link) = link {
            let departure = server.departures.begin(connection.peer().ip());
            self.0.later.soon(move || {
                link.end(&server);
                drop(departure);
            });
        }
    }
}
