//! The shape of every reply, from the RFCs. Reading one checks it, and learns its handles and ids.

use testkit::client::nfs4::{Status, op};
use testkit::client::rpc::Call;
use testkit::client::xdr::Reader;

use self::Part::{All, Array, Bool, Choice, Handle, Keep, List, Maybe, Opaque, Words};
use super::{MOUNT, NFS, NFS_ACL, NLM, NSM};
use crate::input::{Kind, Known};

type Shape = &'static [Part];

#[derive(Clone, Copy)]
enum Part {
    Words(usize),
    Bool,
    Opaque,
    Handle,
    /// So many words, for a placeholder.
    Keep(Kind, usize),
    All(Shape),
    Maybe(Shape),
    List(Shape),
    Array(Shape),
    /// A union. Its other arms are empty.
    Choice(&'static [(u32, Shape)]),
}

const NOTHING: Shape = &[];
const COOKIE: Part = Keep(Kind::Cookie, 2);
const ATTRS_2: Part = Words(17);
const HANDLE_2: Part = Keep(Kind::BareHandle, 8);
const AFTER: Part = Maybe(&[Words(21)]);
const AROUND: Part = All(&[Maybe(&[Words(6)]), AFTER]);
const ACLS: Part = All(&[Words(2), Array(&[Words(3)]), Words(1), Array(&[Words(3)])]);
const BITMAP: Part = Array(&[Words(1)]);
const CHANGE: Part = All(&[Bool, Words(4)]);
const STATE: Part = Keep(Kind::StateId, 4);
const CLIENT: Part = Keep(Kind::ClientId, 2);
const CHANNEL: Part = All(&[Words(6), BITMAP]);
const DELEGATION: Part =
    Choice(&[(1, &[STATE, Bool, Words(3), Opaque]), (3, &[Choice(&[(1, &[Bool]), (2, &[Bool])])])]);

/// Returns the status, which is 0 for a procedure that has none.
pub(super) fn read(call: &Call, reply: &mut Reader, known: &mut Known) -> u32 {
    let (version, procedure) = (call.program.version, call.procedure);
    let (success, failure): (Shape, Shape) = match (call.program.number, version, procedure) {
        (_, _, 0) | (NFS, 2, 3 | 7) => return 0,
        (NFS, 4, _) => return compound(reply, known),
        (NFS, 3, _) => nfs3(procedure),
        (NFS, ..) => (nfs2(procedure), NOTHING),
        (NFS_ACL, 3, 1) => (&[AFTER, ACLS], &[AFTER]),
        (NFS_ACL, 3, _) => (&[AFTER], &[AFTER]),
        (NFS_ACL, _, 1) => (&[ATTRS_2, ACLS], NOTHING),
        (NFS_ACL, _, 4) => (&[ATTRS_2, Words(1)], NOTHING),
        (NFS_ACL, ..) => (&[ATTRS_2], NOTHING),
        (MOUNT, 3, 1) => (&[Handle, BITMAP], NOTHING),
        (MOUNT, _, 1) => (&[HANDLE_2], NOTHING),
        (NLM, _, 1..=5 | 20..=22) => return nlm(version, procedure, reply, known),
        (number, ..) => {
            follow(without_status(number, version, procedure), reply, known);
            return 0;
        }
    };
    let status = reply.u32();
    follow(if status == 0 { success } else { failure }, reply, known);
    status
}

fn follow(shape: Shape, reply: &mut Reader, known: &mut Known) {
    for part in shape {
        match *part {
            Words(count) => (0..count).for_each(|_| _ = reply.u32()),
            Bool => _ = reply.bool(),
            Opaque => _ = reply.opaque(),
            Handle => known.learn(Kind::BareHandle, &reply.opaque()),
            Keep(kind, count) => {
                let words = (0..count).flat_map(|_| reply.u32().to_be_bytes());
                known.learn(kind, &Vec::from_iter(words));
            }
            All(inner) => follow(inner, reply, known),
            Maybe(inner) => _ = reply.option(|reply| follow(inner, reply, known)),
            List(inner) => _ = reply.list(|reply| follow(inner, reply, known)),
            Array(inner) => (0..reply.u32()).for_each(|_| follow(inner, reply, known)),
            Choice(arms) => {
                let chosen = reply.u32();
                let arm = arms.iter().find(|(number, _)| *number == chosen);
                follow(arm.map_or(NOTHING, |(_, inner)| inner), reply, known);
            }
        }
    }
}

fn without_status(program: u32, version: u32, procedure: u32) -> Shape {
    match (program, version, procedure) {
        (MOUNT, _, 2) => &[List(&[Opaque, Opaque])],
        (MOUNT, _, 5) => &[List(&[Opaque, List(&[Opaque])])],
        (NSM, _, 1 | 2) => &[Words(2)],
        (NSM, _, 3 | 4) => &[Words(1)],
        (MOUNT | NLM | NSM, ..) => NOTHING,
        (_, _, 1 | 2) => &[Bool],
        (_, 2, 3) => &[Words(1)],
        (_, 2, 4) => &[List(&[Words(4)])],
        (_, _, 4) => &[List(&[Words(2), Opaque, Opaque, Opaque])],
        _ => &[Opaque],
    }
}

fn nfs2(procedure: u32) -> Shape {
    match procedure {
        1 | 2 | 8 => &[ATTRS_2],
        4 | 9 | 14 => &[HANDLE_2, ATTRS_2],
        5 => &[Opaque],
        6 => &[ATTRS_2, Opaque],
        16 => &[List(&[Words(1), Opaque, Keep(Kind::Cookie, 1)]), Bool],
        17 => &[Words(5)],
        _ => NOTHING,
    }
}

fn nfs3(procedure: u32) -> (Shape, Shape) {
    let success: Shape = match procedure {
        1 => &[Words(21)],
        3 => &[Handle, AFTER, AFTER],
        4 => &[AFTER, Words(1)],
        5 => &[AFTER, Opaque],
        6 => &[AFTER, Words(1), Bool, Opaque],
        7 => &[AROUND, Words(4)],
        8..=11 => &[Maybe(&[Handle]), AFTER, AROUND],
        14 => &[AROUND, AROUND],
        15 => &[AFTER, AROUND],
        16 => &[AFTER, Words(2), List(&[Words(2), Opaque, COOKIE]), Bool],
        17 => &[AFTER, Words(2), List(&[Words(2), Opaque, COOKIE, AFTER, Maybe(&[Handle])]), Bool],
        18 => &[AFTER, Words(13)],
        19 => &[AFTER, Words(12)],
        20 => &[AFTER, Words(2), Bool, Bool, Bool, Bool],
        21 => &[AROUND, Words(2)],
        _ => &[AROUND],
    };
    match procedure {
        1 => (success, NOTHING),
        14 | 15 => (success, success),
        2 | 7..=13 | 21 => (success, &[AROUND]),
        _ => (success, &[AFTER]),
    }
}

/// A conflict is an answer, and no refusal.
fn nlm(version: u32, procedure: u32, reply: &mut Reader, known: &mut Known) -> u32 {
    const DENIED: u32 = 1;
    const BLOCKED: u32 = 3;
    let (_cookie, status) = (reply.opaque(), reply.u32());
    let rest: Shape = match (procedure, status, version) {
        (1, DENIED, 4) => &[Bool, Words(1), Opaque, Words(4)],
        (1, DENIED, _) => &[Bool, Words(1), Opaque, Words(2)],
        (20 | 21, ..) => &[Words(1)],
        _ => NOTHING,
    };
    follow(rest, reply, known);
    if matches!(status, DENIED | BLOCKED) { 0 } else { status }
}

fn compound(reply: &mut Reader, known: &mut Known) -> u32 {
    let (overall, _tag) = (Status(reply.u32()), reply.opaque());
    for left in (0..reply.u32()).rev() {
        let (opcode, status) = (reply.u32(), Status(reply.u32()));
        // Arguments may end where an operation's number is due.
        let is_cut_short = overall == Status::BADXDR && status == Status::OK;
        let due = if left > 0 || is_cut_short { Status::OK } else { overall };
        assert_eq!(status, due, "operation {opcode} belies its compound");
        follow(operation(opcode, status), reply, known);
    }
    if overall == Status::DENIED { 0 } else { overall.0 }
}

fn operation(opcode: u32, status: Status) -> Shape {
    match (opcode, status) {
        (op::SETATTR, _) => return &[BITMAP],
        (op::LOCK | op::LOCKT, Status::DENIED) => return &[Words(7), Opaque],
        (op::SETCLIENTID, Status::CLID_INUSE) => return &[Opaque, Opaque],
        (_, Status::OK) => {}
        _ => return NOTHING,
    }
    match opcode {
        op::ACCESS | op::COMMIT => &[Words(2)],
        op::CLOSE | op::WRITE => &[Words(4)],
        op::CREATE => &[CHANGE, BITMAP],
        op::GETATTR => &[BITMAP, Opaque],
        op::GETFH => &[Handle],
        op::LINK | op::REMOVE | op::SETXATTR | op::REMOVEXATTR => &[CHANGE],
        op::LOCK | op::LOCKU | op::OPEN_CONFIRM | op::OPEN_DOWNGRADE => &[STATE],
        op::OPEN => &[STATE, CHANGE, Words(1), BITMAP, DELEGATION],
        op::READ => &[Bool, Opaque],
        op::READDIR => &[Words(2), List(&[COOKIE, Opaque, BITMAP, Opaque]), Bool],
        op::READLINK | op::GETXATTR => &[Opaque],
        op::RENAME => &[CHANGE, CHANGE],
        op::SECINFO | op::SECINFO_NO_NAME => &[Array(&[Choice(&[(6, &[Opaque, Words(2)])])])],
        op::SETCLIENTID => &[CLIENT, Keep(Kind::Confirmation, 2)],
        op::BIND_CONN_TO_SESSION => &[Words(5), Bool],
        op::EXCHANGE_ID => &[
            CLIENT,
            Words(2),
            Choice(&[(1, &[BITMAP, BITMAP])]),
            Words(2),
            Opaque,
            Opaque,
            Array(&[Opaque, Opaque, Words(3)]),
        ],
        op::CREATE_SESSION => &[Keep(Kind::Session, 4), Words(2), CHANNEL, CHANNEL],
        op::SEQUENCE => &[Words(9)],
        op::TEST_STATEID => &[BITMAP],
        op::COPY => &[Array(&[Words(4)]), Words(5), Bool, Bool],
        op::SEEK => &[Bool, Words(2)],
        op::LISTXATTRS => &[Words(2), Array(&[Opaque]), Bool],
        _ => NOTHING,
    }
}
