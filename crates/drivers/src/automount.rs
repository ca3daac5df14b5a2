//! A directory in which every snapshot exists, under its address, and is opened on first use.
//!
//! An id is a hash of that name followed by the snapshot's own id, so no publisher can choose ids
//! that lead into another's files.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use snapshot::Address;
use snapshot::read::{self, Reader};
use sys::credentials::{act_as_server, server};
use vfs::{
    At, Cookie, Cx, Detail, Error, FileKey, Fs, Kind, ListSink, Listed, Name, Node, NodeId,
    Position, Recent, Result, Spot, Time,
};

use crate::Host;
use crate::sealed::{self, DIRECTORY_SIZE, FS_ID, Sealed, Tree, Usage};
use crate::snapshot::{Kept, Prefix, Snapshot, hash, tick};

/// At least the snapshots used last stay open, and at most twice as many. Others are opened again
/// when one of their ids comes back.
pub(crate) const OPEN_KEPT: usize = 32;
const NAMES_KEPT: usize = 16_384;
const FAILURES_KEPT: usize = 1024;

/// An address that could not be opened fails at once for this long. A shell or a loader tries one
/// path many times over.
const FAILURE_LASTS: Duration = Duration::from_secs(5);

const ROOT_FILE_ID: u64 = 1;

type Opener = Box<dyn Fn(Address) -> read::Result<Arc<Reader>> + Send + Sync>;

pub struct Automount {
    opener: Opener,
    host: Arc<Host>,
    kept: Arc<Kept>,
    state: Mutex<State>,
}

struct State {
    open: Recent<Prefix, Arc<Snapshot>>,
    /// Of every snapshot that has been opened.
    names: Recent<Prefix, Arc<[u8]>>,
    failed: Recent<Prefix, Instant>,
    /// When the root's listing last changed.
    changed: Time,
}

impl Automount {
    pub fn fs(
        opener: impl Fn(Address) -> read::Result<Arc<Reader>> + Send + Sync + 'static,
        host: Arc<Host>,
    ) -> Arc<dyn Fs> {
        let state = Mutex::new(State {
            open: Recent::new(OPEN_KEPT),
            names: Recent::new(NAMES_KEPT),
            failed: Recent::new(FAILURES_KEPT),
            changed: tick(),
        });
        Arc::new(Sealed(Self { opener: Box::new(opener), host, kept: Kept::new(), state }))
    }

    /// The snapshot that an id belongs to, or `None` for the root's.
    fn holder(&self, cx: &Cx, id: &NodeId) -> Result<Option<Arc<Snapshot>>> {
        if *id == root_id() {
            return Ok(None);
        }
        let prefix = id.as_bytes().first_chunk().ok_or(Error::Stale)?;
        let name = self.state.lock().names.peek(prefix).cloned().ok_or(Error::Stale)?;
        self.snapshot(cx, *prefix, name).map(Some)
    }

    fn snapshot(&self, cx: &Cx, prefix: Prefix, name: Arc<[u8]>) -> Result<Arc<Snapshot>> {
        let state = self.state.lock();
        let open = state.open.peek(&prefix).cloned();
        let has_failed = state.failed.peek(&prefix).is_some_and(|at| at.elapsed() < FAILURE_LASTS);
        drop(state);
        let is_new = open.is_none();
        let snapshot = match open {
            Some(snapshot) => snapshot,
            None if has_failed => return Err(Error::Io),
            None => {
                let address = str::from_utf8(&name).ok().and_then(|name| name.parse().ok());
                let opened = self.open(cx, prefix, address.ok_or(Error::NotFound)?);
                opened
                    .inspect_err(|_| _ = self.state.lock().failed.insert(prefix, Instant::now()))?
            }
        };
        let state = &mut *self.state.lock();
        let count = |state: &State| state.open.iter().count();
        let before = count(state);
        state.names.get_or_insert_with(prefix, || name);
        let snapshot = Arc::clone(state.open.get_or_insert_with(prefix, || snapshot));
        if is_new || count(state) != before {
            state.changed = tick();
        }
        Ok(snapshot)
    }

    /// Succeeds only once there is a trusted root, so that names which lead nowhere displace none.
    fn open(&self, cx: &Cx, prefix: Prefix, address: Address) -> Result<Arc<Snapshot>> {
        (cx.will_block)();
        act_as_server().map_err(|_| Error::Io)?;
        let folder = address.url.strip_prefix("file://").map(Path::new);
        if server().uid == 0 && folder.is_some_and(|folder| !is_public(folder)) {
            let why = "each folder of its path must belong to root and be open to everyone, and \
                       no other user may be able to change it";
            tracing::warn!("not opening {:?}: {why}", address.to_string());
            return Err(Error::Io);
        }
        let reader = (self.opener)(address).map_err(|error| {
            tracing::warn!("{error}");
            Error::Io
        })?;
        let (host, kept) = (Arc::clone(&self.host), Arc::clone(&self.kept));
        let snapshot = Snapshot::new(reader, host, Some(prefix), kept);
        snapshot.root(cx)?;
        Ok(Arc::new(snapshot))
    }

    fn list_open(&self, cx: &Cx, after: Cookie, detail: Detail, sink: ListSink) -> Result<bool> {
        let state = self.state.lock();
        let open = state.open.iter().filter_map(|(prefix, snapshot)| {
            let name = Arc::clone(state.names.peek(prefix)?);
            Some((Cookie(hash(&name) >> 2 | 1), name, Arc::clone(snapshot)))
        });
        let mut rest = Vec::from_iter(open.filter(|(cookie, ..)| *cookie > after));
        drop(state);
        rest.sort_unstable_by_key(|(cookie, ..)| *cookie);
        for (cookie, name, snapshot) in rest {
            // One that has expired or been revoked must not spoil the listing of the others.
            let Ok(top) = snapshot.root(cx) else { continue };
            let listed = Listed {
                name: Name::new(&name)?,
                file_id: top.attrs.file_id,
                cookie,
                attrs: (detail >= Detail::Attributes).then_some(top.attrs),
                id: (detail == Detail::AttributesAndIds).then_some(top.id),
                next: None,
            };
            if sink(&listed).is_break() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn root_id() -> NodeId {
    NodeId::from_pair(ROOT_FILE_ID, 0)
}

/// Any user can name a folder for root to read. It must be one that they could read themselves,
/// by a path that they cannot redirect, and in which they cannot put links.
fn is_public(folder: &Path) -> bool {
    folder.ancestors().all(|step| {
        step.symlink_metadata().is_ok_and(|found| {
            let mode = found.mode();
            let is_fixed = mode & 0o022 == 0 || (mode & vfs::mode::STICKY != 0 && step != folder);
            found.is_dir() && found.uid() == 0 && mode & 0o001 != 0 && is_fixed
        })
    })
}

impl Tree for Automount {
    fn root(&self, _: &Cx) -> Result<Node> {
        let changed = self.state.lock().changed;
        let attrs = sealed::attrs(Kind::Directory, 0o755, DIRECTORY_SIZE, ROOT_FILE_ID, changed);
        let key = FileKey([FS_ID, ROOT_FILE_ID, 0]);
        Ok(Node::new(root_id(), key, attrs, Position::Root, Arc::new(())))
    }

    fn resolve(&self, cx: &Cx, id: &NodeId) -> Result<Node> {
        self.holder(cx, id)?.map_or_else(|| self.root(cx), |snapshot| snapshot.resolve(cx, id))
    }

    fn lookup(&self, cx: &Cx, at: At) -> Result<Node> {
        if let Some(snapshot) = self.holder(cx, &at.dir.id)? {
            return snapshot.lookup(cx, at);
        }
        let name = at.name.as_bytes();
        let digest = blake3::hash(name);
        let prefix = std::array::from_fn(|index| digest.as_bytes()[index]);
        self.snapshot(cx, prefix, name.into())?.root(cx)
    }

    fn parent(&self, cx: &Cx, dir: &Node) -> Result<Node> {
        match self.holder(cx, &dir.id)? {
            Some(snapshot) if !snapshot.is_top(dir) => snapshot.parent(cx, dir),
            _ => self.root(cx),
        }
    }

    fn read_link(&self, cx: &Cx, link: &Node) -> Result<Vec<u8>> {
        self.holder(cx, &link.id)?.ok_or(Error::Invalid)?.read_link(cx, link)
    }

    fn list(
        &self,
        cx: &Cx,
        dir: &Node,
        after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        match self.holder(cx, &dir.id)? {
            Some(snapshot) => snapshot.list(cx, dir, after, detail, sink),
            None => self.list_open(cx, after, detail, sink),
        }
    }

    fn read(&self, cx: &Cx, from: Spot, count: usize, out: &mut Vec<u8>) -> Result<()> {
        self.holder(cx, &from.file.id)?.ok_or(Error::IsDirectory)?.read(cx, from, count, out)
    }

    fn usage(&self, cx: &Cx, node: &Node) -> Result<Usage> {
        self.holder(cx, &node.id)?.map_or(Ok(Usage::default()), |it| it.usage(cx, node))
    }
}
