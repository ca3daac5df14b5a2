//! `tabard mirror serve`: a repository's `root` and objects as they are stored, and nothing else.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{mem, thread};

use clap::Args;
use parking_lot::RwLock;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use snapshot::{ObjectId, RootFile};
use sys::file::{Wait, append_from};
use web::files::{Body, Content, Found, Refusal, Site};
use web::http::StatusCode;

use super::Door;
use crate::background;
use crate::failure::{Context, Failure};
use crate::monitor::{self, MetricsFlag, Report, Signature};
use crate::output::Output;
use crate::serve::resources::raise_open_files;
use crate::settings::Settings;

const MAX_CONNECTIONS: usize = 16_384;
/// How many large objects are kept open.
const MAX_KEPT_FILES: usize = 4096;
/// How much memory small objects may take, each with [`BOOKKEEPING_BYTES`].
const MAX_KEPT_BYTES: usize = 64 << 20;
const BOOKKEEPING_BYTES: usize = 512;
/// Up to this size, a copy costs less than sendfile's second call.
const MAX_COPIED_BYTES: usize = 16 << 10;
/// After this, an object that was collected or mended is no longer served as it was.
const KEEP_FOR: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct MirrorServe {
    /// The repository's folder
    #[arg(value_name = "REPO")]
    repository: PathBuf,

    /// Address to listen on (repeatable) [default: all]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<IpAddr>,

    /// Port for HTTP; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,

    #[command(flatten)]
    pub metrics: MetricsFlag,
}

pub(crate) fn serve_mirror(
    args: &MirrorServe,
    settings: &Settings,
    output: Output,
) -> Result<(), Failure> {
    let MirrorServe { repository: path, listen, port, .. } = args;
    let folder = open_folder(path).context(format_args!("cannot open the repository {path:?}"))?;
    if !path.join(RootFile::PATH).exists() {
        tracing::warn!("nothing has been published or pulled to {path:?} yet");
    }
    // A connection may hold a file as well as its socket.
    let open_files = raise_open_files();
    let connections = MAX_CONNECTIONS.min(open_files / 8 * 3);
    let mirror = Arc::new(Mirror {
        path: path.clone(),
        folder: RwLock::new(folder),
        kept: RwLock::default(),
        most_files: MAX_KEPT_FILES.min(open_files / 8),
    });
    let swept = Arc::downgrade(&mirror);
    background::spawn("sweeper", move || sweep(&swept))?;
    let watched = path.clone();
    let _metrics = monitor::open(settings, move || report(&watched).into())?;
    let door = Door { listen, is_local_by_default: false, port: *port, connections };
    super::serve(mirror, &door, output)
}

/// What a client would find. The snapshot goes by its first key, as its oldest addresses do.
fn report(repository: &Path) -> Report {
    let mut report = Report::default();
    match read_root(repository) {
        Ok(file) => {
            let (root, key) = (&file.root, file.keys()[0]);
            let (expires, signed, serial) = (root.expires(), root.start, root.serial);
            let trusted = file.trace(root.key, &root.name).map_err(|why| why.to_string());
            let name = format!("{key}.{}", root.name);
            report.add_snapshot(name, trusted.map(|_| Signature { expires, signed, serial }));
        }
        Err(why) => report.problems.push(format!("cannot read the repository's root: {why}")),
    }
    report
}

fn read_root(repository: &Path) -> io::Result<RootFile> {
    let bytes = match open(&*open_folder(repository)?, RootFile::PATH, Wait::Yes)?.body {
        Body::Bytes(bytes) => bytes,
        Body::File { file, size } if size <= RootFile::MAX_SIZE as u64 => {
            read(&file, size.try_into().map_err(io::Error::other)?, Wait::Yes)?
        }
        _ => return Err(io::ErrorKind::FileTooLarge.into()),
    };
    RootFile::parse(&bytes).map_err(io::Error::other)
}

struct Mirror {
    path: PathBuf,
    /// Opened anew for each `root`, so that another folder may take the place of this one.
    folder: RwLock<Arc<OwnedFd>>,
    kept: RwLock<Kept>,
    most_files: usize,
}

/// The objects that were asked for since the last sweep, as far as there was room.
#[derive(Default)]
struct Kept {
    objects: HashMap<Box<str>, Arc<Content>>,
    files: usize,
    bytes: usize,
}

impl Site for Mirror {
    fn find_at_once(&self, path: &str) -> Option<Found> {
        let name = path.strip_prefix('/')?;
        if let Some(content) = self.kept.read().objects.get(name) {
            return Some(Ok(Arc::clone(content)));
        }
        match name {
            RootFile::PATH => None,
            _ if is_object(name) => self.object(name, Wait::No).ok().map(Ok),
            _ => Some(Err(not_found())),
        }
    }

    fn find(&self, path: &str) -> Found {
        let found = match path.strip_prefix('/') {
            Some(RootFile::PATH) => self.root(),
            Some(name) if is_object(name) => self.object(name, Wait::Yes),
            _ => return Err(not_found()),
        };
        found.map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => not_found(),
            _ => {
                tracing::warn!("cannot read {path} of {:?}: {error}", self.path);
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot read it: {error}"))
            }
        })
    }
}

impl Mirror {
    fn root(&self) -> io::Result<Arc<Content>> {
        let folder = open_folder(&self.path)?;
        *self.folder.write() = Arc::clone(&folder);
        let mut root = open(&folder, RootFile::PATH, Wait::Yes)?;
        root.headers = vec![("content-type", "text/plain"), ("cache-control", "no-cache")];
        // Two roots may be made within one second.
        root.modified = None;
        Ok(Arc::new(root))
    }

    fn object(&self, name: &str, wait: Wait) -> io::Result<Arc<Content>> {
        let folder = Arc::clone(&self.folder.read());
        let object = Arc::new(open(&folder, name, wait)?);
        let mut kept = self.kept.write();
        match &object.body {
            Body::Bytes(bytes) if kept.bytes < MAX_KEPT_BYTES => {
                kept.bytes += bytes.len() + BOOKKEEPING_BYTES;
            }
            Body::File { .. } if kept.files < self.most_files => kept.files += 1,
            _ => return Ok(object),
        }
        kept.objects.insert(name.into(), Arc::clone(&object));
        Ok(object)
    }
}

fn sweep(mirror: &Weak<Mirror>) {
    while let Some(mirror) = mirror.upgrade() {
        // The files are closed after the lock is released.
        let forgotten = mem::take(&mut *mirror.kept.write());
        drop((forgotten, mirror));
        thread::sleep(KEEP_FOR);
    }
}

pub(crate) fn is_object(name: &str) -> bool {
    let digits = name.strip_prefix("objects/").and_then(|rest| rest.split_once('/'));
    digits.is_some_and(|(first, rest)| {
        first.len() == 2 && [first, rest].concat().parse::<ObjectId>().is_ok()
    })
}

fn not_found() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "this repository has no such file")
}

fn open_folder(path: &Path) -> io::Result<Arc<OwnedFd>> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(Arc::new(rustix::fs::open(path, flags, Mode::empty())?))
}

/// Follows no link, and takes only a regular file. Its headers are an object's.
fn open(folder: &OwnedFd, name: &str, wait: Wait) -> io::Result<Content> {
    let mut within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    within.set(ResolveFlags::CACHED, wait == Wait::No);
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat2(folder, name, flags, Mode::empty(), within)?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(Errno::NOENT.into());
    }
    let (size, modified) = (metadata.len(), metadata.modified().ok());
    // Equal objects may be compressed differently, so the name will not do as a tag.
    let mut tag = DefaultHasher::new();
    (metadata.ino(), modified, size).hash(&mut tag);
    let body = match usize::try_from(size) {
        Ok(size @ ..=MAX_COPIED_BYTES) => Body::Bytes(read(&file, size, wait)?),
        _ => Body::File { file: Arc::new(file), size },
    };
    let headers = vec![
        ("content-type", "application/octet-stream"),
        ("cache-control", "public, max-age=31536000, immutable"),
    ];
    Ok(Content { headers, tag: format!("{:x}", tag.finish()), modified, body })
}

fn read(file: &File, size: usize, wait: Wait) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let done = bytes.len();
        if append_from(file.as_fd(), done as u64, size - done, wait, &mut bytes)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(bytes)
}
