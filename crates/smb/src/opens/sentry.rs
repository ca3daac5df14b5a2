//! Noticing what programs on the server do to leased files.
//!
//! The kernel's leases cannot stand beside the server's own writes, and inotify does not say who
//! wrote. So the change time of each leased file is looked at in turn. Most leases end before that.
//! It is found by its path, since a client that caches a handle also takes it that this stays true.

use std::sync::{Arc, Weak};
use std::time::Duration;

use locks::Caching;
use parking_lot::Mutex;
use vfs::Time;

use super::file::{File, Turn};
use super::path::{self, Path};
use crate::later::Timer;
use crate::server::Server;

const ROUND_EVERY: Duration = Duration::from_millis(500);
const FILES_PER_ROUND: usize = 1024;

#[derive(Default)]
pub(super) struct Sentry {
    next_round: Mutex<Option<Timer>>,
    /// The files that have yet to be looked at in this pass.
    queue: Mutex<Vec<Weak<File>>>,
}

impl Sentry {
    /// Sees to it that another round follows.
    pub(super) fn rouse(&self, server: &Arc<Server>) {
        self.next_round.lock().get_or_insert_with(|| {
            let weak = Arc::downgrade(server);
            let round = move || weak.upgrade().iter().for_each(|it| it.opens.sentry.round(it));
            server.later.after(ROUND_EVERY, round)
        });
    }

    fn round(&self, server: &Arc<Server>) {
        let mut queue = self.queue.lock();
        if queue.is_empty() {
            queue.extend(server.opens.files.lock().values().cloned());
        }
        let files = std::iter::from_fn(|| queue.pop()).filter_map(|file| file.upgrade());
        files
            .filter(|file| file.turn().cached.is_some())
            .take(FILES_PER_ROUND)
            .for_each(|it| inspect(&it));
        drop(queue);
        *self.next_round.lock() = None;
        if !server.opens.files.lock().is_empty() {
            self.rouse(server);
        }
    }
}

/// Also ends the leases of a file that has gone, or that its holder may no longer reach.
fn inspect(file: &Arc<File>) {
    let Some(open) = file.turn().opens().find(|open| open.lease.is_some()).cloned() else { return };
    let node = open.tree().act(&file.server, |export, cx| {
        let name = open.path();
        let named = Path::parse(&name).and_then(|it| it.walk(export, cx)?.find(export, cx));
        if let Some(node) = named.ok().flatten().filter(|node| node.id == open.node_id) {
            return Ok(node);
        }
        // During a turn, so that a rename through SMB is not taken for another's.
        let mut turn = file.turn();
        if open.path() == name {
            turn.recall_handles(None);
        }
        drop(turn);
        path::resolve(export, cx, &open.node_id)
    });
    match node {
        Ok(node) => file.turn().notice(node.attrs.ctime),
        Err(_) => file.turn().recall(Caching::empty()),
    }
}

impl Turn<'_> {
    /// Breaks every lease if the file has changed in a way that no client accounts for.
    pub(super) fn notice(&mut self, ctime: Time) {
        let Some(cached) = &mut self.cached else { return };
        let has_changed = ctime > cached.ctime;
        cached.ctime = cached.ctime.max(ctime);
        if has_changed && !cached.claim.accounts_for(ctime) {
            self.recall(Caching::empty());
        }
    }
}
