//! Who is at the other end: NTLMv2 and Kerberos, bare or inside SPNEGO.
//!
//! A session feeds each security buffer of SESSION_SETUP to one [`Exchange`], until that fails or
//! is done.

mod der;
mod exchange;
mod kerberos;
mod ntlm;
mod spnego;
#[cfg(test)]
mod tests;
mod throttle;
mod users;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use exports::Method;
use identity::{Directory, User};
use parking_lot::RwLock;
use sys::gss::Acceptor;
use vfs::{Caller, Pausable};
use zeroize::Zeroizing;

pub(crate) use exchange::Exchange;
use throttle::Throttle;
use users::Enrolled;
pub use users::{Account, UserError, UserFile, Users};

/// What logins are checked against.
pub struct Authenticator {
    users: Users,
    directory: Arc<Directory>,
    kerberos: RwLock<Option<Arc<Acceptor>>>,
    throttle: Throttle,
    host_name: String,
}

/// Where a token comes from.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub address: IpAddr,
    /// Whether a login without credentials may succeed.
    pub may_be_guest: bool,
    pub will_block: &'a dyn Fn(),
    /// Held back after repeated failures. The reply itself is sent at once.
    pub sender: &'a dyn Pausable,
}

/// Each has the security buffer of the reply.
pub(crate) enum Step {
    Continue(Vec<u8>),
    /// A guest has no key. Any other has 16 bytes or more.
    Done {
        token: Vec<u8>,
        login: Login,
        key: Option<SessionKey>,
    },
}

pub(crate) type SessionKey = Zeroizing<Vec<u8>>;

/// Whom an exchange has shown the client to be.
#[derive(Clone)]
pub(crate) struct Login {
    /// The account or the principal. Empty for an anonymous guest.
    pub name: Arc<str>,
    pub method: Method,
    /// When the ticket ends.
    pub expires: Option<Instant>,
    /// `None` for a guest, and for a principal that is no user here.
    user: Option<User>,
    enrolled: Option<Arc<Enrolled>>,
}

impl Authenticator {
    /// It offers only NTLM until [`Self::open_keytab`].
    pub fn new(users: Users, directory: Arc<Directory>, host_name: &str) -> Self {
        let (kerberos, throttle) = Default::default();
        Self { users, directory, kerberos, throttle, host_name: host_name.into() }
    }

    /// Accepts tickets for any `cifs/` key in the keytab, which is read anew for each. `replays` is
    /// a file for the library's record of tokens seen.
    pub fn open_keytab(
        &self,
        keytab: &Path,
        replays: Option<&Path>,
    ) -> Result<(), sys::gss::Error> {
        let opened = Acceptor::new(kerberos::SERVICE, keytab, replays).map(Arc::new);
        *self.kerberos.write() = opened.clone().ok();
        opened.map(drop)
    }

    pub(crate) fn host_name(&self) -> &str {
        &self.host_name
    }

    /// The security buffer of the NEGOTIATE reply.
    pub(crate) fn hint(&self) -> Vec<u8> {
        spnego::hint(self.kerberos.read().is_some())
    }

    /// False within a second of the user being removed or changed. Cheap enough for every request.
    pub(crate) fn still_knows(&self, login: &Login) -> bool {
        login.enrolled.as_ref().is_none_or(|enrolled| self.users.still_has(enrolled))
    }
}

impl Login {
    fn guest(name: &str) -> Self {
        Self { name: name.into(), method: Method::Guest, expires: None, user: None, enrolled: None }
    }

    /// In the server's ids.
    pub(crate) fn caller(&self) -> Caller<'_> {
        self.user.as_ref().map_or(Caller::UNKNOWN, |user| Caller {
            uid: user.uid,
            gid: user.gid,
            groups: &user.groups,
        })
    }

    /// A guest who gave no name: a null session.
    pub(crate) fn is_anonymous(&self) -> bool {
        self.name.is_empty()
    }

    pub(crate) fn is_same_user(&self, other: &Self) -> bool {
        (self.method, &self.name, self.caller().uid)
            == (other.method, &other.name, other.caller().uid)
    }
}
