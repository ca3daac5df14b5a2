//! A client of etcd's JSON gateway.
//!
//! A call that fails at one endpoint is repeated at the next, though it may have been carried out.
//! So every write has a condition, and whoever finds one unmet reads again before concluding.

mod txn;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use web::http::HeaderValue;
use web::http::header::{AUTHORIZATION, HeaderMap};
use web::{Bounds, Client, Credentials, Url};

use crate::errors::{Step, refusal};
use txn::Number;
pub(super) use txn::{Found, If, Key, Lease, Op, Outcome, Stored};

/// For each endpoint.
const PATIENCE: Duration = Duration::from_secs(3);
/// Room for the records of all the tenants that there are ids for.
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_PASSWORD_BYTES: u64 = 4096;
/// gRPC's status codes.
const NOT_FOUND: u32 = 5;
const UNAUTHENTICATED: u32 = 16;
/// Those that another endpoint would give too.
const LASTING: [u32; 5] = [3, NOT_FOUND, 7, 9, 11];

/// How to reach etcd.
#[derive(Clone)]
pub struct Access {
    pub endpoints: Vec<Url>,
    /// Begins every key.
    pub prefix: String,
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub own: Option<(PathBuf, PathBuf)>,
    /// A user, and the file with the password. That is read for each login.
    pub login: Option<(String, PathBuf)>,
}

pub(super) struct Etcd {
    access: Access,
    clients: Vec<Client>,
    /// The endpoint that is tried first.
    favourite: AtomicUsize,
    token: Mutex<Option<HeaderValue>>,
    newest_revision: AtomicI64,
    /// A snapshot brings back leases that are still held, with homes that tenants have since left.
    has_gone_back: AtomicBool,
}

struct Fault {
    code: Option<u32>,
    message: String,
}

impl Etcd {
    pub(super) fn new(access: Access) -> io::Result<Self> {
        let is_plain = |url: &Url| url.to_string().starts_with("http:");
        if (access.login.is_some() || access.own.is_some() || access.ca.is_some())
            && let Some(url) = access.endpoints.iter().find(|url| is_plain(url))
        {
            return Err(refusal(format!("{url} has no TLS, so it is given no credentials")));
        }
        let own = access.own.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let credentials = Credentials { ca: access.ca.as_deref(), own };
        let clients = access.endpoints.iter().map(|url| Client::new(url.clone(), &credentials));
        let clients = clients.collect::<Result<_, _>>().map_err(refusal)?;
        access.login.iter().try_for_each(|(_, file)| password(file).map(drop))?;
        let (favourite, token, newest_revision, has_gone_back) = Default::default();
        Ok(Self { access, clients, favourite, token, newest_revision, has_gone_back })
    }

    /// Carries out all of `ops` at one instant if all conditions hold, and otherwise none.
    pub(super) fn txn(&self, conditions: &[If], ops: &[Op]) -> io::Result<Outcome> {
        let (prefix, seen) = (&self.access.prefix, self.newest_revision.load(Relaxed));
        if !self.has_gone_back.load(Relaxed) {
            let reply = self.call("kv/txn", &txn::request(prefix, conditions, ops), PATIENCE)?;
            let outcome = Outcome::of(prefix, reply)?;
            if outcome.revision >= seen {
                self.newest_revision.fetch_max(outcome.revision, Relaxed);
                return Ok(outcome);
            }
            self.has_gone_back.store(true, Relaxed);
        }
        Err(io::Error::other(
            "etcd has lost changes, or was restored; stop every node, and only then start them",
        ))
    }

    /// Whether the conditions held.
    pub(super) fn change(&self, conditions: &[If], ops: &[Op]) -> io::Result<bool> {
        Ok(self.txn(conditions, ops)?.succeeded)
    }

    /// All as of one instant, and never older than a change that has returned.
    pub(super) fn read<const N: usize>(&self, reads: [Op; N]) -> io::Result<[Found; N]> {
        let found = self.txn(&[], &reads)?.found;
        found.try_into().map_err(|_| io::Error::other("etcd left a part of a read unanswered"))
    }

    pub(super) fn grant(&self, time: Duration) -> io::Result<Lease> {
        let granted: Term = self.call("lease/grant", &json!({"TTL": time.as_secs()}), PATIENCE)?;
        Ok(Lease(granted.id.0))
    }

    /// Whether the lease still counts.
    pub(super) fn renew(&self, lease: Lease, patience: Duration) -> io::Result<bool> {
        #[derive(Deserialize)]
        struct Streamed {
            result: Term,
        }
        let request = json!({"ID": lease.0.to_string()});
        let renewed: Streamed = self.call("lease/keepalive", &request, patience)?;
        Ok(renewed.result.seconds.0 > 0 && !self.has_gone_back.load(Relaxed))
    }

    /// Should this fail, the lease runs out by itself.
    pub(super) fn revoke(&self, lease: Lease) {
        self.call::<Value>("lease/revoke", &json!({"ID": lease.0.to_string()}), PATIENCE).ok();
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        body: &Value,
        time: Duration,
    ) -> io::Result<T> {
        let (first, count) = (self.favourite.load(Relaxed), self.clients.len());
        let mut complaints = Vec::new();
        for index in (first..first + count).map(|index| index % count) {
            let Fault { code, message } = match self.call_at(index, method, body, time) {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if code.is_some_and(|code| LASTING.contains(&code)) {
                let kind =
                    if code == Some(NOT_FOUND) { ErrorKind::NotFound } else { ErrorKind::Other };
                return Err(io::Error::new(kind, format!("etcd refuses: {message}")));
            }
            self.favourite.compare_exchange(index, (index + 1) % count, Relaxed, Relaxed).ok();
            complaints.push(format!("{}: {message}", self.access.endpoints[index]));
        }
        let why = format!("etcd is out of reach ({})", complaints.join("; "));
        Err(io::Error::new(ErrorKind::NotConnected, why))
    }

    fn call_at<T: DeserializeOwned>(
        &self,
        index: usize,
        method: &str,
        body: &Value,
        patience: Duration,
    ) -> Result<T, Fault> {
        #[derive(Deserialize)]
        struct Login {
            token: String,
        }
        let client = &self.clients[index];
        let Some((name, file)) = &self.access.login else {
            return post(client, None, method, body, patience);
        };
        let token = self.token.lock().clone();
        if let Some(token) = token {
            match post(client, Some(token), method, body, patience) {
                Err(fault) if fault.asks_for_login() => {}
                reply => return reply,
            }
        }
        let login = json!({"name": name, "password": password(file).map_err(Fault::local)?});
        let Login { token } = post(client, None, "auth/authenticate", &login, PATIENCE)?;
        let token = HeaderValue::try_from(token).map_err(Fault::local)?;
        *self.token.lock() = Some(token.clone());
        post(client, Some(token), method, body, patience)
    }
}

#[derive(Deserialize)]
struct Term {
    #[serde(rename = "ID", default)]
    id: Number,
    #[serde(rename = "TTL", default)]
    seconds: Number,
}

impl Fault {
    fn local(why: impl ToString) -> Self {
        Self { code: None, message: why.to_string() }
    }

    /// The token has expired, or is older than a change of etcd's users.
    fn asks_for_login(&self) -> bool {
        let texts = ["invalid auth token", "revision of auth store is old", "user name is empty"];
        self.code == Some(UNAUTHENTICATED) || texts.iter().any(|text| self.message.contains(text))
    }
}

fn post<T: DeserializeOwned>(
    client: &Client,
    token: Option<HeaderValue>,
    method: &str,
    body: &Value,
    patience: Duration,
) -> Result<T, Fault> {
    const MAX_MESSAGE_CHARS: usize = 300;
    let headers = HeaderMap::from_iter(token.map(|token| (AUTHORIZATION, token)));
    let bounds = Bounds { bytes: MAX_REPLY_BYTES, patience, slowest_rate: Some(1 << 20) };
    let reply = client.post_repeatable(
        &format!("/v3/{method}"),
        headers,
        body.to_string().as_bytes(),
        bounds,
    );
    let reply = reply.map_err(Fault::local)?;
    if reply.status().is_success()
        && let Ok(reply) = serde_json::from_slice(reply.body())
    {
        return Ok(reply);
    }
    // A streaming method has its error one level down, and the gateway's own are plain text.
    let said: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let error = if said["error"].is_object() { &said["error"] } else { &said };
    let code = error["code"].as_u64().or(error["grpc_code"].as_u64());
    let text = String::from_utf8_lossy(reply.body());
    let message = error["message"].as_str().unwrap_or(&text).trim().chars().take(MAX_MESSAGE_CHARS);
    let message: String = message.flat_map(char::escape_debug).collect();
    Err(Fault {
        code: code.and_then(|code| code.try_into().ok()),
        message: if code.is_some() { message } else { format!("{}: {message}", reply.status()) },
    })
}

fn password(file: &PathBuf) -> io::Result<String> {
    let mut text = String::new();
    let read =
        File::open(file).and_then(|it| it.take(MAX_PASSWORD_BYTES + 1).read_to_string(&mut text));
    read.step(format_args!("read {file:?}")).map_err(|error| refusal(error.to_string()))?;
    if text.len() as u64 > MAX_PASSWORD_BYTES {
        return Err(refusal(format!("{file:?} is larger than {MAX_PASSWORD_BYTES} bytes")));
    }
    let line = text.trim_start_matches('\u{feff}').lines().next().filter(|line| !line.is_empty());
    line.map(Into::into).ok_or_else(|| refusal(format!("{file:?} holds no password")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_file_has_a_largest_size() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |size| {
            std::fs::write(&file, "x".repeat(size)).unwrap();
            password(&file.path().into())
        };
        assert_eq!(read(4096).unwrap().len(), 4096);
        for error in [read(4097), password(&"/dev/zero".into())].map(Result::unwrap_err) {
            assert!(error.to_string().ends_with("is larger than 4096 bytes"), "{error}");
        }
    }
}
