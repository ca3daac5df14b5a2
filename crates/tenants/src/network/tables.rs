//! Talking to nftables without nft(8), for what is done every few seconds.
//!
//! To list the tables, nft(8) reads every rule of every one, and starts again whenever any changes.
//! With hundreds of tenants that takes seconds, or never ends.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

use crate::netlink::{
    HEADER_LEN, NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLMSG_DONE, NLMSG_ERROR, attribute, exchange,
    request,
};

// From linux/netlink.h, linux/netfilter.h and linux/netfilter/nf_tables.h.
const NLA_F_NESTED: u16 = 0x8000;
const NFNL_MSG_BATCH_BEGIN: u16 = 16;
const NFNL_MSG_BATCH_END: u16 = 17;
const NFNL_SUBSYS_NFTABLES: u8 = 10;
const NFT_MSG_GETTABLE: u16 = 10 << 8 | 1;
const NFT_MSG_NEWSETELEM: u16 = 10 << 8 | 12;
const NFT_MSG_GETSETELEM: u16 = 10 << 8 | 13;
const NFT_MSG_DELSETELEM: u16 = 10 << 8 | 14;
const NFPROTO_NETDEV: u8 = 5;
const NFTA_TABLE_NAME: u16 = 1;
const NFTA_SET_ELEM_LIST_TABLE: u16 = 1;
const NFTA_SET_ELEM_LIST_SET: u16 = 2;
const NFTA_SET_ELEM_LIST_ELEMENTS: u16 = 3 | NLA_F_NESTED;
const NFTA_LIST_ELEM: u16 = 1 | NLA_F_NESTED;
const NFTA_SET_ELEM_KEY: u16 = 1 | NLA_F_NESTED;
const NFTA_SET_ELEM_TIMEOUT: u16 = 4;
const NFTA_DATA_VALUE: u16 = 1;

/// The kernel counts in ticks, and takes a time-out of none for an element that never expires.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(20);

/// Those of the `netdev` family, in the calling thread's network namespace.
pub(super) struct Tables(OwnedFd);

impl Tables {
    pub(super) fn open() -> io::Result<Self> {
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::NETFILTER));
        Ok(Self(socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    pub(super) fn has(&self, name: &str) -> io::Result<bool> {
        match exchange(&self.0, &message(NFT_MSG_GETTABLE, 0, &text(NFTA_TABLE_NAME, name)?)?) {
            Ok(()) => Ok(true),
            Err(Errno::NOENT) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// In one step, empties a set of 32-bit numbers and gives it 0 for `time`.
    pub(super) fn keep_only_zero(&self, table: &str, set: &str, time: Duration) -> io::Result<()> {
        let set =
            [text(NFTA_SET_ELEM_LIST_TABLE, table)?, text(NFTA_SET_ELEM_LIST_SET, set)?].concat();
        let mut batch = message(NFNL_MSG_BATCH_BEGIN, 0, &[])?;
        if time < SHORTEST_TIMEOUT {
            batch.extend(message(NFT_MSG_DELSETELEM, NLM_F_ACK, &set)?);
        } else {
            let milliseconds = u64::try_from(time.as_millis()).map_err(io::Error::other)?;
            let key = attribute(NFTA_SET_ELEM_KEY, &attribute(NFTA_DATA_VALUE, &[0; 4])?)?;
            let timeout = attribute(NFTA_SET_ELEM_TIMEOUT, &milliseconds.to_be_bytes())?;
            let element = attribute(NFTA_LIST_ELEM, &[key, timeout].concat())?;
            let elements = attribute(NFTA_SET_ELEM_LIST_ELEMENTS, &element)?;
            batch.extend(message(NFT_MSG_DELSETELEM, 0, &set)?);
            let flags = NLM_F_CREATE | NLM_F_ACK;
            batch.extend(message(NFT_MSG_NEWSETELEM, flags, &[set, elements].concat())?);
        }
        batch.extend(message(NFNL_MSG_BATCH_END, 0, &[])?);
        Ok(exchange(&self.0, &batch)?)
    }

    /// The keys of up to `most` of a set's elements. The rest of the answer goes with the socket.
    pub(super) fn keys(self, table: &str, set: &str, most: usize) -> io::Result<Vec<Vec<u8>>> {
        let set = [text(NFTA_SET_ELEM_LIST_TABLE, table)?, text(NFTA_SET_ELEM_LIST_SET, set)?];
        send(
            &self.0,
            &message(NFT_MSG_GETSETELEM, NLM_F_DUMP, &set.concat())?,
            SendFlags::empty(),
        )?;
        // The kernel makes no part of an answer longer than this.
        let (mut keys, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
        loop {
            let (length, _) = recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..length];
            while let Some(&[a, b, c, d, kind_0, kind_1]) = rest.first_chunk() {
                let length = u32::from_ne_bytes([a, b, c, d]) as usize;
                let body = rest.get(HEADER_LEN..length).and_then(<[u8]>::split_first_chunk);
                let (start, attributes) = body.ok_or(io::ErrorKind::InvalidData)?;
                match (u16::from_ne_bytes([kind_0, kind_1]), i32::from_ne_bytes(*start)) {
                    (NLMSG_ERROR | NLMSG_DONE, code @ ..0) => {
                        return Err(io::Error::from_raw_os_error(-code));
                    }
                    (NLMSG_ERROR | NLMSG_DONE, _) => return Ok(keys),
                    _ if keys.len() >= most => return Ok(keys),
                    _ => {}
                }
                let found = values(attributes, NFTA_SET_ELEM_LIST_ELEMENTS)
                    .flat_map(|elements| values(elements, NFTA_LIST_ELEM))
                    .flat_map(|element| values(element, NFTA_SET_ELEM_KEY))
                    .flat_map(|key| values(key, NFTA_DATA_VALUE));
                keys.extend(found.take(most - keys.len()).map(<[u8]>::to_vec));
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

fn message(kind: u16, flags: u16, attributes: &[u8]) -> io::Result<Vec<u8>> {
    request(kind, flags, &[&[NFPROTO_NETDEV, 0, 0, NFNL_SUBSYS_NFTABLES], attributes].concat())
}

/// Those of the attributes that are of the kind `wanted`.
fn values(mut attributes: &[u8], wanted: u16) -> impl Iterator<Item = &[u8]> {
    let each = std::iter::from_fn(move || {
        let &[a, b, kind_0, kind_1] = attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(4..length)?;
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([kind_0, kind_1]), value))
    });
    each.filter(move |(kind, _)| kind | NLA_F_NESTED == wanted | NLA_F_NESTED)
        .map(|(_, value)| value)
}

fn text(kind: u16, text: &str) -> io::Result<Vec<u8>> {
    attribute(kind, &[text.as_bytes(), &[0]].concat())
}
