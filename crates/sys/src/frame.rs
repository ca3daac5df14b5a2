//! Sending whole Ethernet frames.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::addr::{SocketAddrArg, SocketAddrLen, SocketAddrOpaque};
use rustix::net::netdevice::name_to_index;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, sendto, socket_with};

/// A packet socket that receives nothing. It stays with the link that had the name when it was made.
pub struct FrameSender {
    socket: OwnedFd,
    link: LinkIndex,
}

struct LinkIndex(u32);

impl FrameSender {
    pub fn on(link: &str) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, flags, None)?;
        Ok(Self { link: LinkIndex(name_to_index(&socket, link)?), socket })
    }

    pub fn send(&self, frame: &[u8]) -> io::Result<()> {
        Ok(sendto(&self.socket, frame, SendFlags::empty(), &self.link).map(drop)?)
    }
}

// SAFETY: `f` gets a whole `sockaddr_ll` that outlives the call, and that structure's length.
unsafe impl SocketAddrArg for LinkIndex {
    unsafe fn with_sockaddr<R>(
        &self,
        f: impl FnOnce(*const SocketAddrOpaque, SocketAddrLen) -> R,
    ) -> R {
        const LENGTH: SocketAddrLen = 20;
        const _: () = assert!(size_of::<libc::sockaddr_ll>() == LENGTH as usize);
        let address = libc::sockaddr_ll {
            sll_family: AddressFamily::PACKET.as_raw(),
            sll_protocol: 0,
            sll_ifindex: self.0.cast_signed(),
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        f((&raw const address).cast(), LENGTH)
    }
}
