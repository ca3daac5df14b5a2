//! Serving HTTPS. One thread moves the bytes, and a few, started on demand, run the service.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use net::{Tls, Transport};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::seats::{Seat, Seats};
use crate::{ALPN, Head, Response};

pub(crate) const MAX_HEAD_BYTES: usize = 16 << 10;
const SERVICE_THREADS: usize = 4;
/// Keeps a lack of descriptors from becoming a busy loop.
pub(crate) const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// Every method may block.
pub trait Service: Send + Sync {
    /// Judges a request before any of its body is kept. `Some` is the refusal, and `None` means
    /// that the client has authenticated.
    fn screen(&self, peer: &Peer, head: &Head) -> Option<Response>;

    fn answer(&self, peer: &Peer, head: &Head, body: &[u8]) -> Response;

    /// The answer to a body over [`Limits::body_bytes`].
    fn too_large(&self) -> Response;
}

pub struct Peer {
    pub address: SocketAddr,
    pub transport: Transport,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// A further one displaces the oldest that has not authenticated, or else is closed at once.
    pub connections: usize,
    /// Likewise. An IPv6 /64 counts as one address.
    pub connections_per_address: usize,
    pub body_bytes: usize,
    /// For each of: the TLS handshake, a request's head, and the body of a refused request.
    pub greeting: Duration,
    /// For all of a connection.
    pub exchange: Duration,
}

impl Limits {
    /// For an API that a few programs call.
    pub const fn of_api(body_bytes: usize) -> Self {
        Self {
            connections: 256,
            connections_per_address: 64,
            body_bytes,
            greeting: Duration::from_secs(5),
            exchange: Duration::from_secs(60),
        }
    }
}

/// Stops when it is dropped, once the service has returned from the calls in flight.
pub struct Server {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Site {
    tls: Arc<Tls>,
    limits: Limits,
    service: Arc<dyn Service>,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        tls: Arc<Tls>,
        limits: Limits,
        service: Arc<dyn Service>,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(SERVICE_THREADS)
            .thread_name("web service")
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        runtime.spawn(accept(listener, Arc::new(Site { tls, limits, service })));
        let (stop, stopped) = oneshot::channel();
        let run = move || runtime.block_on(stopped).unwrap_or_default();
        let thread = std::thread::Builder::new().name("web".into()).spawn(run)?;
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn accept(listener: tokio::net::TcpListener, site: Arc<Site>) {
    let seats = Seats::new(site.limits.connections, site.limits.connections_per_address);
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAULT).await;
            continue;
        };
        let Some((seat, tenure)) = seats.take(address.ip()) else {
            tracing::debug!("closed HTTPS from {address}: too many connections");
            continue;
        };
        let serving =
            timeout(site.limits.exchange, serve(stream, address, seat, Arc::clone(&site)));
        tokio::spawn(async move {
            let fault = match tenure.run(serving).await {
                Some(Ok(Ok(()))) => return,
                Some(Ok(Err(fault))) => fault,
                Some(Err(late)) => late.into(),
                None => io::Error::other("a new connection needed its place"),
            };
            tracing::debug!("closed HTTPS from {address}: {fault}");
        });
    }
}

async fn serve(
    stream: TcpStream,
    address: SocketAddr,
    seat: Seat,
    site: Arc<Site>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let loan = site.tls.lend(ALPN);
    let acceptor = TlsAcceptor::from(Arc::clone(&loan.config));
    let mut stream = timeout(site.limits.greeting, acceptor.accept(stream)).await??;
    let transport = loan.transport(stream.get_ref().1.peer_certificates());
    let peer = Arc::new(Peer { address, transport });
    let service = service_fn(|request| async {
        let response = respond(request, Arc::clone(&peer), &seat, &site).await?;
        io::Result::Ok(response.map(|body| Full::new(Bytes::from(body))))
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(site.limits.greeting);
    http.keep_alive(false).max_buf_size(MAX_HEAD_BYTES);
    let served = http.serve_connection(TokioIo::new(&mut stream), service).await;
    if served.as_ref().is_err_and(hyper::Error::is_parse) {
        // As in `respond`, but for a head that the library has refused.
        timeout(site.limits.greeting, discard_rest(stream.get_ref().0)).await.ok();
    }
    served.map_err(io::Error::other)
}

async fn discard_rest(socket: &TcpStream) {
    while socket.readable().await.is_ok() {
        match socket.try_read(&mut [0; 4096]).map_err(|error| error.kind()) {
            // A flood must not keep the one thread from the others.
            Ok(1..) | Err(io::ErrorKind::WouldBlock) => tokio::task::yield_now().await,
            _ => break,
        }
    }
}

async fn respond(
    request: Request<Incoming>,
    peer: Arc<Peer>,
    seat: &Seat,
    site: &Site,
) -> io::Result<Response> {
    let (head, mut body) = request.into_parts();
    let Limits { body_bytes, greeting, .. } = site.limits;
    let (head, service) = (Arc::new(head), Arc::clone(&site.service));
    let screen = {
        let (peer, head, service) = (Arc::clone(&peer), Arc::clone(&head), Arc::clone(&service));
        move || service.screen(&peer, &head)
    };
    let refusal = match spawn_blocking(screen).await? {
        Some(refusal) => refusal,
        None => {
            seat.protect();
            if let Some(whole) = read(&mut body, body_bytes).await? {
                return Ok(spawn_blocking(move || service.answer(&peer, &head, &whole)).await?);
            }
            spawn_blocking(move || service.too_large()).await?
        }
    };
    // Closing with bytes unread resets the connection, and the client may then miss the refusal.
    timeout(greeting, async { while let Some(Ok(_)) = body.frame().await {} }).await.ok();
    Ok(refusal)
}

/// `None` if there are more than `limit` bytes.
async fn read(body: &mut Incoming, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        if whole.len() + data.len() > limit {
            return Ok(None);
        }
        whole.extend_from_slice(&data);
    }
    Ok(Some(whole))
}
