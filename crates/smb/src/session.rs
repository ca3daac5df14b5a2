//! A login, and the connections that it is bound to.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use exports::SmbVisitor;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::allowance::Portion;
use crate::auth::Login;
use crate::crypto::{Cipher, Sealer, Signer, Signing};
use crate::link::{Channel, Link};
use crate::sequence::ChannelSequence;
use crate::server::Server;
use crate::status::{Result, Status};
use crate::tree::{Ending, Tree};
use crate::wire::{Dialect, Guid};

const MAX_CHANNELS: usize = 32;

pub(crate) struct Session {
    pub id: u64,
    pub client_guid: Guid,
    pub dialect: Dialect,
    /// Of all its connections.
    pub address: IpAddr,
    /// The first one. Authenticating again prolongs it, and never changes whose session this is.
    pub login: Login,
    pub signing: Signing,
    pub cipher: Option<Cipher>,
    /// That of its first channel, which also vouches for new ones.
    pub signer: Option<Arc<Signer>>,
    pub sealer: Option<Sealer>,
    pub must_sign: bool,
    pub sequence: ChannelSequence,
    pub state: Mutex<State>,
    pub _counted: Portion,
}

#[derive(Default)]
pub(crate) struct State {
    links: Vec<Arc<Link>>,
    trees: HashMap<u32, Arc<Tree>>,
    expires: Option<Instant>,
    /// The client has since authenticated as someone else. What is open stays so, as on Windows.
    is_disowned: bool,
    has_ended: bool,
}

/// What a request means to do, as far as its session's standing goes.
#[derive(Clone, Copy)]
pub(crate) enum Intent {
    Open,
    Use,
    Release,
}

impl Session {
    /// Whether both are logins of one user, as a durable handle's owner must be.
    pub(crate) fn is_same_user(&self, other: &Self) -> bool {
        self.login.is_same_user(&other.login)
    }

    pub(crate) fn cx(&self) -> vfs::Cx<'_> {
        let origin = vfs::Origin::Smb(self.address, &self.login.name);
        vfs::Cx { origin, ..vfs::Cx::new(self.login.caller()) }
    }

    pub(crate) fn visitor(&self) -> SmbVisitor {
        SmbVisitor {
            address: self.address,
            method: self.login.method,
            uid: self.login.caller().uid,
            can_seal: self.sealer.is_some(),
            always_signs: self.must_sign,
        }
    }

    /// Takes note of the latest authentication.
    pub(crate) fn renew(&self, login: &Login) {
        let mut state = self.state.lock();
        state.is_disowned = !self.login.is_same_user(login);
        if !state.is_disowned {
            state.expires = login.expires;
        }
    }

    /// Whether the session is good for a request just now (MS-SMB2 3.3.5.2.9).
    pub(crate) fn check(&self, server: &Arc<Server>, intent: Intent, now: Instant) -> Result<()> {
        if !server.auth.still_knows(&self.login) {
            self.end(server, Ending::Withdrawn);
        }
        let state = self.state.lock();
        match intent {
            _ if state.has_ended => Err(Status::USER_SESSION_DELETED),
            Intent::Release => Ok(()),
            _ if state.expires.is_some_and(|end| end <= now) => {
                Err(Status::NETWORK_SESSION_EXPIRED)
            }
            Intent::Open if state.is_disowned => Err(Status::ACCESS_DENIED),
            _ => Ok(()),
        }
    }

    pub(crate) fn bind(
        self: &Arc<Self>,
        server: &Arc<Server>,
        link: &Arc<Link>,
        signer: Option<Arc<Signer>>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if state.has_ended || state.links.len() == MAX_CHANNELS {
            return Err(Status::REQUEST_NOT_ACCEPTED);
        }
        state.links.push(Arc::clone(link));
        let is_open = link.add_channel(server, Channel { session: Arc::clone(self), signer });
        drop(state);
        if !is_open {
            self.lose(server, link);
        }
        Ok(())
    }

    pub(crate) fn links(&self) -> Vec<Arc<Link>> {
        self.state.lock().links.clone()
    }

    /// The session ends with its last connection.
    pub(crate) fn lose(&self, server: &Arc<Server>, link: &Link) {
        let mut state = self.state.lock();
        state.links.retain(|bound| bound.connection != link.connection);
        if state.links.is_empty() {
            drop(state);
            self.end(server, Ending::Lost);
        }
    }

    pub(crate) fn tree(&self, id: u32) -> Result<Arc<Tree>> {
        self.state.lock().trees.get(&id).cloned().ok_or(Status::NETWORK_NAME_DELETED)
    }

    pub(crate) fn trees(&self) -> Vec<Arc<Tree>> {
        self.state.lock().trees.values().cloned().collect()
    }

    /// False if the session has ended.
    pub(crate) fn add_tree(&self, tree: &Arc<Tree>) -> bool {
        let mut state = self.state.lock();
        if !state.has_ended {
            state.trees.insert(tree.id, Arc::clone(tree));
        }
        !state.has_ended
    }

    pub(crate) fn remove_tree(&self, id: u32) {
        self.state.lock().trees.remove(&id);
    }

    pub(crate) fn end(&self, server: &Arc<Server>, ending: Ending) {
        self.state.lock().has_ended = true;
        self.trees().iter().for_each(|tree| tree.end(server, ending));
        let links = mem::take(&mut self.state.lock().links);
        links.iter().for_each(|link| link.remove_channel(self.id));
        server.sessions.lock().remove(&self.id);
    }
}
