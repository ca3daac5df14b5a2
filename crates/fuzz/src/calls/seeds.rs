//! Every procedure of NFS 2 and 3, NFS_ACL, MOUNT, NLM, NSM and rpcbind, with sound arguments.

use super::writing::{call, handle, step, with, xdr};
use super::{Act, BOB, MOUNT, NFS, NFS_ACL, NLM, NSM, ROOT, RPCBIND, SAME_XID, SECOND_LINE};
use crate::input::{Kind, join};
use crate::site::{MAPPED, PLAIN};

/// Among the handles of an export. Those of the second follow those of the first.
pub(crate) const TOP: i8 = 0;
pub(super) const FILE: i8 = 1;
pub(super) const DIR: i8 = 2;
pub(super) const LINK: i8 = 3;
pub(super) const EXPORTS: [i8; 2] = [0, 4];

pub(crate) type Steps = Vec<Vec<u8>>;

pub(super) fn all() -> Vec<Vec<u8>> {
    let mut all = Vec::from_iter(EXPORTS.into_iter().flat_map(of_files));
    all.extend([version_2(), mounts(), bindings(), locks(1), locks(4), shares(), reclaims()]);
    all.iter().map(|steps| join(steps)).collect()
}

/// NFSv3 and NFS_ACL.
pub(crate) fn of_files(export: i8) -> Vec<Steps> {
    let [top, file, dir, link] = [TOP, FILE, DIR, LINK].map(|index| handle(export + index));
    let (new, nfs) = (handle(-1), |procedure, args| call(NFS, 3, procedure, args));
    let mode = xdr![1, 0o755, 0, 0, 0, 0, 0];
    let all_attrs = xdr![1, 0o640, 1, 1000, 1, 1000, 1, 100_u64, 2, 5, 6, 2, 7, 8];
    let acl = |flag: i32| {
        let entries = [(1, 0, 7), (2, 1001, 5), (4, 0, 5), (8, 1002, 4), (16, 0, 7), (32, 0, 0)];
        xdr![6, 6, entries.map(|(tag, id, rights)| xdr![tag | flag, id, rights]).concat()]
    };
    vec![
        vec![nfs(1, xdr![file]), nfs(4, xdr![dir, 63]), nfs(5, xdr![link])],
        vec![nfs(18, xdr![top]), nfs(19, xdr![top]), nfs(20, xdr![file])],
        vec![
            nfs(7, xdr![file, 4090_u64, 10, 0, "some bytes"]),
            nfs(6, xdr![file, 4000_u64, 200]),
            nfs(21, xdr![file, 0_u64, 0]),
            nfs(2, xdr![file, all_attrs, 0]),
        ],
        vec![
            nfs(16, xdr![top, 0_u64, 0_u64, 4096]),
            nfs(17, xdr![top, Kind::Cookie.at(0), 0_u64, 1024, 4096]),
            nfs(3, xdr![dir, ".."]),
        ],
        vec![
            nfs(8, xdr![dir, "new", 1, all_attrs]),
            with(SAME_XID | SECOND_LINE, nfs(1, xdr![new])),
            nfs(15, xdr![new, top, "twin"]),
            nfs(14, xdr![top, "twin", dir, "inner"]),
            nfs(12, xdr![dir, "new"]),
            with(SAME_XID, nfs(12, xdr![dir, "new"])),
        ],
        vec![
            nfs(9, xdr![top, "sub", mode]),
            with(BOB, nfs(8, xdr![dir, "once", 2, 77_u64])),
            with(BOB, nfs(8, xdr![dir, "once", 2, 77_u64])),
            nfs(8, xdr![top, "file", 0, mode]),
            nfs(10, xdr![dir, "path", mode, "../file"]),
            nfs(11, xdr![dir, "pipe", 7, mode]),
            nfs(13, xdr![top, "sub"]),
        ],
        vec![
            call(NFS_ACL, 3, 2, xdr![dir, 5, acl(0), acl(0x1000)]),
            call(NFS_ACL, 3, 1, xdr![dir, 15]),
            nfs(8, xdr![dir, "heir", 0, mode]),
        ],
    ]
}

fn version_2() -> Steps {
    let [top, file, dir, link] = [TOP, FILE, DIR, LINK].map(|index| Kind::BareHandle.at(index));
    let nfs = |procedure, args| call(NFS, 2, procedure, args);
    let attrs = |mode: i32, size: i32| xdr![mode, -1, -1, size, 5, 6, 7, 8];
    let acl = xdr![4, 4, 1, 0, 6, 4, 0, 4, 16, 0, 4, 32, 0, 0];
    vec![
        nfs(1, xdr![file]),
        nfs(2, xdr![file, attrs(0o600, 10)]),
        nfs(4, xdr![dir, "inner"]),
        nfs(5, xdr![link]),
        nfs(8, xdr![file, 0, 8, 0, "some bytes"]),
        nfs(6, xdr![file, 2, 100, 0]),
        nfs(9, xdr![top, "new", attrs(0o100_644, 0)]),
        with(ROOT, nfs(9, xdr![top, "device", attrs(0o020_644, 0x103)])),
        nfs(11, xdr![top, "new", dir, "moved"]),
        nfs(12, xdr![file, dir, "twin"]),
        nfs(10, xdr![dir, "moved"]),
        nfs(13, xdr![top, "path", "dir", attrs(0o777, -1)]),
        nfs(14, xdr![top, "sub", attrs(0o755, -1)]),
        nfs(15, xdr![top, "sub"]),
        nfs(16, xdr![top, 0, 4096]),
        nfs(16, xdr![top, Kind::Cookie.at(2), 4096]),
        nfs(17, xdr![top]),
        call(NFS_ACL, 2, 2, xdr![file, 1, acl, 0, 0]),
        call(NFS_ACL, 2, 1, xdr![file, 15]),
        call(NFS_ACL, 2, 3, xdr![file]),
        call(NFS_ACL, 2, 4, xdr![file, 63]),
    ]
}

fn mounts() -> Steps {
    vec![
        call(MOUNT, 1, 1, xdr!["/plain/dir"]),
        call(MOUNT, 3, 1, xdr!["/deep/mapped/dir/../dir/"]),
        call(MOUNT, 3, 2, xdr![]),
        step(Act::Reload, 0, xdr![]),
        call(MOUNT, 3, 5, xdr![]),
        call(MOUNT, 3, 3, xdr![MAPPED]),
        call(MOUNT, 1, 4, xdr![]),
        step(Act::Raw, 0, xdr![9, 0, 2, MOUNT, 3, 1, 1, 28, 0, "pc", 0, 0, 1, 7, 0, 0, PLAIN]),
    ]
}

fn bindings() -> Steps {
    let mapping = xdr![NFS, 3, "tcp", "127.0.0.1.8.1", "owner"];
    vec![
        call(RPCBIND, 2, 3, xdr![NFS, 3, 6, 0]),
        call(RPCBIND, 2, 4, xdr![]),
        call(RPCBIND, 3, 1, xdr![mapping]),
        call(RPCBIND, 3, 3, xdr![mapping]),
        call(RPCBIND, 4, 9, xdr![MOUNT, 3, "tcp6", "::1.8.1", ""]),
        call(RPCBIND, 4, 4, xdr![]),
    ]
}

pub(super) fn lock(version: u32, host: &str, process: i32, (offset, len): (u32, u32)) -> Vec<u8> {
    let range = if version == 4 { xdr![0, offset, 0, len] } else { xdr![offset, len] };
    xdr![host, handle(FILE), "owner", process, range]
}

fn locks(version: u32) -> Steps {
    let nlm = |procedure, args| call(NLM, version, procedure, xdr!["cookie", args]);
    let (held, wanted) = (lock(version, "one", 1, (10, 100)), lock(version, "two", 2, (50, 0)));
    vec![
        nlm(2, xdr![0, 1, held, 0, 3]),
        nlm(1, xdr![1, wanted]),
        nlm(2, xdr![1, 1, wanted, 0, 3]),
        nlm(3, xdr![1, 1, wanted]),
        nlm(4, xdr![lock(version, "one", 1, (20, 10))]),
        nlm(7, xdr![1, 0, wanted, 0, 3]),
        nlm(4, xdr![held]),
        call(NSM, 1, 6, xdr!["one", 5]),
        call(NLM, version, 15, xdr![8, 1_u64, 0]),
    ]
}

fn shares() -> Steps {
    let share = xdr!["cookie", "one", handle(FILE), "dos", 2, 3, 0];
    vec![
        call(NLM, 3, 20, xdr![share]),
        call(NLM, 3, 22, xdr!["cookie", 0, 1, lock(3, "one", 1, (0, 9)), 0, 0]),
        call(NLM, 3, 21, xdr![share]),
        call(NLM, 4, 23, xdr!["one", 3]),
        call(NSM, 1, 1, xdr!["one"]),
        call(NSM, 1, 2, xdr!["one", "me", NLM, 4, 16, 0_u64, 0_u64]),
    ]
}

fn reclaims() -> Steps {
    let claim = |again: i32| xdr!["cookie", 0, 1, lock(4, "one", 1, (0, 9)), again, 3];
    vec![call(NLM, 4, 2, claim(0)), step(Act::Restart, 0, xdr![]), call(NLM, 4, 2, claim(1))]
}
