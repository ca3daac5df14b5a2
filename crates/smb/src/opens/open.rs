//! One open, as the handlers of other commands see it.

use std::sync::Arc;

use bitflags::bitflags;
use exports::Shared;
use locks::Charge;
use parking_lot::Mutex;
use vfs::{Cx, Error, Fs, LockMode, Node, NodeId, Stability};

use super::access::{Access, ShareMode};
use super::durable::Durable;
use super::file::{File, StreamId};
use super::lease::LeaseName;
use super::lock::Sequences;
use super::path::{self, Link, Place};
use super::ranges::Span;
use crate::call::Call;
use crate::files;
use crate::notify::Watching;
use crate::server::Server;
use crate::status::{Result, Status};
use crate::tree::Tree;
use crate::wire::FileId;

bitflags! {
    /// MS-SMB2 2.2.13.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct CreateOptions: u32 {
        const DIRECTORY_FILE = 0x1;
        const WRITE_THROUGH = 0x2;
        const NO_INTERMEDIATE_BUFFERING = 0x8;
        const NON_DIRECTORY_FILE = 0x40;
        const CREATE_TREE_CONNECTION = 0x80;
        const DELETE_ON_CLOSE = 0x1000;
        const OPEN_BY_FILE_ID = 0x2000;
        const RESERVE_OPFILTER = 0x10_0000;
    }
}

impl CreateOptions {
    /// The terms on which an open with these options changes files. As on Windows, a change is sure
    /// to last only with write-through, or after a flush.
    pub(super) fn terms(self, cx: Cx) -> Cx {
        Cx { durable: cx.durable && self.contains(Self::WRITE_THROUGH), through_open: true, ..cx }
    }
}

pub(crate) struct Open {
    pub id: FileId,
    /// As granted: it has no generic rights.
    pub access: Access,
    /// With the bits that have no name here.
    pub options: CreateOptions,
    /// A named stream of a directory is none.
    pub is_dir: bool,
    pub slots: Slots,
    pub(super) node_id: NodeId,
    pub(super) file: Arc<File>,
    pub(super) stream: StreamId,
    pub(super) share_mode: ShareMode,
    pub(super) lease: Option<LeaseName>,
    pub(super) durable: Option<Durable>,
    /// What the arbiter knows of it. Only the data of a regular file concerns other protocols.
    pub(super) claim: Option<locks::Open>,
    /// Changed only during a turn with the file.
    pub(super) whence: Mutex<Whence>,
    pub(super) lock_sequences: Mutex<Sequences>,
    pub(super) _charge: Charge,
}

/// What other commands keep with an open. It outlasts the connection if the open is durable.
#[derive(Default)]
pub(crate) struct Slots {
    pub files: files::Slot,
    pub watching: Watching,
}

impl Slots {
    /// Called once, when the open has been closed in whatever way. No lock is held.
    pub(super) fn closed(&self) {
        self.watching.closed();
    }
}

/// How the open was reached.
pub(super) struct Whence {
    pub tree: Arc<Tree>,
    /// It is durable, and waits for its client to come back.
    pub is_orphan: bool,
    pub is_closed: bool,
    pub place: Place,
}

/// To be held while data changes. Its end tells the clients that cache reads: any earlier, and one
/// of them could cache the old data anew.
#[must_use]
pub(crate) struct Writing<'a>(&'a Open);

impl Open {
    /// The file as it is now, if the caller may still reach it.
    pub(crate) fn node(&self, call: &Call) -> Result<Node> {
        path::resolve(call.export, &call.cx, &self.node_id)
    }

    /// Reaches the file through the open's own tree, which need not be the request's.
    pub(crate) fn with_node<T>(
        &self,
        server: &Server,
        act: impl FnOnce(&Shared, &Cx, Node) -> Result<T>,
    ) -> Result<T> {
        self.tree()
            .act(server, |export, cx| act(export, cx, path::resolve(export, cx, &self.node_id)?))
    }

    /// The directory that it was opened in. The share's root is its own.
    pub(crate) fn parent(&self, call: &Call) -> Result<Node> {
        let parent = self.whence.lock().place.link.as_ref().map(|link| link.dir);
        path::resolve(call.export, &call.cx, &parent.unwrap_or(self.node_id))
    }

    /// Puts the file's name on stable storage, once. Syncing the file need not do that, and neither
    /// CREATE nor a rename has, whichever open they were for.
    pub(crate) fn sync_name(&self, fs: &dyn Fs, cx: &Cx) -> Result<()> {
        let unsynced = self.whence.lock().place.link.clone().filter(|link| !link.is_synced);
        let Some(link) = unsynced else { return Ok(()) };
        match fs.resolve(cx, &link.dir).and_then(|dir| fs.commit(cx, &dir, Stability::File)) {
            // The directory is gone or hidden, and the name with it.
            Ok(_) | Err(Error::Stale | Error::Denied) => {}
            Err(error) => return Err(error.into()),
        }
        if let Some(now) = &mut self.whence.lock().place.link {
            now.is_synced = now.dir == link.dir && now.name == link.name;
        }
        Ok(())
    }

    /// Below the share, as the client spelled it, with no leading `\` and no stream.
    pub(crate) fn path(&self) -> String {
        self.whence.lock().place.path.clone()
    }

    /// The name of the stream as it is stored, unless the open is of the file itself.
    pub(crate) fn stream(&self) -> Option<String> {
        if self.stream == StreamId::MAIN {
            return None;
        }
        // A stream that has been closed must not pass for the file.
        Some(self.file.turn().stream_of(self).map(|it| it.name.clone()).unwrap_or_default())
    }

    pub(crate) fn is_delete_pending(&self) -> bool {
        let link = self.whence.lock().place.link.clone();
        self.file.turn().is_doomed(link.as_ref(), self.stream)
    }

    /// Refuses an open that has none of `any`.
    pub(crate) fn require(&self, any: Access) -> Result<()> {
        if self.access.intersects(any) { Ok(()) } else { Err(Status::ACCESS_DENIED) }
    }

    /// Refuses to read what another has locked exclusively.
    pub(crate) fn before_read(&self, offset: u64, len: u64) -> Result<()> {
        self.require_unlocked(Span { offset, len }, LockMode::Shared)
    }

    /// Refuses to write what is locked, unless by this open and exclusively.
    pub(crate) fn before_write(&self, offset: u64, len: u64) -> Result<Writing<'_>> {
        self.require_unlocked(Span { offset, len }, LockMode::Exclusive)?;
        Ok(Writing(self))
    }

    /// For a new size or allocation, which locks do not stop.
    pub(crate) fn before_resize(&self) -> Writing<'_> {
        Writing(self)
    }

    fn require_unlocked(&self, span: Span, mode: LockMode) -> Result<()> {
        let Some(range) = span.bytes() else { return Ok(()) };
        let owner = self.id.persistent;
        let is_barred = self.file.turn().stream_of(self)?.locks.bar_io(owner, span, mode)
            || self.claim.as_ref().is_some_and(|claim| claim.is_barred(owner, range, mode));
        if is_barred { Err(Status::FILE_LOCK_CONFLICT) } else { Ok(()) }
    }

    pub(super) fn tree(&self) -> Arc<Tree> {
        Arc::clone(&self.whence.lock().tree)
    }

    pub(super) fn has_link(&self, link: &Link) -> bool {
        self.whence.lock().place.link.as_ref().is_some_and(|own| own.is(link))
    }

    pub(super) fn is_orphan(&self) -> bool {
        self.whence.lock().is_orphan
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.file.turn().end_read_caching(self.0);
    }
}
