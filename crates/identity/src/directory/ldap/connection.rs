//! Searches on one connection, each with a whole result or none.

use std::collections::HashMap;
use std::io;
use std::net::TcpStream;
use std::time::Duration;

use ldap3::controls::{Control, ControlType, PagedResults};
use ldap3::{LdapConn, LdapConnSettings, LdapError, LdapResult, Scope, SearchEntry, StdStream};
use rustls::ClientConnection;

use super::ber;
use super::relay::Relay;

/// Below the limits that OpenLDAP (500) and Active Directory (1,000) come with.
const PAGE_ENTRIES: i32 = 250;
/// Entries, references and ends of pages, in one search.
const MAX_MESSAGES: usize = 20_000;

/// Result codes (RFC 4511, 4.1.9).
const SUCCESS: u32 = 0;
/// Those that no client can bring about by the name that it asks for: operationsError,
/// strongerAuthRequired, referral, confidentialityRequired, noSuchObject (which is the base),
/// insufficientAccessRights, busy and unavailable.
const SERVER_FAULTS: [u32; 8] = [1, 8, 10, 13, 32, 50, 51, 52];

/// Text from the server is quoted in these.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it does not answer in time")]
    Silent,
    /// The server is of no use for now, whatever it is asked.
    #[error("{0}")]
    Server(String),
    /// The server works, but has no whole answer to this question.
    #[error("{0}")]
    Search(String),
}

impl Fault {
    pub(super) fn closed() -> Self {
        Self::Server("it closed the connection".into())
    }

    pub(super) fn malformed() -> Self {
        Self::Server("its reply is malformed".into())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::TimedOut => Self::Silent,
            _ => Self::Server(error.to_string().replace(char::is_control, " ")),
        }
    }
}

impl From<LdapError> for Fault {
    fn from(error: LdapError) -> Self {
        match error {
            LdapError::Timeout { .. } => Self::Silent,
            LdapError::Io { source } => source.into(),
            LdapError::OpSend { .. } | LdapError::ResultRecv { .. } | LdapError::EndOfStream => {
                Self::closed()
            }
            other => Self::Server(other.to_string().replace(char::is_control, " ")),
        }
    }
}

pub(super) struct Connection {
    ldap: LdapConn,
    relay: Relay,
    /// For each message.
    timeout: Duration,
}

impl Connection {
    pub(super) fn new(
        server: TcpStream,
        tls: Option<ClientConnection>,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        let (relay, socket) = Relay::start(server, tls)?;
        let settings = LdapConnSettings::new().set_std_stream(StdStream::Unix(socket));
        Ok(Self { ldap: LdapConn::with_settings(settings, "ldapi://relay")?, relay, timeout })
    }

    pub(super) fn bind(&mut self, dn: &str, password: &str) -> Result<(), Fault> {
        let result = self.ldap.with_timeout(self.timeout).simple_bind(dn, password);
        let result = result.map_err(|error| match self.relay.explain(error) {
            Fault::Search(why) => Fault::Server(why),
            other => other,
        })?;
        match result.rc {
            SUCCESS => Ok(()),
            _ => Err(Fault::Server(format!("it refuses the login {dn:?}: {}", describe(&result)))),
        }
    }

    /// Fails unless the entry `dn` can be seen.
    pub(super) fn look_at(&mut self, dn: &str) -> Result<(), Fault> {
        // "1.1" asks for no attribute (RFC 4511, 4.5.1.8).
        match self.search_in(dn, Scope::Base, "(objectClass=*)", &["1.1"])?[..] {
            [] => Err(Fault::Search(format!("it does not show {dn:?}"))),
            _ => Ok(()),
        }
    }

    /// References to other servers are not followed: they would be sent the password.
    pub(super) fn search(
        &mut self,
        base: &str,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<Entry>, Fault> {
        self.search_in(base, Scope::Subtree, filter, attributes)
    }

    fn search_in(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<Entry>, Fault> {
        let (mut entries, mut cookie, mut messages) = (Vec::new(), Vec::new(), 0..MAX_MESSAGES);
        let mut count = || {
            let too_long = || format!("a search of {base:?} has more than {MAX_MESSAGES} results");
            messages.next().ok_or_else(|| Fault::Search(too_long()))
        };
        let explain = |error| self.relay.explain(error);
        self.relay.begin_search();
        loop {
            let page = PagedResults { size: PAGE_ENTRIES, cookie };
            let ldap = self.ldap.with_timeout(self.timeout).with_controls(page);
            let mut stream =
                ldap.streaming_search(base, scope, filter, attributes).map_err(explain)?;
            while let Some(message) = stream.next().map_err(explain)? {
                count()?;
                if !message.is_ref() && !message.is_intermediate() {
                    entries.push(SearchEntry::construct(message).into());
                }
            }
            count()?;
            let result = stream.result();
            let failure = || format!("a search of {base:?} fails: {}", describe(&result));
            cookie = match result.rc {
                SUCCESS => next_page(&result)?,
                code if SERVER_FAULTS.contains(&code) => return Err(Fault::Server(failure())),
                _ => return Err(Fault::Search(failure())),
            };
            if cookie.is_empty() {
                return Ok(entries);
            }
        }
    }
}

/// Empty after the last page (RFC 2696, 3).
fn next_page(result: &LdapResult) -> Result<Vec<u8>, Fault> {
    let is_paging = |Control(kind, _): &&Control| matches!(kind, Some(ControlType::PagedResults));
    match result.ctrls.iter().find(is_paging) {
        None => Ok(Vec::new()),
        // To the relay, this value was only a string.
        Some(Control(_, raw)) if raw.val.as_deref().is_some_and(ber::is_shallow) => {
            Ok(raw.parse::<PagedResults>().cookie)
        }
        Some(_) => Err(Fault::malformed()),
    }
}

fn describe(result: &LdapResult) -> String {
    result.to_string().replace(char::is_control, " ")
}

pub(super) struct Entry {
    pub dn: String,
    /// By name in lower case.
    attributes: HashMap<String, Vec<Vec<u8>>>,
}

impl From<SearchEntry> for Entry {
    fn from(SearchEntry { dn, attrs, bin_attrs }: SearchEntry) -> Self {
        let as_bytes = |texts: Vec<String>| texts.into_iter().map(String::into_bytes).collect();
        let all = attrs.into_iter().map(|(name, texts)| (name, as_bytes(texts))).chain(bin_attrs);
        Self { dn, attributes: all.map(|(name, all)| (name.to_ascii_lowercase(), all)).collect() }
    }
}

impl Entry {
    pub(super) fn values(&self, attribute: &str) -> &[Vec<u8>] {
        self.attributes.get(&attribute.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// Active Directory renames a long one, as in `memberOf;range=0-1499`.
    pub(super) fn has(&self, attribute: &str) -> bool {
        let mut names = self.attributes.keys().filter_map(|name| name.split(';').next());
        names.any(|name| name.eq_ignore_ascii_case(attribute))
    }

    pub(super) fn texts(&self, attribute: &str) -> impl Iterator<Item = &str> {
        self.values(attribute).iter().filter_map(|value| str::from_utf8(value).ok())
    }

    /// `None` unless there is exactly one value, and it is a number.
    pub(super) fn number(&self, attribute: &str) -> Option<i64> {
        let [value] = self.values(attribute) else { return None };
        str::from_utf8(value).ok()?.parse().ok()
    }
}
