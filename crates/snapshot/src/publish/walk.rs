//! Walking the folder that is published.
//!
//! Each name is opened in its parent's descriptor and no link is followed, so nothing that is
//! renamed or swapped meanwhile leads the walk out of the folder.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rustix::fs::{FileType, Mode, OFlags, open, openat, readlinkat};
use rustix::io::Errno;
use vfs::Name;

use super::assembly::{Assembly, Step};
use super::digests::{Digests, Draft};
use super::files::{FileReader, Folder, Job, Version};
use super::names::Names;
use super::pool::Pool;
use super::stamp::{Identity, Stamp};
use super::store::Store;
use super::{DELETED, PublishError, Result, Source};
use crate::{Entry, Node, Totals, Tree};

/// Threads in each of the two pools. A pair of them takes up to 14 MiB.
const MAX_THREADS: usize = 8;
/// Files that wait for a reader. Each may keep a directory open.
const QUEUE: usize = 128;
/// How many private files an error names.
const EXAMPLES: usize = 10;

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Stores the tree of `source`, whose paths are canonical.
pub(super) fn store_tree(
    source: &Source,
    store: Store,
    known: Digests,
    draft: Option<&mut Draft>,
) -> Result<Tree> {
    let unreadable = |cause| PublishError::read(&source.dir, cause);
    let fd = open(&source.dir, DIRECTORY, Mode::empty()).map_err(unreadable)?;
    let modified = Stamp::of(&fd, b"").map_err(unreadable)?.modified;
    let top = Arc::new(Folder { fd, path: source.dir.clone() });
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let stop = &AtomicBool::new(false);
    let directory = thread::scope(|scope| {
        let packers = (0..threads).map(|_| move |chunk: Vec<u8>| store.put_chunk(&chunk));
        let chunks = Pool::start(scope, threads, packers);
        let include_private = source.include_private;
        let readers = (0..threads).map(move |_| {
            let (chunks, buffer) = (chunks.clone(), Vec::new());
            let mut reader = FileReader { store, chunks, include_private, stop, buffer };
            move |job: Job| reader.read(&job)
        });
        let mut walk = Walk {
            source,
            known,
            repository: identity(store.repository.path()),
            secrets: source.secrets.iter().filter_map(|path| identity(path)).collect(),
            readers: Pool::start(scope, QUEUE, readers),
            private: (Vec::new(), 0),
            assembly: Assembly::new(store, draft),
        };
        let directory = walk.folder(&top, 0).and_then(|()| match walk.private {
            (_, 0) => walk.assembly.finish(),
            (examples, count) => Err(PublishError::Private { examples, count }),
        });
        stop.store(true, Relaxed);
        directory
    })?;
    Ok(Tree { directory, modified, opaque: source.opaque.contains(&source.dir) })
}

struct Walk<'a> {
    source: &'a Source,
    known: Digests,
    repository: Option<Identity>,
    secrets: Vec<Identity>,
    readers: Pool<Job, Option<Version>>,
    /// Some private files, and their count. After the first, the walk only looks for others.
    private: (Vec<PathBuf>, u64),
    assembly: Assembly<'a>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Arc<Folder>, depth: u16) -> Result<()> {
        for name in Names::new(folder.fd.as_fd()) {
            let name = name.map_err(|cause| PublishError::read(&folder.path, cause))?;
            self.entry(folder, name, depth)?;
        }
        Ok(())
    }

    fn entry(&mut self, folder: &Arc<Folder>, name: Box<[u8]>, depth: u16) -> Result<()> {
        let store = self.assembly.store;
        let path = || folder.path_of(&name);
        let unfit = |cause| Err(PublishError::Unfit { path: path(), cause });
        let gone = |cause| {
            if cause != Errno::NOENT {
                return Err(PublishError::read(&path(), cause));
            }
            store.progress.skip(&path(), DELETED);
            Ok(())
        };
        if Name::new(&name).is_err() {
            return unfit("its name is longer than 255 bytes");
        }
        let stamp = match Stamp::of(&folder.fd, &name) {
            Ok(stamp) => stamp,
            Err(cause) => return gone(cause),
        };
        if !self.admits(&stamp, path) {
            return Ok(());
        }
        store.progress.entries.fetch_add(1, Relaxed);
        let step = match stamp.kind() {
            FileType::Directory if depth == Totals::MAX_DEPTH => {
                return unfit("directories nest more than 256 deep");
            }
            FileType::Directory => {
                match openat(&folder.fd, &*name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
                    Ok(fd) => return self.descend(Folder { fd, path: path() }, name, stamp, depth),
                    Err(cause) => return gone(cause),
                }
            }
            FileType::Symlink => match readlinkat(&folder.fd, &*name, Vec::new()) {
                Ok(target) if (1..=Entry::MAX_TARGET).contains(&target.count_bytes()) => {
                    let node = Node::Symlink { target: target.as_bytes().into() };
                    Step::Ready(Entry { name, modified: stamp.modified, node })
                }
                Ok(_) => return unfit("its target is empty, or longer than 4095 bytes"),
                Err(cause) => return gone(cause),
            },
            _ if self.private.1 > 0 => return Ok(()),
            _ => match self.known.find(&stamp) {
                Some(content) => Step::Known(name, stamp, content),
                None => {
                    let job = Job { folder: Arc::clone(folder), name: name.clone() };
                    Step::Reading(path(), name, self.readers.submit(job))
                }
            },
        };
        self.push(step)
    }

    fn admits(&mut self, stamp: &Stamp, path: impl Fn() -> PathBuf) -> bool {
        let kind = stamp.kind();
        let why = if Some(stamp.identity) == self.repository {
            "it is the repository"
        } else if self.secrets.contains(&stamp.identity) {
            "it is the signing key or the state folder"
        } else if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            "a snapshot holds no devices, pipes or sockets"
        } else if kind.is_symlink() || stamp.is_public() || self.source.include_private {
            return true;
        } else {
            let (examples, count) = &mut self.private;
            examples.extend((examples.len() < EXAMPLES).then(path));
            *count += 1;
            return false;
        };
        self.assembly.store.progress.skip(&path(), why);
        false
    }

    fn descend(&mut self, folder: Folder, name: Box<[u8]>, seen: Stamp, depth: u16) -> Result<()> {
        let stamp = Stamp::of(&folder.fd, b"");
        let stamp = stamp.map_err(|cause| PublishError::read(&folder.path, cause))?;
        // It is judged again if it is not what was judged, as after an automount.
        let is_judged = (stamp.identity, stamp.mode) == (seen.identity, seen.mode);
        if !is_judged && !self.admits(&stamp, || folder.path.clone()) {
            return Ok(());
        }
        let opaque = self.source.opaque.contains(&folder.path);
        self.push(Step::Enter)?;
        self.folder(&Arc::new(folder), depth + 1)?;
        self.push(Step::Leave { name, modified: stamp.modified, opaque })
    }

    fn push(&mut self, step: Step) -> Result<()> {
        if self.private.1 > 0 { Ok(()) } else { self.assembly.push(step) }
    }
}
