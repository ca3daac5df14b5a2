//! Reading an inotify queue.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::fs::inotify::{Event, ReadFlags, Reader};
use rustix::io::ioctl_fionread;

/// Of an event without a name.
const EVENT_BYTES: u64 = 16;
/// The system's limit is per user, so most of it is left to that user's other programs.
const SHARE_OF_LIMIT: usize = 4;

/// The most watches for one queue.
pub(super) fn watch_allowance() -> std::io::Result<usize> {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
    Ok(limit.trim().parse::<usize>().map_err(std::io::Error::other)? / SHARE_OF_LIMIT)
}

/// Visits no more events than are there now, so that a stream of changes cannot hold the caller.
/// `None` if events have been lost.
pub(super) fn drain(inotify: &OwnedFd, mut visit: impl FnMut(&Event)) -> Option<()> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = Reader::new(inotify, &mut buffer);
    let mut is_whole = true;
    let mut left = ioctl_fionread(inotify).ok()?;
    while left > 0 || !events.is_buffer_empty() {
        let event = events.next().ok()?;
        let name_len = event.file_name().map_or(0, |name| name.count_bytes() as u64 + 1);
        left = left.saturating_sub(EVENT_BYTES + name_len.next_multiple_of(EVENT_BYTES));
        is_whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
        visit(&event);
    }
    is_whole.then_some(())
}
