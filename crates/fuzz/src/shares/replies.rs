//! What every reply must be like (MS-SMB2 2.2).

use testkit::smb::command::{
    CHANGE_NOTIFY, CREATE, IOCTL, NEGOTIATE, OPLOCK_BREAK, QUERY_DIRECTORY, QUERY_INFO, READ,
    SESSION_SETUP,
};
use testkit::smb::status::{CANCELLED, MORE_PROCESSING_REQUIRED, SUCCESS};
use testkit::smb::{Reply, number};

use crate::Refusals;
use crate::input::{Kind, Known};

/// The structure sizes, by command. CANCEL has no reply.
const SIZES: [usize; 18] = [65, 9, 4, 16, 4, 89, 60, 4, 17, 17, 4, 49, 0, 4, 9, 9, 9, 2];
const BREAK_SIZES: [usize; 3] = [24, 36, 44];
const ERROR_SIZE: usize = 9;

pub(super) fn split(mut record: &[u8]) -> Vec<Reply> {
    let mut replies = Vec::new();
    while !record.is_empty() {
        assert!(record.starts_with(b"\xFESMB\x40\0") && record[16] & 1 != 0, "no reply's header");
        let next = number(record, 20, 4);
        assert!(next.is_multiple_of(8) && next < record.len(), "a next reply that is out of place");
        let message = record.split_off(..if next == 0 { record.len() } else { next });
        let message = message.expect("a length within the record").to_vec();
        let status = number(&message, 8, 4).try_into().expect("four bytes");
        let reply = Reply { status, message_id: number(&message, 24, 8) as u64, message };
        check(&reply);
        replies.push(reply);
    }
    replies
}

pub(super) fn learn(reply: &Reply, known: &mut Known, refusals: &mut Refusals) {
    match (command(reply), reply.status) {
        (CREATE, SUCCESS) => known.learn(Kind::FileId, &reply.handle()),
        (_, ..0xC000_0000 | MORE_PROCESSING_REQUIRED | CANCELLED) => {}
        (command, status) => {
            refusals.note(format_args!("{} {command} {status:#x}", reply.message_id))
        }
    }
}

fn command(reply: &Reply) -> u16 {
    u16::from_le_bytes([reply.message[12], reply.message[13]])
}

fn check(reply: &Reply) {
    let (command, body) = (command(reply), reply.body());
    let size = number(body, 0, 2);
    let is_usual = match command {
        OPLOCK_BREAK => BREAK_SIZES.contains(&size),
        _ => SIZES.get(usize::from(command)) == Some(&size),
    };
    let is_error = reply.status != SUCCESS && size == ERROR_SIZE;
    assert!((is_usual || is_error) && body.len() >= size & !1, "a reply of the wrong size");
    let (offset, len) = match command {
        _ if is_error => return,
        NEGOTIATE => (number(body, 56, 2), number(body, 58, 2)),
        SESSION_SETUP => (number(body, 4, 2), number(body, 6, 2)),
        CREATE => (number(body, 80, 4), number(body, 84, 4)),
        READ => (number(body, 2, 1), number(body, 4, 4)),
        IOCTL => (number(body, 32, 4), number(body, 36, 4)),
        QUERY_DIRECTORY | CHANGE_NOTIFY | QUERY_INFO => (number(body, 2, 2), number(body, 4, 4)),
        _ => return,
    };
    let mut buffer = reply.message.get(offset..offset + len).expect("a buffer within its reply");
    if matches!(command, CREATE | QUERY_DIRECTORY | CHANGE_NOTIFY) && !buffer.is_empty() {
        while let next @ 1.. = number(buffer, 0, 4) {
            assert!(next.is_multiple_of(4) && next < buffer.len(), "an entry that is out of place");
            buffer = &buffer[next..];
        }
    }
}
