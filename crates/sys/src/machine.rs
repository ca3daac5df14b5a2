//! What a virtual machine needs of the host's kernel, and its first process of the guest's.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use crate::errno::checked;

/// Makes a tap in this thread's network namespace. It lasts as long as the descriptor. Frames have
/// virtio's header, so they can pass unsegmented.
pub fn open_tap(name: &str) -> io::Result<OwnedFd> {
    /// The kernel's `struct ifreq`, with only the flags of its union in use.
    #[repr(C, align(8))]
    struct Request {
        name: [u8; libc::IFNAMSIZ],
        flags: libc::c_short,
        rest: [u8; 22],
    }
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
    let flags = flags.try_into().map_err(io::Error::other)?;
    let mut request = Request { name: [0; _], flags, rest: [0; _] };
    let room = request.name[..libc::IFNAMSIZ - 1].get_mut(..name.len());
    room.ok_or(io::ErrorKind::InvalidInput)?.copy_from_slice(name.as_bytes());
    let tap = File::options().read(true).write(true).open("/dev/net/tun")?;
    // SAFETY: `request` is as large as a `struct ifreq`, and its name ends in a zero.
    checked(unsafe { libc::ioctl(tap.as_raw_fd(), libc::TUNSETIFF, &raw mut request) })?;
    Ok(tap.into())
}

/// Makes an empty machine and drops it. A `/dev/kvm` that opens can still fail at that.
pub fn check_kvm() -> io::Result<()> {
    const KVM_CREATE_VM: libc::Ioctl = 0xae01;
    let kvm = File::options().read(true).write(true).open("/dev/kvm")?;
    // SAFETY: the argument is a plain number, the machine's type.
    let machine = checked(unsafe { libc::ioctl(kvm.as_raw_fd(), KVM_CREATE_VM, 0usize) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    drop(unsafe { OwnedFd::from_raw_fd(machine) });
    Ok(())
}

/// Only a kernel with `CONFIG_MODULE_DECOMPRESS` takes one that is compressed.
pub fn load_module(file: BorrowedFd, is_compressed: bool) -> io::Result<()> {
    const MODULE_INIT_COMPRESSED_FILE: libc::c_int = 4;
    let flags = if is_compressed { MODULE_INIT_COMPRESSED_FILE } else { 0 };
    // SAFETY: the call reads only its parameters, which are an empty C string.
    checked(unsafe {
        libc::syscall(libc::SYS_finit_module, file.as_raw_fd(), c"".as_ptr(), flags)
    })?;
    Ok(())
}

/// Resets the machine at once, and returns only if it may not.
pub fn reset() -> io::Error {
    // SAFETY: the argument is a plain number.
    unsafe { libc::reboot(libc::RB_AUTOBOOT) };
    io::Error::last_os_error()
}

/// An emulated guest reads the host's cycle counter, and hangs if it fails to measure its rate, as it
/// does on a busy host. The host's kernel shows twice the MHz as BogoMIPS.
pub fn cycle_counter_khz() -> io::Result<f64> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let rate = |line: &str| line.strip_prefix("bogomips")?.split_once(':')?.1.trim().parse().ok();
    let bogomips: Option<f64> = processors.lines().find_map(rate);
    bogomips.map(|it| it * 500.0).ok_or_else(|| io::Error::other("/proc/cpuinfo has no bogomips"))
}
