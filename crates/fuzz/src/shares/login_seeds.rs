//! Each way to negotiate and to log in.

use testkit::smb::command::{ECHO, IOCTL, LOGOFF, NEGOTIATE, TREE_CONNECT};
use testkit::smb::{Fields, utf16};

use super::seeds::{control, step, tree_connect};
use super::tokens::{
    BIND, NTLM, OFFERED, TICKET, answer, negotiate, ntlm_answer, ntlm_negotiate, offer,
};
use super::{RAW, SEALED, SECOND_LINE, SIGNED, TOKEN};
use crate::input::join;

pub(super) fn all() -> Vec<Vec<u8>> {
    let agree = |dialects: &[u16]| step(0, NEGOTIATE, 0, &negotiate(dialects, &[]));
    let token = |how: u8, token: &[u8]| step(0, TOKEN, how, token);
    let connect = |flags| step(flags, TREE_CONNECT, 0, &tree_connect("plain"));
    let pairs = Fields::new().u16(1).u16(4).bytes(&utf16("pc")).u16(6).u16(4).u32(0);
    let (first, last) = (ntlm_negotiate(), ntlm_answer("alice", &pairs));
    let log_in = |dialect| vec![agree(&[dialect]), token(0, &first), token(0, &last)];

    let contexts: [(u16, &[u8]); 2] = [(8, &[2, 0, 2, 0, 1, 0]), (5, b"p\0c\0")];
    let dialects = b"\x02NT LM 0.12\0\x02SMB 2.002\0\x02SMB 2.???\0";
    let smb1 = Fields::new().bytes(b"\xFFSMB\x72").zeros(28).len16(dialects.len()).bytes(dialects);
    let header = Fields::new().bytes(b"\xFESMB").u16(64).zeros(8).u16(8).zeros(48);
    let as_offered = Fields::new().u32(0x4E).bytes(&[7; 16]).u16(1).u16(1).u16(0x300);
    let validation = step(SIGNED, IOCTL, 0, &control(0x14_0204, &[0xFF; 16], &as_offered));
    let empty = |flags, command| step(flags, command, 0, &[4, 0, 0, 0]);
    let binding = [
        step(SECOND_LINE, NEGOTIATE, 0, &negotiate(&[0x311], &[])),
        step(SECOND_LINE, TOKEN, BIND, &first),
        step(SECOND_LINE, TOKEN, BIND, &last),
    ];
    // Both sides must ask for the exchange of keys.
    let (mut asking, mut exchanging) = (first.clone(), last.clone());
    (asking[15], exchanging[63]) = (0x60, 0x60);
    let all = [
        vec![agree(&[0x210]), token(0, &asking), token(0, &exchanging)],
        [&log_in(0x311)[..], &[connect(SIGNED), empty(SEALED, ECHO), empty(SEALED, LOGOFF)]]
            .concat(),
        [&log_in(0x300)[..], &[connect(SIGNED), validation]].concat(),
        [&log_in(0x202)[..], &[token(0, &first), token(0, &last), connect(SIGNED)]].concat(),
        [&log_in(0x311)[..], &binding].concat(),
        vec![agree(&[0x210]), token(0, &offer(&[NTLM], &first)), token(0, &answer(&last, &[]))],
        vec![
            agree(&[0x302]),
            token(0, &offer(&[b"\x2b\x06", NTLM], b"?")),
            token(0, &answer(&first, &[1; 16])),
        ],
        vec![agree(&[0x311]), token(0, &first), token(0, &ntlm_answer("", &[])), connect(0)],
        vec![agree(&[0x302]), token(TICKET | OFFERED, &[0; 32]), connect(0)],
        vec![agree(&[0x311]), token(TICKET, &[0; 32])],
        vec![step(0, RAW, 0, &smb1), step(0, NEGOTIATE, 0, &negotiate(&[0x202, 0x311], &contexts))],
        vec![step(0, RAW, 0, &header.bytes(&negotiate(&[0x300, 0x311], &contexts)))],
    ];
    all.iter().map(|steps| join(steps)).collect()
}
