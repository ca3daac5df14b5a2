//! A CREATE request (MS-SMB2 2.2.13).

use locks::Caching;

use super::contexts::Contexts;
use crate::call::Call;
use crate::metadata::Attributes;
use crate::opens::access::{Access, ShareMode, Sharing};
use crate::opens::lease::{self, LEVEL_LEASE, LeaseName, Wish};
use crate::opens::open::CreateOptions;
use crate::opens::path::{Path, Suffix};
use crate::status::{Result, Status};
use crate::wire::{FileId, utf16};

const HIGHEST_IMPERSONATION_LEVEL: u32 = 3;
const RESERVED_OPTIONS: u32 = 0xFF00_0000;

/// As it was sent. A reconnection ignores nearly all of it, however wrong.
pub(super) struct Sent<'a> {
    pub name: String,
    pub contexts: Contexts<'a>,
    oplock_level: u8,
    impersonation: u32,
    access: u32,
    attributes: u32,
    sharing: u32,
    disposition: u32,
    options: u32,
}

pub(super) struct Asked<'a> {
    pub path: Path<'a>,
    /// Without generic rights.
    pub access: Access,
    pub attributes: Attributes,
    pub disposition: Disposition,
    pub options: CreateOptions,
    pub contexts: &'a Contexts<'a>,
    sharing: Sharing,
    oplock_level: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposition {
    Supersede,
    Open,
    Create,
    OpenIf,
    Overwrite,
    OverwriteIf,
}

impl Disposition {
    fn from_wire(number: u32) -> Option<Self> {
        let all = [
            Self::Supersede,
            Self::Open,
            Self::Create,
            Self::OpenIf,
            Self::Overwrite,
            Self::OverwriteIf,
        ];
        all.get(number as usize).copied()
    }

    pub(super) fn creates(self) -> bool {
        !matches!(self, Self::Open | Self::Overwrite)
    }

    pub(super) fn overwrites(self) -> bool {
        matches!(self, Self::Supersede | Self::Overwrite | Self::OverwriteIf)
    }
}

impl<'a> Sent<'a> {
    pub(super) fn decode(call: &Call<'a>) -> Result<Self> {
        let mut body = call.body(57)?;
        body.skip(1)?;
        let (oplock_level, impersonation) = (body.u8()?, body.u32()?);
        body.skip(16)?;
        let (access, attributes, sharing) = (body.u32()?, body.u32()?, body.u32()?);
        let (disposition, options) = (body.u32()?, body.u32()?);
        let (name_at, name_len) = (body.u16()?, body.u16()?);
        let (contexts_at, contexts_len) = (body.u32()?, body.u32()?);
        let name = utf16::decode(body.buffer(name_at, name_len)?)?;
        let contexts = Contexts::decode(call, body.buffer(contexts_at, contexts_len)?)?;
        Ok(Self {
            name,
            contexts,
            oplock_level,
            impersonation,
            access,
            attributes,
            sharing,
            disposition,
            options,
        })
    }

    /// MS-SMB2 3.3.5.9, and the first phase of MS-FSA 2.1.5.1.
    pub(super) fn check(&self) -> Result<Asked<'_>> {
        let mut options = CreateOptions::from_bits_retain(self.options);
        let unserved = CreateOptions::CREATE_TREE_CONNECTION
            | CreateOptions::OPEN_BY_FILE_ID
            | CreateOptions::RESERVE_OPFILTER;
        if self.impersonation > HIGHEST_IMPERSONATION_LEVEL {
            return Err(Status::BAD_IMPERSONATION_LEVEL);
        }
        if self.name.starts_with('\\') || self.options & RESERVED_OPTIONS != 0 {
            return Err(Status::INVALID_PARAMETER);
        }
        if options.intersects(unserved) {
            return Err(Status::NOT_SUPPORTED);
        }
        let access = Access::from_bits(self.access).ok_or(Status::ACCESS_DENIED)?.specific();
        let sharing = Sharing::from_bits(self.sharing).ok_or(Status::INVALID_PARAMETER)?;
        let disposition =
            Disposition::from_wire(self.disposition).ok_or(Status::INVALID_PARAMETER)?;
        let attributes = Attributes::from_bits_truncate(self.attributes);
        let path = Path::parse(&self.name)?;

        let is_dir = options.contains(CreateOptions::DIRECTORY_FILE);
        match path.suffix {
            Suffix::Data | Suffix::Stream(_) if is_dir => return Err(Status::NOT_A_DIRECTORY),
            Suffix::Directory if options.contains(CreateOptions::NON_DIRECTORY_FILE) => {
                return Err(Status::OBJECT_NAME_INVALID);
            }
            Suffix::Data => options |= CreateOptions::NON_DIRECTORY_FILE,
            _ => {}
        }
        let is_for_files = options.contains(CreateOptions::NON_DIRECTORY_FILE)
            || disposition.overwrites()
            || disposition.creates() && attributes.contains(Attributes::TEMPORARY);
        let may_delete = access.intersects(Access::DELETE | Access::MAXIMUM_ALLOWED);
        if is_dir && is_for_files || options.contains(CreateOptions::DELETE_ON_CLOSE) && !may_delete
        {
            return Err(Status::INVALID_PARAMETER);
        }
        if access.contains(Access::SYSTEM_SECURITY) {
            return Err(Status::PRIVILEGE_NOT_HELD);
        }
        // There are no earlier versions.
        if self.contexts.has_timewarp {
            return Err(Status::OBJECT_NAME_NOT_FOUND);
        }
        let (contexts, oplock_level) = (&self.contexts, self.oplock_level);
        Ok(Asked {
            path,
            access,
            attributes,
            disposition,
            options,
            contexts,
            sharing,
            oplock_level,
        })
    }
}

impl Asked<'_> {
    pub(super) fn wants_dir(&self) -> bool {
        self.options.contains(CreateOptions::DIRECTORY_FILE)
    }

    pub(super) fn deletes(&self) -> bool {
        self.options.contains(CreateOptions::DELETE_ON_CLOSE)
    }

    pub(super) fn share_mode(&self, access: Access) -> ShareMode {
        ShareMode::new(access, self.sharing)
    }

    /// The lease or oplock that is wanted for the open that will be `id`.
    pub(super) fn wish(&self, id: FileId) -> Option<Wish> {
        if self.oplock_level == LEVEL_LEASE {
            return self.contexts.lease;
        }
        let state = lease::oplock_state(self.oplock_level).filter(|it| *it != Caching::empty())?;
        Some(Wish { name: LeaseName::Oplock(id.persistent), state, epoch: None })
    }
}
