//! The asking side. It follows no redirect and uses no proxy.

mod connection;
mod url;

use std::error::Error;
use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderMap, USER_AGENT};
use hyper::{Method, Request};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_native_certs::load_native_certs;
use tokio_rustls::TlsConnector;

use crate::{ALPN, Response};
pub use connection::Bounds;
use connection::{Connection, Fault, TooLarge};
pub use url::Url;

/// For all of a POST.
const EXCHANGE: Duration = Duration::from_secs(60);
/// Connections that wait for the next GET.
const MAX_IDLE: usize = 32;
/// A NAT or a firewall may have forgotten an older connection, without a word to either end.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);

/// PEM files.
pub struct Credentials<'a> {
    /// The authorities that may vouch for the server. `None` is the system's.
    pub ca: Option<&'a Path>,
    /// The client's own certificate and key.
    pub own: Option<(&'a Path, &'a Path)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request may or may not have been acted on, and may succeed if it is repeated.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
}

impl Failure {
    fn of(fault: &(dyn Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(fault), |&cause| cause.source());
        let is_lasting = causes().any(|cause| {
            let inner = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
            inner.is_some_and(|inner| inner.is::<rustls::Error>()) || cause.is::<TooLarge>()
        });
        let text = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
        if is_lasting { Self::Lasting(text) } else { Self::Passing(text) }
    }
}

pub struct Client {
    url: Url,
    /// `None` for `http:`.
    connector: Option<TlsConnector>,
    /// With the time of their last use, the latest last.
    idle: Mutex<Vec<(Instant, Connection)>>,
}

impl Client {
    pub fn new(url: Url, credentials: &Credentials) -> Result<Self, String> {
        let connector = url.is_secure.then(|| connector(credentials)).transpose()?;
        Ok(Self { url, connector, idle: Mutex::default() })
    }

    /// Keeps the connection for the next call, from whichever thread.
    pub fn get(&self, path: &str, headers: HeaderMap, bounds: Bounds) -> Result<Response, Failure> {
        self.ask(&Method::GET, path, &headers, &[], bounds)
    }

    /// Like [`Self::get`], for a request that may reach the server twice.
    pub fn post_repeatable(
        &self,
        path: &str,
        headers: HeaderMap,
        body: &[u8],
        bounds: Bounds,
    ) -> Result<Response, Failure> {
        self.ask(&Method::POST, path, &headers, body, bounds)
    }

    fn ask(
        &self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
        bounds: Bounds,
    ) -> Result<Response, Failure> {
        let start = Instant::now();
        let ask = |connection: &mut Connection| {
            let request = self.request(method.clone(), path, headers.clone(), body.into())?;
            connection.exchange(request, bounds, start)
        };
        let get = || {
            if let Some(mut connection) = self.take_idle() {
                match ask(&mut connection) {
                    // A server may close an idle connection at any time (RFC 9112, 9.3.1).
                    Err(fault) if fault.is::<hyper::Error>() => {}
                    result => return Ok((result?, connection)),
                }
            }
            let mut connection = self.connect(bounds, start)?;
            Ok::<_, Fault>((ask(&mut connection)?, connection))
        };
        let (response, connection) = get().map_err(|fault| Failure::of(&*fault))?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE && connection.is_open() {
            idle.push((Instant::now(), connection));
        }
        Ok(response)
    }

    /// Fails if the response's body has more than `limit` bytes.
    pub fn post(
        &self,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
        limit: usize,
    ) -> Result<Response, Failure> {
        let bounds = Bounds { bytes: limit, patience: EXCHANGE, slowest_rate: None };
        let start = Instant::now();
        let post = || {
            let request = self.request(Method::POST, path, headers, body)?;
            self.connect(bounds, start)?.exchange(request, bounds, start)
        };
        post().map_err(|fault| Failure::of(&*fault))
    }

    fn connect(&self, bounds: Bounds, start: Instant) -> Result<Connection, Fault> {
        Connection::open(&self.url, self.connector.as_ref(), start + bounds.patience)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME);
        idle.pop().map(|(_, connection)| connection)
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Request<Full<Bytes>>, Fault> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url.prefix))
            .header(HOST, &self.url.authority)
            .header(USER_AGENT, "tabard")
            .body(Full::new(Bytes::from(body)))?;
        request.headers_mut().extend(headers);
        Ok(request)
    }
}

fn connector(Credentials { ca, own }: &Credentials) -> Result<TlsConnector, String> {
    let mut roots = RootCertStore::empty();
    match ca {
        Some(ca) => (certificates(ca)?.into_iter())
            .try_for_each(|root| roots.add(root).map_err(|error| unusable(ca, error)))?,
        None => _ = roots.add_parsable_certificates(load_native_certs().certs),
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let mut config = match own {
        None => builder.with_no_client_auth(),
        Some((cert, key)) => {
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|e| unusable(key, e))?;
            let config = builder.with_client_auth_cert(certificates(cert)?, secret);
            config.map_err(|error| unusable(key, error))?
        }
    };
    config.alpn_protocols = vec![ALPN.into()];
    Ok(Arc::new(config).into())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no PEM certificate")),
        found => found.map_err(|error| unusable(file, error)),
    }
}

fn unusable(file: &Path, cause: impl fmt::Display) -> String {
    format!("cannot use {file:?}: {cause}")
}
