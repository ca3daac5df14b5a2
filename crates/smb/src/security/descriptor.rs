//! Self-relative security descriptors (MS-DTYP 2.4.4 to 2.4.6). There is no auditing, so no SACL.

use bitflags::bitflags;

use super::sid::Sid;
use crate::opens::Access;
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const HEAD_BYTES: usize = 20;
const ACL_REVISION: u8 = 2;
const ALLOWED: u8 = 0;
const DENIED: u8 = 1;
/// With the longest SIDs, these still fit the 16 bits of an ACL's size.
pub(super) const MAX_ACES: usize = 512;

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Control: u16 {
        const DACL_PRESENT = 0x4;
        const AUTO_INHERIT_REQUESTED = 0x100;
        const AUTO_INHERITED = 0x400;
        const PROTECTED = 0x1000;
        const SELF_RELATIVE = 0x8000;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Inherit: u8 {
        const BY_FILES = 0x1;
        const BY_DIRECTORIES = 0x2;
        const ONE_LEVEL = 0x4;
        const ONLY = 0x8;
        const WAS_INHERITED = 0x10;
    }
}

impl Inherit {
    pub(super) const BY_ALL: Self = Self::BY_FILES.union(Self::BY_DIRECTORIES);
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Descriptor {
    pub owner: Option<Sid>,
    pub group: Option<Sid>,
    pub dacl: Option<Dacl>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Dacl {
    /// The bits about inheritance.
    pub control: Control,
    /// `None` allows everyone everything.
    pub aces: Option<Vec<Ace>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Ace {
    pub allows: bool,
    pub inherit: Inherit,
    /// With no generic rights.
    pub access: Access,
    pub sid: Sid,
}

impl Descriptor {
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let mut head = Reader::new(bytes);
        let ([revision, _], control) = (head.array()?, Control::from_bits_truncate(head.u16()?));
        if revision != 1 {
            return Err(Status::INVALID_SECURITY_DESCR);
        }
        let mut part = || match head.u32()? as usize {
            0 => Ok(None),
            offset => {
                let part = bytes.get(offset..).filter(|_| offset >= HEAD_BYTES);
                part.map(|part| Some(Reader::new(part))).ok_or(Status::INVALID_PARAMETER)
            }
        };
        let (owner, group, _sacl, dacl) = (part()?, part()?, part()?, part()?);
        let sid = |part: Option<Reader>| part.map(|mut part| Sid::read(&mut part)).transpose();
        let read_dacl = || {
            let control = control - Control::DACL_PRESENT - Control::SELF_RELATIVE;
            dacl.map(read_aces).transpose().map(|aces| Dacl { control, aces })
        };
        let dacl = control.contains(Control::DACL_PRESENT).then(read_dacl).transpose()?;
        Ok(Self { owner: sid(owner)?, group: sid(group)?, dacl })
    }

    /// `out` must start here.
    pub(super) fn write(&self, out: &mut Writer) {
        let of_dacl = self.dacl.as_ref().map(|dacl| dacl.control | Control::DACL_PRESENT);
        let control = of_dacl.unwrap_or_default() | Control::SELF_RELATIVE;
        out.u8(1).u8(0).u16(control.bits()).zeros(16);
        for (offset_at, sid) in [(4, &self.owner), (8, &self.group)] {
            if let Some(sid) = sid {
                out.patch_len32(offset_at, out.position());
                sid.write(out);
            }
        }
        let Some(aces) = self.dacl.as_ref().and_then(|dacl| dacl.aces.as_ref()) else { return };
        out.patch_len32(16, out.position());
        let acl = &mut out.nested();
        acl.u8(ACL_REVISION).zeros(3).len16(aces.len()).zeros(2);
        for ace in aces {
            let out = &mut acl.nested();
            out.u8(if ace.allows { ALLOWED } else { DENIED }).u8(ace.inherit.bits());
            ace.sid.write(out.zeros(2).u32(ace.access.bits()));
            out.patch_len16(2, out.position());
        }
        acl.patch_len16(2, acl.position());
    }
}

fn read_aces(mut acl: Reader) -> Result<Vec<Ace>> {
    let (_revision, size, count, _padding) = (acl.u16()?, acl.u16()?, acl.u16()?, acl.u16()?);
    let len = size.checked_sub(8).filter(|_| usize::from(count) <= MAX_ACES);
    let mut aces = Reader::new(acl.bytes(len.ok_or(Status::INVALID_ACL)?.into())?);
    let mut read_ace = || {
        let ([kind, flags], size) = (aces.array()?, aces.u16()?);
        // An entry with a condition cannot be enforced, so it must not seem to be accepted.
        let len = size.checked_sub(4).filter(|_| kind == ALLOWED || kind == DENIED);
        let mut body = Reader::new(aces.bytes(len.ok_or(Status::INVALID_ACL)?.into())?);
        Ok(Ace {
            allows: kind == ALLOWED,
            inherit: Inherit::from_bits_truncate(flags),
            access: Access::from_bits_retain(body.u32()?).specific(),
            sid: Sid::read(&mut body)?,
        })
    };
    (0..count).map(|_| read_ace()).collect()
}

impl Dacl {
    /// A DACL stays marked as inherited automatically only if its setter asks for that too.
    pub(super) fn once_set(mut self) -> Self {
        if !self.control.contains(Control::AUTO_INHERIT_REQUESTED) {
            self.control -= Control::AUTO_INHERITED;
        }
        self.control -= Control::AUTO_INHERIT_REQUESTED;
        self
    }

    pub(super) fn listed(&self) -> &[Ace] {
        self.aces.as_deref().unwrap_or_default()
    }
}

impl Ace {
    /// Whether it is about the file that has it.
    pub(super) fn is_effective(&self) -> bool {
        !self.inherit.contains(Inherit::ONLY)
    }
}
