//! Every operation of NFSv4 that is served, with sound arguments.

use testkit::client::nfs4::op;
use testkit::client::xdr::length;

use super::seeds::{DIR, EXPORTS, FILE, LINK, Steps, TOP, lock};
use super::writing::{call, handle, opaque, step, with, xdr};
use super::{Act, BOB, NFS, NLM, SECOND_LINE};
use crate::input::{Kind, join};

/// The counters of a session's first slot, an open-owner and a lock-owner.
const SLOT: i8 = 0;
const OPENER: i8 = 1;
const LOCKER: i8 = 2;

pub(super) fn all() -> Vec<Vec<u8>> {
    let mut all = vec![namespace(), opens_of_4_0(), sessions(), delegations(), reclaims()];
    for export in EXPORTS {
        all.extend([descriptions(export), attributes(export), names(export), contents(export)]);
    }
    all.iter().map(|steps| join(steps)).collect()
}

fn compound(minor: u32, operations: &[Vec<u8>]) -> Vec<u8> {
    call(NFS, 4, 1, xdr!["", minor, length(operations), operations.concat()])
}

fn in_session(operations: &[Vec<u8>]) -> Vec<u8> {
    let sequence = xdr![op::SEQUENCE, Kind::Session.at(-1), Kind::Counter.at(SLOT), 0, 0, 0];
    compound(2, &[&[sequence], operations].concat())
}

fn put(index: i8) -> Vec<u8> {
    xdr![op::PUTFH, handle(index)]
}

fn attrs(bitmap: [u32; 3], values: &[u8]) -> Vec<u8> {
    xdr![3, bitmap[0], bitmap[1], bitmap[2], opaque(values)]
}

fn mode() -> Vec<u8> {
    attrs([0, 1 << 1, 0], &xdr![0o755])
}

/// All that can be read.
fn everything() -> Vec<u8> {
    xdr![3, -1, !(1_u32 << 16 | 1 << 22), 0x4_a800]
}

fn anonymous() -> Vec<u8> {
    vec![0; 16]
}

/// `protection` is a `state_protect4_a`.
pub(crate) fn session(protection: Vec<u8>) -> Steps {
    let channel = xdr![0, 70_000, 70_000, 4096, 16, 4, 0];
    let callers = xdr![2, 6, 1, "", "", 1, 0, "pc", 0, 0, 0];
    let creation = xdr![Kind::ClientId.at(-1), 1, 2, channel, channel, 0x4000_0000, callers];
    let maker = xdr![1, "test", "fuzz", 0_u64, 0];
    vec![
        compound(2, &[xdr![op::EXCHANGE_ID, 1_u64, "client", 1, protection, maker]]),
        compound(2, &[xdr![op::CREATE_SESSION, creation]]),
        in_session(&[xdr![op::RECLAIM_COMPLETE, 0]]),
    ]
}

fn client_of_4_0() -> Steps {
    let callback = xdr![0x4000_0000, "tcp", "127.0.0.1.8.1", 1];
    let confirmation = xdr![Kind::ClientId.at(-1), Kind::Confirmation.at(-1)];
    vec![
        compound(0, &[xdr![op::SETCLIENTID, 1_u64, "client", callback]]),
        compound(0, &[xdr![op::SETCLIENTID_CONFIRM, confirmation]]),
    ]
}

/// `rest` is how to create, and the claim.
fn open(access: i32, rest: Vec<u8>) -> Vec<u8> {
    xdr![op::OPEN, Kind::Counter.at(OPENER), access, 0, Kind::ClientId.at(-1), "opener", rest]
}

fn first_lock(kind: i32) -> Vec<u8> {
    let owner = xdr![Kind::Counter.at(LOCKER), Kind::ClientId.at(-1), "locker"];
    xdr![
        op::LOCK,
        kind,
        0,
        10_u64,
        100_u64,
        1,
        Kind::Counter.at(OPENER),
        Kind::StateId.at(-1),
        owner
    ]
}

fn namespace() -> Steps {
    let lookup = |name: &str| xdr![op::LOOKUP, name];
    let listing = xdr![op::READDIR, 0_u64, 0_u64, 4096, 8192, everything()];
    vec![
        compound(0, &[xdr![op::PUTROOTFH], listing, xdr![op::GETATTR, everything()]]),
        compound(0, &[xdr![op::PUTPUBFH], lookup("deep"), xdr![op::GETFH], lookup("mapped")]),
        compound(0, &[put(-1), xdr![op::SECINFO, "mapped"]]),
        compound(0, &[put(DIR), xdr![op::LOOKUPP], xdr![op::LOOKUPP], xdr![op::ACCESS, 63]]),
    ]
}

pub(crate) fn descriptions(export: i8) -> Steps {
    let listing = |cookie| xdr![op::READDIR, cookie, 0_u64, 4096, 8192, everything()];
    vec![
        compound(0, &[put(export + FILE), xdr![op::GETATTR, everything()]]),
        compound(0, &[put(export + TOP), listing(xdr![0_u64])]),
        compound(0, &[put(export + TOP), listing(Kind::Cookie.at(0))]),
        compound(0, &[put(export + LINK), xdr![op::READLINK], xdr![op::ACCESS, 63]]),
    ]
}

fn attributes(export: i8) -> Steps {
    let set = |bitmap, values: Vec<u8>| xdr![op::SETATTR, anonymous(), attrs(bitmap, &values)];
    let all = xdr![9_u64, 0o640, "1000", "1000", 1, 5_u64, 6, 1, 7_u64, 8];
    let aces = [(0, 0, "OWNER@"), (1, 0, "1001"), (0, 64, "1002"), (0, 11, "GROUP@")];
    let aces = aces.map(|(kind, flags, who)| xdr![kind, flags, 0x12_01a7, who]).concat();
    let size = |size: u64| attrs([1 << 4, 0, 0], &xdr![size]);
    let acl = set([1 << 12, 0, 0], xdr![5, aces, 0, 0, 0x12_00a1, "EVERYONE@"]);
    let mut steps = session(xdr![0]);
    steps.extend([
        in_session(&[put(export + FILE), set([1 << 4, 0x41_0032, 0], all)]),
        in_session(&[put(export + FILE), xdr![op::VERIFY, size(9)], xdr![op::NVERIFY, size(1)]]),
        in_session(&[put(export + DIR), acl, xdr![op::GETATTR, everything()]]),
        in_session(&[put(export + FILE), xdr![op::SETXATTR, 0, "shape", "round"]]),
        in_session(&[put(export + FILE), xdr![op::LISTXATTRS, 0_u64, 100]]),
        in_session(&[put(export + FILE), xdr![op::GETXATTR, "shape"]]),
        in_session(&[put(export + FILE), xdr![op::REMOVEXATTR, "colour"]]),
    ]);
    steps
}

fn names(export: i8) -> Steps {
    let [top, file, dir] = [TOP, FILE, DIR].map(|index| put(export + index));
    let (save, restore) = (xdr![op::SAVEFH], xdr![op::RESTOREFH]);
    vec![
        compound(0, &[top.clone(), xdr![op::CREATE, 2, "sub", mode()], xdr![op::GETFH]]),
        with(BOB, compound(0, &[dir.clone(), xdr![op::CREATE, 5, "../file", "path", mode()]])),
        compound(0, &[dir.clone(), xdr![op::CREATE, 7, "pipe", mode()]]),
        compound(0, &[file, save.clone(), dir.clone(), xdr![op::LINK, "twin"], restore]),
        compound(0, &[dir, save, top.clone(), xdr![op::RENAME, "twin", "moved"]]),
        compound(0, &[top, xdr![op::REMOVE, "sub"]]),
    ]
}

pub(crate) fn copying(export: i8) -> Steps {
    let (state, file) = (Kind::StateId.at(-1), put(export + FILE));
    let creation = xdr![1, 3, 77_u64, attrs([0, 0, 1 << 17], &xdr![0o666, 0o22]), 0, "new"];
    let copy = xdr![op::COPY, anonymous(), state, 100_u64, 4000_u64, 200_u64, 1, 1, 0];
    let mut steps = session(xdr![0]);
    steps.extend([
        in_session(&[put(export + DIR), open(0x403, creation), xdr![op::GETFH]]),
        in_session(&[put(-1), xdr![op::WRITE, state, 9000_u64, 0, "some bytes"]]),
        in_session(&[file, xdr![op::SAVEFH], put(-1), copy, xdr![op::COMMIT, 0_u64, 0]]),
    ]);
    steps
}

fn contents(export: i8) -> Steps {
    let (state, mut steps) = (Kind::StateId.at(-1), copying(export));
    steps.extend([
        in_session(&[put(-1), xdr![op::ALLOCATE, state, 0_u64, 12_000_u64]]),
        in_session(&[put(-1), xdr![op::DEALLOCATE, state, 100_u64, 8192_u64]]),
        in_session(&[put(-1), xdr![op::SEEK, state, 0_u64, 1], xdr![op::READ, state, 9_u64, 99]]),
        in_session(&[put(-1), first_lock(2)]),
        in_session(&[put(-1), xdr![op::LOCKU, 2, 0, state, 0_u64, u64::MAX]]),
        in_session(&[xdr![op::TEST_STATEID, 2, state, anonymous()], xdr![op::FREE_STATEID, state]]),
        in_session(&[put(-1), xdr![op::CLOSE, 0, Kind::StateId.at(0)]]),
    ]);
    steps
}

fn opens_of_4_0() -> Steps {
    let (state, client) = (Kind::StateId.at(-1), Kind::ClientId.at(-1));
    let [opener, locker] = [OPENER, LOCKER].map(|counter| Kind::Counter.at(counter));
    let on_file = |operation| compound(0, &[put(FILE), operation]);
    let mut steps = client_of_4_0();
    steps.extend([
        compound(0, &[put(TOP), open(1, xdr![1, 0, mode(), 0, "file"])]),
        on_file(xdr![op::OPEN_CONFIRM, state, opener]),
        compound(0, &[put(TOP), open(3, xdr![0, 0, "file"])]),
        on_file(first_lock(2)),
        on_file(xdr![op::LOCK, 1, 0, 50_u64, 10_u64, 0, state, locker]),
        on_file(xdr![op::LOCKT, 2, 0_u64, u64::MAX, client, "other"]),
        on_file(xdr![op::LOCKU, 2, locker, state, 0_u64, 1000_u64]),
        compound(0, &[xdr![op::RELEASE_LOCKOWNER, client, "locker"], xdr![op::RENEW, client]]),
        on_file(xdr![op::OPEN_DOWNGRADE, Kind::StateId.at(2), opener, 1, 0]),
        on_file(xdr![op::CLOSE, opener, state]),
        // The same again, with the number that it has used up.
        on_file(xdr![op::CLOSE, 6, state]),
        compound(0, &[put(DIR), open(2, xdr![1, 2, 77_u64, 0, "once"])]),
    ]);
    steps
}

fn sessions() -> Steps {
    let id = Kind::Session.at(-1);
    let kept = compound(1, &[xdr![op::SEQUENCE, id, 1, 1, 1, 1], put(TOP), xdr![op::GETFH]]);
    let mut steps = session(xdr![0]);
    steps.extend([
        kept.clone(),
        kept,
        compound(1, &[xdr![op::EXCHANGE_ID, 1_u64, "client", 1 << 30, 0, 0]]),
        with(SECOND_LINE, compound(1, &[xdr![op::BIND_CONN_TO_SESSION, id, 3, 0]])),
        in_session(&[xdr![op::BACKCHANNEL_CTL, 0x4000_0001, 1, 0]]),
        in_session(&[put(DIR), xdr![op::SECINFO_NO_NAME, 1]]),
        compound(1, &[xdr![op::DESTROY_SESSION, id]]),
        compound(1, &[xdr![op::DESTROY_CLIENTID, Kind::ClientId.at(-1)]]),
    ]);
    steps
}

fn delegations() -> Steps {
    let (delegation, rival) = (Kind::StateId.at(1), lock(4, "rival", 1, (0, 0)));
    let results = xdr![0, "", 2, 11, 0, Kind::Session.at(-1), 1, 0, 0, 0, 13, 0];
    let mut steps = session(xdr![0]);
    steps.extend([
        in_session(&[put(FILE), open(0x101, xdr![0, 4])]),
        in_session(&[put(FILE), open(1, xdr![0, 5, delegation])]),
        in_session(&[put(FILE), xdr![op::DELEGRETURN, delegation]]),
        in_session(&[put(FILE), open(3, xdr![0, 4])]),
        // The client is called back once the lock that it waits for is free.
        call(NLM, 4, 2, xdr!["cookie", 0, 1, rival, 0, 3]),
        in_session(&[put(FILE), first_lock(4)]),
        call(NLM, 4, 4, xdr!["cookie", rival]),
        step(Act::Answer, 0, xdr![1, 0, 0, 0, 0, results]),
    ]);
    steps
}

fn reclaims() -> Steps {
    let confirm = xdr![op::OPEN_CONFIRM, Kind::StateId.at(-1), Kind::Counter.at(OPENER)];
    let before = [put(TOP), open(3, xdr![0, 0, "file"])];
    let mut steps = client_of_4_0();
    steps.extend([compound(0, &before), compound(0, &[put(FILE), confirm])]);
    steps.push(step(Act::Restart, 0, xdr![]));
    steps.extend(client_of_4_0());
    steps.push(compound(0, &[put(FILE), open(3, xdr![0, 1, 0])]));
    steps
}
