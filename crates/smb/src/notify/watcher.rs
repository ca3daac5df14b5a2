//! One open's watch, and the requests that wait on it.
//!
//! Events are collected when a bell rings, whether a request waits or not, so that new directories
//! are soon watched. Locks are taken in this order: `subtree`, a driver's, `rung` or `queue`.

use std::sync::{Arc, Weak};
use std::time::Duration;

use exports::Shared;
use locks::{Account, Charge, Holder};
use parking_lot::Mutex;
use vfs::watch::{Change, Interest};
use vfs::{Cx, Fs, NodeId};

use super::backlog::{Action, Answer, Filter, Report};
use super::queue::Queue;
use super::subtree::{News, Slot, Subtree};
use super::view::View;
use crate::call::Call;
use crate::later::Timer;
use crate::server::Server;
use crate::status::{Result, Status};
use crate::tree::Tree;
use crate::waiting::Waker;

const MAX_BACKLOG_BYTES: usize = 64 << 10;
const PAGE_BYTES: usize = 4096;
/// Where some directories could not be watched, the client is told this often to look for itself.
const LIST_AGAIN_EVERY: Duration = Duration::from_secs(60);

const NAMES: Filter = Filter::FILE_NAME.union(Filter::DIR_NAME);
const DATA: Filter = Filter::SIZE.union(Filter::LAST_WRITE);
/// The kernel does not say which attribute has changed, and streams are kept in attributes.
const ATTRIBUTES: Filter = NAMES.union(Filter::SIZE).complement();
/// Windows counts a file's new name as a change to these.
const TOUCHED_BY_RENAME: Filter = Filter::ATTRIBUTES.union(Filter::CREATION);

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub dir: NodeId,
    pub filter: Filter,
    pub is_recursive: bool,
    /// As on Windows, the first request's buffer bounds what is kept between requests.
    pub room: usize,
}

pub(super) struct Watcher {
    terms: Terms,
    server: Arc<Server>,
    subdirectories: Account,
    subtree: Mutex<Option<Running>>,
    rung: Mutex<Rung>,
    queue: Mutex<Queue>,
    /// That of the latest request, since a durable open can move.
    tree: Mutex<Arc<Tree>>,
    _pages: Charge,
}

struct Running {
    subtree: Subtree,
    /// What was in force when the directories were found.
    stack: Weak<dyn Fs>,
    reminder: Option<Timer>,
}

#[derive(Default)]
struct Rung {
    slots: Vec<Slot>,
    is_due: bool,
}

/// A request's place in the queue, which it gives up however it ends.
struct Place(Arc<Watcher>, Waker);

impl Watcher {
    pub(super) fn new(call: &Call, terms: &Terms) -> Result<Arc<Self>> {
        let (quotas, holder) = (&call.server.watchers, Holder::new(call.link.address()));
        let (pages, room) =
            (quotas.backlog_pages.account(holder), terms.room.min(MAX_BACKLOG_BYTES));
        if !pages.has_room() {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        Ok(Arc::new(Self {
            terms: *terms,
            server: Arc::clone(call.server),
            subdirectories: quotas.subdirectories.account(holder),
            subtree: Mutex::default(),
            rung: Mutex::default(),
            queue: Mutex::new(Queue::new(room)),
            tree: Mutex::new(Arc::clone(call.tree)),
            _pages: pages.charge(1 + room / PAGE_BYTES),
        }))
    }

    /// What has changed, or else `PENDING` with the request in the queue.
    pub(super) fn ask(
        self: &Arc<Self>,
        call: &Call,
        room: usize,
        is_doomed: impl Fn() -> bool,
    ) -> Result<Answer> {
        let place = call.take_kept().unwrap_or_else(|| {
            *self.tree.lock() = Arc::clone(call.tree);
            self.queue.lock().join(call.waker(), call.header.message_id);
            Place(Arc::clone(self), call.waker())
        });
        self.collect(call.export, &call.cx).inspect_err(|_| self.stop())?;
        if let Some(news) = self.queue.lock().take_for(&place.1)? {
            return Ok(news.answer(room));
        }
        // Asked only now, so that a deletion cannot slip in between.
        if is_doomed() {
            return Err(Status::DELETE_PENDING);
        }
        call.keep(place);
        Err(Status::PENDING)
    }

    pub(super) fn fail_waiting(&self, status: Status) {
        self.queue.lock().fail_all(status);
    }

    pub(super) fn close(&self) {
        self.queue.lock().close();
        self.stop();
    }

    /// After a failure. A later request may start anew, and must then be told that it missed some.
    fn stop(&self) {
        let running = self.subtree.lock().take();
        running.inspect(|_| self.queue.lock().note_gap());
        self.rung.lock().slots.clear();
    }

    fn ring(self: &Arc<Self>, slot: Option<Slot>) {
        let mut rung = self.rung.lock();
        rung.slots.extend(slot);
        if !std::mem::replace(&mut rung.is_due, true) {
            let watcher = Arc::clone(self);
            self.server.later.soon(move || watcher.answer_bell());
        }
    }

    fn answer_bell(self: &Arc<Self>) {
        let tree = Arc::clone(&self.tree.lock());
        if let Err(status) = tree.act(&self.server, |export, cx| self.collect(export, cx)) {
            self.stop();
            self.fail_waiting(status);
        }
        // Only now, so that one watcher never takes two threads.
        let has_more = self.subtree.lock().as_ref().is_some_and(|it| it.subtree.has_unread());
        let mut rung = self.rung.lock();
        rung.is_due = false;
        if has_more || !rung.slots.is_empty() {
            drop(rung);
            self.ring(None);
        }
    }

    fn collect(self: &Arc<Self>, export: &Shared, cx: &Cx) -> Result<()> {
        let mut running = self.subtree.lock();
        if self.queue.lock().is_closed() {
            return Ok(());
        }
        let stack = Arc::downgrade(export.fs());
        // A reload may have hidden or shown any directory.
        if running.take_if(|running| !running.stack.ptr_eq(&stack)).is_some() {
            self.queue.lock().tell(None);
        }
        let Running { subtree, reminder, .. } = running.get_or_insert_with(|| Running {
            subtree: self.new_subtree(),
            stack,
            reminder: None,
        });
        let rung = || std::mem::take(&mut self.rung.lock().slots);
        subtree.collect(View { export, cx }, rung, &mut |news| self.hear(news))?;
        if subtree.has_unread() {
            self.ring(None);
        }
        if subtree.is_partial() && reminder.is_none() {
            let watcher = Arc::downgrade(self);
            let remind = move || watcher.upgrade().iter().for_each(Self::remind);
            *reminder = Some(self.server.later.after(LIST_AGAIN_EVERY, remind));
        }
        Ok(())
    }

    fn new_subtree(self: &Arc<Self>) -> Subtree {
        let Terms { dir, filter, is_recursive, .. } = self.terms;
        // A subtree must hear of directories that are opened or closed to the user.
        let needs_all = is_recursive || !NAMES.contains(filter);
        let interest = if needs_all { Interest::Everything } else { Interest::Names };
        let watcher = Arc::downgrade(self);
        let bell =
            Arc::new(move |slot| watcher.upgrade().iter().for_each(|it| it.ring(Some(slot))));
        Subtree::new(dir, interest, is_recursive.then(|| self.subdirectories.clone()), bell)
    }

    fn remind(self: &Arc<Self>) {
        let timer = self.subtree.lock().as_mut().and_then(|running| running.reminder.take());
        timer.inspect(|_| self.queue.lock().tell(None));
    }

    fn hear(&self, news: News) {
        let News::Of { change, dir, name, is_dir } = news else {
            return self.queue.lock().tell(None);
        };
        let wants = |any| self.terms.filter.intersects(any);
        let wants_name = wants(if is_dir { Filter::DIR_NAME } else { Filter::FILE_NAME });
        let path = |name| [dir, &crate::spelling::shown(name)].concat();
        let action = match change {
            Change::Added | Change::MovedIn if wants_name => Action::Added,
            Change::Removed if wants_name => Action::Removed,
            Change::Renamed { from } if wants_name => Action::Renamed { from: path(from) },
            Change::Renamed { .. } | Change::MovedIn if !is_dir && wants(TOUCHED_BY_RENAME) => {
                Action::Modified
            }
            Change::Data if wants(DATA) => Action::Modified,
            Change::Attributes if wants(ATTRIBUTES) => Action::Modified,
            _ => return,
        };
        self.queue.lock().tell(Some(Report { action, path: path(name) }));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.queue.lock().leave(&self.1);
    }
}
