//! The types of NLM (XNFS chapters 10 and 14; RFC 1813, appendix II).

use exports::{Obstacle, Refusal};
use locks::LockError;
use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::{ByteRange, Error, LockMode, Rights};

use crate::numbers::share_rights;

pub(super) const PROGRAM: u32 = 100_021;

pub(super) const TEST: u32 = 1;
pub(super) const LOCK: u32 = 2;
pub(super) const CANCEL: u32 = 3;
pub(super) const UNLOCK: u32 = 4;
pub(super) const GRANTED: u32 = 5;
/// Each of those five can also be a message, which is answered by another: this many further on.
pub(super) const TO_MESSAGE: u32 = 5;
pub(super) const TEST_MSG: u32 = 6;
pub(super) const GRANTED_MSG: u32 = 10;
pub(super) const TEST_RES: u32 = 11;
pub(super) const UNLOCK_RES: u32 = 14;
pub(super) const GRANTED_RES: u32 = 15;
pub(super) const SHARE: u32 = 20;
pub(super) const UNSHARE: u32 = 21;
pub(super) const NM_LOCK: u32 = 22;
pub(super) const FREE_ALL: u32 = 23;

/// The longest name, cookie, handle or owner: `LM_MAXSTRLEN` and `MAXNETOBJ_SZ`.
pub(super) const MAX_LEN: usize = 1024;

/// Whether a version has 64-bit offsets and the later statuses.
pub(super) fn is_wide(version: u32) -> bool {
    version >= 4
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Granted = 0,
    Denied = 1,
    NoLocks = 2,
    Blocked = 3,
    /// Also for other passing obstacles: it is the one status that makes a client ask again.
    GracePeriod = 4,
    ReadOnly = 6,
    StaleHandle = 7,
    Failed = 9,
}

impl Status {
    pub(super) fn encode(self, version: u32, out: &mut Encoder) {
        let is_known = is_wide(version) || self as u32 <= Self::GracePeriod as u32;
        out.u32(if is_known { self } else { Self::NoLocks } as u32);
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Stale => Self::StaleHandle,
            Error::ReadOnly => Self::ReadOnly,
            Error::Delay => Self::GracePeriod,
            _ => Self::Failed,
        }
    }
}

impl From<Obstacle> for Status {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Failed(error) => error.into(),
            Obstacle::Refused(Refusal::MalformedHandle | Refusal::UnknownHandle) => {
                Self::StaleHandle
            }
            Obstacle::Refused(Refusal::NameLookupFailed) => Self::GracePeriod,
            Obstacle::Refused(_) => Self::Failed,
        }
    }
}

impl From<LockError> for Status {
    fn from(error: LockError) -> Self {
        match error {
            LockError::Conflict(_) => Self::Denied,
            LockError::Recalling => Self::GracePeriod,
            // The driver holds as many files as it can.
            LockError::TooMany | LockError::Failed(Error::Delay) => Self::NoLocks,
            LockError::Failed(error) => error.into(),
        }
    }
}

/// Who claims what: the start of both `nlm_lock` and `nlm_share`.
#[derive(Clone)]
pub(super) struct Claim {
    pub host_name: Vec<u8>,
    pub handle: Vec<u8>,
    pub owner: Vec<u8>,
}

impl Claim {
    fn decode(args: &mut Decoder) -> Result<Self, Garbage> {
        let mut bytes = || args.opaque(MAX_LEN).map(<[u8]>::to_vec);
        Ok(Self { host_name: bytes()?, handle: bytes()?, owner: bytes()? })
    }
}

/// An `nlm_lock`, as it was sent: a grant must repeat it.
#[derive(Clone)]
pub(super) struct Lock {
    pub claim: Claim,
    pub process: u32,
    offset: u64,
    len: u64,
}

impl Lock {
    pub(super) fn decode(version: u32, args: &mut Decoder) -> Result<Self, Garbage> {
        let (claim, process) = (Claim::decode(args)?, args.u32()?);
        let mut size = || if is_wide(version) { args.u64() } else { args.u32().map(u64::from) };
        Ok(Self { claim, process, offset: size()?, len: size()? })
    }

    pub(super) fn encode(&self, version: u32, out: &mut Encoder) {
        let Claim { host_name, handle, owner } = &self.claim;
        [host_name, handle, owner].into_iter().for_each(|bytes| out.opaque(bytes));
        out.u32(self.process);
        put_extent(version, self.offset, self.len, out);
    }

    /// A length of zero has no end, and neither has one that passes the last offset.
    pub(super) fn range(&self) -> ByteRange {
        ByteRange { first: self.offset, last: self.offset.saturating_add(self.len.wrapping_sub(1)) }
    }
}

pub(super) fn mode(args: &mut Decoder) -> Result<LockMode, Garbage> {
    Ok(if args.bool()? { LockMode::Exclusive } else { LockMode::Shared })
}

/// An `nlm_lockargs` after its cookie.
pub(super) struct LockArgs {
    pub block: bool,
    pub mode: LockMode,
    pub lock: Lock,
    pub reclaim: bool,
    /// The client's status monitor raises this at each boot. Zero if unknown.
    pub state: u32,
}

impl LockArgs {
    pub(super) fn decode(version: u32, args: &mut Decoder) -> Result<Self, Garbage> {
        let (block, mode, lock) = (args.bool()?, mode(args)?, Lock::decode(version, args)?);
        Ok(Self { block, mode, lock, reclaim: args.bool()?, state: args.u32()? })
    }
}

/// An `nlm_shareargs` after its cookie.
pub(super) struct ShareArgs {
    pub claim: Claim,
    pub deny: Rights,
    pub access: Rights,
    pub reclaim: bool,
}

impl ShareArgs {
    pub(super) fn decode(args: &mut Decoder) -> Result<Self, Garbage> {
        let claim = Claim::decode(args)?;
        let mut rights = || share_rights(args.u32()?).ok_or(Garbage);
        Ok(Self { claim, deny: rights()?, access: rights()?, reclaim: args.bool()? })
    }
}

/// An `nlm_holder`: the lock that a test found.
pub(super) struct Holding {
    pub range: ByteRange,
    pub mode: LockMode,
    /// Zero unless it is on the asker's own machine.
    pub process: u32,
}

impl Holding {
    pub(super) fn encode(&self, version: u32, out: &mut Encoder) {
        let ByteRange { first, last } = self.range;
        out.bool(self.mode == LockMode::Exclusive);
        out.u32(self.process);
        out.opaque(&[]);
        let is_endless = last >= if is_wide(version) { u64::MAX } else { u32::MAX.into() };
        put_extent(version, first, if is_endless { 0 } else { last - first + 1 }, out);
    }
}

fn put_extent(version: u32, offset: u64, len: u64, out: &mut Encoder) {
    for size in [offset, len] {
        if is_wide(version) {
            out.u64(size);
        } else {
            out.u32(size.try_into().unwrap_or(u32::MAX));
        }
    }
}
