//! Open files. NFSv3 knows of none, so one that loses its last name is instead set aside under a
//! hidden one until it is closed, as every NFS client does.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use vfs::{
    Attrs, Caller, Cx, Error, FileKey, Lease, LockMirror, Opened, Result, Rights, Uncontested,
};

use super::Remote;
use super::calls::Request;
use super::nodes::File;
use super::wire::{Handle, REMOVE};

const MAX_LEFTOVERS: usize = 4096;

pub(super) struct Opens {
    files: Mutex<HashMap<FileKey, Held>>,
    /// Starts the names that this driver sets files aside under. Those of a run that crashed show.
    prefix: String,
    next_name: AtomicU64,
    /// Closed, or perhaps set aside, as the upstream went down.
    leftovers: Mutex<Vec<Aside>>,
}

#[derive(Default)]
struct Held {
    opens: usize,
    aside: Option<Aside>,
}

/// A hidden name, and who may remove it.
struct Aside {
    file: FileKey,
    dir: (Handle, FileKey, u32),
    name: Vec<u8>,
    remover: (u32, u32, Vec<u32>),
}

/// It is counted in its file's `opens`.
struct Open {
    remote: Arc<Remote>,
    key: FileKey,
}

/// Holds a file open while it is being set aside.
pub(super) struct Keeper {
    open: Open,
    aside: Aside,
}

impl Opens {
    pub(super) fn new() -> Self {
        let (files, next_name, leftovers) = Default::default();
        let prefix = format!(".nfs{:016x}", RandomState::new().hash_one(()));
        Self { files, prefix, next_name, leftovers }
    }

    pub(super) fn is_name_aside(&self, name: &[u8]) -> bool {
        name.starts_with(self.prefix.as_bytes())
    }

    pub(super) fn is_aside(&self, key: FileKey) -> bool {
        self.files.lock().get(&key).is_some_and(|held| held.aside.is_some())
    }

    /// The hidden name is not counted.
    pub(super) fn shown(&self, key: FileKey, attrs: Attrs) -> Attrs {
        Attrs { links: attrs.links.saturating_sub(self.is_aside(key).into()), ..attrs }
    }
}

impl Remote {
    pub(super) fn open(
        self: &Arc<Self>,
        cx: &Cx,
        file: &File,
        access: Rights,
    ) -> Result<Box<dyn Opened>> {
        self.opens.files.lock().entry(file.key).or_default().opens += 1;
        let open = Open { remote: Arc::clone(self), key: file.key };
        self.require(cx, file, access)?;
        Ok(Box::new(open))
    }

    /// `None` unless the file is open and about to lose its last name, which is in `dir`.
    pub(super) fn keeper(self: &Arc<Self>, cx: &Cx, file: &File, dir: &File) -> Option<Keeper> {
        self.opens.files.lock().get_mut(&file.key).filter(|_| file.attrs.links <= 1)?.opens += 1;
        let number = self.opens.next_name.fetch_add(1, Relaxed);
        let aside = Aside {
            file: file.key,
            dir: (dir.handle, dir.key, dir.attrs.gid),
            name: format!("{}{number:08x}", self.opens.prefix).into(),
            remover: (cx.caller.uid, cx.caller.gid, cx.caller.groups.into()),
        };
        Some(Keeper { open: Open { remote: Arc::clone(self), key: file.key }, aside })
    }

    /// They would keep a directory that lists as empty from being removed.
    pub(super) fn remove_leftovers(&self, will_block: &dyn Fn()) {
        let is_closed = |aside: &mut Aside| !self.opens.files.lock().contains_key(&aside.file);
        let closed = Vec::from_iter(self.opens.leftovers.lock().extract_if(.., is_closed));
        closed.into_iter().for_each(|aside| self.remove_aside(aside, will_block));
    }

    fn remove_aside(&self, aside: Aside, will_block: &dyn Fn()) {
        let Aside { file, dir: (handle, dir, group), name, remover: (uid, gid, groups) } = &aside;
        let cx = Cx { will_block, ..Cx::new(Caller { uid: *uid, gid: *gid, groups }) };
        let request = Request::on(handle, REMOVE).minding(Some(*group));
        let outcome = self.call(&cx, request, |out| out.opaque(name), |_| Ok(()));
        [*file, *dir].into_iter().for_each(|key| self.glimpses.forget(key));
        let mut leftovers = self.opens.leftovers.lock();
        match outcome {
            Ok(()) | Err(Error::NotFound | Error::Stale) => {}
            Err(Error::Delay) if leftovers.len() < MAX_LEFTOVERS => leftovers.push(aside),
            Err(error) => {
                let (name, source) = (name.escape_ascii(), &self.link.settings.name);
                tracing::warn!("cannot remove the closed file {name} from {source}: {error}");
            }
        }
    }
}

impl Keeper {
    pub(super) fn name(&self) -> &[u8] {
        &self.aside.name
    }

    /// `outcome` is that of the call that was to take the file's own name.
    pub(super) fn settle(self, outcome: Result<()>, will_block: &dyn Fn()) {
        let Self { open, aside } = self;
        let Opens { files, leftovers, .. } = &open.remote.opens;
        match outcome {
            Ok(()) => files.lock().entry(open.key).or_default().aside = Some(aside),
            // It may have run, and then the hidden name is the only one.
            Err(Error::Delay) if leftovers.lock().len() < MAX_LEFTOVERS => {
                leftovers.lock().push(aside);
            }
            Err(_) => open.remote.remove_aside(aside, will_block),
        }
    }
}

impl Opened for Open {
    fn key(&self) -> FileKey {
        self.key
    }

    /// Locks are not passed on to the upstream.
    fn mirror(&self) -> Result<Box<dyn LockMirror>> {
        Ok(Box::new(Uncontested))
    }

    /// Its other clients change files unheard.
    fn lease(&self, _: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>> {
        None
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut files = self.remote.opens.files.lock();
        let Some(held) = files.get_mut(&self.key) else { return };
        held.opens -= 1;
        let closed = (held.opens == 0).then(|| files.remove(&self.key)).flatten();
        drop(files);
        if let Some(aside) = closed.and_then(|held| held.aside) {
            self.remote.remove_aside(aside, &|| ());
        }
    }
}
