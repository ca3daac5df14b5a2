//! NFSv3's procedures and types (RFC 1813), as a client sees them.

use rpc::client::Procedure;
use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{Attrs, Before, Device, Error, Kind, SetAttrs, SetTime, Time, mode};

pub(super) const NFS: u32 = 100_003;
pub(super) const VERSION: u32 = 3;

pub(super) const GETATTR: Procedure = nfs(1);
pub(super) const SETATTR: Procedure = nfs(2);
pub(super) const LOOKUP: Procedure = nfs(3);
pub(super) const ACCESS: Procedure = nfs(4);
pub(super) const READLINK: Procedure = nfs(5);
pub(super) const READ: Procedure = nfs(6);
pub(super) const WRITE: Procedure = nfs(7);
pub(super) const CREATE: Procedure = nfs(8);
pub(super) const MKDIR: Procedure = nfs(9);
pub(super) const SYMLINK: Procedure = nfs(10);
pub(super) const MKNOD: Procedure = nfs(11);
pub(super) const REMOVE: Procedure = nfs(12);
pub(super) const RMDIR: Procedure = nfs(13);
pub(super) const RENAME: Procedure = nfs(14);
pub(super) const LINK: Procedure = nfs(15);
pub(super) const READDIR: Procedure = nfs(16);
pub(super) const READDIRPLUS: Procedure = nfs(17);
pub(super) const FSSTAT: Procedure = nfs(18);
pub(super) const FSINFO: Procedure = nfs(19);
pub(super) const PATHCONF: Procedure = nfs(20);
pub(super) const COMMIT: Procedure = nfs(21);
pub(super) const MNT: Procedure = Procedure { program: 100_005, ..nfs(1) };
pub(super) const GETACL: Procedure = Procedure { program: 100_227, ..nfs(1) };
pub(super) const SETACL: Procedure = Procedure { number: 2, ..GETACL };

/// `ftype3` counts from 1.
const KINDS: [Kind; 7] = [
    Kind::File,
    Kind::Directory,
    Kind::BlockDevice,
    Kind::CharDevice,
    Kind::Symlink,
    Kind::Socket,
    Kind::Fifo,
];

const fn nfs(number: u32) -> Procedure {
    Procedure { program: NFS, version: VERSION, number }
}

/// The upstream's name for a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle {
    len: usize,
    bytes: [u8; Self::MAX_LEN],
}

impl Handle {
    const MAX_LEN: usize = 64;

    pub(super) fn new(handle: &[u8]) -> Option<Self> {
        let mut bytes = [0; Self::MAX_LEN];
        bytes.get_mut(..handle.len())?.copy_from_slice(handle);
        (!handle.is_empty()).then_some(Self { len: handle.len(), bytes })
    }

    pub(super) fn decode(reply: &mut Decoder) -> Result<Self, Garbage> {
        Self::new(reply.opaque(Self::MAX_LEN)?).ok_or(Garbage)
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// `wcc_data`
#[derive(Clone, Copy, Default)]
pub(super) struct Wcc {
    pub before: Option<Before>,
    pub after: Option<Attrs>,
}

pub(super) fn wcc(reply: &mut Decoder) -> Result<Wcc, Garbage> {
    let before =
        reply.optional(|it| Ok(Before { size: it.u64()?, mtime: time(it)?, ctime: time(it)? }))?;
    Ok(Wcc { before, after: post_op(reply)? })
}

/// `post_op_attr`
pub(super) fn post_op(reply: &mut Decoder) -> Result<Option<Attrs>, Garbage> {
    reply.optional(attrs)
}

/// `fattr3`
pub(super) fn attrs(reply: &mut Decoder) -> Result<Attrs, Garbage> {
    Ok(Attrs {
        kind: *KINDS.get(reply.u32()?.wrapping_sub(1) as usize).ok_or(Garbage)?,
        mode: reply.u32()? & mode::ALL,
        links: reply.u32()?,
        uid: reply.u32()?,
        gid: reply.u32()?,
        size: reply.u64()?.min(vfs::extent::MAX_OFFSET),
        used: reply.u64()?,
        device: Device { major: reply.u32()?, minor: reply.u32()? },
        fs_id: reply.u64()?,
        file_id: reply.u64()?,
        atime: time(reply)?,
        mtime: time(reply)?,
        ctime: time(reply)?,
        birth: None,
    })
}

fn time(reply: &mut Decoder) -> Result<Time, Garbage> {
    Ok(Time { secs: reply.u32()?.into(), nanos: reply.u32()?.min(Time::NANOS_PER_SEC - 1) })
}

pub(super) fn put_kind(out: &mut Encoder, kind: Kind) {
    out.u32((1..).zip(KINDS).find(|(_, it)| *it == kind).map_or(0, |(number, _)| number));
}

/// Times run from 1970 to 2106.
pub(super) fn require_expressible(set: &SetAttrs) -> vfs::Result<()> {
    let is_beyond = |time| matches!(time, Some(SetTime::To(it)) if u32::try_from(it.secs).is_err());
    if set.size > Some(vfs::extent::MAX_OFFSET) {
        Err(Error::TooLarge)
    } else if is_beyond(set.atime) || is_beyond(set.mtime) {
        Err(Error::Unsupported)
    } else {
        Ok(())
    }
}

pub(super) fn put_time(out: &mut Encoder, time: Time) {
    out.words([time.secs.try_into().unwrap_or(u32::MAX), time.nanos]);
}

/// `sattr3`
pub(super) fn put_set_attrs(out: &mut Encoder, set: &SetAttrs) {
    for word in [set.mode, set.uid, set.gid] {
        out.bool(word.is_some());
        word.into_iter().for_each(|word| out.u32(word));
    }
    out.bool(set.size.is_some());
    set.size.into_iter().for_each(|size| out.u64(size));
    for time in [set.atime, set.mtime] {
        match time {
            None => out.u32(0),
            Some(SetTime::Now) => out.u32(1),
            Some(SetTime::To(time)) => {
                out.u32(2);
                put_time(out, time);
            }
        }
    }
}

/// Reads an `nfsstat3` or a `mountstat3`, and then what a success has.
pub(super) fn outcome<'a, T>(
    reply: &mut Decoder<'a>,
    results: impl FnOnce(&mut Decoder<'a>) -> Result<T, Garbage>,
) -> Result<vfs::Result<T>, Garbage> {
    Ok(Err(match reply.u32()? {
        0 => return results(reply).map(Ok),
        1 => Error::NotPermitted,
        2 => Error::NotFound,
        13 => Error::Denied,
        17 => Error::Exists,
        18 => Error::CrossDevice,
        20 => Error::NotDirectory,
        21 => Error::IsDirectory,
        22 => Error::Invalid,
        27 => Error::TooLarge,
        28 => Error::NoSpace,
        30 => Error::ReadOnly,
        31 => Error::TooManyLinks,
        63 => Error::NameTooLong,
        66 => Error::NotEmpty,
        69 => Error::OverQuota,
        70 | 10_001 => Error::Stale,
        10_002 => Error::Changed,
        10_003 => Error::BadCookie,
        10_004 | 10_007 => Error::Unsupported,
        10_008 => Error::Delay,
        _ => Error::Io,
    }))
}
