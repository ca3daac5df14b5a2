//! The requests of loop(4).

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;

use crate::errno::checked;

const LOOP_GET_STATUS64: libc::Ioctl = 0x4C05;
const LOOP_SET_CAPACITY: libc::Ioctl = 0x4C07;
const LOOP_CONFIGURE: libc::Ioctl = 0x4C0A;
const LOOP_CTL_ADD: libc::Ioctl = 0x4C80;
const LOOP_CTL_REMOVE: libc::Ioctl = 0x4C81;

const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;

/// `struct loop_info64`.
#[repr(C)]
#[derive(Default)]
struct Info {
    device: u64,
    inode: u64,
    placement: [u64; 3],
    number_and_cipher: [u32; 3],
    flags: u32,
    names_and_keys: [u64; 22],
}

/// `struct loop_config`.
#[repr(C)]
#[derive(Default)]
struct Config {
    file: u32,
    block_size: u32,
    info: Info,
    reserved: [u64; 8],
}

const _: () = assert!(size_of::<Info>() == 232 && size_of::<Config>() == 304);

/// Makes `/dev/loopNUMBER`. `control` is `/dev/loop-control`.
pub fn add(control: BorrowedFd, number: u32) -> Result<()> {
    // SAFETY: this request takes a number, and touches no memory.
    check(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_ADD, libc::c_ulong::from(number)) })
}

/// Fails with `BUSY` if the device is bound or open.
pub fn remove(control: BorrowedFd, number: u32) -> Result<()> {
    // SAFETY: this request takes a number, and touches no memory.
    check(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_REMOVE, libc::c_ulong::from(number)) })
}

/// Binds `device` to `file` until its last user closes or unmounts it. It uses direct I/O if the
/// file allows that. Fails with `BUSY` if the device is bound already.
pub fn bind(device: BorrowedFd, file: BorrowedFd, block_size: u32) -> Result<()> {
    let info = Info { flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO, ..Info::default() };
    let config =
        Config { file: file.as_raw_fd().cast_unsigned(), block_size, info, ..Config::default() };
    // SAFETY: this request reads one `struct loop_config`, and writes to no memory.
    check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE, &raw const config) })
}

/// The device and inode numbers of the file behind `device`. Fails with `NXIO` if there is none.
pub fn backing_file(device: BorrowedFd) -> Result<(u64, u64)> {
    let mut info = Info::default();
    // SAFETY: this request writes one `struct loop_info64`, of which any bytes are valid.
    check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_GET_STATUS64, &raw mut info) })?;
    Ok((info.device, info.inode))
}

/// Makes `device` as long as its file is now.
pub fn follow_length(device: BorrowedFd) -> Result<()> {
    // SAFETY: this request takes no argument.
    check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_SET_CAPACITY, 0) })
}

fn check(result: libc::c_int) -> Result<()> {
    checked(result).map(drop)
}
