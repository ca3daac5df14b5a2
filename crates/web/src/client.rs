//! The asking side. It follows no redirect and uses no proxy.

use std::error::Error;
use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderMap};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_native_certs::load_native_certs;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::{ALPN, Response};

const HTTPS_PORT: u16 = 443;
/// For reaching the server, and again for the handshake.
const GREETING: Duration = Duration::from_secs(10);
/// For all of a request.
const EXCHANGE: Duration = Duration::from_secs(60);

/// `https://HOST[:PORT][/PREFIX]`.
#[derive(Clone)]
pub struct Url {
    authority: String,
    host: ServerName<'static>,
    port: u16,
    prefix: String,
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let uri: Uri = text.parse().ok()?;
            let authority = uri.authority()?;
            if uri.scheme_str() != Some("https") || text.contains(['@', '?', '#']) {
                return None;
            }
            let port = match authority.as_str().strip_prefix(authority.host())? {
                "" => HTTPS_PORT,
                _ => authority.port_u16()?,
            };
            let host = authority.host().trim_matches(['[', ']']).to_owned().try_into().ok()?;
            let prefix = uri.path().trim_end_matches('/').into();
            Some(Self { authority: authority.to_string(), host, port, prefix })
        };
        parse().ok_or("write https://HOST:PORT, with no user, password or query")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}{}", self.authority, self.prefix)
    }
}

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
            inner.is_some_and(|inner| inner.is::<rustls::Error>()) || cause.is::<LengthLimitError>()
        });
        let text = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
        if is_lasting { Self::Lasting(text) } else { Self::Passing(text) }
    }
}

pub struct Client {
    url: Url,
    connector: TlsConnector,
}

impl Client {
    pub fn new(url: Url, Credentials { ca, own }: &Credentials) -> Result<Self, String> {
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
        Ok(Self { url, connector: Arc::new(config).into() })
    }

    /// Fails if the response's body has more than `limit` bytes.
    pub fn post(
        &self,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
        limit: usize,
    ) -> Result<Response, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::of(&error))?;
        let exchange =
            async { timeout(EXCHANGE, self.exchange(path, headers, body, limit)).await? };
        let response = runtime.block_on(exchange);
        // Otherwise it would wait for a name look-up that it has given up on.
        runtime.shutdown_background();
        response.map_err(|fault| Failure::of(&*fault))
    }

    async fn exchange(
        &self,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
        limit: usize,
    ) -> Result<Response, Box<dyn Error + Send + Sync>> {
        let Url { authority, host, port, prefix } = &self.url;
        let request = Request::post(format!("{prefix}{path}")).header(HOST, authority);
        let mut request = request.body(Full::new(Bytes::from(body)))?;
        request.headers_mut().extend(headers);

        let stream = timeout(GREETING, TcpStream::connect((&*host.to_str(), *port))).await??;
        stream.set_nodelay(true)?;
        let stream = timeout(GREETING, self.connector.connect(host.clone(), stream)).await??;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let connection = tokio::spawn(connection);
        let (head, body) = match sender.send_request(request).await {
            Ok(response) => response.into_parts(),
            // An alert that came before the request left is known only to the connection.
            Err(error) => return Err(connection.await?.err().unwrap_or(error).into()),
        };
        let body = Limited::new(body, limit).collect().await?.to_bytes();
        Ok(Response::from_parts(head, body.into()))
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_and_carries_no_secret() {
        let parts = |text: &str| {
            let url: Url = text.parse().unwrap();
            (url.host.to_str().into_owned(), url.port, url.prefix)
        };
        assert_eq!(parts("https://nfs.example"), ("nfs.example".into(), 443, String::new()));
        assert_eq!(parts("https://[::1]:2050/a/"), ("::1".into(), 2050, "/a".into()));
        for bad in ["", "h:1", "http://h", "https://u:p@h", "https://h?t=1", "https://h:99999"] {
            assert!(bad.parse::<Url>().is_err(), "{bad}");
        }
    }
}
