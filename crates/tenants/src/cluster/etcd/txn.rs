//! Transactions, as the gateway spells them: bytes in Base64, numbers in quotes, zeros left out.

use std::io;
use std::marker::PhantomData;
use std::str::FromStr;

use base64ct::{Base64, Encoding};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Below the cluster's prefix. Its value is a `T` in JSON.
pub(crate) struct Key<T>(String, PhantomData<T>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lease(pub i64);

#[derive(Clone, Debug)]
pub(crate) struct Stored<T> {
    pub value: T,
    /// Of its last change.
    pub revision: i64,
    pub lease: Lease,
}

pub(crate) enum If {
    /// Revision 0 is that of a key that is absent.
    At(String, i64),
    Holds(String, String),
    Leased(String, Lease),
    /// No key that begins so has been written after that revision.
    NoneNewer(String, i64),
}

pub(crate) enum Op {
    Get(String),
    List(String),
    Count(String),
    Put(String, String, Option<Lease>),
    Delete(String),
}

pub(crate) struct Outcome {
    pub succeeded: bool,
    /// Of all of etcd, at the time.
    pub revision: i64,
    /// One for each read.
    pub found: Vec<Found>,
}

pub(crate) struct Found {
    pub count: usize,
    /// That of its [`Outcome`].
    pub revision: i64,
    pairs: Vec<(String, Stored<Vec<u8>>)>,
}

impl<T: Serialize> Key<T> {
    pub(crate) fn new(path: String) -> Self {
        Self(path, PhantomData)
    }

    pub(crate) fn get(&self) -> Op {
        Op::Get(self.0.clone())
    }

    pub(crate) fn put(&self, value: &T) -> Op {
        Op::Put(self.0.clone(), text(value), None)
    }

    pub(crate) fn put_while(&self, lease: Lease, value: &T) -> Op {
        Op::Put(self.0.clone(), text(value), Some(lease))
    }

    pub(crate) fn delete(&self) -> Op {
        Op::Delete(self.0.clone())
    }

    pub(crate) fn is_as(&self, seen: Option<&Stored<T>>) -> If {
        If::At(self.0.clone(), seen.map_or(0, |seen| seen.revision))
    }

    pub(crate) fn holds(&self, value: &T) -> If {
        If::Holds(self.0.clone(), text(value))
    }

    pub(crate) fn has_lease(&self, lease: Lease) -> If {
        If::Leased(self.0.clone(), lease)
    }
}

impl Found {
    pub(crate) fn one<T: DeserializeOwned>(&self) -> io::Result<Option<Stored<T>>> {
        self.pairs.first().map(|(key, stored)| parse(key, stored)).transpose()
    }

    /// By the last part of each key.
    pub(crate) fn each<N: FromStr, T: DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = io::Result<(N, Stored<T>)>> {
        self.pairs.iter().map(|(key, stored)| {
            let name = key.rsplit('/').next().and_then(|name| name.parse().ok());
            let strange = || io::Error::other(format!("etcd has the strange key {key:?}"));
            Ok((name.ok_or_else(strange)?, parse(key, stored)?))
        })
    }
}

impl Outcome {
    pub(super) fn of(prefix: &str, reply: Reply) -> io::Result<Self> {
        let decode = |text: &str| Base64::decode_vec(text).map_err(io::Error::other);
        let pair = |pair: Pair| {
            let key = String::from_utf8_lossy(&decode(&pair.key)?).replacen(prefix, "", 1);
            let (revision, lease) = (pair.mod_revision.0, Lease(pair.lease.0));
            Ok((key, Stored { value: decode(&pair.value)?, revision, lease }))
        };
        let found = |range: Range| {
            let pairs = range.kvs.into_iter().map(pair).collect::<io::Result<_>>()?;
            let count = range.count.0.try_into().map_err(io::Error::other)?;
            Ok(Found { count, revision: reply.header.revision.0, pairs })
        };
        let ranges = reply.responses.into_iter().filter_map(|response| response.response_range);
        Ok(Self {
            succeeded: reply.succeeded,
            revision: reply.header.revision.0,
            found: ranges.map(found).collect::<io::Result<_>>()?,
        })
    }
}

pub(super) fn request(prefix: &str, conditions: &[If], ops: &[Op]) -> Value {
    let bytes = |text: &str| Base64::encode_string(text.as_bytes());
    let key = |path: &str| bytes(&format!("{prefix}{path}"));
    // Every folder ends in `/`, and `0` is the next character.
    let end = |folder: &str| key(&format!("{}0", folder.trim_end_matches('/')));
    let compare = conditions.iter().map(|condition| match condition {
        If::At(path, revision) => {
            json!({"key": key(path), "target": "MOD", "mod_revision": revision.to_string()})
        }
        If::Holds(path, value) => json!({"key": key(path), "target": "VALUE", "value": bytes(value)}),
        If::Leased(path, lease) => {
            json!({"key": key(path), "target": "LEASE", "lease": lease.0.to_string()})
        }
        If::NoneNewer(folder, revision) => json!({
            "key": key(folder), "range_end": end(folder),
            "target": "MOD", "result": "LESS", "mod_revision": revision.saturating_add(1).to_string(),
        }),
    });
    let success = ops.iter().map(|op| match op {
        Op::Get(path) => json!({"request_range": {"key": key(path)}}),
        Op::List(folder) => json!({"request_range": {"key": key(folder), "range_end": end(folder)}}),
        Op::Count(folder) => {
            json!({"request_range": {"key": key(folder), "range_end": end(folder), "count_only": true}})
        }
        Op::Put(path, value, lease) => {
            let lease = lease.map_or(0, |lease| lease.0).to_string();
            json!({"request_put": {"key": key(path), "value": bytes(value), "lease": lease}})
        }
        Op::Delete(path) => json!({"request_delete_range": {"key": key(path)}}),
    });
    json!({"compare": compare.collect::<Value>(), "success": success.collect::<Value>()})
}

fn text(value: &impl Serialize) -> String {
    // No type that is stored can fail to become JSON.
    serde_json::to_string(value).unwrap_or_default()
}

fn parse<T: DeserializeOwned>(key: &str, stored: &Stored<Vec<u8>>) -> io::Result<Stored<T>> {
    let unreadable = |error| io::Error::other(format!("cannot read {key:?} in etcd: {error}"));
    let value = serde_json::from_slice(&stored.value).map_err(unreadable)?;
    Ok(Stored { value, revision: stored.revision, lease: stored.lease })
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Number(pub i64);

impl TryFrom<String> for Number {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
pub(super) struct Reply {
    header: Header,
    #[serde(default)]
    succeeded: bool,
    #[serde(default)]
    responses: Vec<Response>,
}

#[derive(Deserialize)]
struct Header {
    revision: Number,
}

#[derive(Deserialize)]
struct Response {
    response_range: Option<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    kvs: Vec<Pair>,
    count: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pair {
    key: String,
    value: String,
    mod_revision: Number,
    lease: Number,
}
