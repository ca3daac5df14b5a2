//! Where a read puts its bytes.

use std::os::fd::BorrowedFd;

pub trait ReadSink {
    /// To be appended to.
    fn buffer(&mut self) -> &mut Vec<u8>;

    /// Offers a range of a file in place of a copy of it, and returns how much of its start was
    /// taken. A layer that looks at the bytes passes down a sink of its own, which takes none.
    fn splice(&mut self, file: BorrowedFd, offset: u64, count: usize) -> usize;
}

impl ReadSink for Vec<u8> {
    fn buffer(&mut self) -> &mut Vec<u8> {
        self
    }

    fn splice(&mut self, _: BorrowedFd, _: u64, _: usize) -> usize {
        0
    }
}
