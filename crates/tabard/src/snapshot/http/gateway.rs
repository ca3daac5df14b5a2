//! `tabard gateway`: a snapshot's verified files, for browsers.
//!
//! Each request is answered from one snapshot, from the first lookup to the last byte.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use parking_lot::Mutex;
use snapshot::read::{self, Error, Reader, Snapshot};
use snapshot::{Directory, Entry, Node};
use web::files::{Body, Content, Found, Piece, Refusal, Site};
use web::http::StatusCode;

use super::Door;
use super::listing::{self, Listing, encoded, modified};
use super::media::media_type;
use super::paths::{Miss, Walk, names};
use crate::failure::Failure;
use crate::monitor::{self, MetricsFlag, Report};
use crate::output::Output;
use crate::serve::resources::raise_open_files;
use crate::settings::Settings;
use crate::snapshot::{OriginArgs, library};

/// Each may hold a piece of a reply in memory.
const MAX_CONNECTIONS: usize = 2048;
const INDEX_PAGE: &[u8] = b"index.html";
/// A cache must ask each time, or it would serve on after an expiry or a revocation.
const CACHING: (&str, &str) = ("cache-control", "no-cache");
/// Visitors must not be able to fill the log.
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Gateway {
    #[command(flatten)]
    source: OriginArgs,

    /// Address to listen on (repeatable) [default: loopback]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<IpAddr>,

    /// Port for HTTP; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,

    #[command(flatten)]
    pub metrics: MetricsFlag,
}

pub(crate) fn gateway(args: &Gateway, settings: &Settings, output: Output) -> Result<(), Failure> {
    let Gateway { source, listen, port, .. } = args;
    let reader = Reader::open(&library(settings)?, source.origin())?;
    let window = Window(Arc::new(Source { reader, warned: Mutex::default() }));
    // A failure is logged, and no reason to stop: the mirrors may be back for the first visitor.
    window.0.current().ok();
    let reader = Arc::clone(&window.0.reader);
    let _metrics = monitor::open(settings, move || {
        let mut report = Report::default();
        report.add_reader(&reader);
        report.into()
    })?;
    let connections = MAX_CONNECTIONS.min(raise_open_files() / 2);
    let door = Door { listen, is_local_by_default: true, port: *port, connections };
    super::serve(Arc::new(window), &door, output)
}

struct Window(Arc<Source>);

struct Source {
    reader: Arc<Reader>,
    warned: Mutex<Option<Instant>>,
}

impl Site for Window {
    fn find_at_once(&self, _: &str) -> Option<Found> {
        None
    }

    fn find(&self, path: &str) -> Found {
        let (names, has_slash) = (names(path)?, path.ends_with('/'));
        let snapshot = self.0.current()?;
        let mut walk = Walk::from_top(&snapshot);
        names.iter().try_for_each(|name| walk.step(name)).map_err(|miss| self.0.refusal(miss))?;
        let name = names.last().map_or(&[][..], Vec::as_slice);
        let Node::Directory { directory, opaque } = walk.here.node else {
            let file = self.file(&snapshot, &walk.here, name).filter(|_| !has_slash);
            return file.ok_or_else(|| self.0.refusal(Miss::Absent));
        };
        if !has_slash {
            // Relative, so that it holds below a proxy's prefix.
            return Err(Refusal::redirect(format!("{}/", encoded(name))));
        }
        let index = match walk.step(INDEX_PAGE) {
            Ok(()) => self.file(&snapshot, &walk.here, INDEX_PAGE),
            Err(Miss::Absent | Miss::Outside | Miss::TooFar) => None,
            Err(miss @ Miss::Unread(_)) => return Err(self.0.refusal(miss)),
        };
        match index {
            Some(page) => Ok(page),
            None if opaque => Err(Refusal::new(StatusCode::FORBIDDEN, "this directory is opaque")),
            None => Ok(self.listing(&snapshot, directory, &names)),
        }
    }
}

impl Window {
    /// `None` if the entry is no file.
    fn file(&self, snapshot: &Arc<Snapshot>, entry: &Entry, name: &[u8]) -> Option<Arc<Content>> {
        let Node::File { content, .. } = entry.node else { return None };
        let (source, snapshot) = (Arc::clone(&self.0), Arc::clone(snapshot));
        let read = move |offset, count| {
            source.piece(|| {
                let mut bytes = Vec::with_capacity(count);
                snapshot.read(&content, offset, count, &mut bytes, &|| {}).map(|()| bytes)
            })
        };
        Some(Arc::new(Content {
            headers: vec![("content-type", media_type(name)), CACHING],
            tag: content.id.to_string(),
            modified: modified(entry),
            body: Body::Ranges { size: content.size, read: Arc::new(read) },
        }))
    }

    fn listing(
        &self,
        snapshot: &Arc<Snapshot>,
        directory: Directory,
        names: &[Vec<u8>],
    ) -> Arc<Content> {
        let path = names.iter().flat_map(|name| b"/".iter().chain(name)).chain(b"/");
        let listing = Listing { directory, path: path.copied().collect() };
        let (source, snapshot) = (Arc::clone(&self.0), Arc::clone(snapshot));
        let part = move |index| source.piece(|| listing.part(&snapshot, index).map(Vec::from));
        Arc::new(Content {
            headers: listing::HEADERS.into_iter().chain([CACHING]).collect(),
            // Another version of this program may lay the page out differently.
            tag: format!("{}-{}", directory.id, env!("CARGO_PKG_VERSION")),
            modified: None,
            body: Body::Parts(Arc::new(part)),
        })
    }
}

impl Source {
    fn current(&self) -> Result<Arc<Snapshot>, Refusal> {
        self.reader.current(&|| {}).map_err(|error| self.refusal(error.into()))
    }

    /// An expiry or a revocation also ends the replies that are under way.
    fn piece(&self, read: impl FnOnce() -> read::Result<Vec<u8>>) -> Piece {
        self.current()?;
        read().map_err(|error| self.refusal(error.into()))
    }

    fn refusal(&self, miss: Miss) -> Refusal {
        let status = match &miss {
            Miss::Absent => StatusCode::NOT_FOUND,
            Miss::Outside | Miss::TooFar => StatusCode::FORBIDDEN,
            Miss::Unread(Error::Unavailable(_) | Error::Malformed(_)) => StatusCode::BAD_GATEWAY,
            Miss::Unread(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        if status.is_server_error() {
            let mut warned = self.warned.lock();
            if warned.is_none_or(|last| last.elapsed() >= TIME_BETWEEN_WARNINGS) {
                *warned = Some(Instant::now());
                tracing::warn!("cannot read {}: {miss}", self.reader.origin().address);
            }
        }
        match miss {
            // It may name this machine's files.
            Miss::Unread(Error::Local(_)) => Refusal::new(status, "see the gateway's log"),
            _ => Refusal::new(status, miss.to_string()),
        }
    }
}
