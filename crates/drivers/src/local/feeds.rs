//! Telling [`vfs::Watch`]es what happens in directories.
//!
//! The kernel reports this server's changes like any program's. The feeds have a queue of their
//! own, because one busy directory can overflow it, and that must not empty the caches or recall
//! every lease.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use vfs::watch::{Change, Event, Heard, Inbox, Interest, Source};
use vfs::{Cx, Error, Node, Result, Rights, Watch};

use super::host::Host;
use super::pinned::Pinned;
use super::stat::Stat;
use super::{acting, descriptor, events};

const MAX_DIRECTORIES: usize = 65_536;
/// How often the queue is read while nobody waits for a bell.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// Between two readings, so that a busy writer does not wake the thread with every write.
const REST: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Feeds(OnceLock<Option<Arc<Shared>>>);

struct Shared {
    inotify: OwnedFd,
    budget: usize,
    table: Mutex<Table>,
    listener: OnceLock<Thread>,
}

#[derive(Default)]
struct Table {
    /// By the kernel's number for the directory.
    inboxes: HashMap<i32, Vec<Arc<Inbox>>>,
    bells: usize,
}

struct Feed {
    shared: Arc<Shared>,
    number: i32,
    inbox: Arc<Inbox>,
    hears_all: bool,
}

/// The first half of a rename.
struct Departure {
    number: i32,
    cookie: u32,
    event: Event,
}

pub(super) fn watch(host: &Host, cx: &Cx, node: &Node, watch: &mut Watch) -> Result<Heard> {
    let dir: &Pinned = node.pin()?;
    acting::check(&cx.caller, node, dir, Rights::READ)?;
    watch.start(|inbox| host.feeds.shared().ok_or(Error::Unsupported)?.feed(dir, inbox))?;
    let mut heard = watch.collect();
    if let Heard::Events(events) = &mut heard {
        events.retain(|event| !is_unlisted(host, dir, event));
    }
    Ok(heard)
}

/// The state folder, or a file that has no name yet, which the kernel calls `#` and its number.
fn is_unlisted(host: &Host, dir: &Pinned, event: &Event) -> bool {
    if host.is_reserved_place(dir, &event.name) {
        return true;
    }
    let stat = || Stat::at(&dir.fd, &*event.name);
    if event.is_dir {
        return host.reserved.is_some() && stat().is_ok_and(|stat| host.is_reserved(stat.inode));
    }
    matches!(event.change, Change::Data | Change::Attributes)
        && event.name.starts_with(b"#")
        && matches!(stat(), Err(Error::NotFound))
}

impl Feeds {
    fn shared(&self) -> Option<&Arc<Shared>> {
        let failed = |error: &_| tracing::warn!("directories cannot be watched: {error}");
        self.0.get_or_init(|| Shared::start().inspect_err(failed).ok()).as_ref()
    }
}

impl Shared {
    fn start() -> io::Result<Arc<Self>> {
        let shared = Arc::new(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            budget: MAX_DIRECTORIES.min(events::watch_allowance()?),
            table: Mutex::default(),
            listener: OnceLock::new(),
        });
        let weak = Arc::downgrade(&shared);
        let listener = thread::Builder::new()
            .name("feeds".into())
            .spawn(move || listen_until_dropped(&weak))?;
        shared.listener.get_or_init(|| listener.thread().clone());
        Ok(shared)
    }

    fn feed(self: &Arc<Self>, dir: &Pinned, inbox: &Arc<Inbox>) -> Result<Box<dyn Source>> {
        let mut flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        if inbox.interest == Interest::Everything {
            flags |= WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::EXCL_UNLINK;
        }
        let mut table = self.table.lock();
        // What is in the queue happened before this watch began.
        table.deliver(&self.inotify);
        let path = descriptor::path_to(&dir.fd);
        let number = match inotify::add_watch(&self.inotify, path, flags | WatchFlags::MASK_ADD) {
            Err(Errno::NOSPC) => return Err(Error::Delay),
            added => added?,
        };
        if table.inboxes.len() >= self.budget && !table.inboxes.contains_key(&number) {
            inotify::remove_watch(&self.inotify, number).ok();
            return Err(Error::Delay);
        }
        table.inboxes.entry(number).or_default().push(Arc::clone(inbox));
        if inbox.has_bell() {
            table.bells += 1;
            self.listener.get().inspect(|listener| listener.unpark());
        }
        let (shared, inbox) = (Arc::clone(self), Arc::clone(inbox));
        Ok(Box::new(Feed { shared, number, inbox, hears_all: dir.region.is_watchable }))
    }
}

impl Table {
    fn deliver(&mut self, inotify: &OwnedFd) {
        let mut departure = None;
        let whole = events::drain(inotify, |raw| self.translate(raw, &mut departure));
        departure.inspect(|left| self.post(left.number, &left.event));
        if whole.is_none() {
            self.inboxes.values().flatten().for_each(|inbox| inbox.lose());
        }
    }

    fn translate(&mut self, raw: &inotify::Event, departure: &mut Option<Departure>) {
        let (number, cookie, flags) = (raw.wd(), raw.cookie(), raw.events());
        let mut change = match flags - ReadFlags::ISDIR {
            ReadFlags::CREATE => Change::Added,
            ReadFlags::MOVED_TO => Change::MovedIn,
            ReadFlags::DELETE | ReadFlags::MOVED_FROM => Change::Removed,
            other if other.contains(ReadFlags::ATTRIB) => Change::Attributes,
            _ => Change::Data,
        };
        match departure.take() {
            Some(left) if (left.number, left.cookie) == (number, cookie) => {
                change = Change::Renamed { from: left.event.name };
            }
            Some(left) => self.post(left.number, &left.event),
            None => {}
        }
        if flags.contains(ReadFlags::IGNORED) {
            self.inboxes.remove(&number).iter().flatten().for_each(|inbox| inbox.lose());
        }
        // Without a name, it is about the directory itself.
        let Some(name) = raw.file_name() else { return };
        let event = Event::new(change, name.to_bytes().into(), flags.contains(ReadFlags::ISDIR));
        if flags.contains(ReadFlags::MOVED_FROM) {
            *departure = Some(Departure { number, cookie, event });
        } else {
            self.post(number, &event);
        }
    }

    fn post(&self, number: i32, event: &Event) {
        self.inboxes.get(&number).into_iter().flatten().for_each(|inbox| inbox.post(event));
    }
}

impl Source for Feed {
    fn catch_up(&self) -> bool {
        let mut table = self.shared.table.lock();
        table.deliver(&self.shared.inotify);
        table.inboxes.contains_key(&self.number)
    }

    fn hears_all(&self) -> bool {
        self.hears_all
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut table = self.shared.table.lock();
        table.bells -= usize::from(self.inbox.has_bell());
        let Some(inboxes) = table.inboxes.get_mut(&self.number) else { return };
        inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        // The kernel would go on reporting every write. Those who only poll can start anew instead.
        let is_too_wide = self.inbox.interest == Interest::Everything
            && inboxes.iter().all(|inbox| inbox.interest == Interest::Names && !inbox.has_bell());
        if inboxes.is_empty() || is_too_wide {
            table.inboxes.remove(&self.number);
            inotify::remove_watch(&self.shared.inotify, self.number).ok();
        }
    }
}

fn listen_until_dropped(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        if shared.table.lock().bells == 0 {
            thread::park_timeout(LOOK_EVERY.try_into().unwrap_or(REST));
        } else {
            poll(&mut [PollFd::new(&shared.inotify, PollFlags::IN)], Some(&LOOK_EVERY)).ok();
        }
        shared.table.lock().deliver(&shared.inotify);
        thread::sleep(REST);
    }
}
