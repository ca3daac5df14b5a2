//! Who a call is from.

use std::net::SocketAddr;
use std::time::Instant;

use exports::{Security, Table, Visitor};
use identity::{Unavailable, User};
use net::{Connection, Transport};
use rpc::{Auth, AuthSys, Call, Protection};
use vfs::{Caller, Pausable};

/// What a call shows of its sender, and what the server makes of that.
pub(crate) struct Credentials<'a> {
    pub auth: &'a Auth<'a>,
    peer: SocketAddr,
    transport: &'a Transport,
    will_block: &'a dyn Fn(),
    arrived: Option<Instant>,
    connection: Option<&'a Connection>,
    /// For a principal. A failure is kept for the operations that need a user: leases need none.
    user: Result<Option<User>, Unavailable>,
}

impl<'a> Credentials<'a> {
    pub(crate) fn of(call: &'a Call<'a>, table: &Table) -> Self {
        let shown = Self::new(&call.auth, call.peer, transport_of(call), table, call.will_block);
        Self { arrived: Some(call.arrived), connection: call.connection, ..shown }
    }

    pub(crate) fn new(
        auth: &'a Auth<'a>,
        peer: SocketAddr,
        transport: &'a Transport,
        table: &Table,
        will_block: &'a dyn Fn(),
    ) -> Self {
        let user = match auth {
            Auth::Gss { principal, .. } => table.directory().user_of(principal, will_block),
            Auth::None | Auth::Sys(_) => Ok(None),
        };
        Self { auth, peer, transport, will_block, arrived: None, connection: None, user }
    }

    pub(crate) fn caller(&self) -> Caller<'_> {
        match (self.auth, &self.user) {
            (Auth::Sys(sys), _) => Caller { uid: sys.uid, gid: sys.gid, groups: sys.groups() },
            (_, Ok(Some(User { uid, gid, groups }))) => Caller { uid: *uid, gid: *gid, groups },
            _ => Caller::UNKNOWN,
        }
    }

    pub(crate) fn visitor(&self, mounting: bool) -> Visitor<'_> {
        let security = match self.auth {
            Auth::None => Security::None,
            Auth::Sys(_) => Security::Sys,
            Auth::Gss { protection: Protection::None, .. } => Security::Krb5,
            Auth::Gss { protection: Protection::Integrity, .. } => Security::Krb5i,
            Auth::Gss { protection: Protection::Privacy, .. } => Security::Krb5p,
        };
        let uid = self.user.is_ok().then(|| self.caller().uid);
        let Self { peer, transport, will_block, arrived, .. } = *self;
        let sender = self.connection.map(|_| self as &dyn Pausable);
        let principal = match self.auth {
            Auth::Gss { principal, .. } => Some(*principal),
            Auth::None | Auth::Sys(_) => None,
        };
        Visitor { peer, security, transport, principal, uid, mounting, will_block, arrived, sender }
    }
}

impl Pausable for Credentials<'_> {
    fn pause(&self, until: Instant) {
        self.connection.inspect(|connection| connection.pause(until));
    }
}

pub(crate) fn transport_of<'a>(call: &Call<'a>) -> &'a Transport {
    call.connection.map_or(&Transport::Plain, |connection| connection.transport())
}

/// What a call showed, for use after it has ended.
#[derive(Clone)]
pub(crate) struct Shown {
    auth: KeptAuth,
    pub transport: Transport,
}

#[derive(Clone)]
enum KeptAuth {
    None,
    Sys(AuthSys),
    Gss(Box<str>, Protection),
}

impl Shown {
    pub(crate) fn new(auth: &Auth, transport: &Transport) -> Self {
        let auth = match *auth {
            Auth::None => KeptAuth::None,
            Auth::Sys(sys) => KeptAuth::Sys(sys),
            Auth::Gss { principal, protection } => KeptAuth::Gss(principal.into(), protection),
        };
        Self { auth, transport: transport.clone() }
    }

    pub(crate) fn auth(&self) -> Auth<'_> {
        match &self.auth {
            KeptAuth::None => Auth::None,
            KeptAuth::Sys(sys) => Auth::Sys(*sys),
            KeptAuth::Gss(principal, protection) => {
                Auth::Gss { principal, protection: *protection }
            }
        }
    }
}
