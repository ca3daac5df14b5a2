//! Serving files over plain HTTP/1.1: GET and HEAD, with ranges, conditions and keep-alive.
//!
//! It has a connection loop of its own because hyper cannot use sendfile(2). A thread for each
//! processor moves the bytes, and whatever may wait runs on further threads, started on demand.

mod conditions;
mod connection;
mod head;
mod request;
mod socket;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::num::NonZero;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::seats::Seats;
use crate::server::PAUSE_AFTER_FAULT;

/// More than these would only wait for the network.
const MAX_WORKERS: usize = 16;
/// Calls that may wait at one time, for each worker. Others queue, at most one for a connection.
const WAITING_CALLS: usize = 64;

/// What is served. A `path` starts with a slash, has no query, and is still percent-encoded.
pub trait Site: Send + Sync {
    /// Must not wait. `None` leaves the path to [`Self::find`].
    fn find_at_once(&self, path: &str) -> Option<Found>;

    fn find(&self, path: &str) -> Found;
}

pub type Found = Result<Arc<Content>, Refusal>;

/// One version of one file.
pub struct Content {
    /// Its type, and how it may be cached.
    pub headers: Vec<(&'static str, &'static str)>,
    /// The entity tag, without quotes. It must change whenever a byte does.
    pub tag: String,
    pub modified: Option<SystemTime>,
    pub body: Body,
}

/// The functions may wait. If one fails after the reply has begun, the connection is reset.
pub enum Body {
    Bytes(Vec<u8>),
    File {
        file: Arc<File>,
        size: u64,
    },
    Ranges {
        size: u64,
        read: Arc<ReadRange>,
    },
    /// Of unknown size.
    Parts(Arc<ReadPart>),
}

/// Is given an offset and a count, and returns just so many bytes.
pub type ReadRange = dyn Fn(u64, usize) -> Piece + Send + Sync;
/// Is asked for part 0, 1, 2 and so on, until one is empty.
pub type ReadPart = dyn Fn(u64) -> Piece + Send + Sync;
pub type Piece = Result<Vec<u8>, Refusal>;

/// Any answer but content. It is sent as plain text, which no cache may keep.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    why: String,
    header: Option<(&'static str, String)>,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into(), header: None }
    }

    /// `location` must be percent-encoded.
    pub fn redirect(location: String) -> Self {
        Self::new(StatusCode::FOUND, format!("see {location}")).with("location", location)
    }

    fn with(self, name: &'static str, value: String) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// A further one displaces the oldest that is idle or has stopped reading, or else is closed.
    pub connections: usize,
    /// Likewise. An IPv6 /64 counts as one address.
    pub connections_per_address: usize,
    /// For all of the next request to arrive, and for the client to take any more of a reply.
    pub patience: Duration,
}

/// Closes its connections when it is dropped.
pub struct Server {
    workers: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    site: Arc<dyn Site>,
    patience: Duration,
    seats: Seats,
    workers: Vec<Handle>,
}

impl Server {
    pub fn start(
        listeners: Vec<TcpListener>,
        limits: Limits,
        site: Arc<dyn Site>,
    ) -> io::Result<Self> {
        let mut server = Self { workers: Vec::new() };
        let count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
        let count = count.min(limits.connections.div_ceil(WAITING_CALLS)).max(1);
        let workers = (0..count).map(|_| server.start_worker()).collect::<io::Result<_>>()?;
        let seats = Seats::new(limits.connections, limits.connections_per_address);
        let shared = Arc::new(Shared { site, patience: limits.patience, seats, workers });
        for (listener, worker) in listeners.into_iter().zip(shared.workers.iter().cycle()) {
            let _inside = worker.enter();
            listener.set_nonblocking(true)?;
            worker.spawn(accept(listener.try_into()?, Arc::clone(&shared)));
        }
        Ok(server)
    }

    fn start_worker(&mut self) -> io::Result<Handle> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(WAITING_CALLS)
            .thread_name("web site")
            .build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("web".into()).spawn(move || {
            runtime.block_on(stopped).unwrap_or_default();
            // Nobody is left to take the answers that the site is waiting for.
            runtime.shutdown_background();
        })?;
        self.workers.push((stop, thread));
        Ok(handle)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for (stop, thread) in self.workers.drain(..) {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn accept(listener: tokio::net::TcpListener, shared: Arc<Shared>) {
    for worker in shared.workers.iter().cycle() {
        let accepted = listener.accept().await;
        let Ok((stream, address)) = accepted.and_then(|(it, from)| Ok((it.into_std()?, from)))
        else {
            sleep(PAUSE_AFTER_FAULT).await;
            continue;
        };
        let Some((seat, tenure)) = shared.seats.take(address.ip()) else {
            tracing::debug!("closed HTTP from {address}: too many connections");
            continue;
        };
        let (site, patience) = (Arc::clone(&shared.site), shared.patience);
        worker.spawn(async move {
            let serving = async {
                connection::serve(socket::Socket::new(stream, seat, patience)?, &site).await
            };
            let fault = match tenure.run(serving).await {
                Some(Ok(())) => return,
                Some(Err(fault)) => fault,
                None => io::Error::other("a new connection needed its place"),
            };
            tracing::debug!("closed HTTP from {address}: {fault}");
        });
    }
}
