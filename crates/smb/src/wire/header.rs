//! What every message starts with (MS-SMB2 2.2.1).

use std::ops::Range;

use super::Reader;
use crate::status::{Result, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Command(pub u16);

impl Command {
    pub(crate) const NEGOTIATE: Self = Self(0);
    pub(crate) const SESSION_SETUP: Self = Self(1);
    pub(crate) const LOGOFF: Self = Self(2);
    pub(crate) const TREE_CONNECT: Self = Self(3);
    pub(crate) const TREE_DISCONNECT: Self = Self(4);
    pub(crate) const CREATE: Self = Self(5);
    pub(crate) const CLOSE: Self = Self(6);
    pub(crate) const FLUSH: Self = Self(7);
    pub(crate) const READ: Self = Self(8);
    pub(crate) const WRITE: Self = Self(9);
    pub(crate) const LOCK: Self = Self(10);
    pub(crate) const IOCTL: Self = Self(11);
    pub(crate) const CANCEL: Self = Self(12);
    pub(crate) const ECHO: Self = Self(13);
    pub(crate) const QUERY_DIRECTORY: Self = Self(14);
    pub(crate) const CHANGE_NOTIFY: Self = Self(15);
    pub(crate) const QUERY_INFO: Self = Self(16);
    pub(crate) const SET_INFO: Self = Self(17);
    pub(crate) const OPLOCK_BREAK: Self = Self(18);
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Flags: u32 {
        const RESPONSE = 0x1;
        const ASYNC = 0x2;
        const RELATED = 0x4;
        const SIGNED = 0x8;
        const PRIORITY = 0x70;
        const DFS = 0x1000_0000;
        const REPLAY = 0x2000_0000;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub credit_charge: u16,
    /// A request has its channel sequence here.
    pub status: Status,
    pub command: Command,
    /// Asked for, or granted.
    pub credits: u16,
    pub flags: Flags,
    pub next_command: u32,
    pub message_id: u64,
    /// With `ASYNC`, this and the tree id are the halves of the async id.
    pub process_id: u32,
    pub tree_id: u32,
    pub session_id: u64,
}

impl Header {
    pub(crate) const LEN: usize = 64;
    pub(crate) const MAGIC: [u8; 4] = *b"\xFESMB";
    pub(crate) const SIGNATURE: Range<usize> = 48..64;

    /// Of a message that answers no request.
    pub(crate) fn unsolicited(command: Command) -> Self {
        Self {
            credit_charge: 0,
            status: Status::SUCCESS,
            command,
            credits: 0,
            flags: Flags::RESPONSE,
            next_command: 0,
            message_id: u64::MAX,
            process_id: 0,
            tree_id: 0,
            session_id: 0,
        }
    }

    pub(crate) fn decode(message: &[u8]) -> Result<Self> {
        let mut from = Reader::new(Reader::new(message).bytes(Self::LEN)?);
        if from.array()? != Self::MAGIC || usize::from(from.u16()?) != Self::LEN {
            return Err(Status::INVALID_PARAMETER);
        }
        Ok(Self {
            credit_charge: from.u16()?,
            status: Status(from.u32()?),
            command: Command(from.u16()?),
            credits: from.u16()?,
            flags: Flags::from_bits_truncate(from.u32()?),
            next_command: from.u32()?,
            message_id: from.u64()?,
            process_id: from.u32()?,
            tree_id: from.u32()?,
            session_id: from.u64()?,
        })
    }

    /// With no signature.
    pub(crate) fn encode(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..4].copy_from_slice(&Self::MAGIC);
        bytes[4] = 64;
        bytes[6..8].copy_from_slice(&self.credit_charge.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.status.0.to_le_bytes());
        bytes[12..14].copy_from_slice(&self.command.0.to_le_bytes());
        bytes[14..16].copy_from_slice(&self.credits.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.flags.bits().to_le_bytes());
        bytes[20..24].copy_from_slice(&self.next_command.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.message_id.to_le_bytes());
        bytes[32..36].copy_from_slice(&self.process_id.to_le_bytes());
        bytes[36..40].copy_from_slice(&self.tree_id.to_le_bytes());
        bytes[40..48].copy_from_slice(&self.session_id.to_le_bytes());
        bytes
    }

    pub(crate) fn async_id(&self) -> Option<u64> {
        let id = u64::from(self.tree_id) << 32 | u64::from(self.process_id);
        self.flags.contains(Flags::ASYNC).then_some(id)
    }

    pub(crate) fn set_async_id(&mut self, id: u64) {
        let [a, b, c, d, high @ ..] = id.to_le_bytes();
        self.process_id = u32::from_le_bytes([a, b, c, d]);
        self.tree_id = u32::from_le_bytes(high);
        self.flags |= Flags::ASYNC;
    }
}
