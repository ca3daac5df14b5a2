//! Logins with a ticket.

use std::time::Instant;

use exports::Method;
use sys::gss::{Accepted, Context};

use super::exchange::{Keys, Proven};
use super::{Asker, Authenticator, Login, SessionKey};
use crate::status::{Result, Status};

/// The service whose keys count.
pub(super) const SERVICE: &str = "cifs";
/// The longest name of a client, with its realm.
const MAX_PRINCIPAL: usize = 1024;
/// DES has shorter keys.
const MIN_KEY_BYTES: usize = 16;

pub(super) fn accept(auth: &Authenticator, asker: Asker, token: &[u8]) -> Result<Proven> {
    let acceptor = auth.kerberos.read().clone().ok_or(Status::LOGON_FAILURE)?;
    (asker.will_block)();
    let Accepted { context, token, principal, lifetime } =
        acceptor.accept(token).map_err(|error| {
            auth.throttle.log(asker.address, format_args!("a ticket was not accepted: {error}"));
            Status::LOGON_FAILURE
        })?;
    if principal.len() > MAX_PRINCIPAL {
        return Err(Status::LOGON_FAILURE);
    }
    let user = auth.directory.user_of(&principal, asker.will_block);
    let login = Login {
        name: principal.into(),
        method: Method::Kerberos,
        expires: Instant::now().checked_add(lifetime),
        user: user.map_err(|_| Status::NO_LOGON_SERVERS)?,
        enrolled: None,
    };
    Ok(Proven { login, token, keys: Keys::Kerberos(context) })
}

/// The acceptor's subkey if there is one, else the initiator's, else the ticket's.
pub(super) fn session_key(context: Context) -> Result<SessionKey> {
    let exported = context.export().map_err(|_| Status::LOGON_FAILURE)?;
    let key = exported.terms().key;
    if key.len() < MIN_KEY_BYTES { Err(Status::LOGON_FAILURE) } else { Ok(key.to_vec().into()) }
}
