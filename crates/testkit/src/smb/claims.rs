//! Requests by which an SMB client claims a file: leases, durable handles, locks and names.

use super::command::{CREATE, LOCK, OPLOCK_BREAK, SET_INFO};
use super::{Client, Create, Fields, Handle, number, utf16};

pub const READS: u32 = 1;
pub const HANDLES: u32 = 2;
pub const EVERYTHING: u32 = 7;

pub const SHARED: u32 = 0x11;
pub const EXCLUSIVE: u32 = 0x12;
pub const EXCLUSIVE_WHEN_FREE: u32 = 0x2;
pub const UNLOCK: u32 = 0x4;

pub const DELETE: u32 = 0x1_0000;
pub const DELETE_ON_CLOSE: u32 = 0x1000;
pub const WRITE_THROUGH: u32 = 0x2;

const LEASE_KEY: [u8; 16] = [7; 16];

/// A chain of one create context.
pub fn context(name: &[u8; 4], data: &[u8]) -> Vec<u8> {
    let header = Fields::new().u32(0).u16(16).u16(4).u16(0).u16(24).len32(data.len());
    header.bytes(name).zeros(4).bytes(data).0
}

pub fn lock_request(file: Handle, offset: u64, len: u64, flags: u32) -> Fields {
    Fields::new().u16(48).u16(1).u32(0).bytes(&file).u64(offset).u64(len).u32(flags).u32(0)
}

pub trait Claims {
    /// Asks for everything, and returns what may be cached.
    fn lease(&mut self, create: Create) -> (Handle, u32);
    /// What the next break leaves.
    fn hear_break(&mut self) -> u32;
    fn acknowledge(&mut self, kept: u32);
    fn lock(&mut self, file: Handle, offset: u64, len: u64, flags: u32) -> Result<(), u32>;
    fn rename(&mut self, file: Handle, to: &str) -> Result<(), u32>;
    fn link(&mut self, file: Handle, to: &str) -> Result<(), u32>;
}

impl Claims for Client {
    fn lease(&mut self, create: Create) -> (Handle, u32) {
        let contexts = context(b"RqLs", &Fields::new().bytes(&LEASE_KEY).u32(EVERYTHING).zeros(12));
        let reply = self
            .call(CREATE, &Create { oplock: 0xFF, contexts, ..create }.body())
            .ok()
            .expect("an open");
        let lease = &reply.message[number(reply.body(), 80, 4) + 24..];
        assert_eq!(lease[20], 0, "a break is under way");
        (reply.handle(), lease[16].into())
    }

    fn hear_break(&mut self) -> u32 {
        let notice = self.next_break();
        assert_eq!(notice.body()[8..24], LEASE_KEY);
        notice.body()[28].into()
    }

    fn acknowledge(&mut self, kept: u32) {
        let body = Fields::new().u16(36).zeros(6).bytes(&LEASE_KEY).u32(kept).u64(0);
        self.call(OPLOCK_BREAK, &body).ok().expect("a break under way");
    }

    fn lock(&mut self, file: Handle, offset: u64, len: u64, flags: u32) -> Result<(), u32> {
        self.call(LOCK, &lock_request(file, offset, len, flags)).ok().map(drop)
    }

    fn rename(&mut self, file: Handle, to: &str) -> Result<(), u32> {
        set_name(self, 10, file, to)
    }

    fn link(&mut self, file: Handle, to: &str) -> Result<(), u32> {
        set_name(self, 11, file, to)
    }
}

/// Replaces what has the name.
fn set_name(client: &mut Client, class: u8, file: Handle, to: &str) -> Result<(), u32> {
    let name = utf16(to);
    let information = Fields::new().u8(1).zeros(15).len32(name.len()).bytes(&name);
    set_info(client, class, file, &information)
}

pub fn set_info(
    client: &mut Client,
    class: u8,
    file: Handle,
    information: &[u8],
) -> Result<(), u32> {
    let body = Fields::new().u16(33).u8(1).u8(class).len32(information.len()).u16(96).zeros(6);
    client.call(SET_INFO, &body.bytes(&file).bytes(information)).ok().map(drop)
}
