//! Read leases, and the signals by which the kernel asks for them back.
//!
//! Those signals would end the process. So each is aimed at one thread, which blocks them and
//! reads them from a descriptor.

use std::marker::PhantomData;
use std::mem::{self, offset_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libc::{c_int, signalfd_siginfo};
use rustix::io::{Errno, Result};

use crate::errno::checked;

// From `<asm-generic/fcntl.h>`. The libc crate lacks them on some targets.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// Hears of leases that are wanted back. It works only on the thread that made it.
pub struct Listener {
    signals: OwnedFd,
    address: Address,
    not_send: PhantomData<*const ()>,
}

/// The kernel's `struct f_owner_ex`, naming a [`Listener`]'s thread.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Address {
    kind: c_int,
    thread: libc::pid_t,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The lease on this descriptor, which may have been closed since.
    One(RawFd),
    /// Too many signals were queued for the kernel to say which.
    Some,
}

impl Listener {
    pub fn new() -> Result<Self> {
        // SAFETY: zeros are a valid `sigset_t`, and each call is given that one set.
        let fd = unsafe {
            let mut set: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&raw mut set);
            libc::sigaddset(&raw mut set, libc::SIGRTMIN());
            libc::sigaddset(&raw mut set, libc::SIGIO);
            match libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut()) {
                0 => libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK),
                error => return Err(Errno::from_raw_os_error(error)),
            }
        };
        // SAFETY: the descriptor is new, and nothing else owns it.
        let signals = unsafe { OwnedFd::from_raw_fd(checked(fd)?) };
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        Ok(Self { signals, address: Address { kind: F_OWNER_TID, thread }, not_send: PhantomData })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Does not wait. Poll the listener for that.
    pub fn receive(&self) -> Option<Wanted> {
        let mut info = [0; size_of::<signalfd_siginfo>()];
        rustix::io::read(&self.signals, &mut info).ok()?;
        let field = |offset: usize| info[offset..].first_chunk().copied().map(i32::from_ne_bytes);
        if field(offset_of!(signalfd_siginfo, ssi_signo))? == libc::SIGIO {
            return Some(Wanted::Some);
        }
        field(offset_of!(signalfd_siginfo, ssi_fd)).map(Wanted::One)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

/// Takes a lease that lasts until `file`, which is open for reading only, is closed. Fails with
/// `AGAIN` while anyone has the file open for writing. Takes its ownership or `CAP_LEASE`.
pub fn take(file: BorrowedFd, listener: Address) -> Result<()> {
    let fd = file.as_raw_fd();
    // SAFETY: `Address` has the layout that `F_SETOWN_EX` reads. The other commands take numbers.
    unsafe {
        // The address goes first, or the lease would aim its signal at the whole process.
        checked(libc::fcntl(fd, F_SETOWN_EX, &raw const listener))?;
        checked(libc::fcntl(fd, F_SETSIG, libc::SIGRTMIN()))?;
        checked(libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK)).map(drop)
    }
}

/// Whether anyone has `file` open or mapped for writing, as a lease that is given back at once
/// shows. Needs no [`Listener`], and otherwise what [`take`] needs.
pub fn has_writers(file: BorrowedFd) -> Result<bool> {
    let fd = file.as_raw_fd();
    // SAFETY: these commands take numbers.
    unsafe {
        // Should a writer come in between, this signal is ignored by default.
        checked(libc::fcntl(fd, F_SETSIG, libc::SIGURG))?;
        match checked(libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK)) {
            Err(Errno::AGAIN) => return Ok(true),
            taken => taken?,
        };
        checked(libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK)).map(|_| false)
    }
}

/// Whether `file` has a lease that nobody has asked for.
pub fn is_intact(file: BorrowedFd) -> bool {
    // SAFETY: the command takes no argument.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLEASE) == libc::F_RDLCK }
}
