//! Reading a file's data. The caller's permission has been checked.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;
use sys::file::{Wait, append_from};
use vfs::extent::MAX_OFFSET;
use vfs::{Cx, ReadSink, Result};

use super::contents;
use super::host::Host;
use super::open_file::Use;
use super::pinned::Pinned;

/// Less than this is copied sooner than it is spliced.
const LONG: u64 = 32 << 10;

/// `size` may be out of date. It only saves the empty read that would prove the end.
pub(super) fn read(
    host: &Host,
    cx: &Cx,
    file: &Pinned,
    size: u64,
    offset: u64,
    count: usize,
    out: &mut dyn ReadSink,
) -> Result<bool> {
    let end = offset.saturating_add(count as u64).min(MAX_OFFSET);
    let up_to = |end: u64, from: u64| usize::try_from(end - from).unwrap_or(count);
    let fd = contents::open(host, file, Use::Read)?;
    let (mut position, mut wait) = (offset, Wait::No);
    let data_end = end.min(size);
    // A splice cannot say that it would wait, so it is kept for data that looks to be in memory.
    if data_end.saturating_sub(offset) >= LONG
        && file.open.is_warm.swap(true, Relaxed)
        && is_in_memory(fd.as_fd(), data_end - 1)
    {
        position += out.splice(fd.as_fd(), offset, up_to(data_end, offset)) as u64;
    }
    while position < end && !(position == size && position > offset) {
        match (append_from(fd.as_fd(), position, up_to(end, position), wait, out.buffer()), wait) {
            (Ok(0), Wait::Yes) => return Ok(true),
            (Ok(0) | Err(Errno::AGAIN), Wait::No) => {
                file.open.is_warm.store(false, Relaxed);
                (cx.will_block)();
                wait = Wait::Yes;
            }
            (Err(Errno::OPNOTSUPP), Wait::No) => wait = Wait::Yes,
            (read, _) => position += read? as u64,
        }
    }
    Ok(position == size || (position == offset && position > size))
}

/// True also where the file system cannot tell, since a copy would then learn no more.
fn is_in_memory(file: BorrowedFd, offset: u64) -> bool {
    matches!(append_from(file, offset, 1, Wait::No, &mut Vec::new()), Ok(1) | Err(Errno::OPNOTSUPP))
}
