//! How a caller authenticates, and how its connection is protected.

use std::fmt;

use net::Transport;

/// A value of `sec=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Security {
    Sys,
    None,
    Krb5,
    Krb5i,
    Krb5p,
}

impl Security {
    pub const ALL: [Self; 5] = [Self::Sys, Self::Krb5p, Self::Krb5i, Self::Krb5, Self::None];

    pub fn is_kerberos(self) -> bool {
        matches!(self, Self::Krb5 | Self::Krb5i | Self::Krb5p)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sys => "sys",
            Self::None => "none",
            Self::Krb5 => "krb5",
            Self::Krb5i => "krb5i",
            Self::Krb5p => "krb5p",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|security| security.name() == name)
    }
}

impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The connections that `xprtsec=` allows. Displays as its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transports {
    pub plain: bool,
    /// With or without a client certificate: whoever has one could as well leave it out.
    pub tls: bool,
    pub mtls: bool,
}

impl Default for Transports {
    fn default() -> Self {
        Self { plain: true, tls: true, mtls: true }
    }
}

impl Transports {
    pub fn allow(self, transport: &Transport) -> bool {
        match transport {
            Transport::Plain => self.plain,
            Transport::Tls => self.tls,
            Transport::Mutual(_) => self.tls || self.mtls,
        }
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = [(self.plain, "none"), (self.tls, "tls"), (self.mtls, "mtls")];
        all.into_iter().filter_map(|(is_allowed, name)| is_allowed.then_some(name))
    }
}

impl fmt::Display for Transports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().collect::<Vec<_>>().join(":"))
    }
}

/// As `xprtsec=` spells it.
pub(crate) fn transport_name(transport: &Transport) -> &'static str {
    match transport {
        Transport::Plain => "none",
        Transport::Tls => "tls",
        Transport::Mutual(_) => "mtls",
    }
}
