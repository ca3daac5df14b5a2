//! File calls in forms that rustix does not offer.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::io::{Errno, Result};

use crate::errno::checked;

/// Whether a file's first page is in the kernel's cache. Only the file's owner and root are told
/// the truth.
pub fn starts_in_memory(file: BorrowedFd) -> Result<bool> {
    let (anywhere, fd) = (std::ptr::null_mut(), file.as_raw_fd());
    // SAFETY: the kernel chooses the place, and nothing reads through the mapping.
    let page = unsafe { libc::mmap(anywhere, 1, libc::PROT_READ, libc::MAP_PRIVATE, fd, 0) };
    checked(-i32::from(page == libc::MAP_FAILED))?;
    let mut state = 0;
    // SAFETY: the mapping is one page, for which the call writes one byte.
    let asked = checked(unsafe { libc::mincore(page, 1, &raw mut state) });
    // SAFETY: this is the mapping made above, and nothing refers to it.
    unsafe { libc::munmap(page, 1) };
    asked.map(|_| state & 1 != 0)
}

/// Asks the kernel whether this thread, as it is acting now, has the rights in `mode` (4 read,
/// 2 write, 1 execute) on an open file.
pub fn check_access(file: BorrowedFd, mode: u32) -> Result<()> {
    let flags = libc::AT_EMPTY_PATH | libc::AT_EACCESS;
    // SAFETY: the path is a valid C string, and the call writes to no memory.
    let result =
        unsafe { libc::syscall(libc::SYS_faccessat2, file.as_raw_fd(), c"".as_ptr(), mode, flags) };
    checked(result).map(drop)
}

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Yes,
    /// Fails with `AGAIN` instead, or with `OPNOTSUPP` where the file system cannot tell.
    No,
}

/// Reads up to `count` bytes onto the end of `out`, without first filling that space with zeros.
pub fn append_from(
    file: BorrowedFd,
    offset: u64,
    count: usize,
    wait: Wait,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let offset = offset.try_into().map_err(|_| Errno::INVAL)?;
    let flags = if wait == Wait::No { libc::RWF_NOWAIT } else { 0 };
    out.reserve(count);
    let space =
        libc::iovec { iov_base: out.spare_capacity_mut().as_mut_ptr().cast(), iov_len: count };
    // SAFETY: `space` describes `count` bytes of spare capacity, which were just reserved.
    let read = unsafe { libc::preadv2(file.as_raw_fd(), &space, 1, offset, flags) };
    let read = checked(read)?.cast_unsigned();
    // SAFETY: the kernel initialised `read` bytes after the old end, and `read <= count`.
    unsafe { out.set_len(out.len() + read) };
    Ok(read)
}

/// False also if `path` cannot be reached.
pub fn is_mount_point(path: &Path) -> bool {
    statx(CWD, path, AtFlags::NO_AUTOMOUNT, StatxFlags::empty())
        .is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Makes `len` bytes of one file, at an offset, share their storage with those of another.
pub fn clone_range(from: (BorrowedFd, u64), to: (BorrowedFd, u64), len: u64) -> Result<()> {
    let range = libc::file_clone_range {
        src_fd: from.0.as_raw_fd().into(),
        src_offset: from.1,
        src_length: len,
        dest_offset: to.1,
    };
    // SAFETY: this request reads one `struct file_clone_range`, and writes to no memory.
    let result = unsafe { libc::ioctl(to.0.as_raw_fd(), libc::FICLONERANGE, &raw const range) };
    checked(result).map(drop)
}
