//! Orders for a server on another host.

use web::http::header::{AUTHORIZATION, CONTENT_TYPE};
use web::http::{HeaderMap, HeaderValue};
use web::{Client, Credentials, Url};

use super::desk::Order;
use super::endpoint::{ADD, LIST, REMOVE};
use super::{GrantArgs, Setback};
use crate::answer::{Answer, JSON};
use crate::failure::{Context, Failure};
use crate::token;

/// Above a page that ends with the largest job.
const MAX_REPLY_BYTES: usize = 64 << 20;

pub(super) struct Remote {
    url: Url,
    client: Client,
    headers: HeaderMap,
}

impl Remote {
    /// `None` without `--server`.
    pub(super) fn new(args: &GrantArgs) -> Result<Option<Self>, Failure> {
        let usage = |why: &str| Failure::Usage(why.into());
        let GrantArgs { server, token_file, tls_ca, tls_cert, tls_key, .. } = args;
        let Some(url) = server else {
            if [token_file, tls_ca, tls_cert, tls_key].iter().any(|file| file.is_some()) {
                return Err(usage("--token-file and the --tls flags are for use with --server"));
            }
            return Ok(None);
        };
        let own = match (tls_cert, tls_key, token_file) {
            (Some(cert), Some(key), _) => Some((cert.as_path(), key.as_path())),
            (None, None, Some(_)) => None,
            (None, None, None) => return Err(usage("--server needs --token-file or --tls-cert")),
            _ => return Err(usage("--tls-cert and --tls-key go together")),
        };
        let ca = tls_ca.as_deref();
        let client = Client::new(url.clone(), &Credentials { ca, own }).map_err(Failure::Usage)?;

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
        let tokens = token_file.as_deref().map(token::read).transpose().map_err(Failure::Usage)?;
        if let Some(token) = tokens.iter().flatten().next() {
            let bearer = HeaderValue::try_from(format!("Bearer {token}"));
            headers.insert(AUTHORIZATION, bearer.context("cannot send the token")?);
        }
        Ok(Some(Self { url: url.clone(), client, headers }))
    }

    pub(super) fn ask(&self, order: &Order) -> Result<String, Setback> {
        let (path, body) = match order {
            Order::Add(add) => (ADD, serde_json::to_vec(add)),
            Order::Remove(remove) => (REMOVE, serde_json::to_vec(remove)),
            Order::List(list) => (LIST, serde_json::to_vec(list)),
        };
        let body = body.context("cannot write JSON")?;
        let no_answer = |why| format!("no answer from {}: {why}", self.url);
        match self.client.post(path, self.headers.clone(), body, MAX_REPLY_BYTES) {
            Ok(response) => {
                let status = response.status().as_u16();
                let body = String::from_utf8_lossy(response.body()).into();
                Ok(Answer { status, body }.accepted()?)
            }
            Err(web::Failure::Passing(why)) => Err(Setback::Passing(no_answer(why))),
            Err(web::Failure::Lasting(why)) => Err(Failure::Failed(no_answer(why)).into()),
        }
    }
}
