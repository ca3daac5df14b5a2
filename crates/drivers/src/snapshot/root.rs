//! The current root, with its failures in the terms of a file system.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use snapshot::read::{self, Reader};
use snapshot::{Content, Directory, Entry, Totals, Tree};
use vfs::{Cx, Error, Result, Time};

use super::clock::tick;

/// The least time before another failure is logged, and before the same one is logged again.
const BETWEEN_FAILURES: Duration = Duration::from_secs(1);
const BETWEEN_REPEATS: Duration = Duration::from_secs(60);

pub(super) struct Roots {
    reader: Arc<Reader>,
    /// The tree that was last served, and since when.
    served: Mutex<Option<(Tree, Time)>>,
    log: Arc<Log>,
}

#[derive(Clone)]
pub(super) struct Root {
    snapshot: Arc<read::Snapshot>,
    /// When this tree took the place of another.
    pub changed: Time,
    log: Arc<Log>,
}

impl Roots {
    pub(super) fn new(reader: Arc<Reader>) -> Self {
        let log = Log { address: reader.origin().address.to_string(), last: Mutex::default() };
        Self { reader, served: Mutex::default(), log: log.into() }
    }

    pub(super) fn current(&self, cx: &Cx) -> Result<Root> {
        let snapshot = self.log.check(self.reader.current(cx.will_block))?;
        let changed = match &mut *self.served.lock() {
            Some((tree, since)) if tree == snapshot.tree() => *since,
            served => served.insert((*snapshot.tree(), tick())).1,
        };
        Ok(Root { snapshot, changed, log: Arc::clone(&self.log) })
    }
}

impl Root {
    pub(super) fn serial(&self) -> u64 {
        self.snapshot.serial()
    }

    pub(super) fn top(&self) -> Entry {
        self.snapshot.top()
    }

    pub(super) fn totals(&self) -> Totals {
        self.snapshot.tree().directory.totals
    }

    /// Whether the tree with this serial is known to be still kept.
    pub(super) fn keeps(&self, cx: &Cx, serial: u64) -> bool {
        serial == self.snapshot.root().serial
            || self.snapshot.history(cx.will_block).is_ok_and(|kept| kept.find(serial).is_some())
    }

    /// The serial and the top of each tree that is kept, starting with the one that is served.
    pub(super) fn kept(&self, cx: &Cx, index: usize) -> Result<Option<(u64, Entry)>> {
        let newest = self.snapshot.root();
        Ok(match index {
            0 => Some((self.serial(), self.top())),
            // Under `serial=`, that is another.
            1 => Some((newest.serial, newest.tree.entry())),
            _ => {
                let history = self.log.check(self.snapshot.history(cx.will_block))?;
                history.0.get(index - 2).map(|past| (past.serial, past.tree.entry()))
            }
        })
    }

    pub(super) fn lookup(&self, cx: &Cx, dir: &Directory, name: &[u8]) -> Result<Option<Entry>> {
        self.log.check(self.snapshot.lookup(dir, name, cx.will_block))
    }

    pub(super) fn list(
        &self,
        cx: &Cx,
        dir: &Directory,
        from: u64,
        mut sink: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<bool> {
        self.log.check(self.snapshot.list(dir, from, &mut |_, entry| sink(entry), cx.will_block))
    }

    pub(super) fn read(
        &self,
        cx: &Cx,
        file: &Content,
        offset: u64,
        count: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.log.check(self.snapshot.read(file, offset, count, out, cx.will_block))
    }
}

/// A client is told only `Io`, so the cause and the mirror are named here.
struct Log {
    address: String,
    last: Mutex<Option<(Instant, read::Error)>>,
}

impl Log {
    fn check<T>(&self, result: read::Result<T>) -> Result<T> {
        result.map_err(|error| {
            let mut last = self.last.lock();
            let is_due = last.as_ref().is_none_or(|(when, logged)| {
                when.elapsed() > if *logged == error { BETWEEN_REPEATS } else { BETWEEN_FAILURES }
            });
            if is_due {
                tracing::warn!("{}: {error}", self.address);
                *last = Some((Instant::now(), error));
            }
            Error::Io
        })
    }
}
