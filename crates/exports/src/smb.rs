//! What an entry says of SMB.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::{Flavour, Options, Security, spelling};

/// The share that `smb=` makes.
#[derive(Clone, Debug)]
pub struct Smb {
    pub name: Arc<str>,
    pub guest: bool,
    pub encrypt: bool,
    /// The entry's flavours, as they are for callers who have logged in.
    pub flavours: Vec<Flavour>,
}

/// How an SMB user has logged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Guest,
    Password,
    Kerberos,
}

impl Smb {
    /// Share names that differ only in case are one.
    pub(crate) fn key(name: &str) -> String {
        name.to_lowercase()
    }
}

impl Options {
    /// Whether SMB must be encrypted under one of its flavours. That stands in for TLS.
    pub(crate) fn needs_sealing(&self, security: Security) -> bool {
        security == Security::Krb5p
            || !self.transports.plain
            || self.smb.as_ref().is_some_and(|smb| smb.encrypt)
    }

    /// The indexes of the flavours that a login could come under, best first. A password counts as
    /// `sys`, and so does a ticket where Kerberos is not listed.
    pub(crate) fn flavours_for(&self, method: Method) -> impl Iterator<Item = usize> {
        let takes_guests = self.smb.as_ref().is_some_and(|smb| smb.guest);
        let rank = move |flavour: &Flavour| match (flavour.security, method) {
            (Security::None, Method::Guest) => takes_guests.then_some(0),
            (Security::None, _) => takes_guests.then_some(2),
            (Security::Sys, Method::Guest) => (takes_guests && !self.grants).then_some(1),
            (Security::Sys, _) => Some(1),
            _ => (method == Method::Kerberos).then_some(0),
        };
        let ranked = move |wanted| {
            (0..self.flavours.len()).filter(move |&at| rank(&self.flavours[at]) == Some(wanted))
        };
        (0..3).flat_map(ranked)
    }
}

impl fmt::Display for Smb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "smb={}", spelling(Path::new(&*self.name)))?;
        f.write_str(if self.guest { ",smb_guest" } else { "" })?;
        f.write_str(if self.encrypt { ",smb_encrypt" } else { "" })
    }
}
