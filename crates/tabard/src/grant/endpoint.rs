//! The HTTPS endpoint through which a scheduler's host issues grants.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use grants::Grants;
use net::{Tls, Transport};
use serde::Deserialize;
use web::http::header::ALLOW;
use web::http::{HeaderValue, Method, StatusCode};
use web::{Head, Peer, Response};

use super::desk::{self, MAX_ORDER_BYTES, Order};
use crate::answer::{self, Answer, Strangers, respond};
use crate::failure::{Context, Failure};
use crate::token;

pub(super) const ADD: &str = "/v1/grants/add";
pub(super) const REMOVE: &str = "/v1/grants/remove";
pub(super) const LIST: &str = "/v1/grants/list";

const LIMITS: web::Limits = web::Limits::of_api(MAX_ORDER_BYTES);

/// `[grant_endpoint]` in the `--config` file.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EndpointSettings {
    listen: SocketAddr,
    token_file: Option<PathBuf>,
    /// Names in client certificates.
    #[serde(default)]
    issuers: Vec<String>,
    /// The lowest and the highest of each range that may be granted.
    #[serde(default = "ordinary_uids")]
    uids: Vec<[u32; 2]>,
}

/// All but root, the system's accounts, `nobody`, and -1 and -2 in 16 or 32 bits.
fn ordinary_uids() -> Vec<[u32; 2]> {
    vec![[1000, 65_533], [65_536, u32::MAX - 2]]
}

impl EndpointSettings {
    pub(crate) fn resolve_from(&mut self, folder: &Path) {
        self.token_file = self.token_file.take().map(|file| folder.join(file));
    }

    pub(crate) fn check_with<'a>(
        &self,
        tls: Option<&'a Arc<Tls>>,
    ) -> Result<&'a Arc<Tls>, Failure> {
        let mistake = |why: &str| Failure::Usage(format!("in [grant_endpoint]: {why}"));
        let tls = tls.ok_or_else(|| mistake("it needs --tls-cert and --tls-key"))?;
        self.check(tls.asks_for_certificates()).map_err(|why| mistake(&why)).and(Ok(tls))
    }

    fn check(&self, checks_certificates: bool) -> Result<(), String> {
        if self.token_file.is_none() && self.issuers.is_empty() {
            return Err("it needs `token_file` or `issuers`".into());
        }
        if !self.issuers.is_empty() && !checks_certificates {
            return Err("`issuers` needs --tls-ca".into());
        }
        if let Some(name) = self.issuers.iter().find(|name| !grants::is_host_name(name)) {
            return Err(format!("the issuer {name:?} is not a DNS name"));
        }
        if let Some(range) = self.uids.iter().find(|[low, high]| low > high) {
            return Err(format!("{range:?} in `uids` runs backwards"));
        }
        self.token_file.iter().try_for_each(|file| token::read(file).map(drop))
    }
}

pub(super) fn open(
    settings: &EndpointSettings,
    tls: Option<&Arc<Tls>>,
    grants: &Arc<Grants>,
) -> Result<web::Server, Failure> {
    let tls = settings.check_with(tls)?;
    let endpoint = Endpoint {
        settings: settings.clone(),
        grants: Arc::clone(grants),
        strangers: Strangers::default(),
    };
    let start = || {
        let listener = net::listen(settings.listen)?;
        let address = listener.local_addr()?;
        let server = web::Server::start(listener, Arc::clone(tls), LIMITS, Arc::new(endpoint));
        server.inspect(|_| tracing::info!("taking grants at https://{address}"))
    };
    start().context(format_args!("cannot open the grant endpoint on {}", settings.listen))
}

struct Endpoint {
    settings: EndpointSettings,
    grants: Arc<Grants>,
    strangers: Strangers,
}

impl web::Service for Endpoint {
    fn screen(&self, peer: &Peer, head: &Head) -> Option<Response> {
        let why = self.authenticate(peer, head).err()?;
        self.strangers.note(peer, "the grant endpoint", &why);
        Some(answer::unauthorized("the server accepts neither this token nor this certificate"))
    }

    fn answer(&self, peer: &Peer, head: &Head, body: &[u8]) -> Response {
        let order = match head.uri.path() {
            ADD => serde_json::from_slice(body).map(Order::Add),
            REMOVE => serde_json::from_slice(body).map(Order::Remove),
            LIST => serde_json::from_slice(body).map(Order::List),
            _ => {
                let why = format!("this server has only {ADD}, {REMOVE} and {LIST}");
                return respond(Answer::refusal(StatusCode::NOT_FOUND, why));
            }
        };
        if head.method != Method::POST {
            let mut response = respond(Answer::refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            return response;
        }
        let issuer = peer.address.ip();
        respond(match order {
            Ok(Order::Add(add)) if !self.may_grant(add.uid) => {
                let why = format!("uid {} is not among the `uids` of [grant_endpoint]", add.uid);
                tracing::warn!("refused job {} from {issuer}: {why}", add.job);
                Answer::refusal(StatusCode::FORBIDDEN, why)
            }
            Ok(order) => desk::obey(&self.grants, order, |change| {
                tracing::info!("{change}, by order of {issuer}");
            }),
            Err(error) => Answer::refusal(StatusCode::BAD_REQUEST, error),
        })
    }

    fn too_large(&self) -> Response {
        respond(desk::too_large())
    }
}

impl Endpoint {
    /// The file is read each time, so that a token is withdrawn by deleting its line.
    fn authenticate(&self, peer: &Peer, head: &Head) -> Result<(), String> {
        let EndpointSettings { issuers, token_file, .. } = &self.settings;
        let is_issuer = |name: &str| issuers.iter().any(|issuer| issuer.eq_ignore_ascii_case(name));
        if matches!(&peer.transport, Transport::Mutual(certified) if certified.names().any(is_issuer))
        {
            return Ok(());
        }
        match (token::bearer(head), token_file) {
            (None, _) => Err("it has no token, and no certificate of one of the `issuers`".into()),
            (Some(offered), Some(file)) if token::is_among(offered, &token::read(file)?) => Ok(()),
            (Some(_), _) => Err("its token is not in the `token_file`".into()),
        }
    }

    fn may_grant(&self, uid: u32) -> bool {
        self.settings.uids.iter().any(|&[low, high]| (low..=high).contains(&uid))
    }
}
