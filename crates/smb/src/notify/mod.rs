//! CHANGE_NOTIFY (MS-SMB2 3.3.5.19).
//!
//! An open's first request starts a watcher, which lasts until the open is closed. Changes of every
//! origin reach it the same way, through [`vfs::Fs::watch`] and as the open's user.

mod backlog;
mod queue;
mod subtree;
mod view;
mod watcher;

use std::sync::Arc;

use locks::{Limit, Quota};
use parking_lot::Mutex;

use self::backlog::{Answer, Filter};
use self::watcher::{Terms, Watcher};
use crate::call::Call;
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{Header, Writer};

const WATCH_TREE: u16 = 1;

/// A holder is an open. Each counts once for every page of changes that it may have waiting.
const BACKLOG_PAGES: Limit = Limit { per_holder: usize::MAX / 2, total: 65_536 };
/// Below the directories that are open.
const SUBDIRECTORIES: Limit = Limit { per_holder: 8192, total: 32_768 };

/// What all watchers of a server share.
pub(crate) struct Quotas {
    backlog_pages: Arc<Quota>,
    subdirectories: Arc<Quota>,
}

/// An open's part in change notification.
#[derive(Default)]
pub(crate) struct Watching(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Running(Arc<Watcher>),
    Closed,
}

pub(crate) fn change_notify(call: &Call, out: &mut Writer) -> Result<()> {
    let mut body = call.body(32)?;
    let (flags, room) = (body.u16()?, body.u32()?);
    let open = call.open(&mut body)?;
    let filter = Filter::from_bits_truncate(body.u32()?);
    call.check_payload(room)?;
    if !open.is_dir {
        return Err(Status::INVALID_PARAMETER);
    }
    open.require(Access::READ_DATA)?;

    let (dir, room) = (open.node(call)?.id, room as usize);
    let terms = Terms { dir, filter, is_recursive: flags & WATCH_TREE != 0, room };
    let watcher = open.slots.watching.watcher(call, &terms)?;
    let changes = match watcher.ask(call, room, || open.is_delete_pending())? {
        Answer::Changes(changes) => changes,
        Answer::ListAgain => {
            call.reply_with(Status::NOTIFY_ENUM_DIR);
            Vec::new()
        }
    };
    out.u16(9).len16(Header::LEN + 8).len32(changes.len()).bytes(&changes);
    if changes.is_empty() {
        out.u8(0);
    }
    Ok(())
}

impl Default for Quotas {
    fn default() -> Self {
        let quota = |limit| Arc::new(Quota::new(limit));
        Self { backlog_pages: quota(BACKLOG_PAGES), subdirectories: quota(SUBDIRECTORIES) }
    }
}

impl Watching {
    /// The terms of later requests are ignored (MS-SMB2 3.3.1.3).
    fn watcher(&self, call: &Call, terms: &Terms) -> Result<Arc<Watcher>> {
        let mut state = self.0.lock();
        match &*state {
            State::Running(watcher) => Ok(Arc::clone(watcher)),
            State::Closed => Err(Status::FILE_CLOSED),
            State::Unused => Watcher::new(call, terms)
                .inspect(|watcher| *state = State::Running(Arc::clone(watcher))),
        }
    }

    /// The directory is to be deleted. It may be called under any lock.
    pub(crate) fn doomed(&self) {
        if let State::Running(watcher) = &*self.0.lock() {
            watcher.fail_waiting(Status::DELETE_PENDING);
        }
    }

    pub(crate) fn closed(&self) {
        let state = std::mem::replace(&mut *self.0.lock(), State::Closed);
        if let State::Running(watcher) = state {
            watcher.close();
        }
    }
}
