//! Users and groups in LDAP.

mod access;
mod ber;
mod connection;
mod queries;
mod relay;
mod servers;
mod settings;

use std::io;
use std::sync::Arc;

use super::User;
use connection::Fault;
use queries::Queries;
use servers::Servers;
pub(super) use settings::LdapSettings;

/// Never answers with the id 0: whoever can edit the directory is not thereby root here.
pub(super) struct Ldap {
    settings: LdapSettings,
    servers: Arc<Servers>,
}

impl Ldap {
    pub(super) fn new(settings: &LdapSettings) -> Result<Self, String> {
        Ok(Self { settings: settings.clone(), servers: Servers::new(settings)? })
    }

    /// `None` also for an account that is disabled.
    pub(super) fn user_named(&self, name: &str) -> io::Result<Option<User>> {
        self.ask(|queries| queries.user_named(name))
    }

    pub(super) fn user_numbered(&self, uid: u32) -> io::Result<Option<User>> {
        self.ask(|queries| queries.user_numbered(uid))
    }

    pub(super) fn uid_of(&self, name: &str) -> io::Result<Option<u32>> {
        self.ask(|queries| queries.uid_of(name))
    }

    pub(super) fn gid_of(&self, name: &str) -> io::Result<Option<u32>> {
        self.ask(|queries| queries.gid_of(name))
    }

    pub(super) fn faults(&self) -> Vec<String> {
        self.servers.faults()
    }

    fn ask<T>(&self, question: impl Fn(&mut Queries) -> Result<T, Fault>) -> io::Result<T> {
        self.servers.ask(&|connection| question(&mut Queries::new(connection, &self.settings)))
    }
}
