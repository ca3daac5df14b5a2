//! All that SMB's clients hold of one file.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use locks::{Cache, Caching};
use parking_lot::{Mutex, MutexGuard};
use vfs::{FileKey, Time};

use super::deletion::Doom;
use super::lease::{Lease, LeaseName};
use super::open::Open;
use super::ranges::Locks;
use crate::call::Request;
use crate::server::Server;
use crate::status::{Result, Status};
use crate::waiting::Waker;

/// Known to the table for as long as anything refers to it.
pub(super) struct File {
    pub server: Arc<Server>,
    pub key: FileKey,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Those that are open.
    pub streams: Vec<Stream>,
    /// The names that go when their last open does.
    pub dooms: Vec<Doom>,
    /// There is one while any lease lets anything be cached.
    pub cached: Option<Cached>,
    /// Requests to run again when anything is given up. One that waits for a lock names its open.
    waiting: Vec<(Waker, Option<u64>)>,
}

pub(super) struct Cached {
    pub claim: Cache,
    /// The file's change time when it was last looked at.
    pub ctime: Time,
}

/// It stays the same when a stream is renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct StreamId(pub u64);

impl StreamId {
    /// The file's own data, or the directory itself.
    pub(super) const MAIN: Self = Self(0);
}

#[derive(Default)]
pub(super) struct Stream {
    pub id: StreamId,
    /// Empty for the main stream.
    pub name: String,
    /// Oldest first.
    pub opens: Vec<Arc<Open>>,
    pub leases: Vec<Lease>,
    pub locks: Locks,
    /// The open that asked for this named stream to be deleted.
    pub doomed_by: Option<Arc<Open>>,
}

/// Sole use of a file's state. It may last for a call to the storage, never for one to a client.
pub(super) struct Turn<'a> {
    pub file: &'a Arc<File>,
    state: MutexGuard<'a, State>,
}

impl File {
    pub(super) fn new(server: Arc<Server>, key: FileKey) -> Self {
        Self { server, key, state: Mutex::default() }
    }

    pub(super) fn turn(self: &Arc<Self>) -> Turn<'_> {
        Turn { file: self, state: self.state.lock() }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let mut files = self.server.opens.files.lock();
        // It may have been opened anew.
        if files.get(&self.key).is_some_and(|file| file.strong_count() == 0) {
            files.remove(&self.key);
        }
    }
}

impl State {
    pub(super) fn stream(&mut self, id: StreamId) -> Option<&mut Stream> {
        self.streams.iter_mut().find(|stream| stream.id == id)
    }

    /// Fails if the open has been closed meanwhile.
    pub(super) fn stream_of(&mut self, open: &Open) -> Result<&mut Stream> {
        let is_open = !open.whence.lock().is_closed;
        self.stream(open.stream).filter(|_| is_open).ok_or(Status::FILE_CLOSED)
    }

    pub(super) fn opens(&self) -> impl Iterator<Item = &Arc<Open>> {
        self.streams.iter().flat_map(|stream| &stream.opens)
    }

    /// Has the request run again when anything here is given up.
    pub(super) fn wait(&mut self, request: &Request, to_lock: Option<&Open>) -> Status {
        let waker = request.waker();
        self.waiting.retain(|(other, _)| other.is_waiting() && *other != waker);
        self.waiting.push((waker, to_lock.map(|open| open.id.persistent)));
        Status::PENDING
    }

    pub(super) fn end_lock_waits(&mut self, open: &Open) {
        let ended = self.waiting.extract_if(.., |(_, id)| *id == Some(open.id.persistent));
        ended.for_each(|(waker, _)| waker.fail(Status::RANGE_NOT_LOCKED));
    }

    /// Tells the arbiter and those who wait that something has been given up.
    pub(super) fn settle(&mut self) {
        self.report_caching();
        self.waiting.drain(..).for_each(|(waker, _)| waker.wake());
    }

    pub(super) fn report_caching(&mut self) {
        let sum = |stream: &Stream| stream.leases.iter().map(|it| it.state).collect::<Caching>();
        if self.streams.iter().all(|stream| sum(stream).is_empty()) {
            self.cached = None;
        }
        let held = self.stream(StreamId::MAIN).map(|main| sum(main)).unwrap_or_default();
        self.cached.iter().for_each(|cached| cached.claim.lower(held));
    }
}

impl Stream {
    pub(super) fn lease(&mut self, name: Option<LeaseName>) -> Option<&mut Lease> {
        self.leases.iter_mut().find(|lease| Some(lease.name) == name)
    }

    pub(super) fn holders(&self, name: LeaseName) -> impl Iterator<Item = &Arc<Open>> {
        self.opens.iter().filter(move |open| open.lease == Some(name))
    }
}

impl Deref for Turn<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Turn<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
