//! Security identifiers (MS-DTYP 2.4.2).

use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const MAX_PARTS: usize = 15;
const WORLD_AUTHORITY: u64 = 1;
const CREATOR_AUTHORITY: u64 = 3;
const NT_AUTHORITY: u64 = 5;
const ENTRA_AUTHORITY: u64 = 12;
/// Where Samba puts Unix ids, and so where clients look for them.
const UNIX_AUTHORITY: u64 = 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sid {
    /// In the client's ids, like the next.
    User(u32),
    Group(u32),
    Everyone,
    CreatorOwner,
    CreatorGroup,
    OwnerRights,
    Other(u64, Box<[u32]>),
}

impl Sid {
    pub(super) fn read(input: &mut Reader) -> Result<Self> {
        let [revision, count, authority @ ..] = input.array::<8>()?;
        if revision != 1 || usize::from(count) > MAX_PARTS {
            return Err(Status::INVALID_SID);
        }
        let authority = authority.into_iter().fold(0, |high, byte| high << 8 | u64::from(byte));
        let parts = (0..count).map(|_| input.u32()).collect::<Result<Box<[u32]>>>()?;
        Ok(match (authority, &*parts) {
            // The second spelling is that of Linux's `idsfromsid`.
            (UNIX_AUTHORITY, &[1, uid]) | (NT_AUTHORITY, &[88, 1, uid]) => Self::User(uid),
            (UNIX_AUTHORITY, &[2, gid]) | (NT_AUTHORITY, &[88, 2, gid]) => Self::Group(gid),
            (WORLD_AUTHORITY, [0]) => Self::Everyone,
            (CREATOR_AUTHORITY, [0]) => Self::CreatorOwner,
            (CREATOR_AUTHORITY, [1]) => Self::CreatorGroup,
            (CREATOR_AUTHORITY, [4]) => Self::OwnerRights,
            _ => Self::Other(authority, parts),
        })
    }

    pub(super) fn write(&self, out: &mut Writer) {
        let (authority, parts): (u64, &[u32]) = match self {
            Self::User(uid) => (UNIX_AUTHORITY, &[1, *uid]),
            Self::Group(gid) => (UNIX_AUTHORITY, &[2, *gid]),
            Self::Everyone => (WORLD_AUTHORITY, &[0]),
            Self::CreatorOwner => (CREATOR_AUTHORITY, &[0]),
            Self::CreatorGroup => (CREATOR_AUTHORITY, &[1]),
            Self::OwnerRights => (CREATOR_AUTHORITY, &[4]),
            Self::Other(authority, parts) => (*authority, parts),
        };
        out.u8(1).u8(parts.len().try_into().unwrap_or(u8::MAX));
        out.bytes(&authority.to_be_bytes()[2..]);
        parts.iter().for_each(|part| _ = out.u32(*part));
    }

    /// Everyone, or Network.
    pub(super) fn is_anyone(&self) -> bool {
        *self == Self::Everyone || matches!(self.nt_parts(), [2])
    }

    /// Those, Authenticated Users, or the built-in Users.
    pub(super) fn is_any_user(&self) -> bool {
        self.is_anyone() || matches!(self.nt_parts(), [11] | [32, 545])
    }

    /// Whether it may stand for some of this server's callers, whom POSIX cannot tell from the rest:
    /// a Windows or Entra account, Anonymous, the built-in Guests, or those who use NTLM.
    pub(super) fn is_indistinct(&self) -> bool {
        matches!(self, Self::Other(ENTRA_AUTHORITY, _))
            || matches!(self.nt_parts(), [21, ..] | [7] | [32, 546] | [64, 10])
    }

    /// The mode that Linux's `modefromsid` and macOS put in a SID.
    pub(super) fn mode(&self) -> Option<u32> {
        if let [88, 3, mode] = self.nt_parts() { Some(mode & 0o777) } else { None }
    }

    fn nt_parts(&self) -> &[u32] {
        if let Self::Other(NT_AUTHORITY, parts) = self { parts } else { &[] }
    }
}
