//! One served directory, and stepping from file to file inside it.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::FixedState;
use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::fcntl_dupfd_cloexec;
use sys::kernel_handle::KernelHandle;
use vfs::{Error, Name, Node, NodeId, Position, Result};

use super::host::Host;
use super::index::{Hint, Key};
use super::pinned::{Entry, Found, Pinned};
use super::region::{Region, digest};
use super::search::Search;
use super::stat::Stat;
use super::{LocalSettings, acting, descriptor};

/// It holds no descriptor itself, so a disk that nobody uses can be unmounted.
pub(super) struct Tree {
    pub host: Arc<Host>,
    pub settings: LocalSettings,
    /// Tells this tree's descriptors from others' in the cache.
    pub serial: u64,
    pub root_id: NodeId,
    pub search: Search,
    root_mount: u64,
    is_distributed: bool,
    /// Tells this tree's files from others' in the index.
    tag: u64,
}

impl Tree {
    /// Returns `known` if the path still leads to that directory.
    pub(super) fn open(
        host: &Arc<Host>,
        settings: &LocalSettings,
        known: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        let (root, _) = open_root(host, settings, serial)?;
        Ok(known.filter(|known| known.has_root(&root)).cloned().unwrap_or_else(|| {
            Arc::new(Self {
                host: Arc::clone(host),
                settings: settings.clone(),
                serial,
                root_id: root.id,
                search: Search::default(),
                root_mount: root.mount,
                is_distributed: root.region.distributed.is_some(),
                tag: digest(&[settings.path.as_os_str().as_bytes()]),
            })
        }))
    }

    fn has_root(&self, root: &Pinned) -> bool {
        (self.root_id, self.root_mount) == (root.id, root.mount)
    }

    /// May leave the thread acting as the server.
    pub(super) fn root(&self) -> Result<Found> {
        if let Some(pinned) = self.host.cache.by_id(self.serial, &self.root_id) {
            let cut_off = |error| if self.is_distributed { Error::Delay } else { error };
            return Ok(Found { stat: Stat::of(&pinned.fd).map_err(cut_off)?, pinned });
        }
        let (root, stat) = open_root(&self.host, &self.settings, self.serial)?;
        if !self.has_root(&root) {
            return Err(Error::Delay); // The next check of the path will start a new tree.
        }
        Ok(Found { pinned: self.host.cache.insert(&self.host, root), stat })
    }

    /// A client that Ceph has shut out says of every file that it does not exist. So a failure counts
    /// only if the root can still be seen. May leave the thread acting as the server.
    pub(super) fn vouch<T>(&self, result: Result<T>) -> Result<T> {
        result.or_else(|error| self.require_reachable().and(Err(error)))
    }

    pub(super) fn require_reachable(&self) -> Result<()> {
        if self.is_distributed { self.root().map(drop) } else { Ok(()) }
    }

    /// The root, if one look as whomever the thread is acting shows that the path leads to it.
    pub(super) fn root_if_in_place(&self) -> Option<Found> {
        if self.settings.mountpoint.is_some() {
            return None;
        }
        let stat = Stat::at(CWD, &self.settings.path).ok()?;
        let pinned = self.host.cache.by_stat(self.serial, &stat)?;
        (pinned.id == self.root_id).then_some(Found { pinned, stat })
    }

    pub(super) fn node(&self, Found { pinned, stat }: Found) -> Node {
        let position = match pinned.region.mounted_at.clone() {
            None if pinned.id == self.root_id => Position::Root,
            None => Position::Inside,
            Some(path) if stat.is_mount_point => Position::MountPoint(path),
            Some(path) => Position::InsideMount(path),
        };
        Node::new(pinned.id, pinned.key, pinned.attrs_in(&stat), position, pinned)
    }

    /// Looks a name up as whomever the thread is acting.
    pub(super) fn child(&self, dir: &Pinned, name: Name) -> Result<Found> {
        let stat = Stat::at(&dir.fd, name.as_bytes())?;
        let Some(pinned) = self.host.cache.by_stat(self.serial, &stat) else {
            return self.open_child(dir, name);
        };
        // Linking, unlinking and renaming all set the ctime.
        let place = FixedState::default().hash_one((dir.inode, name, stat.attrs.ctime));
        if pinned.indexed_at.load(Ordering::Relaxed) != place {
            pinned.indexed_at.store(place, Ordering::Relaxed);
            self.remember((dir, name), &pinned.id, pinned.handle.as_ref());
        }
        Ok(Found { pinned, stat })
    }

    /// Like `child`, but always opens the name anew.
    pub(super) fn open_child(&self, dir: &Pinned, name: Name) -> Result<Found> {
        let (child, stat) = self.open_uncached(dir, name)?;
        self.remember((dir, name), &child.id, child.handle.as_ref());
        Ok(Found { pinned: self.host.cache.insert(&self.host, child), stat })
    }

    /// The only way to a file below the root.
    pub(super) fn open_uncached(&self, dir: &Pinned, name: Name) -> Result<(Pinned, Stat)> {
        if dir.region.sealed || self.host.is_reserved_place(dir, name.as_bytes()) {
            return Err(Error::NotFound);
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = openat(&dir.fd, name.as_bytes(), flags, Mode::empty())?;
        let stat = Stat::of(&fd)?;
        let is_control = dir.region.distributed.is_some_and(|it| it.is_control(dir, name, &stat));
        if is_control || self.host.is_reserved(stat.inode) {
            return Err(Error::NotFound);
        }
        let region = if dir.region.holds(&stat) {
            Arc::clone(&dir.region)
        } else if dir.region.is_left_by_mount(&stat) {
            let path = self.path_to(&fd)?.ok_or(Error::NotFound)?;
            let sealed = !self.settings.cross_mounts;
            Arc::new(dir.region.submount((&dir.id, name), (fd.as_fd(), &stat), path, sealed)?)
        } else {
            Arc::new(dir.region.subvolume(fd.as_fd(), &stat)?)
        };
        Ok((Pinned::new(fd, &stat, region, self.serial)?, stat))
    }

    /// No client may put anything where the state folder belongs, even if that is gone.
    pub(super) fn require_unreserved(&self, (dir, name): Entry) -> Result<()> {
        if self.host.is_reserved_place(dir, name.as_bytes()) { Err(Error::Denied) } else { Ok(()) }
    }

    /// The state folder's name is refused, like a hidden file's, rather than reported as taken.
    pub(super) fn unless_reserved(&self, error: Error, (dir, name): Entry) -> Error {
        let is_reserved =
            || Stat::at(&dir.fd, name.as_bytes()).is_ok_and(|s| self.host.is_reserved(s.inode));
        if error == Error::Exists && is_reserved() { Error::Denied } else { error }
    }

    /// The part of an absolute path that lies below the root.
    pub(super) fn below_root<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let root = self.settings.path.as_os_str().as_bytes();
        path.strip_prefix(root.strip_suffix(b"/").unwrap_or(root))?.strip_prefix(b"/")
    }

    /// Where the file is now, from the root, if the kernel places it below the root.
    pub(super) fn path_to(&self, file: &OwnedFd) -> Result<Option<Arc<Path>>> {
        descriptor::with_location(file, |path| {
            Some(Path::new(OsStr::from_bytes(self.below_root(path?)?)).into())
        })
    }

    /// Like `path_to`, but also for a name that is gone, which the kernel marks as ` (deleted)`.
    pub(super) fn last_path(&self, file: &OwnedFd) -> Result<Option<PathBuf>> {
        let path = descriptor::last_location(file)?;
        Ok(self.below_root(&path).map(|below| OsStr::from_bytes(below).into()))
    }

    pub(super) fn remember(&self, (dir, name): Entry, id: &NodeId, handle: Option<&KernelHandle>) {
        self.host.index.note(self.key(id), &dir.id, name, handle.map(|h| (dir.region.tag, h)));
    }

    pub(super) fn hint(&self, id: &NodeId) -> Option<Hint> {
        self.host.index.get(&self.key(id))
    }

    /// After one of a file's names has been removed or given to another file.
    pub(super) fn note_unlinked(&self, (dir, name): Entry, file: &Pinned) {
        self.host.index.note_unlinked(self.key(&file.id), &dir.id, name);
        self.forget_if_deleted(file);
    }

    pub(super) fn forget_if_deleted(&self, file: &Pinned) {
        if file.is_deleted() {
            self.host.cache.remove(file);
            self.note_deleted(&file.id);
        }
    }

    pub(super) fn note_deleted(&self, id: &NodeId) {
        self.host.index.note_deleted(self.key(id));
    }

    fn key(&self, id: &NodeId) -> Key {
        let (number, stamp) = id.to_pair().unwrap_or_default();
        (self.tag, number, stamp)
    }
}

fn open_root(host: &Host, settings: &LocalSettings, serial: u64) -> Result<(Pinned, Stat)> {
    acting::as_server()?;
    if settings.mountpoint.as_ref().is_some_and(|path| !sys::file::is_mount_point(path)) {
        return Err(Error::Delay);
    }
    let anchored = host.anchors.lock().get(&settings.path).map(|fd| fcntl_dupfd_cloexec(fd, 0));
    let opened = anchored.unwrap_or_else(|| descriptor::open_directory(&settings.path));
    let fd = opened.map_err(|errno| match errno.into() {
        Error::NotFound if is_cut_off(&settings.path) => Error::Delay,
        Error::NotFound | Error::NotDirectory | Error::Invalid => Error::Stale,
        error => error,
    })?;
    let stat = Stat::of(&fd)
        .map_err(|error| if error == Error::NotFound { Error::Delay } else { error })?;
    if host.is_reserved(stat.inode) || host.is_reserved_path(&settings.path) {
        return Err(Error::Denied);
    }
    let region = Arc::new(Region::of_root(fd.as_fd(), &stat)?);
    Ok((Pinned::new(fd, &stat, region, serial)?, stat))
}

/// Whether the last directory that opens on the way to `path` is itself said not to exist.
fn is_cut_off(path: &Path) -> bool {
    let nearest = path.ancestors().find_map(|dir| descriptor::open_directory(dir).ok());
    nearest.is_some_and(|dir| Stat::of(dir).is_err())
}
