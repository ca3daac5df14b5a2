//! Requests to the kernel, as in netlink(7).

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

// From linux/netlink.h.
pub(crate) const NLMSG_ERROR: u16 = 2;
pub(crate) const NLMSG_DONE: u16 = 3;
const NLM_F_REQUEST: u16 = 1;
pub(crate) const NLM_F_ACK: u16 = 4;
pub(crate) const NLM_F_REPLACE: u16 = 0x100;
pub(crate) const NLM_F_DUMP: u16 = 0x300;
pub(crate) const NLM_F_CREATE: u16 = 0x400;
pub(crate) const HEADER_LEN: usize = 16;

pub(crate) fn request(kind: u16, flags: u16, body: &[u8]) -> io::Result<Vec<u8>> {
    let len = u32::try_from(HEADER_LEN + body.len()).map_err(io::Error::other)?;
    let (flags, sequence_and_port) = ((NLM_F_REQUEST | flags).to_ne_bytes(), [0; 8]);
    Ok([&len.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags, &sequence_and_port, body].concat())
}

pub(crate) fn attribute(kind: u16, value: &[u8]) -> io::Result<Vec<u8>> {
    let len = u16::try_from(4 + value.len()).map_err(io::Error::other)?;
    let mut bytes = [&len.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    Ok(bytes)
}

/// Sends `request`, and learns from the reply only whether it has failed.
pub(crate) fn exchange(socket: &OwnedFd, request: &[u8]) -> Result<(), Errno> {
    send(socket, request, SendFlags::empty())?;
    let mut reply = [0; HEADER_LEN + 4];
    recv(socket, &mut reply, RecvFlags::empty())?;
    let [_, _, _, _, kind_0, kind_1, .., a, b, c, d] = reply;
    match (u16::from_ne_bytes([kind_0, kind_1]), i32::from_ne_bytes([a, b, c, d])) {
        (NLMSG_ERROR, code @ ..0) => Err(Errno::from_raw_os_error(-code)),
        _ => Ok(()),
    }
}
