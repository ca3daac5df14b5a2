//! Files that are open through a plug-in, and their locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use plugin::{Call, Id, Lock, Plugin};
use vfs::{ByteRange, Cx, Error, FileKey, Lease, LockMirror, LockMode, Node, Opened, Result};

use crate::convert::{error_in, error_out, id_out, lock_in, lock_out};
use crate::open::Open;

type Conflict = Option<(ByteRange, LockMode)>;

/// The plug-in has taken an `open`, and is owed a `close`.
struct File {
    plugin: Arc<Open>,
    id: Id,
    /// Of whoever opened it. Locks and `close` come with no caller of their own.
    uid: u32,
    gid: u32,
    below: Box<dyn Opened>,
}

pub(crate) struct Held(Arc<File>);

impl Held {
    /// `below` is what lies under a layer, or the server's own bookkeeping for a driver.
    pub(crate) fn new(plugin: &Arc<Open>, cx: &Cx, file: &Node, below: Box<dyn Opened>) -> Self {
        let (plugin, id) = (Arc::clone(plugin), id_out(&file.id));
        Self(Arc::new(File { plugin, id, uid: cx.caller.uid, gid: cx.caller.gid, below }))
    }
}

impl Opened for Held {
    fn key(&self) -> FileKey {
        self.0.below.key()
    }

    fn mirror(&self) -> Result<Box<dyn LockMirror>> {
        static OWNERS: AtomicU64 = AtomicU64::new(1);
        Ok(Box::new(Mirror {
            below: self.0.below.mirror()?,
            file: Arc::clone(&self.0),
            owner: OWNERS.fetch_add(1, Relaxed),
            has_locked: AtomicBool::new(false),
        }))
    }

    fn lease(&self, on_change: Box<dyn Fn() + Send + Sync>) -> Option<Box<dyn Lease>> {
        self.0.below.lease(on_change)
    }
}

impl File {
    fn ask<T>(&self, locks: Locks, ask: impl Fn(&Call) -> plugin::Result<T>) -> Result<T> {
        let caller = plugin::Caller::new(self.uid, self.gid, &[]);
        let below = Call::to(&locks, caller, None);
        let is_layer = self.plugin.instance.table().role == plugin::abi::LAYER;
        if !is_layer {
            sys::credentials::act_as_server().map_err(|_| Error::Io)?;
        }
        match ask(&self.plugin.instance.call(caller, is_layer.then_some(&below))) {
            Err(plugin::Error::DEFAULT) => ask(&below),
            answer => answer,
        }
        .map_err(error_in)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.ask(Locks(None), |call| call.close(&self.id)).ok();
    }
}

struct Mirror {
    below: Box<dyn LockMirror>,
    file: Arc<File>,
    owner: u64,
    has_locked: AtomicBool,
}

impl Mirror {
    fn ask(&self, range: ByteRange, mode: Option<LockMode>, only_test: bool) -> Result<Conflict> {
        let (file, wanted) = (&self.file, lock_out(range, mode));
        let lock = |call: &Call| call.lock(&file.id, self.owner, &wanted, only_test);
        let found = lock_in(&file.ask(Locks(Some(&*self.below)), lock)?);
        let (range, mode) = found.ok_or_else(|| file.plugin.fault("an impossible lock"))?;
        Ok(mode.map(|mode| (range, mode)))
    }
}

impl LockMirror for Mirror {
    fn lock(&self, range: ByteRange, mode: LockMode) -> Result<Conflict> {
        self.has_locked.store(true, Relaxed);
        self.ask(range, Some(mode), false)
    }

    fn test(&self, range: ByteRange, mode: LockMode) -> Result<Conflict> {
        self.ask(range, Some(mode), true)
    }

    fn unlock(&self, range: ByteRange) -> Result<()> {
        self.ask(range, None, false).map(drop)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if *self.has_locked.get_mut() {
            self.unlock(ByteRange::WHOLE_FILE).ok();
        }
    }
}

/// All that a layer can reach below it during `lock` and `close`.
struct Locks<'a>(Option<&'a dyn LockMirror>);

impl Plugin for Locks<'_> {
    fn close(&self, _: &Call, _: &Id) -> plugin::Result<()> {
        Ok(())
    }

    fn lock(
        &self,
        _: &Call,
        _: &Id,
        _: u64,
        wanted: &Lock,
        only_test: bool,
    ) -> plugin::Result<Lock> {
        let (mirror, (range, mode)) = self.0.zip(lock_in(wanted)).ok_or(plugin::Error::INVALID)?;
        let found = match (mode, only_test) {
            (Some(mode), true) => mirror.test(range, mode),
            (Some(mode), false) => mirror.lock(range, mode),
            (None, true) => Ok(None),
            (None, false) => mirror.unlock(range).map(|()| None),
        };
        let conflict = found.map_err(error_out)?;
        Ok(conflict.map(|(range, mode)| lock_out(range, Some(mode))).unwrap_or_default())
    }
}
