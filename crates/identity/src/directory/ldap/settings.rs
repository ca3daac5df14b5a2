//! The `[identity.ldap]` table of the configuration file.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;

use serde::Deserialize;

use crate::directory::settings::Seconds;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::directory) struct LdapSettings {
    pub(super) servers: Vec<Address>,
    pub(super) base: String,
    pub(super) group_base: Option<String>,
    #[serde(default)]
    pub(super) schema: Schema,
    #[serde(default)]
    pub(in crate::directory) ignore_case: bool,
    pub(super) bind_dn: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    pub(super) ca_file: Option<PathBuf>,
    /// Whether `ldap://` servers are spoken to without StartTLS.
    #[serde(default)]
    pub(super) cleartext: bool,
    #[serde(default = "usual_timeout")]
    pub(super) timeout_seconds: Seconds<1, 60>,
}

fn usual_timeout() -> Seconds<1, 60> {
    Seconds(5)
}

impl LdapSettings {
    pub(in crate::directory) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.password_file.iter_mut().chain(&mut self.ca_file)
    }

    pub(super) fn group_base(&self) -> &str {
        self.group_base.as_ref().unwrap_or(&self.base)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Schema {
    #[serde(alias = "RFC2307")]
    Rfc2307,
    /// It includes what the other does.
    #[default]
    #[serde(alias = "RFC2307bis", alias = "RFC2307BIS")]
    Rfc2307bis,
    #[serde(alias = "AD")]
    Ad,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address {
    pub is_ldaps: bool,
    /// An IPv6 address is without its brackets.
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    /// The error does not repeat the text, which may have a password in it.
    fn try_from(url: String) -> Result<Self, Self::Error> {
        Self::parse(&url).ok_or("a server is written ldaps://HOST[:PORT] or ldap://HOST[:PORT]")
    }
}

impl Address {
    fn parse(url: &str) -> Option<Self> {
        let (is_ldaps, usual_port, rest) = match url.split_once("://")? {
            ("ldaps", rest) => (true, 636, rest),
            ("ldap", rest) => (false, 389, rest),
            _ => return None,
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(ip, _)| ip.parse::<Ipv6Addr>().is_ok())?,
            None => {
                let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
                rest.split_at(rest.find(|c| !is_of_name(c)).unwrap_or(rest.len()))
            }
        };
        let port =
            if port.is_empty() { usual_port } else { port.strip_prefix(':')?.parse().ok()? };
        (!host.is_empty() && port != 0).then(|| Self { is_ldaps, host: host.into(), port })
    }

    pub(super) fn is_ipv6(&self) -> bool {
        self.host.contains(':')
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { is_ldaps, host, port } = self;
        let scheme = if *is_ldaps { "ldaps" } else { "ldap" };
        let (open, close) = if self.is_ipv6() { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{host}{close}:{port}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_scheme_a_host_and_perhaps_a_port() {
        let read = |url| Address::parse(url).map(|address| address.to_string());
        assert_eq!(read("ldaps://dc-1.lab.test/").unwrap(), "ldaps://dc-1.lab.test:636");
        assert_eq!(read("ldap://192.0.2.1").unwrap(), "ldap://192.0.2.1:389");
        assert_eq!(read("ldap://[::1]:3268").unwrap(), "ldap://[::1]:3268");
        let incomplete =
            ["dc", "ldap://", "ldap://:389", "ldap://dc:", "ldap://[::1", "ldap://::1"];
        let other = ["ldapi://dc", "ldap://me:secret@dc", "ldap://dc/dc=lab", "ldap://dc:65536"];
        for url in incomplete.into_iter().chain(other) {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
