//! Learning, at the cost of one system call, that files have not changed.
//!
//! The kernel queues an inotify event before the call that caused it returns. So once the queue has
//! been read, a watch that is still quiet vouches for every change that anyone could know of. Each
//! watch fires once, so a busy file costs one event.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::ioctl_fionread;

use super::freshness::{Clock, Latest, Moment};
use super::{descriptor, events};

/// Each keeps an inode in the kernel's memory.
const MAX_WATCHES: usize = 65_536;
/// Ending a watch queues an event, and the kernel keeps 16,384 of them by default.
const ENDED_AT_ONCE: usize = 256;

/// What a watch is for. It may fire for more than that.
#[derive(Clone, Copy)]
pub(super) enum Interest {
    /// A directory is moved, or a name in it stops leading to its file.
    Departures,
    /// The same, or a name is added.
    Names,
    /// Anything that `statx` would show, but for reads and writes through a mapping.
    Attributes,
}

#[derive(Clone)]
pub(super) struct Watch(Arc<AtomicBool>);

#[derive(Default)]
pub(super) struct Watches(OnceLock<Option<Inotify>>);

struct Inotify {
    fd: OwnedFd,
    budget: usize,
    /// By the kernel's number. One that has fired stays until the kernel has let go of it.
    table: Mutex<HashMap<i32, Watch>>,
    /// Events have left the queue, and may not have reached their watches.
    is_reading: AtomicBool,
    /// When the last finished catching up began.
    caught_up: Latest,
    /// The mount table, and how often it has been seen to change.
    mounts: Mutex<(File, u64)>,
}

impl Interest {
    fn events(self) -> WatchFlags {
        let departures = WatchFlags::MOVE_SELF | WatchFlags::MOVE | WatchFlags::DELETE;
        let own = WatchFlags::ATTRIB | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        match self {
            Self::Departures => departures,
            Self::Names => departures | WatchFlags::CREATE,
            Self::Attributes => departures | WatchFlags::CREATE | own,
        }
    }
}

impl Watch {
    /// As of the last [`Watches::catch_up`].
    pub(super) fn is_quiet(&self) -> bool {
        self.0.load(SeqCst)
    }

    fn fire(&self) {
        self.0.store(false, SeqCst);
    }
}

impl Watches {
    /// The thread must be allowed to read the file. What the watch is to vouch for must be looked at
    /// afterwards. It takes a descriptor, since following a name could wait for a disk.
    pub(super) fn add(&self, file: &OwnedFd, of: Interest) -> Option<Watch> {
        let (inotify, path) = (self.inotify()?, descriptor::path_to(file));
        let flags = of.events() | WatchFlags::ONESHOT | WatchFlags::MASK_ADD;
        // Locked throughout, so that no event is read before its watch is known.
        let mut table = inotify.table.lock();
        if table.len() >= inotify.budget {
            return None;
        }
        let number = inotify::add_watch(&inotify.fd, path, flags).ok()?;
        Some(table.entry(number).or_insert_with(|| Watch(Arc::new(true.into()))).clone())
    }

    pub(super) fn has_room_for(&self, watches: usize) -> bool {
        self.inotify().is_some_and(|inotify| inotify.table.lock().len() + watches <= inotify.budget)
    }

    /// Makes every change that has been completed show in its watch.
    pub(super) fn catch_up(&self) {
        let Some(Some(inotify)) = self.0.get() else { return };
        if ioctl_fionread(&inotify.fd) != Ok(0) || inotify.is_reading.load(SeqCst) {
            inotify.read_events(&mut inotify.table.lock());
        }
    }

    /// The same for the changes up to `horizon`, which another call may have seen to. Returns the
    /// moment up to which the watches now show changes.
    pub(super) fn catch_up_with(&self, horizon: Moment, clock: &Clock) -> Option<Moment> {
        let caught_up = &self.0.get()?.as_ref()?.caught_up;
        if caught_up.get() <= horizon {
            let began = clock.now();
            self.catch_up();
            caught_up.advance(began);
        }
        Some(caught_up.get())
    }

    /// A number that changes with every mount and unmount.
    pub(super) fn mounts(&self) -> Option<u64> {
        let (table, changes) = &mut *self.inotify()?.mounts.lock();
        if poll(&mut [PollFd::new(table, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0) {
            *changes += 1;
        }
        Some(*changes)
    }

    /// Ends the watches that nobody holds.
    pub(super) fn tidy(&self) {
        let Some(Some(inotify)) = self.0.get() else { return };
        self.catch_up();
        let is_unheld = |watch: &Watch| Arc::strong_count(&watch.0) == 1;
        let unheld: Vec<i32> = (inotify.table.lock().iter())
            .filter_map(|(number, watch)| is_unheld(watch).then_some(*number))
            .collect();
        for numbers in unheld.chunks(ENDED_AT_ONCE) {
            let mut table = inotify.table.lock();
            for number in numbers.iter().filter(|number| table.get(number).is_some_and(is_unheld)) {
                inotify::remove_watch(&inotify.fd, *number).ok();
            }
            inotify.read_events(&mut table);
        }
    }

    fn inotify(&self) -> Option<&Inotify> {
        let start = || {
            let failed =
                |error: &_| tracing::warn!("calls will be slower without inotify: {error}");
            Inotify::new().inspect_err(failed).ok()
        };
        self.0.get_or_init(start).as_ref()
    }
}

impl Inotify {
    fn new() -> std::io::Result<Self> {
        Ok(Self {
            fd: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            budget: MAX_WATCHES.min(events::watch_allowance()?),
            table: Mutex::default(),
            is_reading: AtomicBool::new(false),
            caught_up: Latest::default(),
            mounts: Mutex::new((File::open("/proc/self/mountinfo")?, 0)),
        })
    }

    fn read_events(&self, table: &mut HashMap<i32, Watch>) {
        self.is_reading.store(true, SeqCst);
        if self.deliver(table).is_none() {
            for (number, watch) in table.drain() {
                watch.fire();
                inotify::remove_watch(&self.fd, number).ok();
            }
        }
        self.is_reading.store(false, SeqCst);
    }

    /// `None` if events have been lost.
    fn deliver(&self, table: &mut HashMap<i32, Watch>) -> Option<()> {
        events::drain(&self.fd, |event| {
            table.get(&event.wd()).inspect(|watch| watch.fire());
            if event.events().contains(ReadFlags::IGNORED) {
                table.remove(&event.wd());
            }
        })
    }
}
