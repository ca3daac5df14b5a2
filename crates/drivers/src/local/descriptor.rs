//! Acting on an `O_PATH` descriptor, through its entry in `/proc/self/fd`.
//!
//! The entry leads to the very file that was opened, whatever has happened to its name.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::path::DecInt;
use vfs::{Name, Result};

const PATH_MAX: usize = 4096;

pub(super) fn folder() -> Result<BorrowedFd<'static>, Errno> {
    static FOLDER: OnceLock<Result<OwnedFd, Errno>> = OnceLock::new();
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = FOLDER.get_or_init(|| rustix::fs::open("/proc/self/fd", flags, Mode::empty()));
    folder.as_ref().map(AsFd::as_fd).map_err(|errno| *errno)
}

/// For regular files and directories only: opening a device has effects.
pub(super) fn reopen(file: impl AsFd, access: OFlags) -> Result<OwnedFd> {
    // NONBLOCK turns the wait for a local program's lease into an error that means "try again".
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder()?, DecInt::from_fd(file), flags, Mode::empty())?)
}

/// Follows no link: one that has appeared since the exports were read could lead anywhere.
pub(super) fn open_directory(path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Follows no link, and fails at a mount point without touching what is mounted there.
pub(super) fn open_within_mount(dir: impl AsFd, name: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let within = ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
    Ok(rustix::fs::openat2(dir, name, flags, Mode::empty(), within)?)
}

pub(super) fn set_mode(file: impl AsFd, mode: u32) -> Result<()> {
    let mode = Mode::from_raw_mode(mode);
    Ok(rustix::fs::chmodat(folder()?, DecInt::from_fd(file), mode, AtFlags::empty())?)
}

pub(super) fn link(file: impl AsFd, dir: impl AsFd, name: Name) -> Result<()> {
    let entry = DecInt::from_fd(file);
    Ok(rustix::fs::linkat(folder()?, entry, dir, name.as_bytes(), AtFlags::SYMLINK_FOLLOW)?)
}

/// For calls that take only a path.
pub(super) fn path_to(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// Shows `look` where the kernel says that the file is now. That is `None` if the name by which it
/// was opened has been removed, or if the path is too long to tell.
pub(super) fn with_location<T>(
    file: impl AsFd,
    look: impl FnOnce(Option<&[u8]>) -> T,
) -> Result<T> {
    let mut buffer = [MaybeUninit::uninit(); PATH_MAX];
    match rustix::fs::readlinkat_raw(folder()?, DecInt::from_fd(file), &mut buffer) {
        Ok((path, _)) => Ok(look(Some(&*path).filter(|path| !path.ends_with(b" (deleted)")))),
        Err(Errno::NAMETOOLONG) => Ok(look(None)),
        Err(errno) => Err(errno.into()),
    }
}

pub(super) fn last_location(file: impl AsFd) -> Result<Vec<u8>> {
    Ok(rustix::fs::readlinkat(folder()?, DecInt::from_fd(file), Vec::new())?.into_bytes())
}
