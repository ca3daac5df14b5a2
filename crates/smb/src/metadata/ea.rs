//! Extended attributes as clients see them (MS-FSCC 2.4.16): the ones that NFS serves too.

use vfs::{Error, XattrEdit};

use super::File;
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

/// This server's own, and those that Samba may have left.
const PRIVATE: [&[u8]; 4] = [b"smb.", b"DOSATTRIB", b"DosStream.", b"SAMBA_"];
const FORBIDDEN: &[u8] = b"\\/:*?\"<>|,+=[];";
const HEADER_LEN: usize = 8;
/// More than fit in the 64 KiB that Windows allows a file.
const MAX_ENTRIES: usize = 8192;

pub(crate) struct Entry<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl Entry<'_> {
    pub(crate) fn len(&self) -> usize {
        HEADER_LEN + self.name.len() + 1 + self.value.len()
    }

    /// As the last of a list.
    pub(crate) fn put(&self, out: &mut Writer) {
        out.u32(0).u8(0).u8(self.name.len().try_into().unwrap_or(u8::MAX)).len16(self.value.len());
        out.bytes(self.name).u8(0).bytes(self.value);
    }
}

/// In ascending order.
pub(crate) fn names(file: File) -> Result<Vec<Vec<u8>>> {
    let mut names = file.xattr_names()?;
    names.retain(|name| !is_private(name));
    Ok(names)
}

/// `None` also for a value that is too long for the protocol.
pub(crate) fn value(file: File, name: &[u8]) -> Result<Option<Vec<u8>>> {
    match file.fs.xattr(file.cx, file.node, name) {
        Ok(value) => Ok(Some(value).filter(|value| value.len() <= u16::MAX.into())),
        Err(Error::NoAttribute) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Windows ignores case in these names, and other systems do not. An exact match comes first.
pub(crate) fn find<'a>(names: &'a [Vec<u8>], name: &[u8]) -> Option<&'a [u8]> {
    let alike = || names.iter().find(|stored| stored.eq_ignore_ascii_case(name));
    names.iter().find(|stored| *stored == name).or_else(alike).map(Vec::as_slice)
}

/// The room that a list of them all would take, counted no further than Windows would allow.
pub(super) fn size(file: File, names: &[Vec<u8>]) -> Result<u32> {
    let mut size = 0;
    for name in names.iter().filter(|name| !is_private(name)) {
        let len = value(file, name)?.map_or(0, |value| Entry { name, value: &value }.len());
        size += len.next_multiple_of(4);
        if size > u16::MAX.into() {
            break;
        }
    }
    Ok(size.try_into().unwrap_or(u32::MAX))
}

/// Reads and checks a list of attributes to set.
pub(crate) fn parse(list: &[u8]) -> Result<Vec<Entry<'_>>> {
    let entries = chain(list, |fields| {
        let (_flags, name_len, value_len) = (fields.u8()?, fields.u8()?, fields.u16()?);
        let (name, _nul) = (fields.bytes(name_len.into())?, fields.u8()?);
        Ok(Entry { name, value: fields.bytes(value_len.into())? })
    })?;
    for Entry { name, .. } in &entries {
        if name.is_empty() || name.iter().any(|byte| *byte < b' ' || FORBIDDEN.contains(byte)) {
            return Err(Status::INVALID_EA_NAME);
        } else if is_private(name) {
            return Err(Status::ACCESS_DENIED);
        }
    }
    Ok(entries)
}

/// Reads a list of names to get (MS-FSCC 2.4.16.1).
pub(crate) fn parse_names(list: &[u8]) -> Result<Vec<&[u8]>> {
    chain(list, |fields| {
        let len = fields.u8()?;
        fields.bytes(len.into())
    })
}

/// An empty value removes its attribute.
pub(crate) fn set(file: File, entries: &[Entry]) -> Result<()> {
    let stored = names(file)?;
    for entry in entries {
        let name = find(&stored, entry.name).unwrap_or(entry.name);
        let edit =
            if entry.value.is_empty() { XattrEdit::Remove } else { XattrEdit::Set(entry.value) };
        match file.fs.set_xattr(file.cx, file.node, name, edit) {
            Ok(_) | Err(Error::NoAttribute) => {}
            Err(Error::Unsupported) => return Err(Status::EAS_NOT_SUPPORTED),
            Err(Error::NameTooLong) => return Err(Status::INVALID_EA_NAME),
            Err(Error::TooLarge) => return Err(Status::EA_TOO_LARGE),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Reads entries that each begin with the distance to the next.
fn chain<'a, T>(mut list: &'a [u8], read: impl Fn(&mut Reader<'a>) -> Result<T>) -> Result<Vec<T>> {
    let inconsistent = |_| Status::EA_LIST_INCONSISTENT;
    let mut entries = Vec::new();
    while !list.is_empty() {
        if entries.len() == MAX_ENTRIES {
            return Err(Status::EA_TOO_LARGE);
        }
        let mut fields = Reader::new(list);
        let next = fields.u32().map_err(inconsistent)? as usize;
        entries.push(read(&mut fields).map_err(inconsistent)?);
        if next == 0 {
            break;
        }
        let rest = list.get(next..).filter(|_| next >= fields.position());
        list = rest.ok_or(Status::EA_LIST_INCONSISTENT)?;
    }
    Ok(entries)
}

fn is_private(name: &[u8]) -> bool {
    let begins =
        |prefix: &&[u8]| name.get(..prefix.len()).is_some_and(|n| n.eq_ignore_ascii_case(prefix));
    PRIVATE.iter().any(begins)
}
