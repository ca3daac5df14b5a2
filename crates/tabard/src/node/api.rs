//! The HTTPS door to the node.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use web::http::header::ALLOW;
use web::http::{HeaderValue, StatusCode};
use web::{Head, Peer, Response};

use super::desk::Desk;
use super::order::{Change, MAX_ORDER_BYTES, Order, too_large};
use super::routes;
use crate::answer::{self, Answer, Strangers, respond};
use crate::failure::{Context, Failure};
use crate::tls::{self, TlsFiles};
use crate::token;

const LIMITS: web::Limits = web::Limits::of_api(MAX_ORDER_BYTES);

#[derive(Args)]
pub(crate) struct ApiArgs {
    /// Also take orders over HTTPS, at this address
    #[arg(long, value_name = "ADDR:PORT", requires = "token_file")]
    api: Option<SocketAddr>,

    /// File with the tokens that the API accepts, one to a line
    #[arg(long, value_name = "FILE", requires = "api")]
    token_file: Option<PathBuf>,

    /// PEM file of the API's certificate and its intermediates
    #[arg(long, value_name = "FILE", requires = "api")]
    tls_cert: Option<PathBuf>,

    /// PEM file of the certificate's private key
    #[arg(long, value_name = "FILE", requires = "api")]
    tls_key: Option<PathBuf>,

    /// Let the API import from and export to folders below this one (repeatable)
    #[arg(long = "transfer-dir", value_name = "DIR", requires = "api")]
    transfer_dirs: Vec<PathBuf>,
}

/// The API closes when the result is dropped.
pub(super) fn open(
    args: &ApiArgs,
    configured: &TlsFiles,
    desk: &Arc<Desk>,
) -> Result<Option<web::Server>, Failure> {
    let (Some(address), Some(token_file)) = (args.api, args.token_file.clone()) else {
        return Ok(None);
    };
    token::read(&token_file).map_err(Failure::Usage)?;
    let files = TlsFiles::of_server(args.tls_cert.clone(), args.tls_key.clone());
    let tls = files.or(configured.clone()).load(&[])?;
    let tls = tls.ok_or_else(|| Failure::Usage("--api needs --tls-cert and --tls-key".into()))?;
    tls::follow(&tls)?;
    let real = |dir: &PathBuf| {
        dir.canonicalize().map_err(|error| Failure::Usage(format!("cannot use {dir:?}: {error}")))
    };
    let transfer_dirs = args.transfer_dirs.iter().map(real).collect::<Result<_, _>>()?;
    let api =
        Api { desk: Arc::clone(desk), token_file, transfer_dirs, strangers: Strangers::default() };
    let start = || {
        let listener = net::listen(address)?;
        let address = listener.local_addr()?;
        let server = web::Server::start(listener, tls, LIMITS, Arc::new(api));
        server.inspect(|_| tracing::info!("the API is at https://{address}"))
    };
    start().map(Some).context(format_args!("cannot open the API on {address}"))
}

struct Api {
    desk: Arc<Desk>,
    token_file: PathBuf,
    transfer_dirs: Vec<PathBuf>,
    strangers: Strangers,
}

impl web::Service for Api {
    fn screen(&self, peer: &Peer, head: &Head) -> Option<Response> {
        let why = self.authenticate(head).err()?;
        self.strangers.note(peer, "the API", &why);
        Some(answer::unauthorized("the node does not accept this token"))
    }

    fn answer(&self, peer: &Peer, head: &Head, body: &[u8]) -> Response {
        let answer = match routes::order(head, body).and_then(|order| self.permitted(order)) {
            Ok(order) => self.desk.obey(order, peer.address.ip().to_string()),
            Err(refusal) => refusal,
        };
        let mut response = respond(answer);
        if response.status() == StatusCode::METHOD_NOT_ALLOWED
            && let Ok(methods) = HeaderValue::try_from(routes::methods(head.uri.path()))
        {
            response.headers_mut().insert(ALLOW, methods);
        }
        response
    }

    fn too_large(&self) -> Response {
        respond(too_large())
    }
}

impl Api {
    /// The file is read each time, so that a token is withdrawn by deleting its line.
    fn authenticate(&self, head: &Head) -> Result<(), String> {
        let offered = token::bearer(head).ok_or("it has no token")?;
        let is_known = token::is_among(offered, &token::read(&self.token_file)?);
        if is_known { Ok(()) } else { Err("its token is not in the --token-file".into()) }
    }

    /// A token commands tenants, not the host's files.
    fn permitted(&self, mut order: Order) -> Result<Order, Answer> {
        if let Order::Change(_, Change::Import(transfer) | Change::Export(transfer)) = &mut order {
            let is_below = |dir: &Path, top: &PathBuf| dir.starts_with(top) && dir != top;
            let real = tenants::real_path(&transfer.dir).ok();
            let real = real.filter(|dir| self.transfer_dirs.iter().any(|top| is_below(dir, top)));
            transfer.dir = real.ok_or_else(|| {
                let why =
                    format!("{:?} is not in a folder that --transfer-dir names", transfer.dir);
                Answer::refusal(StatusCode::FORBIDDEN, why)
            })?;
        }
        Ok(order)
    }
}
