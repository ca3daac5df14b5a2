//! Asking the kernel whether a table of nftables exists.
//!
//! To list the tables, nft(8) reads every rule of every one, and starts again whenever any changes.
//! With hundreds of tenants that takes seconds, or never ends.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

// From linux/netlink.h, linux/netfilter.h and linux/netfilter/nf_tables.h.
const NLMSG_ERROR: u16 = 2;
const NLM_F_REQUEST: u16 = 1;
const NFT_MSG_GETTABLE: u16 = 10 << 8 | 1;
const NFPROTO_NETDEV: u8 = 5;
const NFTA_TABLE_NAME: u16 = 1;
const HEADER_LEN: u32 = 16;

/// Those of the `netdev` family, in the calling thread's network namespace.
pub(super) struct Tables(OwnedFd);

impl Tables {
    pub(super) fn open() -> io::Result<Self> {
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::NETFILTER));
        Ok(Self(socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    pub(super) fn has(&self, name: &str) -> io::Result<bool> {
        send(&self.0, &request(name)?, SendFlags::empty())?;
        // The rest of the reply is dropped.
        let mut reply = [0; HEADER_LEN as usize + 4];
        recv(&self.0, &mut reply, RecvFlags::empty())?;
        let [_, _, _, _, kind_0, kind_1, .., a, b, c, d] = reply;
        if u16::from_ne_bytes([kind_0, kind_1]) != NLMSG_ERROR {
            return Ok(true);
        }
        match Errno::from_raw_os_error(-i32::from_ne_bytes([a, b, c, d])) {
            Errno::NOENT => Ok(false),
            error => Err(error.into()),
        }
    }
}

fn request(name: &str) -> io::Result<Vec<u8>> {
    let attribute_len = u16::try_from(4 + name.len() + 1).map_err(io::Error::other)?;
    let len = HEADER_LEN + 4 + u32::from(attribute_len).next_multiple_of(4);
    let sequence_and_port = [0; 8];
    let mut message = [
        &len.to_ne_bytes()[..],
        &NFT_MSG_GETTABLE.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_port,
        &[NFPROTO_NETDEV, 0, 0, 0],
        &attribute_len.to_ne_bytes(),
        &NFTA_TABLE_NAME.to_ne_bytes(),
        name.as_bytes(),
    ]
    .concat();
    message.resize(len as usize, 0);
    Ok(message)
}
