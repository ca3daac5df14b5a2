//! Sending part of a file without copying it.
//!
//! The file's pages go into a pipe while the call runs, and from there to the socket. The pipe fixes
//! their number, so a file that shrinks before the reply leaves cannot break the record.

use std::cell::RefCell;
use std::net::TcpStream;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

/// The most that a process without privileges may ask for, by default.
const PIPE_BYTES: usize = 1 << 20;
/// The most that a reply may hold before its pages, so that the two fit what a turn sets aside.
const MAX_LEAD: usize = 16 << 10;

pub(crate) struct Pipes {
    limit: usize,
    empty: Mutex<Vec<Pipe>>,
    /// Every pipe holds a clone.
    census: Arc<()>,
}

pub(crate) struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    len: usize,
    _counted: Arc<()>,
}

/// The chance for one reply to carry pages of a file.
pub struct Splice<'a> {
    pipes: &'a Pipes,
    /// With the place in the reply where they belong.
    pages: RefCell<Option<(usize, Pipe)>>,
}

impl Pipes {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, empty: Mutex::default(), census: Arc::default() }
    }

    fn lend(&self) -> Option<Pipe> {
        let mut empty = self.empty.lock();
        if !empty.is_empty() || Arc::strong_count(&self.census) > self.limit {
            return empty.pop();
        }
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        fcntl_setpipe_size(&inlet, PIPE_BYTES).ok()?;
        Some(Pipe { outlet, inlet, len: 0, _counted: Arc::clone(&self.census) })
    }

    pub(crate) fn give_back(&self, pipe: Pipe) {
        if pipe.len == 0 {
            self.empty.lock().push(pipe);
        }
    }

    pub(crate) fn clear(&self) {
        self.empty.lock().clear();
    }
}

impl Pipe {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Sends as much as the socket takes without waiting.
    pub(crate) fn send(&mut self, socket: &TcpStream) -> Result<usize, Errno> {
        let sent = splice(&self.outlet, None, socket, None, self.len, SpliceFlags::NONBLOCK)?;
        self.len -= sent;
        // The kernel sends nothing, for ever, from a page that has been truncated and invalidated.
        if sent == 0 { Err(Errno::NODATA) } else { Ok(sent) }
    }

    fn fill(&mut self, file: BorrowedFd, mut offset: u64, count: usize) -> bool {
        while self.len < count {
            let (rest, flags) = (count - self.len, SpliceFlags::NONBLOCK);
            match splice(file, Some(&mut offset), &self.inlet, None, rest, flags) {
                Ok(taken @ 1..) => self.len += taken,
                Ok(0) | Err(_) => return false,
            }
        }
        true
    }
}

impl<'a> Splice<'a> {
    pub(crate) fn new(pipes: &'a Pipes) -> Self {
        Self { pipes, pages: RefCell::default() }
    }

    /// Puts the start of a range of `file` at position `at` of the reply, and returns how many bytes
    /// that is: a multiple of eight, or none. A change to the file shows in them until they are sent.
    pub fn insert(&self, at: usize, file: BorrowedFd, offset: u64, count: usize) -> usize {
        let mut pages = self.pages.borrow_mut();
        let may_take = pages.is_none() && at <= MAX_LEAD;
        let Some(mut pipe) = may_take.then(|| self.pipes.lend()).flatten() else { return 0 };
        // A pipe counts whole pages.
        let page_size = rustix::param::page_size() as u64;
        let skipped = usize::try_from(offset % page_size).unwrap_or_default();
        let count = count.min(PIPE_BYTES - skipped) / 8 * 8;
        if count == 0 || !pipe.fill(file, offset, count) {
            self.pipes.give_back(pipe);
            return 0;
        }
        *pages = Some((at, pipe));
        count
    }

    pub fn has_pages(&self) -> bool {
        self.pages.borrow().is_some()
    }

    /// To be called when the reply is cut back to `len` bytes.
    pub fn truncate(&self, len: usize) {
        self.pages.borrow_mut().take_if(|(at, _)| *at >= len);
    }

    pub(crate) fn into_pages(self) -> Option<(usize, Pipe)> {
        self.pages.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_pipes_are_lent_at_once() {
        let pipes = Pipes::new(2);
        let [first, second, third] = [(); 3].map(|()| pipes.lend());
        assert!(second.is_some() && third.is_none());
        pipes.give_back(first.unwrap());
        assert!(pipes.lend().is_some());
    }
}
