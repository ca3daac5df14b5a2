//! Named streams. Each is one extended attribute: a version, and then the data.

use vfs::xattr::MAX_VALUE_LEN;
use vfs::{Error, XattrEdit};

use super::File;
use crate::spelling::is_alike;
use crate::status::{Result, Status};

const PREFIX: &str = "smb.stream.";
const VERSION: u8 = 1;

/// Some file systems have room for less.
pub(crate) const MAX_LEN: usize = MAX_VALUE_LEN - 1;
/// Linux lists none of a file's attributes once their names pass 64 KiB.
pub(super) const MAX_COUNT: usize = 128;

pub(crate) fn names(file: File) -> Result<Vec<String>> {
    let name = |xattr: &Vec<u8>| Some(str::from_utf8(xattr).ok()?.strip_prefix(PREFIX)?.to_owned());
    Ok(file.xattr_names()?.iter().filter_map(name).collect())
}

/// The name under which a stream is stored, whatever the case of `name`.
pub(crate) fn find(file: File, name: &str) -> Result<Option<String>> {
    Ok(names(file)?.into_iter().find(|stored| is_alike(stored, name)))
}

/// Makes an empty stream, unless the name is taken.
pub(crate) fn create(file: File, name: &str) -> Result<()> {
    let _turn = file.lock_xattrs();
    let taken = names(file)?;
    if taken.iter().any(|stored| is_alike(stored, name)) {
        return Err(Status::OBJECT_NAME_COLLISION);
    } else if taken.len() >= MAX_COUNT {
        return Err(Status::DISK_FULL);
    }
    store(file, name, XattrEdit::Create(&[VERSION]))
}

pub(crate) fn read(file: File, name: &str) -> Result<Vec<u8>> {
    match file.fs.xattr(file.cx, file.node, &xattr(name))?.split_first() {
        Some((&VERSION, data)) => Ok(data.to_vec()),
        _ => Err(Status::UNKNOWN_REVISION),
    }
}

pub(crate) fn len(file: File, name: &str) -> Result<u64> {
    Ok(read(file, name)?.len() as u64)
}

pub(crate) fn write(file: File, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
    let end = checked_len(offset.saturating_add(bytes.len() as u64))?;
    edit(file, name, |data| {
        data.resize(data.len().max(end), 0);
        data[end - bytes.len()..end].copy_from_slice(bytes);
    })
}

pub(crate) fn set_len(file: File, name: &str, len: u64) -> Result<()> {
    let len = checked_len(len)?;
    edit(file, name, |data| data.resize(len, 0))
}

pub(crate) fn remove(file: File, name: &str) -> Result<()> {
    let _turn = file.lock_xattrs();
    store(file, name, XattrEdit::Remove)
}

/// Overwriting a file takes its streams away.
pub(crate) fn remove_all(file: File) -> Result<()> {
    names(file)?.iter().try_for_each(|name| remove(file, name))
}

/// Replaces a stream that is stored as `to`. A failure half-way leaves both names, never neither.
pub(crate) fn rename(file: File, from: &str, to: &str) -> Result<()> {
    if from == to {
        return Ok(());
    }
    let _turn = file.lock_xattrs();
    let value = file.fs.xattr(file.cx, file.node, &xattr(from))?;
    store(file, to, XattrEdit::Set(&value))?;
    store(file, from, XattrEdit::Remove)
}

fn edit(file: File, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
    let _turn = file.lock_xattrs();
    let mut data = read(file, name)?;
    change(&mut data);
    data.insert(0, VERSION);
    store(file, name, XattrEdit::Replace(&data))
}

fn store(file: File, name: &str, edit: XattrEdit) -> Result<()> {
    match file.fs.set_xattr(file.cx, file.node, &xattr(name), edit) {
        // As Windows answers on a volume without streams.
        Err(Error::Unsupported) => Err(Status::OBJECT_NAME_INVALID),
        result => Ok(result.map(drop)?),
    }
}

fn checked_len(len: u64) -> Result<usize> {
    usize::try_from(len).ok().filter(|len| *len <= MAX_LEN).ok_or(Status::DISK_FULL)
}

fn xattr(name: &str) -> Vec<u8> {
    [PREFIX, name].concat().into_bytes()
}
