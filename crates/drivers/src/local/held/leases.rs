//! Hearing of what programs on the server do to a file.
//!
//! A read lease holds up whoever opens the file for writing or truncates it. It says nothing of a
//! new mode, owner or name, so inotify reports those, after the fact. One thread listens to both.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak, mpsc};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use sys::lease::{self, Address, Listener, Wanted};
use vfs::{Attrs, Caller, Lease};

use super::budget::{Budget, Permit};
use crate::local::host::Host;
use crate::local::open_file::Use;
use crate::local::pinned::Pinned;
use crate::local::{acting, contents, descriptor};

/// How soon the thread notices that descriptors are short, or that the host is gone.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Room for 256 events, which carry no names.
const EVENT_BYTES: usize = 4096;

type OnChange = Box<dyn Fn() + Send + Sync>;

pub(super) struct Leases {
    inotify: OwnedFd,
    listener: Address,
    budget: Arc<Budget>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    leases: HashMap<RawFd, Entry>,
    /// All the leases on a file share one watch.
    watches: HashMap<i32, Vec<RawFd>>,
}

struct Entry {
    fd: OwnedFd,
    watch: i32,
    /// `None` once it has been called.
    on_change: Option<OnChange>,
}

struct Granted {
    leases: Arc<Leases>,
    fd: RawFd,
    _permit: Permit,
}

impl Leases {
    pub(super) fn start(budget: Arc<Budget>) -> io::Result<Arc<Self>> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let (report, started) = mpsc::channel();
        std::thread::Builder::new().name("leases".into()).spawn(move || match Listener::new() {
            Ok(listener) => {
                let table = Mutex::default();
                let leases =
                    Arc::new(Self { inotify, listener: listener.address(), budget, table });
                let weak = Arc::downgrade(&leases);
                report.send(Ok(leases)).ok();
                listen_until_dropped(&weak, &listener);
            }
            Err(errno) => drop(report.send(Err(errno))),
        })?;
        Ok(started.recv().map_err(io::Error::other)??)
    }

    pub(super) fn take(
        self: &Arc<Self>,
        host: &Host,
        file: &Pinned,
        permit: Permit,
        on_change: OnChange,
    ) -> Option<Box<dyn Lease>> {
        acting::as_server().ok()?;
        let fd = contents::open_anew(host, &file.fd, Use::Read).ok()?;
        let mut taken = lease::take(fd.as_fd(), self.listener);
        // In a user namespace, no capability stands in for being the owner.
        if taken == Err(Errno::ACCESS) {
            let Attrs { uid, gid, .. } = file.attrs().ok()?;
            acting::to_change(&Caller { uid, gid, groups: &[] }).ok()?;
            taken = lease::take(fd.as_fd(), self.listener);
        }
        if taken == Err(Errno::AGAIN) {
            host.cache.close_clean(file);
            lease::take(fd.as_fd(), self.listener).ok()?;
        }
        acting::as_server().ok()?;
        let mut table = self.table.lock();
        // A signal that came before the table was locked has found no entry.
        if !lease::is_intact(fd.as_fd()) {
            return None;
        }
        let events = WatchFlags::ATTRIB | WatchFlags::MODIFY | WatchFlags::MOVE_SELF;
        let watch = inotify::add_watch(&self.inotify, descriptor::path_to(&fd), events).ok()?;
        let number = fd.as_raw_fd();
        table.watches.entry(watch).or_default().push(number);
        table.leases.insert(number, Entry { fd, watch, on_change: Some(on_change) });
        Some(Box::new(Granted { leases: Arc::clone(self), fd: number, _permit: permit }))
    }

    /// Takes the callbacks that are due, to be called once the table is unlocked.
    fn due(&self, listener: &Listener) -> Vec<OnChange> {
        let mut table = self.table.lock();
        let mut due = table.wanted_back(listener);
        due.extend(table.changed(&self.inotify));
        due.extend(table.surplus(self.budget.shortage()));
        due.iter().filter_map(|fd| table.leases.get_mut(fd)?.on_change.take()).collect()
    }
}

impl Table {
    fn wanted_back(&self, listener: &Listener) -> Vec<RawFd> {
        let mut suspects = Vec::new();
        while let Some(wanted) = listener.receive() {
            match wanted {
                Wanted::One(fd) => suspects.push(fd),
                Wanted::Some => suspects = self.leases.keys().copied().collect(),
            }
        }
        let is_broken = |entry: &Entry| !lease::is_intact(entry.fd.as_fd());
        suspects.retain(|fd| self.leases.get(fd).is_some_and(is_broken));
        suspects
    }

    /// Reads one batch of events, so that a busy file cannot keep the table locked.
    fn changed(&self, inotify: &OwnedFd) -> Vec<RawFd> {
        let mut buffer = [MaybeUninit::uninit(); EVENT_BYTES];
        let (mut events, mut changed) = (inotify::Reader::new(inotify, &mut buffer), Vec::new());
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changed.extend(self.leases.keys());
            }
            changed.extend(self.watches.get(&event.wd()).into_iter().flatten());
            if events.is_buffer_empty() {
                break;
            }
        }
        changed
    }

    /// Enough leases to make up for `shortage`, counting those that are on their way back.
    fn surplus(&self, shortage: usize) -> Vec<RawFd> {
        if shortage == 0 {
            return Vec::new();
        }
        let quiet = || self.leases.iter().filter(|(_, entry)| entry.on_change.is_some());
        let returning = self.leases.len() - quiet().count();
        quiet().map(|(fd, _)| *fd).take(shortage.saturating_sub(returning)).collect()
    }
}

impl Lease for Granted {}

impl Drop for Granted {
    fn drop(&mut self) {
        let mut table = self.leases.table.lock();
        let Some(entry) = table.leases.remove(&self.fd) else { return };
        let sharers = table.watches.entry(entry.watch).or_default();
        sharers.retain(|fd| *fd != self.fd);
        if sharers.is_empty() {
            table.watches.remove(&entry.watch);
            inotify::remove_watch(&self.leases.inotify, entry.watch).ok();
        }
        drop(table); // Before `entry`, whose closing ends the lease and may be slow.
    }
}

fn listen_until_dropped(leases: &Weak<Leases>, listener: &Listener) {
    while let Some(leases) = leases.upgrade() {
        let sources = [listener.as_fd(), leases.inotify.as_fd()];
        let mut sources = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        poll(&mut sources, Some(&LOOK_EVERY)).ok();
        for on_change in leases.due(listener) {
            on_change();
        }
    }
}
