//! What a process needs in order to confine itself.

use std::io;

use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::errno::checked;

#[derive(Clone, Copy, Debug)]
pub enum Namespace {
    /// Only for a process with one thread.
    User,
    Mount,
    /// For the calling thread's children. That thread can start no thread afterwards.
    Pid,
    Ipc,
    Network,
    HostName,
}

/// Moves the calling thread into a new namespace.
pub fn enter_new(namespace: Namespace) -> io::Result<()> {
    let flag = match namespace {
        Namespace::User => UnshareFlags::NEWUSER,
        Namespace::Mount => UnshareFlags::NEWNS,
        Namespace::Pid => UnshareFlags::NEWPID,
        Namespace::Ipc => UnshareFlags::NEWIPC,
        Namespace::Network => UnshareFlags::NEWNET,
        Namespace::HostName => UnshareFlags::NEWUTS,
    };
    // SAFETY: none of these gives the thread a descriptor table of its own.
    Ok(unsafe { unshare_unsafe(flag) }?)
}

pub fn set_host_name(name: &str) -> io::Result<()> {
    // SAFETY: the name has the length given, and is only read.
    let result = unsafe { libc::sethostname(name.as_ptr().cast(), name.len()) };
    Ok(checked(result).map(drop)?)
}

/// Closes the descriptors above 2 that outlived the `exec`. The process must have one thread.
pub fn close_inherited() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<io::Result<Vec<_>>>()? {
        let Some(fd @ 3..) = name.to_str().and_then(|name| name.parse().ok()) else { continue };
        // SAFETY: all that this program opens is close-on-exec, so nothing in it owns one that is not.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
    Ok(())
}

/// Loads one of the system's libraries for good, if it is installed. Whoever asks for it by that
/// name later gets it without any file being opened.
pub fn keep_loaded(soname: &str) {
    // SAFETY: the initialisers of the system's libraries have no preconditions.
    std::mem::forget(unsafe { libloading::Library::new(soname) });
}

/// The version of Landlock's interface.
pub fn landlock_version() -> io::Result<i64> {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads and writes no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    Ok(checked(version)?)
}

/// Fails unless the kernel has seccomp filters.
pub fn check_seccomp() -> io::Result<()> {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: this operation reads one `u32`, and writes to no memory.
    let result = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0usize, &raw const action)
    };
    Ok(checked(result).map(drop)?)
}
