//! The stored form of a file's DOS attributes, and of the times that POSIX lets nobody set.

use vfs::{Attrs, Error, Time, XattrEdit};

use super::{Attributes, File};
use crate::status::{Result, Status};
use crate::wire::{FileTime, Reader, Writer};

pub(super) const XATTR: &[u8] = b"smb.attributes";
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub attributes: Attributes,
    pub created: Option<FileTime>,
    pub changed: Option<ChosenChange>,
}

/// A change time that a client chose. It shows until the file changes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChosenChange {
    time: FileTime,
    mtime: FileTime,
    /// Storing this moves the real change time, but not past here.
    latest_ctime: FileTime,
}

impl ChosenChange {
    pub(crate) fn new(time: FileTime, attrs: &Attrs) -> Self {
        let now = Time::now();
        let latest_ctime = Time { secs: now.secs + 1, ..now }.into();
        Self { time, mtime: attrs.mtime.into(), latest_ctime }
    }

    pub(super) fn shown(self, attrs: &Attrs) -> Option<FileTime> {
        (self.mtime == attrs.mtime.into() && self.latest_ctime >= attrs.ctime.into())
            .then_some(self.time)
    }
}

impl Record {
    pub(super) fn usual(attrs: &Attrs) -> Self {
        Self { attributes: Attributes::usual(attrs), created: None, changed: None }
    }

    pub(super) fn load(file: File) -> Result<Self> {
        match file.fs.xattr(file.cx, file.node, XATTR) {
            Ok(stored) => Self::decode(&stored),
            Err(Error::NoAttribute | Error::Unsupported) => Ok(Self::usual(&file.node.attrs)),
            Err(error) => Err(error.into()),
        }
    }

    /// Storage without extended attributes forgets the change: refusing it would fail every copy
    /// from Windows.
    pub(crate) fn update(file: File, edit: impl FnOnce(&mut Self)) -> Result<()> {
        let _turn = file.lock_xattrs();
        let usual = Self::usual(&file.node.attrs);
        // Unlike reading it, this takes no permission.
        let is_stored = file.xattr_names()?.iter().any(|name| name == XATTR);
        let old = if is_stored { Self::load(file)? } else { usual };
        let mut new = old;
        edit(&mut new);
        if new == old {
            return Ok(());
        }
        let value = new.encode();
        let edit = if new == usual { XattrEdit::Remove } else { XattrEdit::Set(&value) };
        match file.fs.set_xattr(file.cx, file.node, XATTR, edit) {
            Ok(_) | Err(Error::Unsupported) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn encode(self) -> Vec<u8> {
        let mut value = Vec::new();
        let mut out = Writer::new(&mut value);
        out.u8(VERSION).u32(self.attributes.bits()).time(self.created.unwrap_or_default());
        if let Some(changed) = self.changed {
            out.time(changed.time).time(changed.mtime).time(changed.latest_ctime);
        }
        value
    }

    fn decode(stored: &[u8]) -> Result<Self> {
        let mut fields = Reader::new(stored);
        if fields.u8()? != VERSION {
            return Err(Status::UNKNOWN_REVISION);
        }
        let attributes = Attributes::from_bits_truncate(fields.u32()?);
        let created = Some(fields.time()?).filter(|time| time.0 > 0);
        let changed = match fields.rest() {
            [] => None,
            _ => Some(ChosenChange {
                time: fields.time()?,
                mtime: fields.time()?,
                latest_ctime: fields.time()?,
            }),
        };
        let attributes = attributes & (Attributes::SETTABLE | Attributes::SPARSE);
        Ok(Self { attributes, created, changed })
    }
}
