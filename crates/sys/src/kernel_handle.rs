//! The kernel's own names for files: `name_to_handle_at` and `open_by_handle_at`.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::path::Arg;

use crate::errno::checked;

/// The kernel's `MAX_HANDLE_SZ`.
const MAX_LEN: u32 = 128;

/// The kernel's `struct file_handle`, with room for the largest.
#[derive(Clone)]
#[repr(C)]
pub struct KernelHandle {
    len: u32,
    kind: i32,
    bytes: [u8; MAX_LEN as usize],
}

/// What a handle is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Opening,
    /// Only for telling files apart. Linux 6.5 and later give these on more file systems.
    Comparing,
}

impl KernelHandle {
    /// Of `name` in `dir`, or of `dir` itself if `name` is empty. Follows no link.
    pub fn of(dir: BorrowedFd, name: impl Arg, purpose: Purpose) -> Result<Self> {
        let purpose = if purpose == Purpose::Comparing { libc::AT_HANDLE_FID } else { 0 };
        let mut handle = Self { len: MAX_LEN, kind: 0, bytes: [0; _] };
        let mut mount_id: libc::c_int = 0;
        name.into_with_c_str(|name| {
            // SAFETY: `handle` has the layout of `struct file_handle`, followed by the `len` bytes
            // that it announces, and `name` is a valid C string.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_name_to_handle_at,
                    dir.as_raw_fd(),
                    name.as_ptr(),
                    &raw mut handle,
                    &raw mut mount_id,
                    libc::AT_EMPTY_PATH | purpose,
                )
            };
            checked(result)
        })?;
        Ok(handle)
    }

    pub fn from_parts(kind: i32, bytes: &[u8]) -> Option<Self> {
        let mut handle = Self { len: bytes.len().try_into().ok()?, kind, bytes: [0; _] };
        handle.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(handle)
    }

    pub fn kind(&self) -> i32 {
        self.kind
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len as usize).unwrap_or_default()
    }

    /// Opens the file with `O_PATH`, wherever it is on the file system of `neighbour`. Takes
    /// `CAP_DAC_READ_SEARCH`.
    pub fn open(&self, neighbour: BorrowedFd) -> Result<OwnedFd> {
        let flags = libc::O_PATH | libc::O_CLOEXEC;
        // SAFETY: `self` has the layout of `struct file_handle`, and `len` is within `bytes`.
        let fd = unsafe {
            libc::syscall(
                libc::SYS_open_by_handle_at,
                neighbour.as_raw_fd(),
                &raw const *self,
                flags,
            )
        };
        let fd = checked(fd)?.try_into().map_err(|_| Errno::BADF)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }
}
