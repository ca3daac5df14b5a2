//! Where a client may open further channels (MS-SMB2 3.3.5.15.11).
//!
//! It is told only of the address that it has reached: the others may be another tenant's, or on a
//! network that it should not learn of.

use std::net::IpAddr;

use super::Asked;
use crate::call::Request;
use crate::status::{Result, Status};
use crate::wire::{Command, FileId, Writer};

const QUERY_NETWORK_INTERFACE_INFO: u32 = 0x0014_01FC;
const ENTRY_LEN: usize = 152;
const IPV4: u16 = 0x02;
const IPV6: u16 = 0x17;
/// Bits per second. Clients use it only to choose among addresses.
const NOMINAL_SPEED: u64 = 1_000_000_000;

/// It may come on any tree, and names no file.
pub(crate) fn is_asked(request: &Request) -> bool {
    request.header.command == Command::IOCTL
        && Asked::decode(request).is_ok_and(|asked| asked.code == QUERY_NETWORK_INTERFACE_INFO)
}

pub(crate) fn describe(request: &Request, out: &mut Writer) -> Result<()> {
    let asked = Asked::decode(request)?;
    if asked.file != FileId::NONE {
        return Err(Status::INVALID_PARAMETER);
    } else if asked.room < ENTRY_LEN {
        return Err(Status::BUFFER_TOO_SMALL);
    }
    asked.answer(out, |out| {
        let (next, index, capabilities) = (0, 1, 0);
        out.u32(next).u32(index).u32(capabilities).u32(0).u64(NOMINAL_SPEED);
        match request.link.connection.local().ip().to_canonical() {
            IpAddr::V4(address) => out.u16(IPV4).zeros(2).bytes(&address.octets()),
            IpAddr::V6(address) => out.u16(IPV6).zeros(6).bytes(&address.octets()),
        };
        out.zeros(ENTRY_LEN - out.position());
        Ok(())
    })
}
